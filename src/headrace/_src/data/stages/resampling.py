"""Rejection sampling, as a pipeline of other transformations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.data.stages.mixing import require_weights
from headrace._src.ops.ragged import splits
from headrace._src.ops.reductions import reduce_max
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert

# An estimate of the classes' frequencies starts as if each had been seen this often.
_PRIOR_COUNT = 10.0


def _distribution(value: TensorLike) -> Tensor:
    weights = cast(shaping.as_shape(convert(value), (None,)), dtypes.float64).__copy__()
    require_weights(weights)
    return weights


def resampled(
    dataset: Any, class_func: Callable[..., Any], target_dist: Any, initial_dist: Any, seed: Any
) -> Any:
    target, classify = _distribution(target_dist), converted(class_func)
    classes = splits.length(target)
    if initial_dist is None:
        initial = shaping.broadcast(convert(_PRIOR_COUNT, dtypes.float64), [classes])
    else:
        initial = _distribution(initial_dist)
        text = "`initial_dist` and `target_dist` must have one length."
        check_shape(splits.length(initial) == classes, text)

    def judge(seen: Tensor, pair: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        bits, element = pair
        label = convert(classify(*element) if type(element) is tuple else classify(element))
        place = shaping.to_dim(label)
        check((place >= 0) & (place < classes), "The class {} is not in `target_dist`.", place)
        if initial_dist is None:
            seen = shaping.with_row(seen, place, shaping.row(seen, place) + 1)
        ratios = splits.select(seen > 0, target / seen, 0.0)
        drawn = cast(bits, dtypes.float64) * 2.0**-32 * reduce_max(ratios)
        return seen, (drawn < shaping.row(ratios, place), (label, element))

    pairs = dataset.zip(dataset.random(seed, rerandomize_each_iteration=True), dataset)
    judged = pairs.scan(initial, judge).filter(lambda keeps, pair: keeps)
    return judged.map(lambda keeps, pair: pair)
