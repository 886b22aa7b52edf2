"""Entries for Fourier transforms, sound, and labels that are aligned in time."""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes
from headrace._src.ops import reductions
from headrace._src.ops.neural import ctc
from headrace._src.ops.signal import fourier, wav
from headrace._src.raw_ops.sparse import by_part, parts_of, sparse
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor

direct(
    FFT=fourier.fft, IFFT=fourier.ifft, RFFT=fourier.rfft, IRFFT=fourier.irfft,
    FFT2D=fourier.fft2d, IFFT2D=fourier.ifft2d, RFFT2D=fourier.rfft2d, IRFFT2D=fourier.irfft2d,
    FFT3D=fourier.fft3d, IFFT3D=fourier.ifft3d, RFFT3D=fourier.rfft3d, IRFFT3D=fourier.irfft3d,
    DecodeWav=wav.decode_wav, EncodeWav=wav.encode_wav,
)  # fmt: skip


@entry("CTCGreedyDecoder")
def _greedy(x: Tensor, lengths: Tensor, *, merge_repeated: bool, blank_index: int) -> Any:
    (labels,), scores = ctc.ctc_greedy_decoder(x, lengths, merge_repeated, blank_index)
    return *parts_of(labels), scores


@entry("CTCBeamSearchDecoder")
def _beam_search(
    x: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> Any:
    paths, scores = ctc.ctc_beam_search_decoder(x, lengths, beam_width, top_paths)
    return *by_part([*map(ctc.without_repeats, paths)] if merge_repeated else paths), scores


@entry("CTCLoss")
def _loss(x: Tensor, indices: Tensor, values: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    width = shaping.at_least(shaping.to_dim(reductions.reduce_max(indices[:, 1])), 0) + 1
    shape = shaping.dims_tensor([shaping.dims_of(x)[1], width], dtypes.int64)
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        loss = ctc.ctc_loss(sparse(indices, values, shape), x, None, lengths, blank_index=-1)
    return loss, tape.gradient(loss, x)
