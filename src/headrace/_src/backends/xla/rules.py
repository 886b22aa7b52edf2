"""What each primitive is on a device: its eager rule under `jax.numpy`, unless it has one here.

A rule takes `require` and the operands. An op that would raise calls `require(ok)` and goes on with
any values: the launch then changes no Variable, and the host meets the error itself.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._src.backends.xla.windows import RULES as WINDOW_RULES
from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.passes.editing import maker
from headrace._src.prims import (
    arithmetic,
    conversion,
    convolution,
    dims,
    fourier,
    indexing,
    layout,
    matmul,
    pooling,
    reductions,
    slicing,
    solvers,
    sorting,
    transcendental,
    windows,
)
from headrace._src.prims.pointwise import Pointwise

Require = Callable[..., None]
_CUDNN_NORM = re.compile(r"--xla_gpu_enable_cudnn_layer_norm(=true|=1|\s|$)")
_RULES: dict[Any, Callable[..., Any]] = dict(WINDOW_RULES)
_AS_EAGERLY = {
    *(layout.AsShape, layout.Broadcast, layout.Concat, layout.Iota, layout.Reshape),
    *(layout.Transpose, layout.Blank, layout.Dimension, reductions.ArgReduce),
    *(windows.Patches, windows.AddPatches, windows.Pool, solvers.Determinant),
    *(solvers.LogDeterminant, fourier.Fft, fourier.RealFft, fourier.InverseRealFft),
}
# From which operand on a primitive takes dimensions, which XLA must know as it compiles.
_FIRST_SIZE: dict[Any, int] = {
    **dict.fromkeys([layout.Room, layout.Iota], 0),
    **dict.fromkeys([layout.Reshape, layout.Broadcast, reductions.SumTo, sorting.Order], 1),
    **dict.fromkeys([windows.Patches, windows.AddPatches, pooling.AveragePoolGradient], 1),
    fourier.InverseRealFft: 1,
    convolution.ConvolutionInputGradient: 2,
    convolution.ConvolutionFilterGradient: 2,
}


def has_rule(primitive: AnyPrimitive) -> bool:
    is_pointwise = isinstance(primitive, Pointwise) and primitive.evaluate is not None
    return is_pointwise or primitive in _RULES or primitive in _AS_EAGERLY


def takes_whole(op: Op) -> bool:
    """Whether a large op stays whole. GPUs convolve no integers, and dilate no selection."""
    if op.primitive is pooling.MaxPoolGradient and max(op.attrs["slide"].dilations) > 1:
        return False
    return op.primitive in _RULES and op.results[0].type.dtype.kind == "f"


def sizes_of(op: Op) -> list[Value]:
    """The operands that decide the shape of the result. They are the last ones."""
    if op.primitive in (slicing.Slice, slicing.UpdateSlice):
        arrays = 1 if op.primitive is slicing.Slice else 2
        return op.operands[arrays + op.attrs["starts"].count(None) :]
    return op.operands[_FIRST_SIZE.get(op.primitive, len(op.operands)) :]


def apply(op: Op, require: Require, operands: Sequence[Any]) -> Any:
    if op.primitive is arithmetic.Divide and _may_invert(op.operands[0], operands[1]):
        return jnp.asarray(operands[0]) / operands[1]
    count = len(operands) - len(sizes_of(op))
    operands = [*map(jnp.asarray, operands[:count]), *map(int, operands[count:])]
    if op.primitive in _RULES:
        return _RULES[op.primitive](require, *operands, **op.attrs)
    assert op.primitive.evaluate is not None
    return op.primitive.evaluate(jnp, *operands, **op.attrs)


def _may_invert(dividend: Value, divisor: Any) -> bool:
    """Whether XLA may see a divisor, and so multiply by its reciprocal.

    That is exact for a power of two. It is also the only form of a mean in which XLA finds layer
    normalisation for cuDNN, which it looks for if the user asks.
    """
    if type(divisor) is not np.ndarray or divisor.size != 1 or divisor.dtype.kind != "f":
        return False
    if 1 <= divisor.item() <= 1 << 14 and math.frexp(divisor.item())[0] == 0.5:
        return True
    while view := maker(dividend, layout.Reshape):
        dividend = view.operands[0]
    is_wanted = _CUDNN_NORM.search(os.environ.get("XLA_FLAGS", ""))
    return bool(is_wanted and maker(dividend, reductions.Reduce))


def _rule(primitive: AnyPrimitive) -> Callable[[Any], Any]:
    return lambda rule: _RULES.setdefault(primitive, rule)


def _widened(x: Any) -> Any:
    return x.astype(np.float32) if dtypes.BY_NUMPY[x.dtype].is_half else x


def _in_float32(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda require, x: function(_widened(x)).astype(x.dtype)


_RULES[transcendental.Erf] = _in_float32(lax.erf)
_RULES[transcendental.Erfc] = _in_float32(lax.erfc)
_RULES[transcendental.Lgamma] = _in_float32(lax.lgamma)
_RULES[conversion.MakeComplex] = lambda require, *parts: lax.complex(*jnp.broadcast_arrays(*parts))


@_rule(arithmetic.Divide)
def _divide(require: Require, x: Any, y: Any) -> Any:
    # Seeing a constant or a broadcast, XLA would multiply by its reciprocal: 49 / 49 is then not 1.
    # This choice hides the divisor, changes no result, and unlike a barrier still fuses.
    return x / jnp.where(x == x, y, x)


@_rule(matmul.Matmul)
def _matmul(require: Require, a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    """Half types stay as they are, for a GPU's tensor cores, and are summed in float32."""
    a, b = (x.swapaxes(-1, -2) if flips else x for x, flips in ((a, transpose_a), (b, transpose_b)))
    sums = np.float32 if dtypes.BY_NUMPY[a.dtype].is_half else a.dtype
    return jnp.matmul(a, b, preferred_element_type=sums).astype(a.dtype)


