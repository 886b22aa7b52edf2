"""Frames of a signal, their spectra, and the mel scale."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import maximum, minimum, select, sqrt
from headrace._src.ops.joining import concat, split
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.signal.fourier import dct, irfft, rfft, with_length
from headrace._src.ops.signal.windows import hann_window, vorbis_window
from headrace._src.ops.transcendental import log1p
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of, iota, rank_of

WindowFunction = Callable[..., Tensor]


def _positive(value: TensorLike, name: str) -> Dim:
    number = shaping.to_dim(value)
    check_shape(number > 0, f"`{name}` must be positive, and is {{}}.", number)
    return number


def _places(count: Dim, length: Dim, step: Dim) -> Tensor:
    """Where each sample of each frame is in the signal."""
    return shaping.expand(iota(count) * step, 1) + iota(length)


def _with_rank(value: TensorLike, least: int, name: str) -> Tensor:
    x = convert(value)
    if rank_of(x) < least:
        raise ShapeError(f"`{name}` must have a rank of {least} or more, and has shape {x.shape}.")
    return x


@public
def frame(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replaces `axis` by `[frames, frame_length]`: the windows that begin `frame_step` apart.

    With `pad_end`, windows that run past the end are kept, and filled with `pad_value`.
    """
    x = _with_rank(signal, 1, "signal")
    length, step = shaping.to_dim(frame_length), _positive(frame_step, "frame_step")
    dims, axis = dims_of(x), shaping.to_axis(axis, rank_of(x))
    if pad_end:
        count = -(-dims[axis] // step)
        x = with_length(x, shaping.at_least(length + step * (count - 1), 0), axis, pad_value)
    else:
        count = shaping.at_least(1 + (dims[axis] - length) // step, 0)
    # Along a first axis, the gradient would be IndexedSlices.
    frames = bind(Gather, shaping.expand(x, 0), _places(count, length, step), axis=axis + 1)
    return shaping.reshape(frames, [*dims[:axis], count, length, *dims[axis + 1 :]])


@public
def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> Tensor:
    """Adds up the frames `[..., frames, frame_length]`, each `frame_step` after the one before."""
    x = _with_rank(signal, 2, "signal")
    step = _positive(frame_step, "frame_step")
    *batch, count, length = dims_of(x)
    total = shaping.zeros([*batch, shaping.at_least(length + step * (count - 1), 0)], x.dtype)
    return bind(Scatter, total, x, _places(count, length, step), axis=len(batch), combine="sum")


def _fft_length(given: TensorLike, frame_length: Dim) -> Dim:
    """By default, the least power of two that holds a frame."""
    if given is not None:
        (length,) = shaping.to_dims(given)
        return length
    if type(frame_length) is int:
        return 1 << max(frame_length - 1, 0).bit_length()
    powers = convert([1 << bit for bit in range(62)], dtypes.int64)
    return shaping.to_dim(1 + reduce_sum(select(powers < frame_length, powers, 0)))


@public
def stft(
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: WindowFunction | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The short-time Fourier transform, `[..., frames, fft_length // 2 + 1]`.

    `fft_length` is by default the least power of two that holds a frame.
    """
    length = shaping.to_dim(frame_length)
    frames = frame(signals, length, frame_step, pad_end)
    if window_fn is not None:
        frames = frames * window_fn(convert(frame_length), dtype=frames.dtype)
    return rfft(frames, [_fft_length(fft_length, length)])


@public
def inverse_stft(
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: WindowFunction | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Windows and adds up the frames of `stfts`. With `inverse_stft_window_fn` it undoes `stft`."""
    length = shaping.to_dim(frame_length)
    spectra = _with_rank(stfts, 2, "stfts")
    frames = with_length(irfft(spectra, [_fft_length(fft_length, length)]), length)
    if window_fn is not None:
        frames = frames * window_fn(convert(frame_length), dtype=frames.dtype)
    return overlap_and_add(frames, frame_step)


@public
def inverse_stft_window_fn(
    frame_step: TensorLike, forward_window_fn: WindowFunction = hann_window, name: str | None = None
) -> WindowFunction:
    """The `window_fn` with which `inverse_stft` undoes an `stft` that used `forward_window_fn`."""

    def inverse_window(frame_length: TensorLike, dtype: Any) -> Tensor:
        step = _positive(frame_step, "frame_step")
        window = forward_window_fn(frame_length, dtype=dtype)
        overlaps = reduce_sum(frame(window * window, step, step, pad_end=True), 0)
        return window / bind(Gather, overlaps, iota(shaping.to_dim(frame_length)) % step, axis=0)

    return inverse_window


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * log1p(hertz / 700)


def _spaced(first: Any, last: Tensor, count: Dim) -> Tensor:
    gaps = shaping.dim_tensor(shaping.at_least(count - 1, 1), dtypes.float64)
    return first + (last - first) * cast(iota(count), dtypes.float64) / gaps


@public
def linear_to_mel_weight_matrix(
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: TensorLike = 125.0,
    upper_edge_hertz: TensorLike = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The `[num_spectrogram_bins, num_mel_bins]` triangles, evenly spaced on HTK's mel scale."""
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"`dtype` must be a float, not {dtype.name}.")
    mel_bins = _positive(num_mel_bins, "num_mel_bins")
    bins = _positive(num_spectrogram_bins, "num_spectrogram_bins")
    rate, lower, upper = (
        cast(convert(x, hint=dtypes.float64), dtypes.float64)
        for x in (sample_rate, lower_edge_hertz, upper_edge_hertz)
    )
    text = "The edges must rise from 0 or more to at most half the sample rate: got {}, {} and {}."
    is_valid = (lower >= 0) & (lower < upper) & (upper <= rate / 2)
    check(is_valid, lambda *found: ShapeError(text.format(*found)), lower, upper, rate)
    mels = shaping.expand(_mel(_spaced(0, rate / 2, bins)), 1)
    edges = _spaced(_mel(lower), _mel(upper), mel_bins + 2)
    left, middle, right = (shaping.block(edges, [start], [mel_bins]) for start in range(3))
    slopes = minimum((mels - left) / (middle - left), (right - mels) / (right - middle))
    return cast(maximum(slopes, 0), dtype)


@public
def mfccs_from_log_mel_spectrograms(
    log_mel_spectrograms: TensorLike, name: str | None = None
) -> Tensor:
    """All mel-frequency cepstral coefficients, scaled as HTK's are. Slice off those you want."""
    x = _with_rank(log_mel_spectrograms, 1, "log_mel_spectrograms")
    bins = _positive(dims_of(x)[-1], "num_mel_bins")
    return dct(x) / sqrt(shaping.dim_tensor(2 * bins, x.dtype))


def _lapped_window(frames: Tensor, window_fn: WindowFunction | None) -> Tensor:
    if window_fn is None:
        return frames * math.sqrt(0.5)
    length = shaping.dim_tensor(dims_of(frames)[-1], dtypes.int32)
    return frames * window_fn(length, dtype=frames.dtype)


@public
def mdct(
    signals: TensorLike,
    frame_length: TensorLike,
    window_fn: WindowFunction | None = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified DCT of frames that overlap by half: `[..., frames, frame_length // 2]`."""
    length = shaping.to_dim(frame_length)
    check_shape(length % 4 == 0, "`frame_length` must be a multiple of 4, and is {}.", length)
    frames = _lapped_window(frame(signals, length, length // 2, pad_end), window_fn)
    a, b, c, d = split(frames, 4, -1)
    return dct(concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm)


@public
def inverse_mdct(
    mdcts: TensorLike,
    window_fn: WindowFunction | None = vorbis_window,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The signal of an `mdct`, exact wherever two frames overlap."""
    x = _with_rank(mdcts, 2, "mdcts")
    step, folded = dims_of(x)[-1], dct(x, 4, norm=norm)
    a, b = split(folded if norm else folded / shaping.dim_tensor(2 * step, x.dtype), 2, -1)
    frames = concat([b, -b[..., ::-1], -a[..., ::-1], -a], -1)
    return overlap_and_add(_lapped_window(frames, window_fn), step)
