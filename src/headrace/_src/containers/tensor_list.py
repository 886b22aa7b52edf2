"""A sequence of tensors whose length is a tensor, kept in a few dense ones."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from headrace._src.containers import unranked_list
from headrace._src.control import regions
from headrace._src.core import dtypes, shapes
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Op
from headrace._src.ir.types import INDEX, TensorType, same_dtype
from headrace._src.prims.arithmetic import Maximum, Select
from headrace._src.prims.indexing import Gather
from headrace._src.prims.layout import Blank
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of
from headrace._src.tensor.trace import current

# Eagerly, taking an item is no op at all, so a tape need not be open to follow these.
item_reads: weakref.WeakSet[Op] = weakref.WeakSet()


def storage_types(element: TensorType | None) -> list[TensorType]:
    """Elements of a static shape are the rows of one tensor. Others lie end to end in a vector,
    with how much of that is used, and a table whose rows are an element's end and dimensions."""
    if element is None:
        return []
    if shapes.is_static(element.shape):
        return [element.with_shape((None, *element.dims))]
    if element.shape is None:
        return [element.with_shape((None,)), INDEX, INDEX.with_shape((None, unranked_list.WIDTH))]
    return [element.with_shape((None,)), INDEX, INDEX.with_shape((None, 1 + element.rank))]


def common_element(a: TensorType | None, b: TensorType | None) -> TensorType | None:
    if a is None or b is None:
        return a or b
    same_dtype("a list", a, b)
    return a.with_shape(shapes.join(a.shape, b.shape))


def with_room(data: Tensor, needed: Tensor) -> Tensor:
    """`data` with at least `needed` rows. It grows by doubling, and new rows are blank."""
    capacity, *rest = dims_of(data)

    def grown() -> list[Tensor]:
        extra = bind(Maximum, needed - capacity, dim_tensor(capacity))
        # Blanks, and not plain zeros, tell a device that it may add them ahead of a loop.
        blanks = shaping.broadcast(bind(Blank, dtype=data.dtype), [extra, *rest])
        return [shaping.concat([data, blanks])]

    return regions.either(needed > capacity, grown, lambda: [data])[0]


