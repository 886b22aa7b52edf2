"""How a few tensors lie in one block: a function's arguments, its results, or cells.

The block starts with the handles that own the tensors' memory. After them, a numeric scalar is
its value, and any other tensor the address of its data and then its dimensions. A handle scalar
is just its handle, and a tensor of unknown rank a foreign block around its NumPy array.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.kernel.subset import address, inline, view
from headrace._src.kernel.types import Ptr, Struct, size_of
from headrace._src.runtime.cpython import Object

NUMBER, STRING, PYTHON, HANDLE = range(4)
UNKNOWN = -1


class Field(Struct):
    dtype: Object
    descr: Object
    element: int
    item_size: int
    rank: int
    dims: Ptr[int]
    owner: int
    offset: int


class Layout(Struct):
    count: int
    handles: int
    size: int
    fields: Field


@inline
def field_at(layout: Layout, place: int) -> Field:
    return view(Field, address(layout.fields) + size_of(Field) * place)


class Position(NamedTuple):
    """Which handle owns a tensor, and at which byte the rest of it lies. Either may be absent."""

    owner: int | None
    offset: int | None


def is_inline(type_: TensorType) -> bool:
    return type_.shape == () and not type_.dtype.is_handle


class Record:
    """The positions of tensors of some types, and a `Layout` that says the same to kernels."""

    def __init__(self, contents: tuple[TensorType, ...]) -> None:
        self.types = contents
        self.handles = sum(not is_inline(type_) for type_ in contents)
        self.size = 8 * self.handles
        self.positions: list[Position] = []
        owners = iter(range(self.handles))
        for type_ in contents:
            owner = None if is_inline(type_) else next(owners)
            size = max(type_.dtype.size, 8) if owner is None else 0
            size = 8 + 8 * len(type_.shape) if type_.shape else size
            self.positions.append(Position(owner, self.size if size else None))
            self.size += size

    @functools.cached_property
    def layout(self) -> int:
        """The address of the `Layout`, which lives as long as this object."""
        start = 4 + 8 * len(self.types)
        ranks = sum(len(type_.shape or ()) for type_ in self.types)
        self._words = words = np.empty(start + ranks, np.int64)
        base = words.ctypes.data
        head = [len(self.types), self.handles, self.size, base + 32]
        dims: list[int] = []
        for (dtype, shape), position in zip(self.types, self.positions, strict=True):
            element = {dtypes.string: STRING, types.PYTHON: PYTHON}.get(dtype, HANDLE)
            head += [id(dtype), id(dtype.numpy), element if dtype.is_handle else NUMBER, dtype.size]
            head += [UNKNOWN if shape is None else len(shape), base + 8 * (start + len(dims))]
            head += [position.owner or 0, position.offset or 0]
            dims += [UNKNOWN if dim is None else dim for dim in shape or ()]
        words[:] = head + dims
        return int(base)


@functools.lru_cache(maxsize=4096)
def record_of(contents: tuple[TensorType, ...]) -> Record:
    return Record(contents)
