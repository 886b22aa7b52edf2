"""Shapes as lists of dimensions, each a Python int or, if unknown while tracing, an int64 scalar.

These functions take tensors and do no conversion. They are what public ops are composed of.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError, UnknownRankError
from headrace._src.core.shapes import Shape, TensorShape
from headrace._src.core.sites import explained
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import type_of
from headrace._src.ir.types import TensorType
from headrace._src.prims import layout
from headrace._src.prims.arithmetic import Maximum, Minimum, Select
from headrace._src.prims.conversion import SIZE_TOO_LARGE, Cast
from headrace._src.prims.slicing import Slice, UpdateSlice
from headrace._src.prims.stacking import MANY, Stack, Unstack
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Tensor, TensorLike, staged
from headrace._src.tensor.conversion import cast, convert, from_array
from headrace._src.tensor.trace import current

Dim = Any
_ONLY_INTS = frozenset([int])
_WHOLE = (slice(None),)


def dims_of(x: Tensor) -> list[Dim]:
    shape = x._value.shape
    if shape is not None and None not in shape:
        return list(shape)
    return [
        bind(layout.Dimension, x, axis=axis) if dim is None else dim
        for axis, dim in enumerate(x._type.dims)
    ]


def rank_of(x: Tensor) -> int:
    shape = x._value.shape
    return x._type.rank if shape is None else len(shape)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = dim if isinstance(result, int) and result == 1 else result * dim
    return result


def to_dim(value: TensorLike) -> Dim:
    """An integer scalar as a Python int if its value is known, else as an int64 tensor."""
    if type(value) is int:
        return value
    if not hasattr(value, "_as_tensor"):
        try:
            return operator.index(value)
        except TypeError:
            raise DTypeError(f"Expected an integer, and got {value!r}.") from None
    tensor = value._as_tensor()
    if not tensor._dtype.is_integer:
        raise DTypeError(f"Expected an integer, and got a tensor of {tensor._dtype.name}.")
    if tensor._value.shape not in ((), None):
        raise ShapeError(f"Expected a scalar, and got shape {tensor.shape}.")
    held = tensor._value
    known = held if type(held) is np.ndarray else held.concrete
    if known is not None:
        return int(known)
    if held.op is not None and held.op.primitive is Cast and tensor._dtype.size >= 4:
        wide = staged(held.op.operands[0])
        if is_measured(wide):  # From `tf.shape`: compiled code then knows it for the same.
            return wide
    return cast(as_shape(tensor, ()), dtypes.int64)


def to_int(value: TensorLike, what: str) -> int:
    """An integer that sets a rank or a number of results, and so is needed while tracing."""
    number = to_dim(value)
    if type(number) is not int:
        raise UnknownRankError(
            explained(
                f"{what} must be known while tracing, and here it depends on a staged tensor.",
                "Pass a Python number, or state the shape first with `tf.ensure_shape`.",
            )
        )
    return number


def to_axis(axis: TensorLike, rank: int) -> int:
    """An axis counted from the front."""
    if type(axis) is int and 0 <= axis < rank:
        return axis
    return shapes.normalize_axis(to_int(axis, "An axis"), rank)


def to_axes(axes: TensorLike, rank: int) -> list[int]:
    """One axis or several, each counted from the front."""
    return [to_axis(axis, rank) for axis in to_dims(axes)]


def _truncated(entry: Any) -> Any:
    """TensorFlow casts the tensors in a list to the dtype that is asked for, even floats."""
    is_float = type(entry) is Tensor and entry._dtype.is_floating
    return cast(entry, dtypes.int64) if is_float else entry


def to_dims(shape: TensorLike, count: int | None = None) -> list[Dim]:
    """A list, TensorShape or integer vector as dimensions. A scalar stands for a list of one.

    A staged vector whose length is open is taken to have `count`, if that is given.
    """
    if isinstance(shape, (list, tuple, TensorShape)):
        return [dim if type(dim) is int else to_dim(_truncated(dim)) for dim in shape]
    array = plain_array(shape)
    if array is not None and array.ndim == 1 and shape._dtype.is_integer:
        return array.tolist()
    if not hasattr(shape, "_as_tensor"):
        return [to_dim(dim) for dim in np.ravel(shape).tolist()]
    vector = shape._as_tensor()
    if count is not None and vector._value.shape in (None, (None,)):
        vector = as_shape(vector, (count,))
    return [to_dim(element) for element in elements_of(vector)]


def elements_of(vector: Tensor) -> list[Tensor]:
    """The scalars of a short vector. Those that were known when it was stacked still are."""
    dims = vector._type.dims
    if not dims:
        return [vector]
    if len(dims) > 1:
        raise ShapeError(f"Expected a vector, and got shape {vector.shape}.")
    if dims[0] is None:
        raise UnknownRankError(
            explained(
                "The length of this vector sets a rank, so it must be known while tracing.",
                "State it first, as in `shape = tf.ensure_shape(shape, [2])`.",
            )
        )
    return [element_of(vector, place) for place in range(dims[0])]


def element_of(vector: Tensor, place: int) -> Tensor:
    """`vector[place]`, looking through the ops that built it, so that shapes stay static."""
    value = vector._value
    op = value.op if isinstance(value, Value) and vector._dtype.is_integer else None
    if op is not None and current.trace is not None and current.trace.can_see(value):
        sources = [_revived(operand) for operand in op.operands]
        if op.primitive is layout.Concat and all(shapes.is_static(v.shape) for v in op.operands):
            for source in sources:
                if place < len(source):
                    return element_of(source, place)
                place -= len(source)
        if op.primitive is layout.Reshape and op.operands[0].shape == ():
            return sources[0]
        if op.primitive is layout.Reshape and op.operands[0].shape == value.shape:
            return element_of(sources[0], place)
        if op.primitive is Cast and sources[0]._dtype.is_integer:
            return cast(element_of(sources[0], place), vector._dtype)
        if op.primitive is Slice and len(sources) == 1 and shapes.is_static(op.operands[0].shape):
            return element_of(sources[0], op.attrs["starts"][0] + place * op.attrs["steps"][0])
    return reshape(block(vector, [place], [1]), [])


def _revived(value: Value) -> Tensor:
    return staged(value) if value.concrete is None else Tensor(value.concrete, value.type.dtype)


def to_scalar(value: Tensor) -> Tensor:
    """A scalar, for which TensorFlow lets a vector of one stand."""
    return reshape(value, []) if value._value.shape == (1,) else as_shape(value, ())


def dim_tensor(dim: Dim, dtype: DType = dtypes.int64) -> Tensor:
    return cast(dim, dtype) if isinstance(dim, Tensor) else convert(dim, dtype)


def size_tensor(size: Dim, dtype: DType) -> Tensor:
    """A dimension or a count for the user, which must not wrap around in int32."""
    if dtype is dtypes.int32 and isinstance(size, Tensor):
        return bind(Cast, size, dtype=dtype, is_size=True)
    if dtype is dtypes.int32 and size >= 2**31:
        raise ShapeError(SIZE_TOO_LARGE.format(size))
    return dim_tensor(size, dtype)


def dims_tensor(dims: Sequence[Dim], dtype: DType) -> Tensor:
    """Dimensions as a vector, from which `to_dims` gets them back."""
    if all(type(dim) is int for dim in dims):
        return from_array(np.array(dims, np.int64).astype(dtype.numpy), dtype)
    return stack([dim_tensor(dim, dtype) for dim in dims])


def _measurement(dim: Dim) -> Op | None:
    op = dim._value.op if isinstance(dim, Tensor) and isinstance(dim._value, Value) else None
    return op if op is not None and op.primitive is layout.Dimension else None


def is_measured(dim: Dim) -> bool:
    """Whether a dimension was read off a staged tensor, and so cannot be negative."""
    return _measurement(dim) is not None


def same_dim(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are known to be equal while tracing."""
    if type(a) is int or type(b) is int:
        return type(a) is type(b) and a == b
    first, second = _measurement(a), _measurement(b)
    if first is None or second is None:
        return a._value is b._value
    return first.operands[0] is second.operands[0] and first.attrs == second.attrs