@_rule(arithmetic.FloorDivide)
def _floor_divide(require: Require, x: Any, y: Any) -> Any:
    return jnp.floor_divide(x, y) if x.dtype.kind in "iu" else jnp.floor(_divide(require, x, y))


@_rule(transcendental.Power)
def _power(require: Require, x: Any, y: Any) -> Any:
    if x.dtype.kind not in "iu":
        return jnp.power(x, y)
    require(jnp.all(y >= 0))
    result = jnp.ones(jnp.broadcast_shapes(x.shape, y.shape), x.dtype)

    def next_bit(_: Any, state: Any) -> Any:
        result, base, rest = state
        return jnp.where(rest & 1 == 1, result * base, result), base * base, rest >> 1

    # jax's own looks only at the lowest bits of the exponent.
    return lax.fori_loop(0, 8 * y.dtype.itemsize, next_bit, (result, x, y))[0]


@_rule(layout.Room)
def _room(require: Require, *sizes: int, shape: Any, dtype: Any) -> Any:
    filled = dims.fill(shape, iter(sizes))
    layout.require_valid(filled)
    return jnp.zeros(filled, dtype.numpy)


@_rule(reductions.Reduce)
def _reduce(require: Require, x: Any, *, axes: tuple[int, ...], kind: str) -> Any:
    wide = _widened(x)
    if kind in ("sum", "prod"):
        return getattr(jnp, kind)(wide, axes, dtype=wide.dtype).astype(x.dtype)
    first = np.array(reductions.identity(kind, dtypes.BY_NUMPY[x.dtype]), wide.dtype)
    result = lax.reduce(wide, first, _COMBINERS[kind], axes)
    return result.astype(x.dtype)


_COMBINERS: dict[str, Any] = {
    "max": lax.max,
    "min": lax.min,
    "logsumexp": jnp.logaddexp,
}


@_rule(reductions.Cumulate)
def _cumulate(require: Require, x: Any, *, axis: int, kind: str) -> Any:
    if x.dtype == bool:
        return _cumulate(require, x.astype(np.int8), axis=axis, kind=kind).astype(bool)
    return getattr(lax, f"cum{kind}")(_widened(x), axis % x.ndim).astype(x.dtype)


@_rule(reductions.SumTo)
def _sum_to(require: Require, x: Any, *sizes: int, shape: Any) -> Any:
    return reductions.SumTo.evaluate(jnp, _widened(x), *sizes, shape=shape).astype(x.dtype)  # type: ignore


def _checked_indices(require: Require, x: Any, indices: Sequence[Any], axis: int) -> list[Any]:
    for index, dim in zip(indices, x.shape[axis:], strict=False):
        require(jnp.all(index.astype(np.uint64) < dim))
    is_long = x.size >= 2**31
    return [index.astype(np.int64 if is_long else np.int32) for index in indices]


@_rule(indexing.Gather)
def _gather(require: Require, x: Any, *indices: Any, axis: int) -> Any:
    key = (*[slice(None)] * axis, *_checked_indices(require, x, indices, axis))
    end = axis + len(indices)
    if not x.size:  # XLA wants something to clip to, even if nothing is selected.
        x = jnp.zeros(
            [*x.shape[:axis], *(dim or 1 for dim in x.shape[axis:end]), *x.shape[end:]], x.dtype
        )
    return x.at[key].get(mode="clip", wrap_negative_indices=False)


