"""Ops that order or mark values in a TensorFlow graph. Effects here always keep program order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.core.sites import public
from headrace._src.ir.nodes import Value
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import convert


@public
def tuple(tensors: Iterable[Any], control_inputs: Any = None, name: str | None = None) -> list[Any]:
    """The values as a list of tensors, once they and `control_inputs` have been computed."""
    return [x if x is None else convert(x).__copy__() for x in tensors]


@public
def guarantee_const(input: TensorLike, name: str | None = None) -> Tensor:
    """Returns `input`, which the program promises will not change."""
    return convert(input).__copy__()


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether it is a tensor whose value only a run of the compiled function will know."""
    return isinstance(tensor, Tensor) and isinstance(tensor._value, Value)


def assert_proper_iterable(values: Any) -> None:
    """Raises unless `values` is iterable, and is no tensor, array or string."""
    is_one_value = isinstance(values, Operand | np.ndarray | str | bytes)
    if is_one_value or hasattr(values, "dense_shape") or not isinstance(values, Iterable):
        raise TypeError(
            f'Expected argument "values" to be a "proper" iterable, not {type(values)}.'
        )
