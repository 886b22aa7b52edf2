"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping
from headrace._src.tensor.assignments import note_assignment
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, choose, clamp
from headrace._src.tensor.trace import current


class Selection(NamedTuple):
    """What a key selects: a strided block, and the shape in which it is seen."""

    starts: list[Dim]
    sizes: list[Dim]
    steps: list[Dim]
    seen_as: list[Dim]


def _span(key: slice, dim: Dim) -> tuple[Dim, Dim, Dim]:
    step = 1 if key.step is None else shaping.to_dim(key.step)
    check(step != 0, "A slice's step cannot be zero.")
    if key.start is None and key.stop is None and isinstance(step, int) and step == 1:
        return 0, dim, 1
    forward = step > 0
    low, high = choose(forward, 0, -1), choose(forward, dim, dim - 1)

    def bound(given: Any, default: Dim) -> Dim:
        if given is None:
            return default
        given = shaping.to_dim(given)
        return clamp(choose(given < 0, given + dim, given), low, high)

    start = bound(key.start, choose(forward, low, high))
    stop = bound(key.stop, choose(forward, high, low))
    is_unit = isinstance(step, int) and step == 1
    return start, clamp(stop - start if is_unit else -((start - stop) // step), 0, dim), step


def _integer(key: Any) -> Dim:
    try:
        return shaping.to_dim(key)
    except (TypeError, ValueError):
        raise TypeError(
            "Only integers, slices, `...`, `tf.newaxis`, integer scalar tensors and bool masks are "
            f"valid indices, and got {key!r}. To pick several rows, use `tf.gather`."
        ) from None


def locate(dims: list[Dim], key: Any) -> Selection:
    keys = list(key) if isinstance(key, tuple | list) else [key]
    used = sum(part is not None and part is not ... for part in keys)
    ellipses = [place for place, part in enumerate(keys) if part is ...]
    if used > len(dims) or len(ellipses) > 1:
        raise ShapeError(f"Too many indices for a tensor of rank {len(dims)}.")
    gap = ellipses[0] if ellipses else len(keys)
    keys[gap : gap + 1] = [slice(None)] * (len(dims) - used)
    block = Selection([], [], [], [])
    for part in keys:
        if part is None:
            block.seen_as.append(1)
            continue
        dim = dims[len(block.starts)]
        if isinstance(part, slice):
            start, size, step = _span(part, dim)
            block.seen_as.append(size)
        else:
            place = _integer(part)
            # An index below `-dim` is left as it is, for the error to show.
            wraps = place < 0
            if wraps is not False:
                place = choose(wraps & (place + dim >= 0), place + dim, place)
            start, size, step = place, 1, 1
        block.starts.append(start)
        block.sizes.append(size)
        block.steps.append(step)
    return block


def as_mask(key: Any) -> Tensor | None:
    if isinstance(key, Operand | np.ndarray):
        return convert(key) if key.dtype == np.bool_ else None
    is_list = isinstance(key, list) and key and all(isinstance(part, bool) for part in key)
    return convert(key) if is_list or isinstance(key, bool) else None


def masked(x: Tensor, mask: Tensor, axis: int = 0) -> Tensor:
    """The entries of `x` where `mask`, which covers the axes from `axis` on, is true."""
    if not shaping.rank_of(mask):
        x, mask = shaping.expand(x, axis), shaping.expand(mask, 0)
    dims, covered = shaping.dims_of(x), shaping.dims_of(mask)
    end = axis + len(covered)
    shapes.merge(x._type.dims[axis:end], mask._type.dims)
    for dim, other in zip(dims[axis:end], covered, strict=True):
        check_shape(dim == other, "The mask's shape does not match: {} vs. {}.", dim, other)
    count = shaping.product(covered)
    places = bind(Nonzero, shaping.reshape(convert(mask, dtypes.bool_), [count]))
    return bind(Gather, shaping.reshape(x, [*dims[:axis], count, *dims[end:]]), places, axis=axis)


def plain_view(array: Any, key: Any) -> np.ndarray | None:
    """NumPy's own answer, for keys that mean the same to it and need no tape."""
    if type(array) is not np.ndarray or current.trace is not None or current.recorders:
        return None
    keys = key if type(key) is tuple else (key,)
    plain = []
    for part in keys:
        if type(part) is Tensor and part._dtype.is_integer and part._value.shape == ():
            part = int(part)
        elif not (type(part) in (int, slice) or part is None or part is ...):
            return None
        plain.append(part)
    try:
        return array[(*plain,) if ... in plain else (*plain, ...)]
    except (IndexError, TypeError, ValueError):
        return None  # The general path words the error.


def get_item(x: Tensor, key: Any) -> Tensor:
    view = plain_view(x._value, key)
    if view is not None:
        return Tensor(view, x._dtype)
    mask = as_mask(key)
    if mask is not None:
        return masked(x, mask)
    shape = x._type.dims
    if type(key) is int and len(shape) == 1 and shape[0] and -shape[0] <= key < shape[0]:
        return shaping.element_of(x, key % shape[0]).__copy__()
    block = locate(shaping.dims_of(x), key)
    return shaping.reshape(shaping.block(x, *block[:3]), block.seen_as)


def with_item(x: Tensor, key: Any, value: TensorLike) -> Tensor:
    """`x` with `value` broadcast into `x[key]`."""
    value = convert(value, x._dtype)
    mask = as_mask(key)
    if mask is not None:
        return _with_masked(x, mask, value)
    block = locate(shaping.dims_of(x), key)
    update = shaping.reshape(shaping.broadcast(value, block.seen_as), block.sizes)
    return shaping.with_block(x, update, block.starts, block.steps)


def _with_masked(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    dims = shaping.dims_of(x)
    covered = dims[: shaping.rank_of(mask)]
    count, rest = shaping.product(covered), dims[len(covered) :]
    places = masked(shaping.reshape(shaping.iota(count), covered), mask)
    updates = shaping.broadcast(value, [*shaping.dims_of(places), *rest])
    rows = shaping.reshape(x, [count, *rest])
    return shaping.reshape(bind(Scatter, rows, updates, places, axis=0, combine="set"), dims)


def set_item(x: Tensor, key: Any, value: TensorLike) -> None:
    """Puts a new value in the box `x`, in place when nothing else holds the old one."""
    value = convert(value, x._dtype)
    # The two references are the box's and the argument of `getrefcount`. Views hold one each.
    if type(x._value) is np.ndarray and x._value.base is None and sys.getrefcount(x._value) == 2:
        view = plain_view(x._value, key)
        if view is not None and x._value.flags.writeable and value._value.shape in ((), view.shape):
            view[...] = value._concrete("an eager value")
            return
    changed = with_item(x, key, value)
    note_assignment(x)
    x._value = changed._value
