"""Reductions and running totals. The order of their arithmetic depends on shapes alone."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import Shape
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.kernel.types import Kind
from headrace._src.prims import batching, dims
from headrace._src.prims.arithmetic import Select, larger, smaller
from headrace._src.prims.batching import Batcher
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step

# Longer float32 sums add up in float64, so that their error does not grow with their length.
LONGEST_FLOAT32_SUM = 4096


class Combiner(NamedTuple):
    ufunc: str
    kinds: str
    lanes: Callable[[Any, Any], Any]


def _add_logarithms(x: Any, y: Any) -> Any:
    # Equal infinities have no difference.
    gap = (x == y).select(0, smaller(x, y) - larger(x, y))
    return larger(x, y) + gap.libm("exp").libm("log1p")


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A running maximum or minimum that keeps NaN. No comparison waits for the total."""

    def combine(total: Any, x: Any) -> Any:
        kept = beats(x, total).select(x, total)
        if x.type.kind != "f":
            return kept
        bits = Kind("i", x.type.bits)  # With all the bits of a NaN, any number is one.
        return (kept.bitcast(bits) | (x != x).select(x.bitcast(bits), 0)).bitcast(x.type)

    return combine


COMBINERS = {
    "sum": Combiner("add", "iufc", lambda x, y: x + y),
    "prod": Combiner("multiply", "iufc", lambda x, y: x * y),
    "max": Combiner("maximum", "biuf", _extreme(operator.gt)),
    "min": Combiner("minimum", "biuf", _extreme(operator.lt)),
    "logsumexp": Combiner("logaddexp", "f", _add_logarithms),  # Its user gives it a gradient.
}


def identity(kind: str, dtype: DType) -> Any:
    """The result of reducing nothing."""
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype.is_bool:
        return kind == "min"
    if dtype.is_floating:
        return math.inf if kind == "min" else -math.inf
    return dtype.max if kind == "min" else dtype.min


def _accumulator(dtype: DType, kind: str, count: Any) -> DType:
    if kind == "sum" and dtype.is_floating:
        if not isinstance(count, int) or count > LONGEST_FLOAT32_SUM:
            return dtypes.float64
    return dtypes.float32 if dtype.is_half else dtype


def flipped(emit: Emitter, x: Any, axis: int) -> Any:
    sizes = emit.dims(x)[: axis + 1]
    return emit.block(x, [*[0] * axis, sizes[axis] - 1], sizes, [*[1] * axis, -1])


def _totals_from_the_end(emit: Emitter, x: Any, axis: int, kind: str) -> Any:
    return flipped(emit, emit(Cumulate, flipped(emit, x, axis), axis=axis, kind=kind), axis)


def _products_of_the_others(emit: Emitter, x: Any, axes: tuple[int, ...]) -> Any:
    """For each element, the product of those before it times that of those after it."""
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    moved = emit.transpose(x, order)
    sizes = emit.dims(moved)
    count, rest = emit.product(sizes[: len(axes)]), sizes[len(axes) :]
    ones = emit.broadcast(emit.constant(1, x.dtype), [1, *rest])
    padded = emit.concat([ones, emit.reshape(moved, [count, *rest]), ones])
    before = emit(Cumulate, emit.block(padded, [0], [count]), axis=0, kind="prod")
    after = _totals_from_the_end(emit, emit.block(padded, [2], [count]), 0, "prod")
    return emit.transpose(emit.reshape(before * after, sizes), map(order.index, range(x.ndim)))


def has_short_rows(x: np.ndarray) -> bool:
    """NumPy is slow to begin each row. It too takes so few elements in their order."""
    return 0 < x.shape[-1] < 8 and x.size > 256 * x.shape[-1]


