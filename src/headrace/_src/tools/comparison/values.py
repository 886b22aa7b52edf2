"""When two runs' values are the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, trees
from headrace._src.function.arguments import is_array
from headrace._src.ir.types import role_of
from headrace._src.tensor.box import Operand
from headrace._src.tensor.conversion import to_array

# By the bytes of a float. Sums and functions such as `exp` may round differently when compiled.
_TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}


def _unequal(eager: np.ndarray, compiled: np.ndarray, tolerance: float | None) -> np.ndarray:
    dtype = dtypes.as_dtype(eager.dtype)
    if dtype.kind not in "fc":
        return np.asarray(eager != compiled)
    tolerance = _TOLERANCES[dtype.real_dtype.size] if tolerance is None else tolerance
    a, b = (x.astype(complex if dtype.is_complex else float) for x in (eager, compiled))
    # A sum that cancels is small beside its error, which follows the size of its terms.
    scale = np.abs(a[np.isfinite(a)]).max(initial=0.0)
    with np.errstate(all="ignore"):
        return ~np.isclose(b, a, 0, tolerance * max(scale, 1e-2), equal_nan=True)


def agree(eager: np.ndarray, compiled: np.ndarray, tolerance: float | None) -> bool:
    is_alike = (eager.dtype, eager.shape) == (compiled.dtype, compiled.shape)
    return is_alike and not _unequal(eager, compiled, tolerance).any()


def difference(eager: np.ndarray, compiled: np.ndarray, tolerance: float | None) -> str:
    """For arrays that do not `agree`."""
    if (eager.dtype, eager.shape) != (compiled.dtype, compiled.shape):
        a, b = (f"{dtypes.as_dtype(x.dtype).name}{list(x.shape)}" for x in (eager, compiled))
        return f"is {a} eagerly, and {b} compiled"
    unequal = _unequal(eager, compiled, tolerance)
    index = tuple(np.argwhere(unequal)[0].tolist())
    text = f"is {eager[index]!s} eagerly, and {compiled[index]!s} compiled"
    return f"{text}, at {list(index)} ({unequal.sum()} of {eager.size} differ)" if index else text


def leaves_of(value: Any) -> list[Any]:
    """Arrays for the tensors and Variables as they are now, and the other leaves themselves."""

    def is_whole(node: Any) -> bool:
        return isinstance(node, trees.Composite) and not hasattr(node, "values")

    def read(leaf: Any) -> Any:
        if isinstance(leaf, Operand):
            return None if role_of(leaf.dtype) else leaf._concrete("a comparison")
        return to_array(leaf)[0] if is_array(leaf) else leaf

    return list(map(read, trees.flatten(value, is_leaf=is_whole)[0]))


def first_difference(eager: list[Any], compiled: list[Any], tolerance: float | None) -> str | None:
    """Takes `leaves_of` both. A Python number stands for the tensor that it would become."""
    if len(eager) != len(compiled):
        return f"has {len(eager)} parts eagerly, and {len(compiled)} compiled"
    for a, b in zip(eager, compiled, strict=True):
        if isinstance(b, np.ndarray) and isinstance(a, int | float | complex | str | bytes):
            a = to_array(a, hint=dtypes.as_dtype(b.dtype))[0]
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            if not agree(a, b, tolerance):
                return difference(a, b, tolerance)
        elif isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            return f"is {a!s} eagerly, and {b!s} compiled"
    return None
