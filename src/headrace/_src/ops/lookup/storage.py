"""The contents of a hash table, as cells: a log of keys and values, and an index over the keys.

An insertion appends to the log, and its index entry hides any earlier one. A full log is compacted
into one with room to spare, so each operation takes constant time on average.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.control import regions
from headrace._src.core import devices, dtypes
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.core.specs import TensorSpec
from headrace._src.function.decorator import Function
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.ops.ragged import splits
from headrace._src.prims import hash_index
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import masked
from headrace._src.tensor.trace import current, suspended

_KEYS, _VALUES, _INDEX, _USED = range(4)
_LEAST_ROOM = 8


@functools.cache
def _staged(operation: Callable[..., Any], *open_types: TensorType) -> Function:
    signature = [TensorSpec(shape, dtype) for dtype, shape in open_types]
    return Function(operation, signature, autograph=False)


def _always_compiled(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Run op by op, it would copy the whole table, and let other threads in between."""

    def run(*tensors: Tensor) -> Any:
        if current.trace is not None:
            return operation(*tensors)
        open_types = (x._type.with_shape([None] * x._type.rank) for x in tensors)
        with suspended(), devices.device(None):
            return _staged(operation, *open_types)(*tensors)

    return run


def _read(cells: Tensor, field: int) -> Tensor:
    return bind(Read, cells, field=field)


def _write(cells: Tensor, field: int, value: Tensor) -> None:
    bind(Write, cells, shaping.fit(value, types.contents_of(cells.dtype)[field]), field=field)


def _stored(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Keys in the dtype of the log, and whether that is string."""
    is_text = keys.dtype is dtypes.string
    return keys if is_text else cast(keys, dtypes.int64), convert(is_text)


def _slots_for(room: Dim) -> Tensor:
    """A power of two that leaves half of the slots empty."""
    covered = shaping.dim_tensor(2 * room - 1)
    for bits in (1, 2, 4, 8, 16, 32):
        covered |= covered // 2**bits
    return covered + 1


def _contents(keys: Tensor, values: Tensor, room: Dim) -> list[Tensor]:
    keys, is_text = _stored(keys)
    used, *cell = shaping.dims_of(values)
    span = convert(0, dtypes.int64), shaping.dim_tensor(used)
    empty = shaping.zeros([_slots_for(room) + 1], dtypes.int64)
    return [
        shaping.with_block(shaping.zeros([room], keys.dtype), keys, [0]),
        shaping.with_block(shaping.zeros([room, *cell], values.dtype), values, [0]),
        bind(hash_index.EnterKeys, empty, keys, *span, is_text),
        span[1],
    ]


def _new_cells(role: str, contents: list[Tensor]) -> Tensor:
    *arrays, used = (x._type for x in contents)
    fields = [*(array.with_shape([None, *array.dims[1:]]) for array in arrays), used]
    return bind(NewCells, *contents, dtype=types.handle(role, fields))


def new_mutable(no_keys: Tensor, no_values: Tensor) -> Tensor:
    return _new_cells(types.VARIABLE, _contents(no_keys, no_values, _LEAST_ROOM))


def _conflict(keys: Any, agrees: Any) -> Exception:
    return FailedPreconditionError(f"The table has different values for key {keys[~agrees][0]!r}.")


def new_constant(keys: Tensor, values: Tensor) -> Tensor:
    """A key may be repeated, but only with the same value."""
    contents = _contents(keys, values, splits.length(keys) + 1)
    stored, is_text = _stored(keys)
    kept = splits.take(values, bind(hash_index.FindKeys, stored, contents[_INDEX], stored, is_text))
    agrees = (kept == values) | (values != values)
    check(agrees, _conflict, keys, agrees)
    return _new_cells(types.BOX, contents)


@_always_compiled
@noted("table_find")
def find(cells: Tensor, keys: Tensor, default: Tensor) -> Tensor:
    keys, is_text = _stored(keys)
    places = bind(hash_index.FindKeys, keys, _read(cells, _INDEX), _read(cells, _KEYS), is_text)
    values = _read(cells, _VALUES)
    is_known = (places >= 0)[(..., *[None] * (shaping.rank_of(values) - 1))]
    return splits.select(is_known, splits.take(values, splits.at_least(places, 0)), default)


@_always_compiled
@noted("table_size")
def size(cells: Tensor) -> Tensor:
    return _read(cells, _INDEX)[0]


@_always_compiled
@noted("table_entries")
def entries(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The keys and values, in the order of their last insertion."""
    keys, index = _read(cells, _KEYS), _read(cells, _INDEX)
    used = shaping.to_dim(_read(cells, _USED))
    logged, is_text = _stored(shaping.block(keys, [0], [used]))
    every = shaping.iota(used)
    live = masked(every, bind(hash_index.FindKeys, logged, index, keys, is_text) == every)
    return splits.take(keys, live), splits.take(_read(cells, _VALUES), live)


@_always_compiled
@noted("table_insert")
def insert(cells: Tensor, keys: Tensor, values: Tensor) -> None:
    """Takes a vector of keys, and as many rows of values."""
    keys, is_text = _stored(keys)
    count = splits.length(keys)

    def compact() -> list[Tensor]:
        old_keys, old_values = entries(cells)
        room = 2 * (splits.length(old_keys) + count) + _LEAST_ROOM
        for field, value in enumerate(_contents(old_keys, old_values, room)):
            _write(cells, field, value)
        return []

    regions.either(_read(cells, _USED) + count > splits.length(_read(cells, _KEYS)), compact, list)
    start = _read(cells, _USED)
    _write(cells, _VALUES, shaping.with_block(_read(cells, _VALUES), values, [start]))
    _write(cells, _KEYS, shaping.with_block(_read(cells, _KEYS), keys, [start]))
    added = _read(cells, _KEYS), start, start + count, is_text
    _write(cells, _INDEX, bind(hash_index.EnterKeys, _read(cells, _INDEX), *added))
    _write(cells, _USED, start + count)


@_always_compiled
@noted("table_remove")
def remove(cells: Tensor, keys: Tensor) -> None:
    """Takes a vector of keys."""
    index = bind(hash_index.RemoveKeys, _read(cells, _INDEX), _read(cells, _KEYS), *_stored(keys))
    _write(cells, _INDEX, index)
