"""Primitives that make, measure and rearrange tensors without computing on their elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ResourceExhaustedError, ShapeError
from headrace._src.core.shapes import Shape, describe
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import FLAT, Primitive, Rewriter, primitive
from headrace._src.ir.types import INDEX, TensorType, blank_array, same_dtype
from headrace._src.prims import batching, dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.slicing import rejoined

# Beyond any memory, and small enough that sizes in bytes cannot overflow.
MAX_ELEMENTS = 2**48


def require_valid(shape: Any) -> None:
    known = [dim for dim in shape if dim is not None]
    if any(dim < 0 for dim in known):
        raise ShapeError(f"Dimensions must be >= 0, and the shape is {describe(shape)}.")
    if math.prod(max(dim, 1) for dim in known) > MAX_ELEMENTS:
        raise ResourceExhaustedError(f"A tensor of shape {describe(shape)} cannot fit in memory.")


def _lowered_shape(k: Lowering, shape: Shape, sizes: tuple[Array, ...]) -> list[Any]:
    result = dims.fill(shape, dims.lowered(sizes))
    k.require_valid(result)
    return result


def _with_ranked_operand(rewriter: Rewriter, op: Op, rank: int) -> list[Value] | None:
    """The op again, if its operand has an unknown rank that its maker can be told."""
    x, *rest = op.operands
    if x.shape is not None or x.op is None or x.op.primitive.with_rank is None:
        return None
    ranked = x.op.primitive.with_rank(rewriter, x.op, rank)
    return list(rewriter.emit(op.primitive, [ranked, *rest], op.attrs))


class _Rearrangement(Primitive):
    cost = 0
    reads_lazily = True

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        unchanged = op.operands[0].type == op.results[0].type and len(op.operands) == 1
        return op.operands if unchanged and shapes.is_static(op.results[0].shape) else None


@primitive
class Constant(Primitive):
    """A few numbers that are part of the code. Other tensors are captured as arguments."""

    def result_type(self, *, value: np.ndarray) -> TensorType:
        return TensorType(dtypes.BY_NUMPY[value.dtype], value.shape)

    def evaluate(self, xp: Any, *, value: np.ndarray) -> Any:
        return value

    def lower(self, k: Lowering, *, value: np.ndarray) -> Array:
        return k.constant(value)


@primitive
class Blank(Primitive):
    """The scalar that stands in where there is no value: zero, "" or a null handle."""

    is_stateful = True  # Folded, a null handle would become an argument.

    def result_type(self, *, dtype: DType) -> TensorType:
        return TensorType(dtype)

    def evaluate(self, xp: Any, *, dtype: DType) -> Any:
        return blank_array(dtype, ())

    def lower(self, k: Lowering, *, dtype: DType) -> Array:
        return k.scalar(k.literal(0, dtype))


@primitive
class Room(Primitive):
    """A tensor to write into. Numbers that are never written must never be read."""

    effects = Effect.FRESH

    def result_type(self, *sizes: TensorType, shape: Shape, dtype: DType) -> TensorType:
        require_valid(shape)
        return TensorType(dtype, shape)

    def effects_of(self, op: Op) -> Effect:
        return Effect.FRESH | dims.raises_unless_static(op)

    def evaluate(self, xp: Any, *sizes: Any, shape: Shape, dtype: DType) -> Any:
        filled = dims.fill(shape, dims.evaluated(sizes))
        require_valid(filled)
        return blank_array(dtype, filled)

    def lower(self, k: Lowering, *sizes: Array, shape: Shape, dtype: DType) -> Array:
        return k.allocate(_lowered_shape(k, shape, sizes))


@primitive
class Dimension(Primitive):
    reads_lazily = True

    def result_type(self, x: TensorType, *, axis: int) -> TensorType:
        shapes.normalize_axis(axis, x.rank)
        return INDEX

    def evaluate(self, xp: Any, x: Any, *, axis: int) -> Any:
        return np.int64(x.shape[axis])

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        dim = op.operands[0].shape[op.attrs["axis"]]
        return None if dim is None else [rewriter.constant(np.array(dim, np.int64))]

    def lower(self, k: Lowering, x: Array, *, axis: int) -> Array:
        return k.scalar(x.dims[axis])


@primitive
class ShapeOf(Primitive):
    """The shape of a tensor whose rank is unknown."""

    def result_type(self, x: TensorType) -> TensorType:
        return TensorType(dtypes.int64, (None,))

    def evaluate(self, xp: Any, x: Any) -> Any:
        return np.array(x.shape, np.int64)


@primitive
class SizeOf(Primitive):
    """The number of elements of a tensor whose rank is unknown."""

    def result_type(self, x: TensorType) -> TensorType:
        return INDEX

    def evaluate(self, xp: Any, x: Any) -> Any:
        return np.int64(x.size)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        return _with_ranked_operand(rewriter, op, FLAT)

    def lower(self, k: Lowering, x: Array) -> Array:
        return k.scalar(x.size)


@primitive
class AsShape(_Rearrangement):
    """The same tensor under another static shape, checked where that says more."""

    passes_cotangents_on = True

    def result_type(self, x: TensorType, *, shape: Shape | None) -> TensorType:
        if not shapes.are_compatible(x.shape, shape):
            raise ShapeError(
                f"Shape {describe(x.shape)} is not compatible with the expected {describe(shape)}."
            )
        return x.with_shape(shape)

    def effects_of(self, op: Op) -> Effect:
        return Effect.NONE if op.results[0].type.accepts(op.operands[0].type) else Effect.RAISES

    def evaluate(self, xp: Any, x: Any, *, shape: Shape | None) -> Any:
        return x.reshape(x.shape)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [upstream]

    def batch(self, emit: Batcher, x: Any, *, shape: Shape) -> Any:
        return emit(self, x, shape=(x.shape[0], *shape))

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        if op.operands[0].type == op.results[0].type:
            return op.operands
        shape = op.attrs["shape"]
        return None if shape is None else _with_ranked_operand(rewriter, op, len(shape))

    def lower(self, k: Lowering, x: Array, *, shape: Shape) -> Array:
        what = "A dimension is not compatible with the expected shape"
        checked = [
            dim if wanted is None else dims.require_equal(k, wanted, dim, what)
            for dim, wanted in zip(x.dims, shape, strict=True)
        ]
        return k.reshape(x, checked, same_rank=True)


@primitive
class Reshape(_Rearrangement):
    def result_type(self, x: TensorType, *sizes: TensorType, shape: Shape) -> TensorType:
        require_valid(shape)
        have, want = shapes.static_size(x.shape), shapes.static_size(shape)
        if have is not None and want is not None and have != want:
            raise ShapeError(
                f"Input to reshape is a tensor with {have} values, but the requested shape has "
                f"{want}: {describe(shape)}."
            )
        return x.with_shape(shape)

    def evaluate(self, xp: Any, x: Any, *sizes: Any, shape: Shape) -> Any:
        if sizes:
            shape = tuple(dims.fill(shape, dims.evaluated(sizes)))
            self.result_type(TensorType(dtypes.bool_, x.shape), shape=shape)
        return x.reshape(shape)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit.reshape_like(upstream, step.operands[0])]

    def batch(self, emit: Batcher, x: Any, *sizes: Any, shape: Shape) -> Any:
        return batching.with_sizes(emit, self, x, sizes, shape)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        inner = op.operands[0].op
        if inner and inner.primitive is self and len(inner.operands) == 1:
            return rewriter.emit(self, [inner.operands[0], *op.operands[1:]], op.attrs)
        return _with_ranked_operand(rewriter, op, FLAT) or super().simplify(rewriter, op)

    def lower(self, k: Lowering, x: Array, *sizes: Array, shape: Shape) -> Array:
        result = _lowered_shape(k, shape, sizes)
        what = "Cannot reshape, as the numbers of elements differ"
        dims.require_equal(k, x.size, dims.product(result), what)
        return k.reshape(x, result)


@primitive
class Broadcast(_Rearrangement):
    def result_type(self, x: TensorType, *sizes: TensorType, shape: Shape) -> TensorType:
        require_valid(shape)
        have = x.shape or ()
        if len(have) > len(shape) or any(
            dim not in (1, None, wanted) and wanted is not None
            for dim, wanted in zip(reversed(have), reversed(shape), strict=False)
        ):
            raise ShapeError(f"Cannot broadcast shape {describe(have)} to {describe(shape)}.")
        return x.with_shape(shape)

    def evaluate(self, xp: Any, x: Any, *sizes: Any, shape: Shape) -> Any:
        if sizes:
            shape = tuple(dims.fill(shape, dims.evaluated(sizes)))
            self.result_type(TensorType(dtypes.bool_, x.shape), shape=shape)
        if xp is not np:
            return xp.broadcast_to(x, shape)
        result = xp.empty(shape, x.dtype)
        result[...] = x
        return result

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit.sum_to(upstream, step.operands[0])]

    def batch(self, emit: Batcher, x: Any, *sizes: Any, shape: Shape) -> Any:
        return batching.with_sizes(emit, self, emit.aligned(x, len(shape)), sizes, shape)

    def lower(self, k: Lowering, x: Array, *sizes: Array, shape: Shape) -> Array:
        result = _lowered_shape(k, shape, sizes)
        for dim, wanted in zip(reversed(x.dims), reversed(result), strict=False):
            if not dims.same(dim, wanted):
                fits = (dim == 1) | (dim == wanted)
                k.check(fits, "Cannot broadcast dimension {} to {}.", dim, wanted, error=ShapeError)
        return k.broadcast(x, result)


@primitive
class Transpose(_Rearrangement):
    def result_type(self, x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
        if sorted(axes) != list(range(x.rank)):
            raise ShapeError(f"{list(axes)} is not a permutation of the {x.rank} axes.")
        return x.with_shape([x.dims[axis] for axis in axes])

    def effects_of(self, op: Op) -> Effect:
        return Effect.NONE

    def evaluate(self, xp: Any, x: Any, *, axes: tuple[int, ...]) -> Any:
        return x.transpose(axes)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        axes = step.attrs["axes"]
        return [emit.transpose(upstream, map(axes.index, range(len(axes))))]

    def batch(self, emit: Batcher, x: Any, *, axes: tuple[int, ...]) -> Any:
        return emit.transpose(x, [0, *(axis + 1 for axis in axes)])

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        axes, inner = op.attrs["axes"], op.operands[0].op
        if inner and inner.primitive is self:
            both = tuple(inner.attrs["axes"][axis] for axis in axes)
            return rewriter.emit(self, inner.operands, {"axes": both})
        return op.operands if list(axes) == sorted(axes) else None

    def lower(self, k: Lowering, x: Array, *, axes: tuple[int, ...]) -> Array:
        rank = len(axes)
        if axes == (*range(rank - 2), rank - 1, rank - 2) and (tiled := k.transpose_by_tiles(x)):
            return tiled

        def element(index: Any) -> Any:
            return x.at(index.at([index[axes.index(axis)] for axis in range(len(axes))]))

        return k.lazy([x.dims[axis] for axis in axes], element, [x])


@primitive
class Iota(Primitive):
    """0, 1, 2 and so on, as int64. `shape` has one dimension."""

    cost = 0

    def result_type(self, *sizes: TensorType, shape: Shape) -> TensorType:
        require_valid(shape)
        return TensorType(dtypes.int64, shape)

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, *sizes: Any, shape: Shape) -> Any:
        length = dims.fill(shape, dims.evaluated(sizes))
        require_valid(length)
        return xp.arange(length[0], dtype=np.int64)

    def lower(self, k: Lowering, *sizes: Array, shape: Shape) -> Array:
        return k.lazy(_lowered_shape(k, shape, sizes), lambda index: index.value_of(0), [])


@primitive
class Concat(Primitive):
    reads_lazily = True

    def result_type(self, *parts: TensorType, axis: int) -> TensorType:
        dtype = same_dtype("concat", *parts)
        others: Shape | None = None
        for part in parts:
            rest = part.dims[:axis] + part.dims[axis + 1 :]
            if part.rank != parts[0].rank or not shapes.are_compatible(others, rest):
                raise ShapeError(
                    f"Cannot concatenate shapes {describe(parts[0].shape)} and "
                    f"{describe(part.shape)} along axis {axis}."
                )
            others = shapes.merge(others, rest)
        assert others is not None
        lengths: list[Any] = [part.dims[axis] for part in parts]
        length = None if None in lengths else sum(lengths)
        return TensorType(dtype, (*others[:axis], length, *others[axis:]))

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op) if op.results[0].type.rank > 1 else Effect.NONE

    def evaluate(self, xp: Any, *parts: Any, axis: int) -> Any:
        return xp.concatenate(parts, axis)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        axis, start, found = step.attrs["axis"], 0, []
        before = emit.dims(upstream)[:axis]
        for part, wanted in zip(step.operands, step.wanted, strict=True):
            length = emit.dims(part)[axis]
            starts, sizes = [*[0] * axis, start], [*before, length]
            found.append(emit.block(upstream, starts, sizes) if wanted else None)
            start = start + length
        return found

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        return True

    def batch(self, emit: Batcher, *parts: Any, axis: int) -> Any:
        return emit.concat([*map(emit.stacked, parts)], axis + 1)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        parts = rejoined(rewriter, op.operands, op.attrs["axis"])
        if len(parts) == 1 and parts[0].type == op.results[0].type:
            return parts
        return rewriter.emit(self, parts, op.attrs) if len(parts) < len(op.operands) else None

    def lower(self, k: Lowering, *parts: Array, axis: int) -> Array:
        result = list(parts[0].dims)
        for part in parts[1:]:
            for other, dim in enumerate(part.dims):
                if other == axis:
                    result[axis] = result[axis] + dim
                else:
                    what = "Cannot concatenate, as another dimension differs"
                    result[other] = dims.require_equal(k, result[other], dim, what)
        target = k.allocate(result)
        starts: list[Any] = [0] * len(result)
        for part in parts:
            k.copy(part, target, starts)
            starts[axis] = starts[axis] + part.dims[axis]
        return target
