"""Reading and writing WAV files."""

from __future__ import annotations

from typing import NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.prims.codecs import wav
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert


class DecodeWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def _desired(value: TensorLike, name: str) -> int | None:
    count = shaping.to_int(value, f"`{name}`")
    if count < -1:
        raise ShapeError(f"`{name}` must be a count, or -1 for the file's own, and is {count}.")
    return None if count == -1 else count


@public
def decode_wav(
    contents: TensorLike,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> DecodeWav:
    """Decodes 16-bit WAV to float32 `[samples, channels]` in `[-1, 1)`, and the sample rate.

    Missing samples are zeros, missing channels repeat the last one, and any extra are dropped.
    """
    samples = _desired(desired_samples, "desired_samples")
    channels = _desired(desired_channels, "desired_channels")
    data = convert(contents, dtypes.string)
    return DecodeWav(*bind(wav.DecodeWav, data, samples=samples, channels=channels))


@public
def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Tensor:
    """Encodes float32 `[samples, channels]` as 16-bit WAV, clipped to `[-1, 1]`."""
    rate = shaping.dim_tensor(shaping.to_dim(sample_rate))
    return bind(wav.EncodeWav, convert(audio, dtypes.float32), rate)