def choose(condition: Any, a: Dim, b: Dim) -> Dim:
    if isinstance(condition, bool):
        return a if condition else b
    return bind(Select, condition, dim_tensor(a), dim_tensor(b))


def at_least(value: Dim, low: int) -> Dim:
    return max(value, low) if type(value) is int else bind(Maximum, value, dim_tensor(low))


def clamp(value: Dim, low: Dim, high: Dim) -> Dim:
    if type(value) is type(low) is type(high) is int:
        return min(max(value, low), high)
    return bind(Minimum, bind(Maximum, dim_tensor(value), dim_tensor(low)), dim_tensor(high))


def split_dims(dims: Iterable[Dim]) -> tuple[Shape, list[Tensor]]:
    """Dimensions as a primitive takes them: a tuple with Nones, and a tensor for each None."""
    dims = tuple(dims)
    if _ONLY_INTS.issuperset(map(type, dims)):
        return dims, []
    static: list[int | None] = []
    dynamic: list[Any] = []
    for dim in dims:
        dim = dim if type(dim) is int else to_dim(dim)
        static.append(dim if type(dim) is int else None)
        if type(dim) is not int:
            dynamic.append(dim)
    return tuple(static), dynamic


def as_shape(x: Tensor, shape: Shape | None) -> Tensor:
    """`x` with exactly this static shape, which may say more or less than is known."""
    if x._value.shape == shape:
        return x
    if type(x._value) is not Value and current.trace is None:
        type_of(layout.AsShape, x._type, shape=shape)
        return x
    return bind(layout.AsShape, x, shape=shape)