@primitive
class Reduce(Primitive):
    """Drops `axes`, which are sorted. On bool, "max" is any and "min" is all."""

    reads_lazily = True

    def result_type(self, x: TensorType, *, axes: tuple[int, ...], kind: str) -> TensorType:
        x.require(COMBINERS[kind].kinds, f"reduce_{kind}")
        return x.with_shape([dim for axis, dim in enumerate(x.dims) if axis not in axes])

    def evaluate(self, xp: Any, x: Any, *, axes: tuple[int, ...], kind: str) -> Any:
        dtype = dtypes.BY_NUMPY[x.dtype]
        count = math.prod([x.shape[axis] for axis in axes])
        wide = _accumulator(dtype, kind, count).numpy
        ufunc = getattr(xp, COMBINERS[kind].ufunc)
        if xp is np and axes == (x.ndim - 1,) and has_short_rows(x):
            result = np.full(x.shape[:-1], identity(kind, dtype), wide)
            for column in range(count):
                ufunc(result, x[..., column], out=result)
        else:
            result = ufunc.reduce(x, axes, dtype=wide, initial=identity(kind, dtype))
        return result if wide == x.dtype else result.astype(x.dtype)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        (x,), axes, kind = step.operands, step.attrs["axes"], step.attrs["kind"]
        sizes = emit.dims(x)
        kept = [1 if axis in axes else dim for axis, dim in enumerate(sizes)]
        if kind == "sum":
            return [emit.broadcast(emit.reshape(upstream, kept), sizes)]
        if kind == "prod":
            others = conjugated(emit, _products_of_the_others(emit, x, axes))
            return [emit.reshape(upstream, kept) * others]
        # The elements that tie for the extreme share its cotangent.
        wins = emit.cast(x == emit.reshape(step.results[0], kept), x.dtype)
        ties = emit(Reduce, wins, axes=axes, kind="sum")
        return [wins * emit.reshape(upstream / ties, kept)]

    def batch(self, emit: Batcher, x: Any, *, axes: tuple[int, ...], kind: str) -> Any:
        return emit(self, x, axes=tuple(axis + 1 for axis in axes), kind=kind)

    def lower(self, k: Lowering, x: Array, *, axes: tuple[int, ...], kind: str) -> Array:
        wide = _accumulator(x.dtype, kind, dims.product(x.dims[axis] for axis in axes))
        return k.reduce(x, axes, COMBINERS[kind].lanes, k.literal(identity(kind, x.dtype), wide))


@primitive
class ArgReduce(Primitive):
    """The first place of the "max" or "min" along `axis`. NaN never wins."""

    reads_lazily = True
    _EMPTY = "Cannot find the place of an extreme along an empty axis."

    def result_type(self, x: TensorType, *, axis: int, kind: str) -> TensorType:
        if x.require("biuf", f"arg{kind}").dims[axis] == 0:
            raise ShapeError(self._EMPTY)
        return TensorType(dtypes.int64, x.dims[:axis] + x.dims[axis + 1 :])

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, x: Any, *, axis: int, kind: str) -> Any:
        dtype = dtypes.BY_NUMPY[x.dtype]
        if dtype.is_floating:
            x = xp.where(x != x, xp.asarray(identity(kind, dtype), x.dtype), x)
        return getattr(x, f"arg{kind}")(axis).astype(np.int64)

    def batch(self, emit: Batcher, x: Any, *, axis: int, kind: str) -> Any:
        return emit(self, x, axis=axis + 1, kind=kind)

    def lower(self, k: Lowering, x: Array, *, axis: int, kind: str) -> Array:
        k.check(x.dims[axis] > 0, self._EMPTY, error=ShapeError)
        beats = operator.gt if kind == "max" else operator.lt
        return k.place_of_extreme(x, axis, beats, k.literal(identity(kind, x.dtype), x.dtype))