def _only_last_writes(indices: Sequence[Any], extent: Sequence[int]) -> list[Any]:
    """Sends an index out of range if a later one equals it: a device writes in any order."""
    first, *others = jnp.broadcast_arrays(*indices)
    if first.size < 2:
        return list(indices)
    places = jnp.ravel_multi_index((first, *others), extent, mode="clip").ravel()
    order = jnp.argsort(places, stable=True)
    is_last = jnp.append(places[order][:-1] != places[order][1:], True)
    is_last = jnp.zeros_like(is_last).at[order].set(is_last, unique_indices=True)
    return [jnp.where(is_last.reshape(first.shape), first, extent[0]), *others]


@_rule(indexing.Scatter)
def _scatter(require: Require, x: Any, updates: Any, *given: Any, axis: int, combine: str) -> Any:
    indices = _checked_indices(require, x, given, axis)
    if combine == "set":
        indices = _only_last_writes(indices, x.shape[axis : axis + len(indices)])
    method = {"sum": "add", "prod": "multiply"}.get(combine, combine)
    write = getattr(x.at[(*[slice(None)] * axis, *indices)], method)
    return write(updates, mode="drop", wrap_negative_indices=False)


def _block(require: Require, x: Any, starts: Any, sizes: Any, steps: Any) -> Any:
    """The index of a strided block, or None if `starts` and `sizes` describe it."""
    if any(size > dim for size, dim in zip(sizes, x.shape, strict=True)):
        raise ShapeError("a block is larger than its tensor, as before a list has grown")
    for axis in zip(starts, sizes, steps, x.shape, strict=True):
        require(slicing.is_within(*axis))
    if set(steps) <= {1}:
        return None
    if all(isinstance(start, int) for start in starts):
        return slicing.python_slices(starts, sizes, steps)
    axes = zip(starts, sizes, steps, strict=True)
    return jnp.ix_(*(start + step * jnp.arange(size) for start, size, step in axes))


def _int64(starts: Sequence[Any]) -> list[Any]:
    return [jnp.asarray(start, np.int64) for start in starts]


@_rule(slicing.Slice)
def _slice(require: Require, x: Any, *dynamic: Any, **block: Any) -> Any:
    values = iter(dynamic)
    starts, sizes, steps = (dims.fill(block[name], values) for name in ("starts", "sizes", "steps"))
    key = _block(require, x, starts, sizes, steps)
    if key is not None:
        return x[key]
    return lax.dynamic_slice(x, _int64(starts), sizes, allow_negative_indices=False)


@_rule(slicing.UpdateSlice)
def _update_slice(require: Require, x: Any, update: Any, *dynamic: Any, **block: Any) -> Any:
    values = iter(dynamic)
    starts, steps = dims.fill(block["starts"], values), dims.fill(block["steps"], values)
    key = _block(require, x, starts, update.shape, steps)
    if key is not None:
        return x.at[key].set(update)
    return lax.dynamic_update_slice(x, update, _int64(starts), allow_negative_indices=False)


@_rule(sorting.Order)
def _order(require: Require, x: Any, *sizes: int, count: int | None, descending: bool) -> Any:
    (wanted,) = dims.fill([count], iter(sizes))
    require(0 <= wanted <= x.shape[-1])
    keys = sorting.ascending_keys(x, descending)
    return jnp.argsort(keys, stable=True)[..., :wanted].astype(np.int64)


@_rule(sorting.Bisect)
def _bisect(require: Require, edges: Any, values: Any, *, after_equals: bool) -> Any:
    places, span = jnp.zeros(values.shape, np.int64), edges.shape[1]
    while span:
        step = (span + 1) // 2
        edge = jnp.take_along_axis(edges, places + (step - 1), 1, mode="clip")
        places += (~(values < edge) if after_equals else edge < values) * step
        span -= step
    return places


@_rule(solvers.Cholesky)
def _cholesky(require: Require, x: Any) -> Any:
    return lax.linalg.cholesky(x, symmetrize_input=False)


@_rule(solvers.TriangularSolve)
def _triangular_solve(require: Require, matrix: Any, rhs: Any, *, lower: bool) -> Any:
    return lax.linalg.triangular_solve(matrix, rhs, left_side=True, lower=lower)


@_rule(solvers.Solve)
def _solve(require: Require, matrix: Any, rhs: Any) -> Any:
    solution = jnp.linalg.solve(matrix, rhs)
    require(jnp.all(jnp.isfinite(solution)), is_sure=False)
    return solution
