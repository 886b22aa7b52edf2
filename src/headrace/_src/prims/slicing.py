"""Reading and replacing a strided block of a tensor. Both check its bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import Shape
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import Primitive, Rewriter, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching, dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step

_OUT_OF_BOUNDS = "slice index {} of dimension {} out of bounds: its size is {}."


def is_within(start: Any, size: Any, step: Any, dim: Any) -> Any:
    if dims.same(size, 1):
        return (start >= 0) & (start < dim)
    last = start + (size - 1) * step
    inside = (start >= 0) & (start < dim) & (last >= 0) & (last < dim)
    return (size == 0) | ((size > 0) & (size <= dim) & inside)


def _require_within(*axes: Sequence[Any]) -> None:
    """Takes the starts, sizes, steps and dimensions, and checks the axes known in full."""
    for axis, facts in enumerate(zip(*axes, strict=True)):
        if None not in facts and not is_within(*facts):
            raise ShapeError(_OUT_OF_BOUNDS.format(facts[0], axis, facts[3]))


def _check_within(k: Lowering, *axes: Sequence[Any]) -> None:
    for axis, (start, size, step, dim) in enumerate(zip(*axes, strict=True)):
        if not dims.all_same([start, size, step], [0, dim, 1]):
            fits = is_within(start, size, step, dim)
            k.check(fits, _OUT_OF_BOUNDS, start, axis, dim, error=ShapeError)


def python_slices(*axes: Sequence[Any]) -> tuple[Any, ...]:
    found = []
    for start, size, step in zip(*axes, strict=True):
        stop = start + size * step
        found.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0))
    return (*found, ...)


def _may_raise(op: Op) -> Effect:
    dynamic = any(None in attribute for attribute in op.attrs.values())
    return Effect.RAISES if dynamic else dims.raises_unless_static(op)


def _places(emit: Batcher, x: Any, *axes: Sequence[Any]) -> list[Any]:
    """Indices for the rows, and for a block that lies elsewhere in each, from its starts, sizes
    and steps. Last axes that are taken whole get none."""
    spans, extent = list(zip(*axes, strict=True)), emit.dims(x)[emit.varies(x) :]
    while dims.all_same(spans[-1], [0, extent[len(spans) - 1], 1]):
        spans.pop()
    rank, places = len(spans), []
    for axis, (start, size, step) in enumerate(spans):
        offsets = emit.reshape(emit.iota(size), [size, *[1] * (rank - 1 - axis)])
        places.append(emit.aligned(start, rank) + offsets * emit.aligned(step, rank))
    return [batching.row_numbers(emit, rank), *places]


@primitive
class Slice(Primitive):
    """Along each axis, `size` elements from `start`, `step` apart."""

    cost = 0
    reads_lazily = True

    def result_type(
        self, x: TensorType, *dynamic: TensorType, starts: Shape, sizes: Shape, steps: Shape
    ) -> TensorType:
        _require_within(starts, sizes, steps, x.dims)
        return x.with_shape(sizes)

    def effects_of(self, op: Op) -> Effect:
        return _may_raise(op)

    def evaluate(self, xp: Any, x: Any, *dynamic: Any, **block: Shape) -> Any:
        values = dims.evaluated(dynamic)
        axes = [dims.fill(block[name], values) for name in ("starts", "sizes", "steps")]
        _require_within(*axes, x.shape)
        return x[python_slices(*axes)]

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        return True

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        dynamic = iter(step.operands[1:])
        starts, _, steps = (dims.fill(step.attrs[n], dynamic) for n in ("starts", "sizes", "steps"))
        return [emit.only_block(upstream, starts, steps)]

    def batch(self, emit: Batcher, x: Any, *dynamic: Any, **block: Shape) -> Any:
        values = iter(dynamic)
        starts, sizes, steps = (dims.fill(block[n], values) for n in ("starts", "sizes", "steps"))
        if emit.varies(*sizes):
            return NotImplemented
        if not emit.varies(*dynamic):
            return emit.block(x, [0, *starts], [emit.count, *sizes], [1, *steps])
        numbers, *places = _places(emit, x, starts, sizes, steps)
        return emit(Gather, x, *[numbers] * emit.varies(x), *places, axis=0)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        whole = len(op.operands) == 1 and op.operands[0].type == op.results[0].type
        return op.operands if whole and set(op.attrs["steps"]) <= {1} else None

    def lower(self, k: Lowering, x: Array, *dynamic: Array, **block: Shape) -> Array:
        values = dims.lowered(dynamic)
        starts, sizes, steps = (dims.fill(block[n], values) for n in ("starts", "sizes", "steps"))
        _check_within(k, starts, sizes, steps, x.dims)
        return k.window(x, starts, sizes, steps)


@primitive
class Detach(Primitive):
    """`x` in a buffer of its own. Only passes make these."""

    reads_lazily = True

    def result_type(self, x: TensorType) -> TensorType:
        return x

    def lower(self, k: Lowering, x: Array) -> Array:
        return k.copied(x)


def rejoined(rewriter: Rewriter, parts: Sequence[Value], axis: int) -> list[Value]:
    """`parts`, with one slice for those that lie side by side along `axis` in one tensor."""
    groups: list[list[Value]] = []
    expected = None
    for part in parts:
        op, here = part.op, None
        if op and op.primitive is Slice and len(op.operands) == 1 and set(op.attrs["steps"]) == {1}:
            starts, sizes = list(op.attrs["starts"]), list(op.attrs["sizes"])
            first, length = starts.pop(axis), sizes.pop(axis)
            here = op.operands[0], starts, sizes, first
        if here is None or here != expected:
            groups.append([])
        groups[-1].append(part)
        expected = here and (*here[:3], first + length)

    def joined(group: list[Value]) -> Value:
        op = group[0].op
        if len(group) == 1 or op is None:
            return group[0]
        sizes = list(op.attrs["sizes"])
        sizes[axis] = sum(part.shape[axis] for part in group)
        return rewriter.emit(Slice, op.operands, op.attrs | {"sizes": tuple(sizes)})[0]

    return [joined(group) for group in groups]


@primitive
class UpdateSlice(Primitive):
    """`x` with a block replaced by `update`, of the same rank. In place at the last use of `x`."""

    reads_lazily = True
    updates_in_place = True

    def result_type(
        self, x: TensorType, update: TensorType, *dynamic: TensorType, starts: Shape, steps: Shape
    ) -> TensorType:
        same_dtype("item assignment", x, update)
        if update.rank != x.rank:
            raise ShapeError(
                f"Cannot put shape {shapes.describe(update.shape)} into {shapes.describe(x.shape)}."
            )
        _require_within(starts, update.dims, steps, x.dims)
        return x

    def effects_of(self, op: Op) -> Effect:
        return _may_raise(op)

    def evaluate(self, xp: Any, x: Any, update: Any, *dynamic: Any, **block: Shape) -> Any:
        key = self.block_of(x, update, *dynamic, **block)
        if xp is not np:
            return x.at[key].set(update)
        result = x.copy()
        result[key] = update
        return result

    def block_of(self, x: Any, update: Any, *dynamic: Any, **block: Shape) -> tuple[Any, ...]:
        """The checked NumPy index of the block."""
        values = dims.evaluated(dynamic)
        starts, steps = dims.fill(block["starts"], values), dims.fill(block["steps"], values)
        _require_within(starts, update.shape, steps, x.shape)
        return python_slices(starts, update.shape, steps)

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        return True

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        dynamic = iter(step.operands[2:])
        starts, steps = (dims.fill(step.attrs[name], dynamic) for name in ("starts", "steps"))
        sizes = emit.dims(step.operands[1])
        # The block is read first, so that it can be cleared in place.
        taken = emit.block(upstream, starts, sizes, steps) if step.wanted[1] else None
        return [
            lambda: emit.with_block(upstream, emit.zeros(sizes, upstream.dtype), starts, steps),
            taken,
        ]

    def batch(self, emit: Batcher, x: Any, update: Any, *dynamic: Any, **block: Shape) -> Any:
        values, whole, update = iter(dynamic), emit.stacked(x), emit.stacked(update)
        starts, steps = dims.fill(block["starts"], values), dims.fill(block["steps"], values)
        if not emit.varies(*dynamic):
            return emit.with_block(whole, update, [0, *starts], [1, *steps])
        places = _places(emit, x, starts, emit.dims(update)[1:], steps)
        return emit(Scatter, whole, update, *places, axis=0, combine="set")

    def lower(self, k: Lowering, x: Array, update: Array, *dynamic: Array, **block: Shape) -> Array:
        values = dims.lowered(dynamic)
        starts, steps = dims.fill(block["starts"], values), dims.fill(block["steps"], values)
        _check_within(k, starts, update.dims, steps, x.dims)
        target, (update,) = k.writable(x, [update])
        k.copy(update, target, starts, steps)
        return target