def fit(x: Tensor, type_: TensorType) -> Tensor:
    """`x` as a value that `type_` accepts, checked at run time if need be."""
    return x if type_.accepts(x._type) else as_shape(x, shapes.merge(type_.shape, x._type.shape))


def reshape(x: Tensor, dims: Iterable[Dim]) -> Tensor:
    shape, sizes = split_dims(dims)
    return bind(layout.Reshape, x, *sizes, shape=shape)


def broadcast(x: Tensor, dims: Iterable[Dim]) -> Tensor:
    shape, sizes = split_dims(dims)
    return bind(layout.Broadcast, x, *sizes, shape=shape)


def transpose(x: Tensor, axes: Iterable[int]) -> Tensor:
    return bind(layout.Transpose, x, axes=tuple(axes))


def iota(length: Dim) -> Tensor:
    if type(length) is int and 0 <= length < 2**16 and current.trace is None:
        return Tensor(np.arange(length, dtype=np.int64), dtypes.int64)
    shape, sizes = split_dims([length])
    return bind(layout.Iota, *sizes, shape=shape)


def iota_along(length: Dim, axis: int, rank: int) -> Tensor:
    """An index for `axis` that broadcasts against tensors of `rank`."""
    return along(iota(length), axis, rank)


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """`vector` with dimensions of 1 around it, so that it lies along `axis` of `rank`."""
    if rank == 1:
        return vector
    return reshape(vector, [*[1] * axis, *dims_of(vector), *[1] * (rank - axis - 1)])


def flatten(x: Tensor) -> Tensor:
    return x if rank_of(x) == 1 else reshape(x, [product(dims_of(x))])


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    axes = [axis for axis in range(rank_of(x)) if axis != source]
    return transpose(x, [*axes[:target], source, *axes[target:]])


