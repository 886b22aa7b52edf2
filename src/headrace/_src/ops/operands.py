"""How a public math op takes its arguments: conversion, and a short cut for eager mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, floats
from headrace._src.core.sites import warn
from headrace._src.ir.primitive import Primitive
from headrace._src.prims.reductions import LONGEST_FLOAT32_SUM
from headrace._src.tensor import operators
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert, is_typed
from headrace._src.tensor.trace import current

Unary = Callable[[TensorLike], Tensor]
Binary = Callable[[TensorLike, TensorLike], Tensor]


def _applying(rule: Primitive | Callable[..., Tensor]) -> Callable[..., Tensor]:
    if isinstance(rule, Primitive):
        return lambda *operands: bind(rule, *operands)
    return rule


def quickly(compute: Callable[..., Any], kinds: str, x: Any, *arguments: Any) -> Any:
    """`compute(array, *arguments)` for a small eager tensor that no tape watches, else None.

    It skips `bind`, and must give the same result for all dtypes of `kinds` but the half types.
    For a tuple of arrays it gives a list of tensors.
    """
    if type(x) is not Tensor or current.trace is not None or current.recorders:
        return None
    array, dtype = x._value, x._dtype
    if type(array) is not np.ndarray or dtype.kind not in kinds or dtype.is_half:
        return None
    if not 0 < array.size <= LONGEST_FLOAT32_SUM:
        return None
    try:
        result = floats.run(compute, array, *arguments)
    except (TypeError, ValueError, IndexError, OverflowError, MemoryError):
        return None  # The general path words the error.
    if type(result) is not np.ndarray:
        if type(result) is tuple:
            return [Tensor(part, dtypes.BY_NUMPY[part.dtype]) for part in result]
        result = np.asarray(result)
    return Tensor(result, dtypes.BY_NUMPY[result.dtype])


def unary(rule: Primitive | Unary, ufunc: Any = None, kinds: str = "f") -> Unary:
    """`rule` on any value. `ufunc` is its short cut for dtypes of `kinds`."""
    apply = _applying(rule)
    if ufunc is None and hasattr(rule, "ufunc"):
        ufunc = getattr(np, rule.ufunc)

    def call(x: TensorLike) -> Tensor:
        result = None if ufunc is None else quickly(ufunc, kinds, x)
        return apply(convert(x)) if result is None else result

    return call


def binary(rule: Primitive | Binary, ufunc: Any = None) -> Binary:
    """`rule` on any two values. `ufunc` must give the same result for floats and integers."""
    return operators.binary(_applying(rule), ufunc, is_operator=False)


def float32_by_default(value: TensorLike, keeps_floats: bool = False) -> Tensor:
    """For an op that in TensorFlow makes float32 of all but a tensor, NumPy's float64 included.

    One that `keeps_floats` of other widths did so in release 0.1.0, whose programs rely on it.
    """
    if not keeps_floats or is_typed(value) or not (own := convert(value)).dtype.is_floating:
        return convert(value, hint=dtypes.float32)
    if own.dtype is not dtypes.float32:
        warn(
            f"The result stays {own.dtype.name}, where TensorFlow casts this array to float32.",
            "Say which you want, with `tf.constant(array)` or `tf.cast(array, tf.float32)`.",
        )
    return own
