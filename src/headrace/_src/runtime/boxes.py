"""Non-max suppression. It is called as `prims.filling` describes."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, intrinsic, kernel
from headrace._src.kernel.types import F32, Ptr

_exp = intrinsic(lambda code, x: x.libm("exp"))


@inline
def _overlap(a: Ptr[F32], b: Ptr[F32]) -> F32:
    """The intersection over the union of two boxes whose least corners come first."""
    height, width = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (height > 0 and width > 0):
        return 0.0
    shared = height * width
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@kernel
def suppress_boxes(
    chosen: Ptr[int],
    chosen_scores: Ptr[F32],
    counts: Ptr[int],
    live: Ptr[int],
    live_scores: Ptr[F32],
    all_boxes: Ptr[F32],
    scores: Ptr[F32],
    groups: int,
    groups_per_boxes: int,
    size: int,
    most: int,
    most_overlap: F32,
    least_score: F32,
    sigma: F32,
) -> None:
    """For each group of `size` scores, picks the best box up to `most` times. Each pick removes
    the boxes that overlap it too much, or with a positive `sigma` lowers their scores."""
    for group in range(groups):
        boxes = all_boxes + 4 * size * (group // groups_per_boxes)
        left, count = 0, 0
        for box in range(size):
            if scores[group * size + box] > least_score:
                live[left], live_scores[left] = box, scores[group * size + box]
                left += 1
        while left > 0 and count < most:
            best = 0
            for place in range(1, left):
                if live_scores[place] > live_scores[best]:
                    best = place
            winner, kept = live[best], 0
            chosen[group * most + count] = winner
            chosen_scores[group * most + count] = live_scores[best]
            count += 1
            for place in range(left):
                overlap = _overlap(boxes + 4 * winner, boxes + 4 * live[place])
                score = live_scores[place]
                if sigma > 0:
                    score *= _exp(-0.5 / sigma * overlap * overlap)
                if place != best and (
                    score > least_score if sigma > 0 else overlap <= most_overlap
                ):
                    live[kept], live_scores[kept] = live[place], score
                    kept += 1
            left = kept
        counts[group] = count
