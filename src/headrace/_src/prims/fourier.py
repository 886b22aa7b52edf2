"""Discrete Fourier transforms along the last axis.

A length that is known while tracing, and has only small factors, gets machine code: Stockham's
algorithm, with one row of the batch in each lane of a vector. The rest are host calls to NumPy.
"""

from __future__ import annotations

import cmath
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.shapes import Shape
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims import batching, dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step

LONGEST_NATIVE = 8192  # Its roots of unity are a part of the code.
_RADICES = (4, 2, 3, 5, 7, 11, 13)
_LANES = 8
_MOST_TASKS = 16  # Each has scratch memory of its own, so that threads can share them.
_COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}

Pair = tuple[Any, Any]  # The real and imaginary parts of a scalar or a vector.


def _radices(length: int | None) -> list[int] | None:
    """The factors of a length that has machine code."""
    if not length or length > LONGEST_NATIVE:
        return None
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _plus(a: Pair, b: Pair) -> Pair:
    return a[0] + b[0], a[1] + b[1]


def _turned(a: Pair, steps: int, length: int) -> Pair:
    """`a * exp(-2j * pi * steps / length)`. Quarter turns need no product."""
    quarters, rest = divmod(4 * (steps % length), length)
    if rest:
        root = cmath.exp(-2j * cmath.pi * (steps % length) / length)
        return _times(a, (root.real, root.imag))
    for _ in range(quarters):
        a = a[1], -a[0]
    return a


def _butterfly(values: Sequence[Pair]) -> list[Pair]:
    """The transform of a few registers."""
    count = len(values)
    if count == 4:
        even, odd = _butterfly(values[::2]), _butterfly(values[1::2])
        return [_plus(even[t % 2], _turned(odd[t % 2], t, 4)) for t in range(4)]
    terms = [[_turned(a, r * t, count) for r, a in enumerate(values)] for t in range(count)]
    return [functools.reduce(_plus, row) for row in terms]


class _Rows:
    """Scratch memory for a few rows, interleaved so that one place of all of them is a vector."""

    def __init__(self, k: Lowering, data: Any, lanes: int) -> None:
        self.code, self.data, self.lanes = k.code, data, lanes

    def _addresses(self, place: Any) -> list[Any]:
        return [self.data + (2 * place + part) * self.lanes for part in (0, 1)]

    def __getitem__(self, place: Any) -> Pair:
        real, imag = (self.code.load(at, self.lanes) for at in self._addresses(place))
        return real, imag

    def __setitem__(self, place: Any, pair: Pair) -> None:
        for at, part in zip(self._addresses(place), pair, strict=True):
            self.code.store(at, part)

    def read(self, x: Any, starts: Sequence[Any], place: Any) -> Pair:
        """One place of the rows that begin at `starts` in the real or complex memory `x`."""
        found = [x[start + place] for start in starts]
        if found[0].type.kind == "c":
            return self._vector([z.real for z in found]), self._vector([z.imag for z in found])
        real = self._vector(found)
        return real, real.like(0)

    def _vector(self, scalars: Sequence[Any]) -> Any:
        vector = scalars[0].splat(self.lanes)
        for lane, scalar in enumerate(scalars[1:], 1):
            vector = vector.with_lane(lane, scalar)
        return vector


def _transform(k: Lowering, rows: _Rows, spare: _Rows, roots: Any, length: int) -> _Rows:
    """Goes back and forth between two memories, and returns the one that has the result."""
    stride = 1
    for radix in _radices(length) or ():
        span = length // (stride * radix)
        with k.code.loop(span) as j:
            places = [2 * t * stride * j for t in range(1, radix)]
            twiddles = [(roots[place], roots[place + 1]) for place in places]
            with k.code.loop(stride) as q:
                first, *rest = _butterfly([rows[q + stride * (j + r * span)] for r in range(radix)])
                if span > 1:
                    rest = list(map(_times, rest, twiddles))
                for t, pair in enumerate([first, *rest]):
                    spare[q + stride * (radix * j + t)] = pair
        rows, spare, stride = spare, rows, stride * radix
    return rows


