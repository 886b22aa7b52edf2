"""Rules for the primitives that combine elements along axes."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.core.shapes import Shape
from headrace._src.prims import reductions
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.rules.layout import filled

_OF_NUMBERS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min"}
_OF_BOOLS = {"max": "Any", "min": "All"}
_RUNNING = {"sum": "Cumsum", "prod": "Cumprod", "logsumexp": "CumulativeLogsumexp"}


def _widened(g: Graph, x: Output) -> Output:
    """Half types are summed in float32."""
    return g.cast(x, dtypes.float32) if x.dtype.is_half else x


@rule(reductions.Reduce)
def reduce(g: Graph, x: Output, *, axes: Sequence[int], kind: str) -> Output:
    if not axes:
        return x
    if kind != "logsumexp":
        name = (_OF_BOOLS if x.dtype.is_bool else _OF_NUMBERS)[kind]
        return g.cast(g(name, _widened(g, x), list(axes)), x.dtype)
    largest = g("Max", x, list(axes), keep_dims=True)
    shift = g("StopGradient", g("SelectV2", g("IsFinite", largest), largest, 0))
    total = g("Log", g("Sum", g("Exp", x - shift), list(axes), keep_dims=True)) + shift
    return g("Squeeze", total, squeeze_dims=list(axes))


@rule("mean")
def _mean(g: Graph, x: Output, axes: Sequence[int]) -> Output:
    if not x.dtype.is_floating:
        raise CannotExportError
    return g.cast(g("Mean", _widened(g, x), g.vector(axes)), x.dtype)


@rule(reductions.ArgReduce)
def _place(g: Graph, x: Output, *, axis: int, kind: str) -> Output:
    return g("ArgMax" if kind == "max" else "ArgMin", x, axis)


@rule(reductions.Cumulate)
def _cumulate(g: Graph, x: Output, *, axis: int, kind: str) -> Output:
    if kind in _RUNNING:
        return g.cast(g(_RUNNING[kind], _widened(g, x), axis), x.dtype)
    # TensorFlow has no running extreme. Each step here doubles how far back it reaches.
    length = x.dims[axis]
    places = g.iota(g.dim(x, axis))
    for power in range(31 if length is None else max(length - 1, 0).bit_length()):
        earlier = g("GatherV2", x, g("Maximum", places - 2**power, 0), axis)
        x = g("Maximum" if kind == "max" else "Minimum", x, earlier)
    return x


@rule(reductions.SumTo)
def _sum_to(g: Graph, x: Output, *sizes: Output, shape: Shape) -> Output:
    wanted = filled(shape, sizes)
    axes = g.reshape(g("Where", g("NotEqual", g("Shape", x), g.vector(wanted))), [-1])
    return g.reshape(g("Sum", x, axes, keep_dims=True), wanted)
