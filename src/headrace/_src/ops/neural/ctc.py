"""Connectionist temporal classification: labels whose places in time are not known."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    ShapeError,
    UnimplementedError,
)
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.filling import filled
from headrace._src.ops.neural.activations import log_softmax
from headrace._src.ops.operands import float32_by_default
from headrace._src.ops.ragged import splits
from headrace._src.ops.reductions import argmax, reduce_max, reduce_sum
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.prims.beam_search import BeamSearch
from headrace._src.prims.filling import AlignLabels
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of, iota, zeros
from headrace._src.tensor.subscripts import masked

# With dense labels, TensorFlow lets a path end anywhere at these odds. So labels that cannot fit
# in the time there is have a loss of about 707, and not an infinite one.
_EARLY_END = math.log(1e-307)


def _integers(value: TensorLike, name: str, batch: Dim, rank: int = 1) -> Tensor:
    x = convert(value, hint=dtypes.int64)
    x._type.require("iu", name)
    x = shaping.fit(x, x._type.with_shape([None] * rank))
    rows = dims_of(x)[0]
    check_shape(rows == batch, f"`{name}` has {{}} rows, for a batch of {{}}.", rows, batch)
    return cast(x, dtypes.int64)


def _logits(value: TensorLike) -> Tensor:
    x = convert(value)
    x._type.require("f", "ctc")
    return shaping.fit(x, x._type.with_shape([None] * 3))


def _blank(blank_index: TensorLike, classes: Dim) -> Dim:
    blank = shaping.to_dim(blank_index)
    text = "`blank_index` is {}, and there are {} classes."
    check_shape((blank >= -classes) & (blank < classes), text, blank, classes)
    return blank % classes


def _refuse_second_order(*_: Tensor) -> Any:
    raise UnimplementedError("`ctc_loss` has no second derivative.")


@with_gradient(_refuse_second_order)
def _depending_on(shares: Tensor, log_odds: Tensor) -> Tensor:
    return shares


def _alignment_gradient(upstream: Any, results: Any, log_odds: Tensor, *_: Tensor) -> list[Any]:
    return [-shaping.expand(upstream[0], 1) * _depending_on(results[1], log_odds)]


@with_gradient(_alignment_gradient)
def _alignment(
    log_odds: Tensor, labels: Tensor, counts: Tensor, steps: Tensor, blank: Tensor, early: Tensor
) -> tuple[Tensor, Tensor]:
    (time, batch, classes), width = dims_of(log_odds), dims_of(labels)[1]
    shapes = [batch], [time, batch, classes], [time + 1, 2 * width + 1]
    losses, shares, _ = filled(
        AlignLabels,
        *(zeros(shape, dtypes.float64) for shape in shapes),
        *(log_odds, labels, counts, steps, batch, classes, width, blank, early),
        work=64 * time * batch * (width + 1),
    )
    return losses, shares


@public
def ctc_loss(
    labels: Any,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """The negative log-probability of each row of `labels`, given `logits[time, batch, classes]`.

    Dense labels come with `label_length`, and their `blank_index` is 0 by default. Sparse labels
    need a `blank_index`. `unique` is only a hint for speed, and is not needed.
    """
    x = _logits(logits)
    x = x if logits_time_major else shaping.transpose(x, (1, 0, 2))
    time, batch, classes = dims_of(x)
    steps, early = _integers(logit_length, "logit_length", batch), _EARLY_END
    if isinstance(labels, SparseTensor):
        if blank_index is None:
            raise ValueError("With sparse `labels`, `blank_index` must be given.")
        label_length = splits.histogram(labels._columns[0], batch)
        check(label_length <= steps, "Not enough time for a sequence of labels in `logit_length`.")
        labels, early = layout.to_dense(labels), -math.inf
    labels = _integers(labels, "labels", batch, 2)
    counts, width = _integers(label_length, "label_length", batch), dims_of(labels)[1]
    check((steps >= 0) & (steps <= time), "`logit_length` must be in [0, {}].", time)
    check((counts >= 0) & (counts <= width), "`label_length` must be in [0, {}].", width)
    is_padding = iota(width) >= shaping.expand(counts, 1)
    check(is_padding | ((labels >= 0) & (labels < classes)), "Labels must be in [0, {}).", classes)
    blank = shaping.dim_tensor(_blank(0 if blank_index is None else blank_index, classes))
    log_odds = log_softmax(cast(x, dtypes.float64))
    losses, _ = _alignment(log_odds, labels, counts, steps, blank, convert(early, dtypes.float64))
    return cast(losses, x.dtype)


def _lengths(sequence_length: TensorLike, logits: Tensor) -> Tensor:
    time, batch, _ = dims_of(logits)
    lengths = _integers(sequence_length, "sequence_length", batch)
    text = "`sequence_length` must be in [0, {}]."
    is_valid = (lengths >= 0) & (lengths <= time)
    check(is_valid, lambda most: FailedPreconditionError(text.format(most)), time)
    return lengths


def packed(labels: Tensor, is_kept: Tensor) -> SparseTensor:
    """The kept labels of each row, moved to its front."""
    counts = reduce_sum(cast(is_kept, dtypes.int64), 1)
    places = shaping.stack(splits.coordinates(splits.from_lengths(counts)), 1)
    return SparseTensor(
        places, masked(labels, is_kept), [dims_of(labels)[0], splits.largest(counts)]
    )


def without_repeats(labels: SparseTensor) -> SparseTensor:
    """Each run of equal labels in a row as one."""
    dense = layout.to_dense(labels, -1)
    before = shaping.concat([zeros([dims_of(dense)[0], 1], dense.dtype) - 1, dense], 1)
    return packed(dense, (dense >= 0) & (dense != before[:, :-1]))


@public
def ctc_greedy_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    merge_repeated: bool = True,
    blank_index: TensorLike = None,
) -> tuple[list[SparseTensor], Tensor]:
    """The best class at each time, without blanks, and minus the sum of those classes' logits.

    `inputs` is `[time, batch, classes]`, and by default the last class is the blank.
    """
    x = _logits(float32_by_default(inputs))
    time, batch, classes = dims_of(x)
    is_used = iota(time) < shaping.expand(_lengths(sequence_length, x), 1)
    best, tops = (shaping.transpose(part, (1, 0)) for part in (argmax(x, 2), reduce_max(x, 2)))
    is_kept = is_used & (best != _blank(-1 if blank_index is None else blank_index, classes))
    if merge_repeated:
        is_kept &= best != shaping.concat([zeros([batch, 1], best.dtype) - 1, best], 1)[:, :-1]
    return [packed(best, is_kept)], reduce_sum(select(is_used, -tops, 0), 1, keepdims=True)


@public
def ctc_beam_search_decoder(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The `top_paths` likeliest label sequences that a beam finds, and their log-probabilities.

    `inputs` is `[time, batch, classes]`, and the last class is the blank.
    """
    x = _logits(float32_by_default(inputs))
    width, paths = (
        shaping.to_int(beam_width, "`beam_width`"),
        shaping.to_int(top_paths, "`top_paths`"),
    )
    if not 0 < paths <= width:
        raise ShapeError(f"`top_paths` must be from 1 to `beam_width`, {width}, and is {paths}.")
    check(dims_of(x)[2] > 0, lambda: InvalidArgumentError("There must be a class for the blank."))
    log_odds = log_softmax(cast(x, dtypes.float64))
    labels, scores = bind(
        BeamSearch, log_odds, _lengths(sequence_length, x), width=width, paths=paths
    )
    return [packed(labels[n], labels[n] >= 0) for n in range(paths)], cast(scores, x.dtype)