def expand(x: Tensor, axis: int) -> Tensor:
    array = plain_array(x)
    if array is not None and 0 <= axis <= array.ndim < shapes.MAX_RANK:
        return Tensor(array[(*_WHOLE * axis, None, ...)], x._dtype)
    dims = dims_of(x)
    return reshape(x, [*dims[:axis], 1, *dims[axis:]])


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return bind(layout.Concat, *parts, axis=axis)


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    first, dtype = plain_array(parts[0]), parts[0]._dtype
    if first is not None and axis == 0 and first.ndim < shapes.MAX_RANK and not dtype.is_handle:
        arrays = [x._value for x in parts if x._dtype is dtype and type(x._value) is np.ndarray]
        if [array.shape for array in arrays] == [first.shape] * len(parts):
            return Tensor(np.array(arrays), dtype)
    if axis == 0 and len(parts) >= MANY and current.trace is not None and _are_like_cells(parts):
        return bind(Stack, *parts)
    if any(not shapes.are_compatible(parts[0]._value.shape, x._value.shape) for x in parts):
        found = ", ".join(dict.fromkeys(shapes.describe(x._value.shape) for x in parts))
        raise ShapeError(f"Shapes of all inputs must match to be stacked, and they are {found}.")
    return concat([expand(part, axis) for part in parts], axis)


def _are_like_cells(parts: Sequence[Tensor]) -> bool:
    """Whether they are staged scalars of one dtype, as in a row of a table."""
    dtype = parts[0]._dtype
    return all(x._dtype is dtype and x._value.shape == () for x in parts) and any(
        type(x._value) is Value for x in parts
    )


def rows_of(x: Tensor) -> list[Tensor]:
    """Their number must be static."""
    count = dims_of(x)[0]
    return bind(Unstack, x) if count >= MANY else [row(x, place) for place in range(count)]


def block(
    x: Tensor, starts: Sequence[Dim], sizes: Sequence[Dim], steps: Sequence[Dim] | None = None
) -> Tensor:
    """A checked slice. Axes past the end of `starts` are kept whole."""
    rest = dims_of(x)[len(starts) :]
    first, a = split_dims([*starts, *[0] * len(rest)])
    extent, b = split_dims([*sizes, *rest])
    strides, c = split_dims([*(steps or [1] * len(starts)), *[1] * len(rest)])
    return bind(Slice, x, *a, *b, *c, starts=first, sizes=extent, steps=strides)


def block_along(x: Tensor, axis: int, start: Dim, size: Dim, step: Dim = 1) -> Tensor:
    """A checked slice of one axis."""
    array = plain_array(x)
    if array is not None and type(start) is type(size) is type(step) is int and step == 1:
        if 0 <= start <= start + size <= array.shape[axis]:
            return Tensor(array[(*_WHOLE * axis, slice(start, start + size))], x._dtype)
    return block(x, [*[0] * axis, start], [*dims_of(x)[:axis], size], [*[1] * axis, step])


def with_block(
    x: Tensor, update: Tensor, starts: Sequence[Dim], steps: Sequence[Dim] | None = None
) -> Tensor:
    """`x` with `update`, of the same rank, put at `starts`. Missing starts are 0."""
    rest = rank_of(x) - len(starts)
    first, a = split_dims([*starts, *[0] * rest])
    strides, b = split_dims([*(steps or [1] * len(starts)), *[1] * rest])
    return bind(UpdateSlice, x, update, *a, *b, starts=first, steps=strides)


def row(x: Tensor, place: Dim) -> Tensor:
    return reshape(block(x, [place], [1]), dims_of(x)[1:])


def with_row(x: Tensor, place: Dim, value: Tensor) -> Tensor:
    return with_block(x, expand(value, 0), [place])


def zeros(dims: Iterable[Dim], dtype: DType) -> Tensor:
    """Zeros, empty strings or null handles."""
    if dtype.is_handle:
        return broadcast(bind(layout.Blank, dtype=dtype), dims)
    return broadcast(from_array(np.zeros((), dtype.numpy), dtype), dims)