def _lower(
    k: Lowering,
    x: Array,
    length: int,
    result_length: int,
    is_inverse: bool,
    fill: Callable[..., None],
) -> Array:
    """`fill(put, read)` calls `put(place, pair)` for each place of the complex input."""
    real = x.dtype.real_dtype
    count = dims.product(x.dims[:-1])
    lanes = 1 if isinstance(count, int) and count <= 2 else _LANES
    blocks = k.code.value((count + (lanes - 1)) // lanes)
    tasks = 1 if isinstance(count, int) and count <= _LANES else _MOST_TASKS
    source, result = k.dense(x), k.allocate([*x.dims[:-1], result_length])
    size = 2 * length * lanes
    scratch = k.allocate([tasks, 2, size], real)
    circle = np.exp(-2j * np.pi * np.arange(length) / length)
    roots = k.dense(k.constant(circle.view(np.float64).astype(real.numpy)))

    def run(task: Any) -> None:
        rows, spare = (_Rows(k, scratch.data + (2 * task[0] + n) * size, lanes) for n in (0, 1))
        with k.code.loop(blocks * (task[0] + 1) // tasks, blocks * task[0] // tasks) as block:
            # Lanes beyond the last row do that row again.
            numbers = [block * lanes + lane for lane in range(lanes)]
            numbers = [(number < count).select(number, count - 1) for number in numbers]
            starts = [number * x.dims[-1] for number in numbers]

            def put(place: Any, pair: Pair) -> None:
                # The inverse is the transform with the parts swapped, before and after.
                rows[place] = pair[::-1] if is_inverse else pair

            fill(put, functools.partial(rows.read, source.data, starts))
            done = _transform(k, rows, spare, roots.data, length)
            with k.code.loop(result_length) as place:
                a, b = done[place]
                a, b = (b * (1 / length), a * (1 / length)) if is_inverse else (a, b)
                for lane, number in enumerate(numbers):
                    value = a.lane(lane)
                    if result.dtype.is_complex:
                        value = value.with_imaginary(b.lane(lane))
                    result.data[number * result_length + place] = value

    work = [*x.dims[:-1], max(1, length * length.bit_length() // tasks)]
    k.each([tasks], run, [scratch], vectors=False, work=work)
    return result


def _copying(k: Lowering, length: int) -> Callable[..., None]:
    def fill(put: Callable[[Any, Pair], None], read: Callable[[Any], Pair]) -> None:
        with k.code.loop(length) as place:
            put(place, read(place))

    return fill


def _signals(x: TensorType, allowed: Sequence[DType]) -> TensorType:
    if x.dtype not in allowed:
        names = " or ".join(dtype.name for dtype in allowed)
        raise DTypeError(f"This transform takes {names}, not {x.dtype.name}. Use `tf.cast`.")
    if not x.rank:
        raise ShapeError("A scalar has no Fourier transform.")
    return x


def bin_count(length: Any) -> Any:
    """How many frequencies a real signal has: `length // 2 + 1`, or none if it is empty."""
    return length // 2 + (length + (2**62 - 1)) // 2**62


def _bin_weights(emit: Emitter, length: Any, dtype: DType) -> Any:
    """2 for a frequency that also stands for its negative, and 1 for the others."""
    bins = emit.iota(bin_count(length))
    return 1 + emit.cast((bins > 0) & (2 * bins != length), dtype)


def _as_number(emit: Emitter, length: Any, dtype: DType) -> Any:
    return length if isinstance(length, int) else emit.cast(length, dtype)


@primitive
class Fft(Primitive):
    """Of complex numbers. The `inverse` divides by the length."""

    batch = batching.over_leading_axes

    def result_type(self, x: TensorType, *, inverse: bool) -> TensorType:
        return _signals(x, [*_COMPLEX_OF.values()])

    def evaluate(self, xp: Any, x: Any, *, inverse: bool) -> Any:
        return (xp.fft.ifft if inverse else xp.fft.fft)(x) if x.size else x

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        inverse = step.attrs["inverse"]
        back = emit(self, upstream, inverse=not inverse)
        length = _as_number(emit, emit.dims(upstream)[-1], upstream.dtype)
        return [back / length if inverse else back * length]

    def can_lower(self, op: Op) -> bool:
        return super().can_lower(op) and _radices(op.operands[0].shape[-1]) is not None

    def lower(self, k: Lowering, x: Array, *, inverse: bool) -> Array:
        length = k.op.operands[0].shape[-1]
        return _lower(k, x, length, length, inverse, _copying(k, length))


@primitive
class RealFft(Primitive):
    """Of real numbers. It gives the frequencies that are not negative."""

    batch = batching.over_leading_axes

    def result_type(self, x: TensorType) -> TensorType:
        *batch, length = _signals(x, [*_COMPLEX_OF]).dims
        return TensorType(_COMPLEX_OF[x.dtype], (*batch, length and bin_count(length)))

    def evaluate(self, xp: Any, x: Any) -> Any:
        return xp.fft.rfft(x) if x.shape[-1] else x.astype(np.result_type(x.dtype, np.complex64))

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        (x,) = step.operands
        length = emit.dims(x)[-1]
        shape, sizes = dims.split([length])
        halved = upstream / _bin_weights(emit, length, upstream.dtype)
        back = emit(InverseRealFft, halved, *sizes, shape=shape)
        return [back * _as_number(emit, length, x.dtype)]

    def can_lower(self, op: Op) -> bool:
        return super().can_lower(op) and _radices(op.operands[0].shape[-1]) is not None

    def lower(self, k: Lowering, x: Array) -> Array:
        length = k.op.operands[0].shape[-1]
        return _lower(k, x, length, bin_count(length), False, _copying(k, length))


@primitive
class InverseRealFft(Primitive):
    """The real signal with these frequencies. `shape` has one dimension, its length."""

    _MISFIT = "The number of frequencies does not fit the signal's length"

    def result_type(self, x: TensorType, *sizes: TensorType, shape: Shape) -> TensorType:
        *batch, bins = _signals(x, [*_COMPLEX_OF.values()]).dims
        if None not in (bins, *shape) and bins != bin_count(shape[0]):
            raise ShapeError(f"{self._MISFIT}.")
        return TensorType(x.dtype.real_dtype, (*batch, *shape))

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, x: Any, *sizes: Any, shape: Shape) -> Any:
        (length,) = dims.fill(shape, dims.evaluated(sizes))
        return xp.fft.irfft(x, length) if length else x.real

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        length, back = emit.dims(upstream)[-1], emit(RealFft, upstream)
        weights = _bin_weights(emit, length, back.dtype)
        return [back * (weights / _as_number(emit, length, back.dtype))]

    def batch(self, emit: Batcher, x: Any, *sizes: Any, shape: Shape) -> Any:
        return NotImplemented if emit.varies(*sizes) else emit(self, x, *sizes, shape=shape)

    def can_lower(self, op: Op) -> bool:
        return super().can_lower(op) and _radices(op.attrs["shape"][0]) is not None

    def lower(self, k: Lowering, x: Array, *, shape: tuple[int]) -> Array:
        (length,) = shape
        dims.require_equal(k, x.dims[-1], bin_count(length), self._MISFIT)

        def fill(put: Callable[[Any, Pair], None], read: Callable[[Any], Pair]) -> None:
            with k.code.loop(bin_count(length)) as place:
                real, imag = read(place)
                mirrored = (length - place) % length
                imag = (k.code.value(mirrored) == place).select(imag.like(0), imag)
                put(mirrored, (real, -imag))
                put(place, (real, imag))

        return _lower(k, x, length, length, True, fill)
