"""Entries for the lists that a graph has where its program had TensorArrays, and for optionals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.containers.tensor_list import TensorList, common_element, storage_types
from headrace._src.control import regions
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.ops import indexing, reductions
from headrace._src.ops.context import get_static_value
from headrace._src.ops.ragged import splits
from headrace._src.raw_ops.signatures import VARIANT
from headrace._src.raw_ops.table import direct, entry
from headrace._src.raw_ops.variants import Columns, Form, Packed, RaggedRows, placeholder
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert


def _stated(element_shape: Tensor) -> Shape | None:
    """What is known while tracing of a shape, in which -1 stands for what is unknown."""
    if element_shape.shape.rank != 1 or element_shape.shape[0] is None:
        return None
    known = get_static_value(element_shape, partial=True)
    return tuple(None if dim is None or dim < 0 else int(dim) for dim in known)


def _typed(items: TensorList, element_shape: Tensor, dtype: DType) -> TensorList:
    """A list to read from. One that nothing was written to gets its type only now."""
    if not isinstance(items, TensorList) or items.element is not None:
        return items
    shape = _stated(element_shape)
    if shape is None or None not in shape:
        return items.retyped(TensorType(dtype, shape))
    dims = [shaping.at_least(dim, 0) for dim in shaping.to_dims(element_shape)]
    return TensorList.unstacked(shaping.zeros([items.size, *dims], dtype))


def _place(items: TensorList, index: Tensor) -> Any:
    place = shaping.to_dim(index)
    text = "Trying to access element {} in a list with {} elements."
    check((place >= 0) & (place < items.size), text, place, items.size)
    return place


def _new(element_shape: Tensor, count: Any, dtype: DType) -> TensorList:
    shape, count = _stated(element_shape), shaping.to_dim(count)
    check(count >= 0, "A list cannot have {} elements.", count)
    is_known = shapes.is_static(shape) and dtype is not VARIANT
    return TensorList(count, TensorType(dtype, shape) if is_known else None)


def _taking(items: Any, item: Any) -> Any:
    return items if isinstance(item, Tensor) else Columns.of(items, Form.of(item))


def _push(items: Any, item: Any) -> Any:
    if isinstance(item, Tensor):
        return items.append(item)
    return _taking(items, item).grown(items.size + 1).write(items.size, item)


def _resized(items: Any, size: Any) -> Any:
    if isinstance(items, Columns):
        return items.resized(size)
    return TensorList(size, items.element, items.storage)


direct(
    TensorListReserve=lambda shape, count, *, element_dtype: _new(shape, count, element_dtype),
    EmptyTensorList=lambda shape, most, *, element_dtype: _new(shape, 0, element_dtype),
    TensorListFromTensor=lambda x, shape: TensorList.unstacked(x) if isinstance(x, Tensor) else x,
    TensorListLength=lambda items: cast(items.size, dtypes.int32),
    TensorListPushBack=_push,
    OptionalFromValue=lambda parts: Packed(tuple(parts)),
    OptionalNone=lambda: Packed(None),
)


@entry("OptionalGetValue")
def _optional_parts(value: Packed, *, output_types: Any, output_shapes: Any) -> list[Any]:
    if value.parts is not None:
        return list(value.parts)
    check(False, "The given optional does not have a value.")
    return list(map(placeholder, output_types, output_shapes))


direct(FakeParam=placeholder)


@entry("TensorListElementShape")
def _element_shape(items: TensorList, *, shape_type: DType) -> Tensor:
    element = getattr(items, "element", None)
    shape = None if element is None else element.shape
    return convert(-1 if shape is None else [-1 if x is None else x for x in shape], shape_type)


@entry("TensorListGetItem")
def _get(items: TensorList, index: Tensor, shape: Tensor, *, element_dtype: DType) -> Tensor:
    return _typed(items, shape, element_dtype).read(_place(items, index))


@entry("TensorListSetItem")
def _set(
    items: TensorList, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool
) -> TensorList:
    if resize_if_index_out_of_bounds:
        items = items.grown(shaping.to_dim(index) + 1)
    return _taking(items, item).write(_place(items, index), item)


@entry("TensorListPopBack")
def _pop(items: TensorList, shape: Tensor, *, element_dtype: DType) -> tuple[TensorList, Tensor]:
    items = _typed(items, shape, element_dtype)
    check(items.size > 0, "Trying to pop from an empty list.")
    return _resized(items, items.size - 1), items.read(items.size - 1)


@entry("TensorListResize")
def _resize(items: TensorList, size: Tensor) -> TensorList:
    count = shaping.to_dim(size)
    check(count >= 0, "A list cannot have {} elements.", count)
    return _resized(items.grown(count), count)


@entry("TensorListStack")
def _stack(items: Any, shape: Tensor, *, element_dtype: DType, num_elements: int) -> Any:
    if num_elements >= 0:
        check(items.size == num_elements, "The list has {} elements, not as stated.", items.size)
    if isinstance(items, Columns | RaggedRows):
        return items
    return _typed(items, shape, element_dtype).stack()


@entry("TensorListGather")
def _gather(items: TensorList, indices: Tensor, shape: Tensor, *, element_dtype: DType) -> Tensor:
    return indexing.gather(_typed(items, shape, element_dtype).stack(), indices)


@entry("TensorListConcatV2")
def _concat(items: TensorList, shape: Tensor, leading: Tensor, *, element_dtype: DType) -> Any:
    return concatenated(_typed(items, shape, element_dtype))


def concatenated(items: TensorList) -> tuple[Tensor, Tensor]:
    """The items joined along their first axis, and the length of each."""
    assert items.element is not None
    first = items.element.dims[0]
    if first is None:
        return items.concat(), shaping.block(items.storage[2], [0], [items.size])[:, 1]
    return items.concat(), shaping.broadcast(shaping.dim_tensor(first), [items.size])


def _each_written(items: TensorList, element: TensorType, count: Any, part: Any) -> TensorList:
    """The list after `write(*part(number))` for each number below `count`."""
    items = items.retyped(common_element(items.element, element))

    def step(number: Tensor, *storage: Tensor) -> Sequence[Tensor]:
        written = TensorList(items.size, items.element, storage).write(*part(number))
        return [number + 1, *written.storage]

    types = [INDEX, *storage_types(items.element)]
    start = [shaping.dim_tensor(0), *items.storage]
    _, *storage = regions.repeat(lambda number, *_: number < count, step, start, types)
    return TensorList(items.size, items.element, storage)


@entry("TensorListScatterIntoExistingList")
def _scatter_into(items: TensorList, x: Tensor, indices: Tensor) -> TensorList:
    items = items.grown(shaping.at_least(shaping.to_dim(reductions.reduce_max(indices)), -1) + 1)
    element = x._type.with_shape(x._type.dims[1:])
    return _each_written(
        items, element, splits.length(indices), lambda at: (_place(items, indices[at]), x[at])
    )


@entry("TensorListScatter", "TensorListScatterV2")
def _scatter(x: Tensor, indices: Tensor, shape: Tensor, count: Any = 0) -> TensorList:
    return _scatter_into(TensorList(shaping.at_least(shaping.to_dim(count), 0)), x, indices)


@entry("TensorListSplit")
def _split(x: Tensor, shape: Tensor, lengths: Tensor) -> TensorList:
    bounds, count = splits.from_lengths(lengths), splits.length(lengths)
    check(bounds[-1] == splits.length(x), "The lengths add up to {}, which is wrong.", bounds[-1])
    element = x._type.with_shape([None, *x._type.dims[1:]])
    return _each_written(
        TensorList(count), element, count, lambda at: (at, x[bounds[at] : bounds[at + 1]])
    )
