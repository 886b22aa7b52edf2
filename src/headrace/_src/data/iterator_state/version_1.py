"""Reads the cells of a state of version 1, which differs for elements of many like columns.

It names the stages that pack those columns. Its buffers hold most columns by themselves.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from headrace._src.ir.types import TensorType, blank_array, contents_of
from headrace._src.runtime.handles import Handle

_PACKING = re.compile(r"\b(Pack|Unpack)/upstream/")
_COLUMN = re.compile(r"(.*\b(?:Cache/elements|Shuffle/buffer|Collect/buffer)/columns/)\d+")
Read = Callable[[Any, TensorType], np.ndarray]


def comparable(names: Iterable[str]) -> list[str]:
    """The same for the names that both versions give to a pipeline's cells."""
    return sorted({_COLUMN.sub(r"\1", _PACKING.sub("", name)) for name in names})


def cells(saved: dict[str, Any], wanted: dict[str, TensorType], read: Read) -> list[np.ndarray]:
    saved = {_PACKING.sub("", name): tensor for name, tensor in saved.items()}
    ours, theirs = _buffers(wanted), _buffers(saved)
    found: dict[str, np.ndarray] = {}
    for buffer, names in ours.items():
        types, columns = [wanted[x] for x in names], [saved[x] for x in theirs[buffer]]
        if buffer.endswith("Collect/buffer/columns/"):  # Nothing in it outlasts a batch.
            arrays = [blank_array(type_.dtype, (0, *type_.dims[1:])) for type_ in types]
            found.update(zip(names, arrays, strict=True))
        elif len(columns) != len(names):
            found.update(zip(names, _packed(columns, types, read), strict=True))
    return [found[name] if name in found else read(saved[name], x) for name, x in wanted.items()]


def _buffers(names: Iterable[str]) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for name in names:
        if match := _COLUMN.fullmatch(name):
            found[match[1]].append(name)
    return found


def _packed(columns: list[Any], types: list[TensorType], read: Read) -> Iterator[np.ndarray]:
    alike = collections.defaultdict(list)
    for column in columns:
        alike[column[0], len(column[1]), *column[1][1:]].append(column)
    pending = collections.deque(types)
    for (dtype_name, rank, *_), group in alike.items():
        if (pending[0].dtype.name, pending[0].rank) == (dtype_name, rank):
            yield from (read(column, pending.popleft()) for column in group)
            continue
        dtype, shape = pending[0].dtype, pending.popleft().dims[1:]
        row = TensorType(dtype, shape) if shape else contents_of(dtype)[0]
        rows = np.stack([read(x, row.with_shape((None, *row.dims[1:]))) for x in group], 1)
        if rows.shape[1:] != row.shape:
            raise ValueError("It has another number of columns.")
        yield rows if shape else np.fromiter((Handle(dtype, [x]) for x in rows), object)