class TensorList(Composite):
    """An immutable list of tensors. In compiled code, each update takes amortised O(1) time.

    `element` is None until the first write, and widens to fit each one. `size` is an int64
    scalar. A row that was never written reads as zeros. Callers check indices against `size`.
    """

    def __init__(
        self, size: Dim = 0, element: TensorType | None = None, storage: Sequence[Tensor] = ()
    ) -> None:
        self.size = dim_tensor(size)
        self.element = element
        self.storage = list(storage)
        if element is not None and not storage:
            self.storage = [blank(type_) for type_ in storage_types(element)]
            row_shape = dims_of(self.storage[-1])[1:]
            self.storage[-1] = shaping.zeros([self.size, *row_shape], self.storage[-1].dtype)

    @classmethod
    def unstacked(cls, stacked: Tensor) -> TensorList:
        """The rows of a tensor."""
        element = stacked._type.with_shape(stacked._type.dims[1:])
        storage = [stacked] if shapes.is_static(element.shape) else _flattened(stacked)
        return cls(dims_of(stacked)[0], element, storage)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self.element, (self.size, *self.storage)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> TensorList:
        rows = object.__new__(cls)
        rows.element, rows.size, rows.storage = static, parts[0], list(parts[1:])
        return rows

    @property
    def _is_dense(self) -> bool:
        return len(self.storage) == 1

    @property
    def _is_unranked(self) -> bool:
        return self.element is not None and self.element.shape is None

    def retyped(self, element: TensorType | None) -> TensorList:
        """The same list, with an element type that accepts the present one."""
        if self.element is None:
            return TensorList(self.size, element)
        assert element is not None
        flattens = self._is_dense and len(storage_types(element)) > 1
        storage = _flattened(self.storage[0]) if flattens else self.storage
        if element.shape is None and self.element.shape is not None:
            storage = [*storage[:2], unranked_list.widened(storage[2])]
        return TensorList(self.size, element, storage)

    def grown(self, size: Dim) -> TensorList:
        """The list with blank rows added, if it has fewer than `size`."""
        size = bind(Maximum, self.size, dim_tensor(size))
        storage = [*self.storage[:-1], *(with_room(last, size) for last in self.storage[-1:])]
        return TensorList(size, self.element, storage)

    def append(self, value: Tensor) -> TensorList:
        rows = self.retyped(common_element(self.element, value._type))
        storage = [*rows.storage[:-1], with_room(rows.storage[-1], self.size + 1)]
        return TensorList(self.size + 1, rows.element, storage).write(self.size, value)

    def without_first(self) -> TensorList:
        """For a list whose elements have a static shape. It copies nothing."""
        (rows,) = self.storage
        rest = shaping.block(rows, [1], [dims_of(rows)[0] - 1])
        return TensorList(self.size - 1, self.element, [rest])

    def write(self, index: Dim, value: Tensor) -> TensorList:
        rows = self.retyped(common_element(self.element, value._type))
        if rows._is_dense:
            return TensorList(
                rows.size, rows.element, [shaping.with_row(rows.storage[0], index, value)]
            )
        flat, used, table = rows.storage
        if rows._is_unranked:
            items, facts = unranked_list.taken_apart(value)
            end = used + dims_of(items)[0]
            entry = shaping.concat([shaping.expand(end, 0), facts])
        else:
            dims = dims_of(value)
            count = shaping.product(dims)
            items, end = shaping.reshape(value, [count]), used + count
            entry = shaping.stack([end, *map(dim_tensor, dims)])
        flat = shaping.with_block(with_room(flat, end), items, [used])
        return TensorList(
            rows.size, rows.element, [flat, end, shaping.with_row(table, index, entry)]
        )

    def read(self, index: Dim) -> Tensor:
        """Needs `element`, as `stack` and `concat` do."""
        ops = [] if current.trace is None else current.trace.region.ops
        start, item = len(ops), self._row(index)
        item_reads.update(ops[start:])
        return item

    def _row(self, index: Dim) -> Tensor:
        if self._is_dense:
            return shaping.row(self.storage[0], index)
        flat, _, table = self.storage
        if self._is_unranked:
            return unranked_list.read(flat, shaping.row(table, index))
        end, *stored = shaping.elements_of(shaping.row(table, index))
        dims = self._element_dims(stored)
        count = shaping.product(dims)
        return shaping.reshape(shaping.block(flat, [end - count], [count]), dims)

    def _element_dims(self, stored: Sequence[Tensor]) -> list[Dim]:
        assert self.element is not None
        pairs = zip(self.element.dims, stored, strict=True)
        return [found if static is None else static for static, found in pairs]

    def stack(self) -> Tensor:
        if self._is_dense:
            return shaping.block(self.storage[0], [0], [self.size])
        flat, _, table = self.storage
        table = shaping.block(table, [0], [self.size])
        if self._is_unranked:
            return unranked_list.joined(flat, table, None)
        largest = _column_maxima(table)
        is_blank = bind(Reduce, table, axes=(1,), kind="max")[:, None] == 0
        fits = (table[:, 1:] == largest[1:]) | is_blank
        check(fits, "Shapes of all elements must match to be stacked.")
        dims = self._element_dims(shaping.elements_of(largest)[1:])
        count = shaping.product(dims)
        places = bind(Select, is_blank, dim_tensor(0), table[:, :1] - count + shaping.iota(count))
        values = bind(Gather, flat, places, axis=0)
        values = bind(Select, is_blank, shaping.zeros([], flat.dtype), values)
        return shaping.reshape(values, [self.size, *dims])

    def concat(self, axis: int = 0) -> Tensor:
        """The elements joined along one of their own axes."""
        assert self.element is not None
        if self._is_unranked:
            flat, _, table = self.storage
            return unranked_list.joined(flat, shaping.block(table, [0], [self.size]), axis)
        axis = shapes.normalize_axis(axis, self.element.rank)
        order = [axis, *(other for other in range(self.element.rank) if other != axis)]
        if self._is_dense:
            stacked = shaping.transpose(self.stack(), [0, *(other + 1 for other in order)])
            size, length, *rest = dims_of(stacked)
            joined = shaping.reshape(stacked, [size * length, *rest])
        else:
            joined = self._concat_uneven(order)
        return shaping.transpose(joined, [order.index(place) for place in range(len(order))])

    def _concat_uneven(self, order: list[int]) -> Tensor:
        table = shaping.block(self.storage[2], [0], [self.size])
        dims = self._element_dims(shaping.elements_of(_column_maxima(table))[1:])
        rest = [dims[axis] for axis in order[1:]]
        total = bind(Reduce, table[:, 1 + order[0]], axes=(0,), kind="sum")
        joined = shaping.zeros([total, *rest], self.storage[0].dtype)

        def step(index: Tensor, filled: Tensor, joined: Tensor) -> list[Tensor]:
            piece = shaping.transpose(self.read(index), order)
            length, *found = dims_of(piece)
            for wanted, dim in zip(rest, found, strict=True):
                check(wanted == dim, "Dimensions must match to be joined: {} vs. {}.", wanted, dim)
            return [index + 1, filled + length, shaping.with_block(joined, piece, [filled])]

        start = [dim_tensor(0), dim_tensor(0), joined]
        types = [INDEX, INDEX, joined._type]
        return regions.repeat(lambda index, *_: index < self.size, step, start, types)[2]


def _column_maxima(table: Tensor) -> Tensor:
    return bind(Maximum, bind(Reduce, table, axes=(0,), kind="max"), dim_tensor(0))


def _flattened(stacked: Tensor) -> list[Tensor]:
    size, *dims = dims_of(stacked)
    count = shaping.product(dims)
    columns = [(shaping.iota(size) + 1) * count]
    columns += [shaping.broadcast(dim_tensor(dim, dtypes.int64), [size]) for dim in dims]
    flat = shaping.reshape(stacked, [size * count])
    return [flat, dim_tensor(size * count), shaping.stack(columns, axis=1)]
