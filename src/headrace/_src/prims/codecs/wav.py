"""WAV files of 16-bit samples."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.file_origins import naming_the_file
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, object_scalar

_FULL_SCALE = 2**15


def _samples(data: bytes) -> tuple[np.ndarray, int]:
    # Recorders that cannot seek leave a wrong total size, which nothing needs.
    stream = io.BytesIO(data[:4] + b"\xff" * 4 + data[8:])
    try:
        with wave.open(stream) as reader:
            channels, width, rate, count = reader.getparams()[:4]
            frames = reader.readframes(count)
    except (wave.Error, EOFError, RuntimeError) as error:
        reason = str(error) or "its header is cut short or damaged"
        raise InvalidArgumentError(f"Invalid WAV data of {len(data)} bytes: {reason}.") from None
    if width != 2:
        raise InvalidArgumentError(f"Only 16-bit WAV is supported, and this has {8 * width} bits.")
    if len(frames) != 2 * channels * count:
        raise InvalidArgumentError(f"The WAV data is cut short: it should have {count} samples.")
    if rate >= 2**31:
        raise InvalidArgumentError(f"Invalid WAV data: its sample rate is {rate}.")
    return np.frombuffer(frames, np.int16).reshape(count, channels), rate


@primitive
class DecodeWav(Primitive):
    """Gives float32 `[samples, channels]` and the sample rate. None asks for the file's own."""

    effects = Effect.RAISES
    multiple_results = True

    def result_type(self, contents: TensorType, *, samples: Any, channels: Any) -> Any:
        if not shapes.are_compatible(contents.shape, ()):
            found = shapes.describe(contents.shape)
            raise ShapeError(f"Decode one WAV file at a time, not shape {found}.")
        return TensorType(dtypes.float32, (samples, channels)), TensorType(dtypes.int32)

    def evaluate(self, xp: Any, contents: Any, *, samples: Any, channels: Any) -> Any:
        with naming_the_file(contents.item()):
            pcm, rate = _samples(contents.item())
        pcm = pcm[:samples]
        if channels is not None:
            pcm = pcm[:, np.minimum(np.arange(channels), pcm.shape[1] - 1)]
        audio = np.zeros((len(pcm) if samples is None else samples, pcm.shape[1]), np.float32)
        np.multiply(pcm, np.float32(1 / _FULL_SCALE), out=audio[: len(pcm)])
        return audio, np.int32(rate)


@primitive
class EncodeWav(Primitive):
    effects = Effect.RAISES

    def result_type(self, audio: TensorType, rate: TensorType) -> TensorType:
        if not shapes.are_compatible(audio.shape, (None, None)):
            found = shapes.describe(audio.shape)
            raise ShapeError(f"Audio must have the shape [samples, channels], not {found}.")
        return TensorType(dtypes.string)

    def evaluate(self, xp: Any, audio: Any, rate: Any) -> Any:
        channels, rate = audio.shape[1], int(rate)
        if not (
            0 < channels < 2**15 and 0 < 2 * channels * rate < 2**32 and audio.size < 2**31 - 22
        ):
            raise InvalidArgumentError(
                f"WAV cannot hold audio of shape {list(audio.shape)} at a sample rate of {rate}."
            )
        scaled = np.nan_to_num(audio.astype(np.float64) * _FULL_SCALE)
        rounded = np.trunc(scaled + np.copysign(0.5, scaled))
        stream = io.BytesIO()
        with wave.open(stream, "wb") as writer:
            writer.setparams((channels, 2, rate, 0, "NONE", ""))
            writer.writeframes(
                rounded.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16).tobytes()
            )
        return object_scalar(stream.getvalue())
