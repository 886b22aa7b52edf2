"""Non-max suppression: of boxes that overlap, only the best remain."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
from headrace._src.ops.elementwise import clip_by_value, maximum, minimum, select
from headrace._src.ops.filling import filled
from headrace._src.ops.higher_functions import nextafter
from headrace._src.ops.indexing import gather
from headrace._src.ops.reductions import reduce_any, reduce_sum
from headrace._src.ops.sorting import top_k
from headrace._src.prims.filling import SuppressBoxes
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape, host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim, dims_of, expand, iota, zeros


class CombinedNonMaxSuppression(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def _floats(value: TensorLike, *shape: int | None) -> Tensor:
    x = cast(stop_gradient(convert(value, hint=dtypes.float32)), dtypes.float32)
    return shaping.fit(x, x._type.with_shape(shape))


def _overlap_limit(iou_threshold: TensorLike) -> Tensor:
    limit = _floats(iou_threshold)
    check((limit >= 0) & (limit <= 1), "`iou_threshold` must be in [0, 1], and is {}.", limit)
    return limit


def _count(value: TensorLike) -> Dim:
    count = shaping.to_dim(value)
    check_shape(count >= 0, "The number of boxes to keep cannot be {}.", count)
    return count


def _suppressed(
    boxes: Tensor,
    scores: Tensor,
    most: Dim,
    overlap: Tensor,
    least: TensorLike,
    sigma: TensorLike = 0.0,
) -> list[Tensor]:
    """The places and scores of the picks, as `[groups, most]` padded with 0, and their numbers.

    `scores` is `[groups, size]`. Equal runs of the groups share each of `boxes[sets, size, 4]`.
    """
    size, scored = dims_of(boxes)[1], dims_of(scores)[1]
    check_shape(size == scored, "There are {} boxes, and {} scores.", size, scored)
    return _picks(boxes, scores, most, overlap, _floats(least), _floats(sigma))


@noted("suppress_boxes")
def _picks(boxes: Tensor, scores: Tensor, most: Dim, *limits: Tensor) -> list[Tensor]:
    (sets, size, _), groups = dims_of(boxes), dims_of(scores)[0]
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = shaping.concat([minimum(first, second), maximum(first, second)], 2)
    return filled(
        SuppressBoxes,
        *(zeros([groups, most], dtypes.int64), zeros([groups, most], dtypes.float32)),
        *(
            zeros([groups], dtypes.int64),
            zeros([size], dtypes.int64),
            zeros([size], dtypes.float32),
        ),
        *(corners, scores, groups, groups // shaping.at_least(sets, 1), size, most),
        *limits,
        work=groups * size * most,
    )[:3]


@public
def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression`, and the scores of the boxes that it keeps.

    With a positive `soft_nms_sigma`, an overlap lowers a box's score, and removes no box.
    """
    corners, ranks = expand(_floats(boxes, None, 4), 0), expand(_floats(scores, None), 0)
    most, sigma = (
        shaping.clamp(_count(max_output_size), 0, dims_of(ranks)[1]),
        _floats(soft_nms_sigma),
    )
    check(sigma >= 0, "`soft_nms_sigma` cannot be negative, and is {}.", sigma)
    limit = _overlap_limit(iou_threshold)
    places, kept, counts = _suppressed(corners, ranks, most, limit, score_threshold, sigma)
    dtype = convert(scores, hint=dtypes.float32).dtype
    return cast(places[0, : counts[0]], dtypes.int32), cast(kept[0, : counts[0]], dtype)


@public
def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The places of the best boxes `[y1, x1, y2, x2]`, best first, leaving out each whose
    intersection over union with a better one that is kept is above `iou_threshold`."""
    limits = max_output_size, iou_threshold, score_threshold
    return non_max_suppression_with_scores(boxes, scores, *limits)[0]


@public
def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` for any batch, with the number of valid places before their padding.

    A box without a positive coordinate is padding, and an overlap of `iou_threshold` is too much.
    """
    *batch, size, _ = dims_of(convert(boxes, hint=dtypes.float32))
    if batch and not pad_to_max_output_size:
        raise ShapeError("A batch of boxes needs `pad_to_max_output_size=True`.")
    groups, most = shaping.product(batch), _count(max_output_size)
    corners = shaping.reshape(_floats(boxes, *[None] * len(batch), None, 4), [groups, size, 4])
    ranks = shaping.reshape(_floats(scores, *[None] * len(batch), None), [groups, size])
    is_box = reduce_any(corners > 0, 2) & (ranks > _floats(score_threshold))
    ranks = select(is_box, -cast(iota(size), ranks.dtype) if sorted_input else ranks, -math.inf)
    limit = _floats(iou_threshold)
    limit = select(limit > 0, nextafter(limit, -math.inf), -1)
    places, _, counts = _suppressed(corners, ranks, most, limit, -math.inf)
    places = (
        shaping.reshape(places, [*batch, most])
        if pad_to_max_output_size
        else places[0, : counts[0]]
    )
    return cast(places, dtypes.int32), cast(shaping.reshape(counts, batch), dtypes.int32)