@primitive
class Cumulate(Primitive):
    """Running totals along `axis`, each including its own element."""

    reads_lazily = True

    def result_type(self, x: TensorType, *, axis: int, kind: str) -> TensorType:
        shapes.normalize_axis(axis, x.rank)
        return x.require(COMBINERS[kind].kinds, f"cum{kind}")

    def evaluate(self, xp: Any, x: Any, *, axis: int, kind: str) -> Any:
        wide = _accumulator(dtypes.BY_NUMPY[x.dtype], kind, 0).numpy
        totals = getattr(xp, COMBINERS[kind].ufunc).accumulate(x, axis, dtype=wide)
        return totals.astype(x.dtype, copy=False)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        (x,), (totals,), axis = step.operands, step.results, step.attrs["axis"]
        if step.attrs["kind"] == "sum":
            return [_totals_from_the_end(emit, upstream, axis, "sum")]
        if step.attrs["kind"] == "prod":
            # The first zero cannot be divided out, so the products are made again without it.
            zeros = emit(Cumulate, emit.cast(x == 0, dtypes.int64), axis=axis, kind="sum")
            is_first, one = (x == 0) & (zeros == 1), emit.constant(1, x.dtype)
            without = emit(Cumulate, emit(Select, is_first, one, x), axis=axis, kind="prod")
            at_first, elsewhere = (
                _totals_from_the_end(emit, upstream * conjugated(emit, products), axis, "sum")
                for products in (without, totals)
            )
            divisor = conjugated(emit, emit(Select, x == 0, one, x))
            return [emit(Select, is_first, at_first, elsewhere / divisor)]
        # Each total came from the latest element that equals it.
        places = [
            emit.reshape(emit.iota(dim), [dim, *[1] * (x.ndim - 1 - place)])
            for place, dim in enumerate(emit.dims(x))
        ]
        leads = emit(Select, x == totals, places[axis], emit.constant(0, dtypes.int64))
        places[axis] = emit(Cumulate, leads, axis=axis, kind="max")
        return [emit.only_rows(upstream, places, 0).added_to(emit.zeros_like(x), True)]

    def batch(self, emit: Batcher, x: Any, *, axis: int, kind: str) -> Any:
        return emit(self, x, axis=axis + 1, kind=kind)

    def lower(self, k: Lowering, x: Array, *, axis: int, kind: str) -> Array:
        target = k.allocate(x.dims)
        # Adding to -0.0 changes nothing, not even the sign of a zero.
        first = -0.0 if kind == "sum" and x.dtype.is_floating else identity(kind, x.dtype)

        def run(place: Any) -> None:
            total = k.code.variable(k.literal(first, x.dtype).splat(place.width))
            with k.code.loop(x.dims[axis]) as step:
                here = place.inside([*place[:axis], step, *place[axis:]])
                total.value = COMBINERS[kind].lanes(total.value, x.at(here))
                k.store(target, here, total.value)

        others = x.dims[:axis] + x.dims[axis + 1 :]
        k.each(others, run, [x], vectors=axis < len(others), work=[x.dims[axis]])
        return target


@primitive
class SumTo(Primitive):
    """Undoes a broadcast whose axes are only known at run time: sums where `shape` has a 1."""

    reads_lazily = True
    cost = 0

    def result_type(self, x: TensorType, *sizes: TensorType, shape: Shape) -> TensorType:
        assert len(shape) == x.rank
        return x.with_shape(shape)

    def evaluate(self, xp: Any, x: Any, *sizes: Any, shape: Shape) -> Any:
        wanted = dims.fill(shape, dims.evaluated(sizes))
        axes = tuple(axis for axis, dim in enumerate(wanted) if dim != x.shape[axis])
        return x.sum(axes, dtype=x.dtype, keepdims=True)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit.broadcast(upstream, emit.dims(step.operands[0]))]

    def batch(self, emit: Batcher, x: Any, *sizes: Any, shape: Shape) -> Any:
        return batching.with_sizes(emit, self, x, sizes, shape)

    def lower(self, k: Lowering, x: Array, *sizes: Array, shape: Shape) -> Array:
        wanted = dims.fill(shape, dims.lowered(sizes))
        if dims.all_same(wanted, x.dims):
            return x
        target = k.allocate(wanted, zeroed=True)

        def add(place: Any) -> None:
            where = k.unbroadcast(place, wanted, x.dims)
            k.store(target, where, target.at(where) + x.at(place))

        k.each(x.dims, add, [x], vectors=dims.same(wanted[-1], x.dims[-1]))
        return target
