"""Samples of classes, which stand in for all of them in a loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, NotFoundError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
from headrace._src.ops.elementwise import select
from headrace._src.ops.ragged import splits
from headrace._src.ops.randomness.distributions import draw
from headrace._src.ops.randomness.stateful import next_key
from headrace._src.ops.sorting import searchsorted
from headrace._src.ops.transcendental import expm1, log1p
from headrace._src.prims.sorting import Distinct
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim

_MOST_DRAWS = 2**26


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


class _Distribution(NamedTuple):
    size: int
    possible: int  # How many classes have any chance.
    quantile: Callable[[Tensor], Tensor]  # The class for each float64 in `[0, 1)`.
    chance: Callable[[Tensor], Tensor]  # Of each class, as float64.


def _until_distinct(draws: Callable[[Dim], Tensor], count: int) -> tuple[Tensor, Tensor]:
    """The first `count` distinct classes of a stream, and how many draws that took."""

    def attempt(length: Dim) -> list[Tensor]:
        check(length <= _MOST_DRAWS, "Too few classes are likely to draw {} distinct ones.", count)
        classes = shaping.as_shape(draws(length), (None,))
        return [classes, bind(Distinct, classes)[0]]

    classes, firsts = regions.repeat(
        lambda _, firsts: convert(splits.length(firsts) < count),
        lambda classes, _: attempt(2 * splits.length(classes)),
        attempt(2 * count),
        [TensorType(dtypes.int64, (None,))] * 2,
    )
    firsts = shaping.block(firsts, [0], [count])
    return splits.take(classes, firsts), firsts[-1] + 1


def _sampled(
    source: _Distribution,
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None,
) -> Candidates:
    count = shaping.to_int(num_sampled, "`num_sampled`")
    if count < 1 or source.possible < (count if unique else 1):
        raise ShapeError(f"Cannot sample {count} classes from a range of {source.possible}.")
    truth = convert(true_classes, dtypes.int64)
    truth = shaping.fit(
        truth, truth._type.with_shape([None, shaping.to_int(num_true, "`num_true`")])
    )
    check((truth >= 0) & (truth < source.size), "A true class is not in [0, {}).", source.size)
    key = next_key(seed)

    def draws(length: Dim) -> Tensor:
        classes = cast(
            source.quantile(draw(key, [length], "uniform", dtypes.float64)), dtypes.int64
        )
        return splits.at_most(classes, source.size - 1)

    sampled, tries = _until_distinct(draws, count) if unique else (draws(count), convert(count))

    def expected(classes: Tensor) -> Tensor:
        chance = source.chance(classes)
        at_least_once = -expm1(cast(tries, dtypes.float64) * log1p(-chance))
        return cast(select(tries == count, chance * count, at_least_once), dtypes.float32)

    return Candidates(sampled, expected(truth), expected(sampled))


@public
def uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Draws classes evenly from `[0, range_max)`, without repeats if `unique`.

    Also returns how often each true class and each drawn one is expected in such a sample.
    """
    size = shaping.to_int(range_max, "`range_max`")
    source = _Distribution(
        size,
        size,
        lambda units: units * size,
        lambda classes: cast(classes * 0 + 1, dtypes.float64) / size,
    )
    return _sampled(source, true_classes, num_true, num_sampled, unique, seed)


@public
def log_uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """As `uniform_candidate_sampler`, by Zipf's law: for classes sorted from the most frequent."""
    size = shaping.to_int(range_max, "`range_max`")
    source = _Distribution(
        size,
        size,
        lambda units: expm1(units * math.log1p(size)),
        lambda classes: log1p(1 / cast(classes + 1, dtypes.float64)) / math.log1p(size),
    )
    return _sampled(source, true_classes, num_true, num_sampled, unique, seed)


def _listed_weights(path: str) -> list[float]:
    try:
        lines = Path(path).read_bytes().splitlines()
        return [float(line.rpartition(b",")[2]) for line in lines if line]
    except OSError as error:
        raise NotFoundError(f"Cannot read `vocab_file`: {error}") from None
    except ValueError as error:
        raise InvalidArgumentError(f"Each line of {path} must end in a weight: {error}") from None


@public
def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """As `uniform_candidate_sampler`, in proportion to `unigrams ** distortion`.

    The weights may instead be the last column of a CSV `vocab_file`. They follow `num_reserved_ids`
    classes that are never drawn. Of all these, a `shard` has every `num_shards`-th.
    """
    if bool(vocab_file) == bool(len(unigrams)):
        raise InvalidArgumentError("Give either `vocab_file` or `unigrams`.")
    if not 0 <= shard < num_shards:
        raise InvalidArgumentError(f"`shard` must be in [0, {num_shards}), and is {shard}.")
    listed = np.array(_listed_weights(vocab_file) if vocab_file else unigrams, np.float64)
    if not (np.isfinite(listed) & (listed >= 0)).all():
        raise InvalidArgumentError("The weights of the classes must be finite, and not negative.")
    weights = np.append(np.zeros(num_reserved_ids), listed**distortion)[shard::num_shards]
    if len(weights) != range_max:
        raise InvalidArgumentError(f"`range_max` is {range_max}, for {len(weights)} weights.")
    totals = np.cumsum(weights)
    source = _Distribution(
        len(weights),
        int(np.count_nonzero(weights)),
        lambda units: searchsorted(convert(totals), units * totals[-1], side="right"),
        lambda classes: splits.take(convert(weights), classes) / totals[-1],
    )
    return _sampled(source, true_classes, num_true, num_sampled, unique, seed)