@public
def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: TensorLike,
    max_total_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """`non_max_suppression` for each class, and then the best of all classes, padded with zeros.

    `scores` is `[batch, boxes, classes]`, and `boxes` is `[batch, boxes, classes or 1, 4]`.
    """
    corners, ranks = _floats(boxes, None, None, None, 4), _floats(scores, None, None, None)
    (images, size, kinds, _), (batch, scored, classes) = dims_of(corners), dims_of(ranks)
    check_shape(images == batch, "There are boxes for {} images, and scores for {}.", images, batch)
    text = "There are boxes for {} classes, and scores for {}."
    check_shape((kinds == 1) | (kinds == classes), text, kinds, classes)
    per_class, total = _count(max_output_size_per_class), _count(max_total_size)
    if pad_per_class:
        total = shaping.clamp(total, 0, per_class * classes)
    most, corners = shaping.clamp(per_class, 0, size), shaping.transpose(corners, (0, 2, 1, 3))
    places, kept, counts = _suppressed(
        shaping.reshape(corners, [batch * kinds, size, 4]),
        shaping.reshape(shaping.transpose(ranks, (0, 2, 1)), [batch * classes, scored]),
        *(most, _overlap_limit(iou_threshold), score_threshold),
    )

    def by_image(x: Tensor, filler: float, length: Dim, extra: Dim, *rest: int) -> Tensor:
        padding = shaping.broadcast(convert(filler, x.dtype), [batch, extra, *rest])
        return shaping.concat([shaping.reshape(x, [batch, length, *rest]), padding], 1)

    kept = select(iota(most) < expand(counts, 1), kept, -math.inf)
    best, picks = top_k(
        by_image(kept, -math.inf, classes * most, total), total, index_type=dtypes.int64
    )
    is_valid, labels = best > -math.inf, picks // shaping.at_least(most, 1)
    places = gather(by_image(places, 0, classes * most, total), picks, batch_dims=1)
    places = select(is_valid, labels % shaping.at_least(kinds, 1) * size + places, kinds * size)
    found = gather(by_image(corners, 0, kinds * size, 1, 4), places, batch_dims=1)
    return CombinedNonMaxSuppression(
        clip_by_value(found, 0, 1) if clip_boxes else found,
        select(is_valid, best, 0),
        cast(select(is_valid, labels, 0), dtypes.float32),
        reduce_sum(cast(is_valid, dtypes.int32), 1),
    )


def _greedy(overlaps: Any, scores: Any, most: Any, limit: Any, least: Any) -> list[np.ndarray]:
    is_open, kept = scores > least, list[int]()
    for place in np.argsort(-scores, kind="stable"):
        if is_open[place] and len(kept) < most:
            kept.append(place)
            is_open &= ~(overlaps[:, place] > limit)
    return [np.array(kept, np.int32)]


@public
def non_max_suppression_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    overlap_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression` by any measure, given as the `overlaps` of each pair of boxes."""
    table, ranks = _floats(overlaps, None, None), _floats(scores, None)
    (size,), most = dims_of(ranks), shaping.dim_tensor(_count(max_output_size))
    for side in dims_of(table):
        check_shape(side == size, "There are {} scores, and overlaps for {}.", size, side)
    operands = table, ranks, most, _floats(overlap_threshold), _floats(score_threshold)
    return _picks_by_overlaps(*operands)


@noted("suppress_overlaps")
def _picks_by_overlaps(*operands: Tensor) -> Tensor:
    return host_call(_greedy, operands, [TensorType(dtypes.int32, (None,))])[0]
