"""Fourier and cosine transforms over the last axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.complex_parts import complex, real
from headrace._src.ops.elementwise import select, sqrt
from headrace._src.ops.reordering import roll
from headrace._src.ops.transcendental import cos, sin
from headrace._src.prims.fourier import Fft, InverseRealFft, RealFft, bin_count
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of, rank_of


def with_length(x: Tensor, length: Dim, axis: int = -1, fill: TensorLike = 0) -> Tensor:
    """`x` cut or padded at the end of one axis."""
    dims = dims_of(x)
    axis, have = axis % len(dims), dims[axis]
    if shaping.same_dim(have, length):
        return x
    kept = shaping.block_along(x, axis, 0, shaping.clamp(have, 0, length))
    if type(have) is type(length) is int and length < have:
        return kept
    dims[axis] = length
    filler = (
        shaping.zeros([], x.dtype) if type(fill) is int and not fill else convert(fill, x.dtype)
    )
    return shaping.with_block(shaping.broadcast(filler, dims), kept, [])


def _signals(value: TensorLike, rank: int, hint: Any) -> Tensor:
    x = convert(value, hint=hint)
    if rank_of(x) < rank:
        raise ShapeError(f"This transform needs a rank of {rank} or more, not shape {x.shape}.")
    return x


def _along(x: Tensor, axis: int, transform: Callable[[Tensor], Tensor]) -> Tensor:
    last = rank_of(x) - 1
    if axis % (last + 1) == last:
        return transform(x)
    axis %= last + 1
    return shaping.move_axis(transform(shaping.move_axis(x, axis, last)), last, axis)


def _over(x: Tensor, axes: range, inverse: bool) -> Tensor:
    for axis in axes:
        x = _along(x, axis, lambda rows: bind(Fft, rows, inverse=inverse))
    return x


def _complex_transform(input: TensorLike, rank: int, inverse: bool) -> Tensor:
    return _over(_signals(input, rank, dtypes.complex64), range(-rank, 0), inverse)


def _lengths(fft_length: TensorLike, rank: int) -> list[Dim]:
    if isinstance(fft_length, Tensor):
        fft_length = shaping.as_shape(fft_length, (rank,))
    lengths = shaping.to_dims(fft_length)
    if len(lengths) != rank:
        raise ShapeError(f"`fft_length` must have {rank} numbers, and has {len(lengths)}.")
    for length in lengths:
        check_shape(length >= 0, "`fft_length` must not be negative, and is {}.", length)
    return lengths


def _real_transform(input: TensorLike, rank: int, fft_length: TensorLike) -> Tensor:
    x = _signals(input, rank, dtypes.float32)
    if fft_length is not None:
        for axis, length in enumerate(_lengths(fft_length, rank), -rank):
            x = with_length(x, length, axis)
    return _over(bind(RealFft, x), range(-rank, -1), False)


def _inverse_real_transform(input: TensorLike, rank: int, fft_length: TensorLike) -> Tensor:
    x = _signals(input, rank, dtypes.complex64)
    if fft_length is None:
        length = shaping.at_least(2 * (dims_of(x)[-1] - 1), 0)
    else:
        *others, length = _lengths(fft_length, rank)
        for axis, other in enumerate(others, -rank):
            x = with_length(x, other, axis)
    x = _over(with_length(x, bin_count(length)), range(-rank, -1), True)
    shape, sizes = shaping.split_dims([length])
    return bind(InverseRealFft, x, *sizes, shape=shape)


@public
def fft(input: TensorLike, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers, over the last axis."""
    return _complex_transform(input, 1, inverse=False)


