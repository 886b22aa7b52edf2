"""Rules for the primitives that make, measure and rearrange tensors, and for blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.ir.types import blank_array
from headrace._src.prims import dims, layout, slicing
from headrace._src.saved_model.writing.graph import (
    CannotExportError,
    Dim,
    Graph,
    Output,
    size_dtype,
)
from headrace._src.saved_model.writing.rules import rule

_BEFORE_ALL = -(2**31) + 1  # As the end of a slice that goes backwards, it takes the first element.


def filled(static: Shape, dynamic: Sequence[Output] | Iterator[Output]) -> list[Dim]:
    return [known(dim) for dim in dims.fill(static, iter(dynamic))]


def known(dim: Dim) -> Dim:
    return dim.known if isinstance(dim, Output) and dim.value is not None else dim


def blank(g: Graph, dtype: DType) -> Output:
    if not dtype.as_datatype_enum:
        raise CannotExportError
    return g.constant(blank_array(dtype, ()), dtype)


@rule(layout.Constant)
def _constant(g: Graph, *, value: np.ndarray) -> Output:
    return g.constant(value)


rule(layout.Blank)(lambda g, *, dtype: blank(g, dtype))
rule(layout.Dimension)(lambda g, x, *, axis: g.cast(g.dim(x, axis), dtypes.int64))
rule(layout.ShapeOf)(lambda g, x: g("Shape", x, out_type=dtypes.int64))
rule(layout.SizeOf)(lambda g, x: g("Size", x, out_type=dtypes.int64))
rule(layout.Reshape)(lambda g, x, *sizes, shape: g.reshape(x, filled(shape, sizes)))
rule(layout.Transpose)(lambda g, x, *, axes: g.transpose(x, axes))
rule(layout.Iota)(lambda g, *sizes, shape: g.iota(*filled(shape, sizes)))


@rule(layout.Room)
def _room(g: Graph, *sizes: Output, shape: Shape, dtype: DType) -> Output:
    return _broadcast(g, blank(g, dtype), *sizes, shape=shape)


@rule(layout.AsShape)
def _as_shape(g: Graph, x: Output, *, shape: Shape | None) -> Output:
    says_more = shape is not None and (
        x.shape is None
        or any(a is None and b is not None for a, b in zip(x.shape, shape, strict=True))
    )
    return g("EnsureShape", x, shape=shape) if says_more else x


@rule(layout.Broadcast)
def _broadcast(g: Graph, x: Output, *sizes: Output, shape: Shape) -> Output:
    if x.shape == shape and not sizes:
        return x
    wanted = filled(shape, sizes)
    if x.shape != ():
        return g("BroadcastTo", x, g.vector(wanted))
    made = g("Fill", g.vector(wanted, size_dtype(shape)), x)
    made.origin = "fill", x, wanted
    return made


@rule(layout.Concat)
def _concat(g: Graph, *parts: Output, axis: int) -> Output:
    return parts[0] if len(parts) == 1 else g("ConcatV2", list(parts), axis)


def _same(a: Dim, b: Dim) -> bool:
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def _strided(g: Graph, starts: Any, sizes: Any, steps: Any) -> list[Output]:
    """The inputs `begin`, `end` and `strides`."""
    begins, ends = [], []
    for start, size, step in zip(starts, sizes, steps, strict=True):
        end = start + (size if _same(step, 1) else size * step)
        if not (isinstance(step, int) and step > 0):
            start, end = g.choose(size > 0, start, 0), g.choose(end < 0, _BEFORE_ALL, end)
            end = g.choose(size > 0, end, 0)
        begins.append(start)
        ends.append(end)
    return [g.vector(x) for x in (begins, ends, steps)]


@rule(slicing.Slice)
def _slice(g: Graph, x: Output, *dynamic: Output, **block: Shape) -> Output:
    values = iter(dynamic)
    starts, sizes, steps = (filled(block[name], values) for name in ("starts", "sizes", "steps"))
    if not all(_same(step, 1) for step in steps):
        return g("StridedSlice", x, *_strided(g, starts, sizes, steps))
    are_whole = [
        _same(start, 0) and _same(size, dim)
        for start, size, dim in zip(starts, sizes, g.dims(x), strict=True)
    ]
    if all(are_whole):
        return x
    # An empty block may start anywhere.
    begins = [
        0 if _same(a, 0) else g.choose(b > 0, a, 0) for a, b in zip(starts, sizes, strict=True)
    ]
    extents = [-1 if is_whole else size for size, is_whole in zip(sizes, are_whole, strict=True)]
    return g("Slice", x, g.vector(begins), g.vector(extents))


@rule("pad")
def _pad(g: Graph, x: Output, margins: Sequence[Any], mode: str, filler: Output | None) -> Output:
    flat = g.vector(size for pair in margins for size in pair)
    shape = len(margins), 2
    paddings = (
        g.reshape(flat, shape) if flat.value is None else g.constant(flat.value.reshape(shape))
    )
    if mode != "CONSTANT":
        return g("MirrorPad", x, paddings, mode=mode)
    filler = filler or blank(g, x.dtype)
    if x.dtype.is_numeric and filler.value is not None and not any(filler.value.tobytes()):
        return g("Pad", x, paddings)
    return g("PadV2", x, paddings, filler)


@rule(slicing.UpdateSlice)
def _update(g: Graph, x: Output, update: Output, *dynamic: Output, **block: Shape) -> Output:
    values = iter(dynamic)
    starts, steps = filled(block["starts"], values), filled(block["steps"], values)
    if not starts:
        return update
    sizes, is_dense = g.dims(update), all(_same(step, 1) for step in steps)
    if is_dense and x.origin[0] == "fill":
        _, value, whole = x.origin
        margins = [
            (start, 0 if _same(dim, size) else dim - size - start)
            for start, size, dim in zip(starts, sizes, whole, strict=True)
        ]
        return _pad(g, update, margins, "CONSTANT", value)
    # TensorFlow would cut the block short, and broadcast a single row into none.
    for start, size, dim in zip(starts, sizes, g.dims(x), strict=True):
        if isinstance(start, Output) and _same(size, 1):
            is_inside = g("LogicalAnd", start >= 0, start < dim)
            g("Assert", is_inside, [g.constant("An index is out of range:"), start])
            g.in_order("check")
    return g("TensorStridedSliceUpdate", x, *_strided(g, starts, sizes, steps), update)