@public
def collapse_repeated(
    labels: TensorLike, seq_length: TensorLike, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Each row's first `seq_length` labels without repeats, padded with 0, and the new lengths."""
    x, given = convert(labels), convert(seq_length)
    batch, width = dims_of(shaping.fit(x, x._type.with_shape([None, None])))
    is_new = (iota(width) == 0) | (x != shaping.concat([x[:, :1], x[:, :-1]], 1))
    is_kept = is_new & (iota(width) < shaping.expand(_integers(given, "seq_length", batch), 1))
    return layout.to_dense(packed(x, is_kept)), reduce_sum(cast(is_kept, given.dtype), 1)


@public
def ctc_unique_labels(labels: TensorLike, name: str | None = None) -> list[Tensor]:
    """Each row's distinct labels in order, padded with 0, and each label's place among them."""
    x = cast(convert(labels), dtypes.int64)
    batch, width = dims_of(shaping.fit(x, x._type.with_shape([None, None])))
    first = argmax(cast(x[:, :, None] == x[:, None, :], dtypes.int32), 2)
    is_first = first == iota(width)
    places = reduce_sum(cast(is_first[:, None] & (iota(width) < first[..., None]), dtypes.int32), 2)
    distinct = layout.to_dense(packed(x, is_first))
    return [shaping.with_block(zeros([batch, width], x.dtype), distinct, []), places]