@public
def ifft(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _complex_transform(input, 1, inverse=True)


@public
def rfft(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """`fft` of reals, cut or padded to `fft_length`, without the last axis's negative half."""
    return _real_transform(input_tensor, 1, fft_length)


@public
def irfft(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """The inverse of `rfft`. Without `fft_length`, the last axis is taken to have been even."""
    return _inverse_real_transform(input_tensor, 1, fft_length)


@public
def fft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers, over the last two axes."""
    return _complex_transform(input, 2, inverse=False)


@public
def ifft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft2d`."""
    return _complex_transform(input, 2, inverse=True)


@public
def rfft2d(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """`fft2d` of reals, cut or padded to `fft_length`, without the last axis's negative half."""
    return _real_transform(input_tensor, 2, fft_length)


@public
def irfft2d(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """The inverse of `rfft2d`. Without `fft_length`, the last axis is taken to have been even."""
    return _inverse_real_transform(input_tensor, 2, fft_length)


@public
def fft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers, over the last three axes."""
    return _complex_transform(input, 3, inverse=False)


@public
def ifft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `fft3d`."""
    return _complex_transform(input, 3, inverse=True)


@public
def rfft3d(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """`fft3d` of reals, cut or padded to `fft_length`, without the last axis's negative half."""
    return _real_transform(input_tensor, 3, fft_length)


@public
def irfft3d(
    input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
) -> Tensor:
    """The inverse of `rfft3d`. Without `fft_length`, the last axis is taken to have been even."""
    return _inverse_real_transform(input_tensor, 3, fft_length)


def _shifted(value: TensorLike, axes: Any, direction: int) -> Tensor:
    x = convert(value)
    dims = dims_of(x)
    for axis in range(len(dims)) if axes is None else shaping.to_axes(axes, len(dims)):
        x = roll(x, direction * (dims[axis] // 2), axis)
    return x


@public
def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle of `axes`, by default of all."""
    return _shifted(x, axes, 1)


@public
def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


def _half_sample_shift(x: Tensor, sign: int) -> Tensor:
    length = dims_of(x)[-1]
    angles = cast(shaping.iota(length), x.dtype) * (sign * math.pi / 2)
    angles /= shaping.dim_tensor(length, x.dtype)
    return complex(cos(angles), sin(angles))


def _cosines(x: Tensor, kind: int) -> Tensor:
    """The four transforms, unscaled, as Fourier transforms of longer signals."""
    length, last = dims_of(x)[-1], rank_of(x) - 1
    if kind == 1:
        check_shape(length > 1, "A DCT of type 1 needs at least 2 samples, and got {}.", length)
        mirrored = shaping.block_along(x, last, length - 2, length - 2, -1)
        return real(bind(RealFft, shaping.concat([x, mirrored], last)))
    if kind == 2:
        spectrum = with_length(rfft(x, [2 * length]), length)
        return 2 * real(spectrum * _half_sample_shift(x, -1))
    if kind == 3:
        shift = _half_sample_shift(x, 1)
        signal = with_length(irfft(cast(x, shift.dtype) * shift, [2 * length]), length)
        return signal * shaping.dim_tensor(2 * length, x.dtype)
    return shaping.block_along(_cosines(with_length(x, 2 * length), 2), last, 1, length, 2)


def _orthonormal_cosines(x: Tensor, kind: int) -> Tensor:
    length = dims_of(x)[-1]
    scale, is_first = 1 / sqrt(shaping.dim_tensor(2 * length, x.dtype)), shaping.iota(length) == 0
    if kind == 3:
        return _cosines(x * select(is_first, scale * math.sqrt(2), scale), kind)
    return _cosines(x, kind) * (
        select(is_first, scale / math.sqrt(2), scale) if kind == 2 else scale
    )


@public
def dct(
    input: TensorLike,
    type: int = 2,
    n: TensorLike = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The discrete cosine transform of `type` 1 to 4, after cutting or padding to `n` samples.

    With `norm="ortho"`, types 2 to 4 are orthonormal.
    """
    if type not in (1, 2, 3, 4):
        raise ValueError(f"The `type` of a DCT must be 1, 2, 3 or 4, and is {type!r}.")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f'`norm` must be None, or for types 2 to 4 "ortho", and is {norm!r}.')
    x = _signals(input, 1, dtypes.float32)
    axis = shaping.to_axis(axis, rank_of(x))
    if n is not None:
        length = shaping.to_dim(n)
        check_shape(length > 0, "`n` must be positive, and is {}.", length)
        x = with_length(x, length, axis)
    return _along(x, axis, lambda rows: (_orthonormal_cosines if norm else _cosines)(rows, type))


@public
def idct(
    input: TensorLike,
    type: int = 2,
    n: TensorLike = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `dct` with `norm="ortho"`. Without, the result is `2 * n` times too large."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
