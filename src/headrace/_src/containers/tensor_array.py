"""`tf.TensorArray`: a mutable array of tensors."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from headrace._src.containers.tensor_list import TensorList, common_element, storage_types
from headrace._src.control.loops import while_loop
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import (
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    ShapeError,
)
from headrace._src.core.shapes import Shape, TensorShape
from headrace._src.core.sites import public
from headrace._src.core.specs import MakeTensor, TypeSpec
from headrace._src.core.trees import Composite
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang import mutation_log
from headrace._src.tensor import shaping
from headrace._src.tensor.assignments import note_assignment
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of, to_dim
from headrace._src.tensor.trace import current, suspended


class BadIndex(OutOfRangeError, InvalidArgumentError):
    """TensorFlow raises one of these classes eagerly, and the other in a graph."""


class _Rules(NamedTuple):
    dtype: DType
    element_shape: Shape | None
    dynamic_size: bool
    infer_shape: bool


def _gaps(count: Any) -> list[Any]:
    try:
        return [None] * int(count)
    except (MemoryError, OverflowError):
        raise ResourceExhaustedError(f"{count} elements cannot fit in memory.") from None


class TensorArray(Composite):
    """An array of tensors of one dtype, written one at a time in O(1).

    A write changes the array itself, and returns it. An element never written reads as zeros.
    Reading clears nothing, whatever `clear_after_read` says.
    """

    # Eagerly, the elements are `_items`, with None for a gap. Compiled code works on `_value`,
    # which holds them in a few dense tensors. Either is made from the other when it is needed.
    _items: list[Tensor | None] | None
    _value: TensorList | None

    @public
    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: None = None,
        flow: None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None or handle is not None or flow is not None:
            raise ValueError("A TensorArray needs a `size`. It takes no `handle` or `flow`.")
        shape = shapes.as_shape(element_shape)
        self._rules = _Rules(dtypes.as_dtype(dtype), shape, bool(dynamic_size), bool(infer_shape))
        size = to_dim(size)
        check(size >= 0, "The size of a TensorArray cannot be {}.", size)
        element = TensorType(self.dtype, shape) if shapes.is_static(shape) else None
        if current.trace is None:
            self._start(_gaps(size), None, element)
        else:
            self._start(None, TensorList(size, element), element)

    def _start(self, items: Any, rows: TensorList | None, element: TensorType | None) -> None:
        self._items, self._value, self._items_type = items, rows, element
        self._made_in = None if current.trace is None else weakref.ref(current.trace)

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._rules.dtype

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end makes it grow."""
        return self._rules.dynamic_size

    @property
    def _element(self) -> TensorType | None:
        return self._items_type if self._value is None else self._value.element

    @property
    def element_shape(self) -> TensorShape:
        """What is known of the shape of each element."""
        element = self._element
        is_inferred = element is not None and self._rules.infer_shape
        return TensorShape.of(
            element.shape if element and is_inferred else self._rules.element_shape
        )

    @property
    def _type_spec(self) -> TensorArraySpec:
        return TensorArraySpec(self.element_shape, self.dtype, *self._rules[2:])

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._rules, (self._rows(),)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> TensorArray:
        array = object.__new__(cls)
        array._rules = static
        array._start(None, parts[0], None)
        return array

    def _rows(self) -> TensorList:
        if self._value is not None:
            return self._value
        if current.trace is None:
            return self._packed()
        with suspended():
            self._value = self._packed()
        return self._value

    def _packed(self) -> TensorList:
        items, element = self._list(), self._items_type
        if items and element is not None and shapes.is_static(element.shape):
            return TensorList.unstacked(shaping.stack(self._filled()))
        rows = TensorList(len(items), element)
        for index, item in enumerate(items):
            rows = rows if item is None else rows.write(index, item)
        return rows

    def _list(self) -> list[Tensor | None]:
        if self._items is None:
            rows = self._rows()
            self._items_type = rows.element
            self._items = [rows.element and rows.read(index) for index in range(int(rows.size))]
        return self._items

    @property
    def _uses_rows(self) -> bool:
        return current.trace is not None or self._items is None

    def _replace(self, rows: TensorList) -> TensorArray:
        trace = current.trace
        if trace is None:
            self._will_change_eagerly()
            self._items, self._value = None, rows
            return self
        if (self._made_in and self._made_in()) is not trace:
            trace.assigned_boxes.append((weakref.ref(self), self._rows(), trace.where()))
        mutation_log.assign(self, "_value", rows)
        return self

    def _will_change_eagerly(self) -> None:
        if self._value is not None:
            for part in (self._value.size, *self._value.storage):
                note_assignment(part)

    def _size(self) -> Dim:
        return to_dim(self._rows().size) if self._uses_rows else len(self._list())

    def _known_element(self) -> TensorType:
        element = self._element
        if element is None:
            raise ShapeError(
                "Nothing was written to this TensorArray, so the shape of its elements is unknown. "
                "Give it an `element_shape`."
            )
        return element

    def _accepted(self, value: TensorLike, leading: int = 0) -> Tensor:
        """`value`, whose axes after the `leading` ones must be those of an element."""
        tensor = convert(value, self.dtype)
        if not leading and current.trace is None and tensor._type == self._element:
            return tensor.__copy__()
        wanted = shapes.as_shape(self.element_shape)
        if wanted is not None:
            found = tensor._type.shape
            if not shapes.are_compatible(wanted, found and found[leading:]):
                raise ShapeError(
                    f"Incompatible shape for value {tensor.shape}, expected {self.element_shape}. "
                    "Make the TensorArray with `infer_shape=False` to let shapes differ."
                )
            declared = self._rules.element_shape or (None,) * len(wanted)
            declared = wanted if found is None else declared
            tensor = shaping.fit(tensor, tensor._type.with_shape((None,) * leading + declared))
        if leading and not tensor._type.dims:
            raise ShapeError("A scalar cannot be unstacked into a TensorArray.")
        return tensor.__copy__()

    def _check(self, index: Any, verb: str, may_grow: bool = False) -> None:
        def error(index: Any, size: Any) -> BadIndex:
            return BadIndex(f"Tried to {verb} index {index} but the TensorArray's size is {size}.")

        size = self._size()
        check(index >= 0 if may_grow else (index >= 0) & (index < size), error, index, size)

    @public
    def size(self, name: str | None = None) -> Tensor:
        """The number of elements, as an int32 scalar."""
        return dim_tensor(self._size(), dtypes.int32)

    @public
    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        """Sets an element. With `dynamic_size`, the array grows to hold it."""
        index, value = to_dim(index), self._accepted(value)
        self._check(index, "write to", self.dynamic_size)
        if current.trace is not None:
            rows = self._rows()
            rows = rows.retyped(common_element(rows.element, value._type))
            rows = rows.grown(index + 1) if self.dynamic_size else rows
            return self._replace(rows.write(index, value))
        items = self._list()
        self._will_change_eagerly()
        self._value, self._items_type = None, common_element(self._items_type, value._type)
        items += _gaps(index + 1 - len(items))
        items[index] = value
        return self

    @public
    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        """One element."""
        index = to_dim(index)
        self._check(index, "read from")
        self._known_element()
        if self._uses_rows:
            return self._rows().read(index)
        item = self._list()[index]
        return self._zeros() if item is None else item.__copy__()

    def _zeros(self) -> Tensor:
        return shaping.zeros([dim or 0 for dim in self._known_element().shape or ()], self.dtype)

    def _filled(self) -> list[Tensor]:
        return [self._zeros() if item is None else item for item in self._list()]

    def _nothing(self) -> Tensor:
        """The stack of no elements."""
        if self._element is None:
            message = "Nothing was written to this TensorArray. Give it an `element_shape`."
            check(self._size() == 0, lambda: ShapeError(message))
        shape = self._element.shape if self._element else self._rules.element_shape
        return shaping.zeros([0, *(dim or 0 for dim in shape or ())], self.dtype)

    @public
    def stack(self, name: str | None = None) -> Tensor:
        """The elements along a new first axis."""
        if self._element is None or not (self._uses_rows or self._items):
            return self._nothing()
        return self._rows().stack() if self._uses_rows else shaping.stack(self._filled())

    @public
    def concat(self, name: str | None = None) -> Tensor:
        """The elements joined along their first axis."""
        if self._element is None or not (self._uses_rows or self._items):
            return shaping.zeros([0, *dims_of(self._nothing())[2:]], self.dtype)
        if self._element.shape == ():
            raise ShapeError("`concat` needs elements of rank 1 or more. For scalars, use `stack`.")
        return self._rows().concat() if self._uses_rows else shaping.concat(self._filled())

    @public
    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """The stack of the elements at `indices`."""
        indices = _index_vector(indices)
        self._check(indices, "read from")
        if self._element is None or shapes.is_static(self._element.shape):
            return bind(Gather, self.stack(), indices, axis=0)
        picked = TensorArray(self.dtype, dims_of(indices)[0], infer_shape=False)
        _for_each(dims_of(indices)[0], lambda at: picked.write(at, self.read(indices[at])))
        return picked.stack()

    @public
    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        """Replaces all the elements by the rows of `value`."""
        value = self._accepted(value, leading=1)
        if not self.dynamic_size:
            count, size = dims_of(value)[0], self._size()
            text = "Cannot unstack {} tensors into a TensorArray of static size {}."
            check(count <= size, lambda *both: ShapeError(text.format(*both)), count, size)
        return self._replace(TensorList.unstacked(value))

    @public
    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        """Writes the rows of `value` at `indices`."""
        indices, value = _index_vector(indices), self._accepted(value, leading=1)
        count = dims_of(indices)[0]
        check(count == dims_of(value)[0], "`scatter` needs one row for each index.")
        element = common_element(self._element, value._type.with_shape(value._type.dims[1:]))
        if current.trace is None or len(storage_types(element)) > 1:
            _for_each(count, lambda at: self.write(indices[at], value[at]))
            return self
        self._check(indices, "write to", self.dynamic_size)
        rows = self._rows().retyped(element)
        if self.dynamic_size:
            rows = rows.grown(bind(Reduce, indices + 1, axes=(0,), kind="max"))
        storage = bind(Scatter, rows.storage[0], value, indices, axis=0, combine="set")
        return self._replace(TensorList(rows.size, element, [storage]))

    @public
    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        """Replaces all the elements by consecutive pieces of `value`, of these `lengths`."""
        value, lengths = convert(value, self.dtype), _index_vector(lengths)
        count, total = dims_of(lengths)[0], bind(Reduce, lengths, axes=(0,), kind="sum")
        check(total == dims_of(value)[0], "The lengths add up to {}, not the value's.", total)
        check(
            self.dynamic_size or count == self._size(), "`split` needs a length for each element."
        )
        pieces = TensorArray(self.dtype, count, infer_shape=False)

        def cut(at: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
            pieces.write(at, shaping.block(value, [start], [lengths[at]]))
            return at + 1, start + lengths[at]

        while_loop(lambda at, _: at < count, cut, (dim_tensor(0), dim_tensor(0)))
        return self._replace(pieces._rows())

    def identity(self) -> TensorArray:
        """The array itself, as effects always keep their order."""
        return self

    mark_used = identity

    def close(self, name: str | None = None) -> None:
        """Drops all the elements."""
        self._replace(TensorList(0, self._element))

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self.dtype.name} element_shape={self.element_shape}>"


def _index_vector(indices: TensorLike) -> Tensor:
    vector = convert(indices, hint=dtypes.int64)
    vector._type.require("iu", "an index")
    return cast(shaping.fit(vector, vector._type.with_shape([None])), dtypes.int64)


def _for_each(count: Dim, action: Any) -> None:
    def step(at: Tensor) -> list[Tensor]:
        action(at)
        return [at + 1]

    while_loop(lambda at: at < count, step, [dim_tensor(0)])


class TensorArraySpec(TypeSpec):
    """Describes a TensorArray."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        shape = shapes.as_shape(element_shape)
        self._rules = _Rules(dtypes.as_dtype(dtype), shape, dynamic_size, infer_shape)

    def _serialize(self) -> tuple[Any, ...]:
        return TensorShape.of(self._rules.element_shape), self._rules.dtype, *self._rules[2:]

    def _to_value(self, make_tensor: MakeTensor) -> TensorArray:
        dtype, shape = self._rules[:2]
        element = None if shape is None else TensorType(dtype, shape)
        parts = tuple(make_tensor(*type_) for type_ in (INDEX, *storage_types(element)))
        return TensorArray._compose(self._rules, (TensorList._compose(element, parts),))
