"""The kinds of summary, each as the tensor and metadata that its TensorBoard plugin reads."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes, names
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.formats import protos
from headrace._src.formats.tensor_protos import message_of
from headrace._src.summary.recording import record
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert

_WAV = b"\x10\x0b"  # The audio plugin's own message, with its field `encoding` set to WAV.


def _write(
    name: str,
    plugin: str,
    step: TensorLike,
    description: str | None,
    encode: Callable[..., np.ndarray],
    data: TensorLike,
    *options: TensorLike,
) -> Tensor:
    """`encode` gets eager tensors, and only when the summary is recorded."""
    tag = names.scoped(name)
    metadata = protos.SummaryMetadata(
        plugin_data={"plugin_name": plugin, "content": _WAV if plugin == "audio" else b""},
        summary_description=description,
    )

    def summary_of(*tensors: Tensor) -> Any:
        return {
            "value": [{"tag": tag, "tensor": message_of(encode(*tensors)), "metadata": metadata}]
        }

    return record(summary_of, lambda: [convert(x) for x in (data, *options)], step)


def _require_rank(what: str, x: Tensor, rank: int, layout: str) -> None:
    if x._type.rank != rank:
        raise ShapeError(f"Expected {layout} for {what}, and saw shape {x.shape}.")


def _first(x: Tensor, max_outputs: Tensor) -> Tensor:
    if int(max_outputs) < 0:
        raise ValueError(f"`max_outputs` must not be negative, and is {int(max_outputs)}.")
    return x[: int(max_outputs)]


@public
def scalar(
    name: str, data: TensorLike, step: TensorLike = None, description: str | None = None
) -> Tensor:
    """Records one real number. Like each summary, it returns whether it was recorded."""

    def encode(x: Tensor) -> np.ndarray:
        _require_rank(f"the summary {name!r}", x, 0, "scalar shape")
        return np.asarray(cast(x, dtypes.float32))

    return _write(name, "scalars", step, description, encode, data)


def _buckets(x: Tensor, buckets: Tensor) -> np.ndarray:
    """A row for each bucket: its left edge, its right edge and its count."""
    values, count = np.asarray(cast(x, dtypes.float64)).ravel(), max(int(buckets), 0)
    rows = np.zeros((count, 3))
    if not values.size or not count:
        return rows
    with np.errstate(all="ignore"):
        low, high = values.min(), values.max()
        edges = np.linspace(low, high, count + 1)
        places = np.minimum((values - low) // ((high - low) / count), count - 1)
    rows[:, 0], rows[:, 1] = edges[:-1], edges[1:]
    if low == high:
        rows[-1, 2] = values.size
    else:
        rows[:, 2] = np.bincount(places[places >= 0].astype(np.int64), minlength=count)
    return rows


@public
def histogram(
    name: str,
    data: TensorLike,
    step: TensorLike = None,
    buckets: TensorLike = None,
    description: str | None = None,
) -> Tensor:
    """Records how many values fall in each of `buckets` (30) equal parts of their range."""
    count = 30 if buckets is None else buckets
    return _write(name, "histograms", step, description, _buckets, data, count)


@public
def image(
    name: str,
    data: TensorLike,
    step: TensorLike = None,
    max_outputs: TensorLike = 3,
    description: str | None = None,
) -> Tensor:
    """Records the first images of a batch. Floats are clipped to `[0, 1]`."""

    def encode(x: Tensor, most: Tensor) -> np.ndarray:
        from headrace._src.ops.images.codecs import encode_png
        from headrace._src.ops.images.colours import convert_image_dtype

        _require_rank(f"the summary {name!r}", x, 4, "[count, height, width, channels]")
        pixels = convert_image_dtype(_first(x, most), dtypes.uint8, saturate=True)
        size = [str(x._type.dims[axis]).encode() for axis in (2, 1)]
        return np.array([*size, *(encode_png(each).numpy() for each in pixels)], object)

    return _write(name, "images", step, description, encode, data, max_outputs)


@public
def audio(
    name: str,
    data: TensorLike,
    sample_rate: TensorLike,
    step: TensorLike = None,
    max_outputs: TensorLike = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Records the first clips of a batch, whose samples lie in `[-1, 1]`."""
    if encoding not in (None, "wav"):
        raise ValueError(f"Unknown encoding: {encoding!r}. Only 'wav' is supported.")

    def encode(x: Tensor, rate: Tensor, most: Tensor) -> np.ndarray:
        from headrace._src.ops.signal.wav import encode_wav

        _require_rank(f"the summary {name!r}", x, 3, "[count, frames, channels]")
        clips = cast(_first(x, most), dtypes.float32)
        labelled = [[encode_wav(clip, int(rate)).numpy(), b""] for clip in clips]
        return np.array(labelled, object).reshape(-1, 2)

    return _write(name, "audio", step, description, encode, data, sample_rate, max_outputs)


@public
def text(
    name: str, data: TensorLike, step: TensorLike = None, description: str | None = None
) -> Tensor:
    """Records strings, as they are. TensorBoard shows a vector or a matrix as a table."""

    def encode(x: Tensor) -> np.ndarray:
        if x.dtype is not dtypes.string:
            raise DTypeError(f"The summary {name!r} takes strings, not {x.dtype.name}.")
        return x._concrete("a summary")

    return _write(name, "text", step, description, encode, data)


@public
def write(
    tag: TensorLike,
    tensor: TensorLike | Callable[[], TensorLike],
    step: TensorLike = None,
    metadata: Any = None,
    name: str | None = None,
) -> Tensor:
    """Records any tensor, or what a function returns, for the plugin that `metadata` names."""
    if hasattr(metadata, "SerializeToString"):
        metadata = metadata.SerializeToString()
    parsed = protos.SummaryMetadata.FromString(metadata) if metadata else None

    def summary_of(label: Tensor, x: Tensor) -> Any:
        message = message_of(x._concrete("a summary"))
        return {"value": [{"tag": label.numpy(), "tensor": message, "metadata": parsed}]}

    def operands() -> list[Tensor]:
        return [convert(tag, dtypes.string), convert(tensor() if callable(tensor) else tensor)]

    return record(summary_of, operands, step)


@public
def write_raw_pb(tensor: TensorLike, step: TensorLike = None, name: str | None = None) -> Tensor:
    """Records one or more serialized `Summary` messages, as one event."""

    def summary_of(x: Tensor) -> Any:
        return protos.Summary.FromString(b"".join(x._concrete("a summary").flat))

    return record(summary_of, lambda: [convert(tensor, dtypes.string)], step)


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """For a kind of summary of your own: gives its tag, and opens a name scope."""
    tag = names.scoped(name or default_name)
    with names.name_scope(name or default_name) as scope:
        yield tag, scope
