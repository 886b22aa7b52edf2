"""What a tensor is while its function is being lowered: a register, memory, or a formula."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._src.backends.cpu import elements
from headrace._src.backends.cpu.indices import Index
from headrace._src.core import shapes
from headrace._src.core.dtypes import DType
from headrace._src.ir.types import TensorType
from headrace._src.kernel.types import INT
from headrace._src.kernel.values import Val
from headrace._src.prims.dims import product

# A tensor of a static size up to this many bytes lives on the stack, and is passed by copy.
SMALL_BYTES = 256
_storage_numbers = itertools.count()


def is_small(dtype: DType, dims: Sequence[Any] | None) -> bool:
    size = shapes.static_size(dims)
    return size is not None and not dtype.is_handle and size * dtype.size <= SMALL_BYTES


class Storage:
    """A block that arrays point into.

    Either the function has its own reference, in a `slot` of its frame, or it borrows one: from
    the caller, from the blocks that are its `parents`, or from a `cell` until that changes.
    """

    def __init__(
        self, block: Val, slot: int | None = None, parents: Iterable[Storage] = (), cell: Any = None
    ) -> None:
        self.block = block
        self.slot = slot
        self.parents = tuple(parents)
        self.cell = cell
        self.is_sole = False  # It is known that the block has no other reference.
        self.number = next(_storage_numbers)


class Array:
    """`sources` must stay alive while it is used. It reads those that are `skewed` at other
    places than its own, so they cannot be overwritten with it."""

    dims: list[Any]
    storage: Storage | None = None  # The block that holds all of it, if there is one.
    sources: frozenset[Storage] = frozenset()
    skewed: frozenset[Storage] = frozenset()
    flat = True  # It can be read by offset.
    row_caches: tuple[Any, ...] = ()  # What must be computed for a row before it is read.
    costly: frozenset[Any] = frozenset()  # The parts of its formula that are such as `exp`.
    data: Val
    value: Val

    def __init__(self, dtype: DType, dims: Sequence[Any]) -> None:
        self.dtype = dtype
        self.dims = [_plain(dim) for dim in dims]
        self.has_vectors = elements.has_vectors(dtype)

    def _depend_on(self, storage: Storage | None, others: Iterable[Storage]) -> None:
        self.storage = storage
        self.sources = frozenset([storage] if storage else others)

    @property
    def size(self) -> Any:
        return product(self.dims)

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, tuple(d if isinstance(d, int) else None for d in self.dims))

    def at(self, index: Index) -> Any:
        raise NotImplementedError

    def as_dim(self) -> Any:
        return _plain(self.value.to(INT))


def _plain(dim: Any) -> Any:
    return dim.known if isinstance(dim, Val) and dim.known is not None else dim


class Scalar(Array):
    """A value in a register. A tensor of unknown rank is one too: the handle of its NumPy array."""

    def __init__(
        self,
        dtype: DType,
        value: Val,
        storage: Storage | None = None,
        sources: Iterable[Storage] = (),
    ) -> None:
        super().__init__(dtype, [])
        self.value = value
        self._depend_on(storage, sources)

    def at(self, index: Index) -> Val:
        return self.value


class Buffer(Array):
    """Elements in row-major order. With no storage they are on the stack, or part of the code."""

    def __init__(
        self,
        dtype: DType,
        dims: Sequence[Any],
        data: Val,
        storage: Storage | None = None,
        sources: Iterable[Storage] = (),
    ) -> None:
        super().__init__(dtype, dims)
        self.data = data
        self._depend_on(storage, sources)
        self.content_of: Any = None  # The cell that holds exactly this.

    def viewed(self, dims: Sequence[Any], offset: Any = 0) -> Buffer:
        return Buffer(self.dtype, dims, self.data + offset, self.storage, self.sources)

    def at(self, index: Index) -> Val:
        return elements.load(self.data, index.offset_in(self.dims), index.lanes, self.dtype)


class Lazy(Array):
    """A function from index to element, which cannot fail. It runs in its users' loops."""

    def __init__(
        self,
        dtype: DType,
        dims: Sequence[Any],
        element: Callable[[Index], Val],
        operands: Sequence[Array],
        aligned: bool,
    ) -> None:
        super().__init__(dtype, dims)
        self._element = element
        self.operands = operands
        self.sources = frozenset().union(*(operand.sources for operand in operands))
        self.skewed = frozenset().union(*(x.skewed if aligned else x.sources for x in operands))
        self.flat = aligned and all(operand.flat for operand in operands)
        self.row_caches = tuple(dict.fromkeys(c for x in operands for c in x.row_caches))
        self.costly = frozenset().union(*(operand.costly for operand in operands))
        self.has_vectors &= all(operand.has_vectors for operand in operands)

    def at(self, index: Index) -> Val:
        computed, key = index.lanes.computed, (self, index.key)
        if key not in computed:
            computed[key] = index, self._element(index)  # The index keeps its key's ids in use.
        return computed[key][1]
