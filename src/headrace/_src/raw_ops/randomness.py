"""Entries for random ops. They draw from the same distributions as TensorFlow, other numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ops.images import boxes
from headrace._src.ops.randomness import (
    candidates,
    distributions,
    rejection,
    sobol,
    stateful,
    stateless,
)
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.variable import Variable

_PHILOX = 1
_COUNTS_PER_NUMBER = 256  # How far TensorFlow's generators move for each number drawn.


def _seed(seed: int, seed2: int) -> int | None:
    """Two zeros mean that there is none."""
    return seed * 2**31 + seed2 if seed or seed2 else None


def _key(key: Tensor, counter: Tensor) -> Tensor:
    """With a counter of zero it is `key`, so that a seed gives what it gives in Headrace's ops."""
    moved, still = (random_keys.key_of(*x) for x in (shaping.elements_of(counter), [0, 0]))
    return key[0] ^ moved ^ still


def _floats(distribution: str) -> dict[str, Callable[..., Tensor]]:
    def draw(key: Tensor, shape: Tensor, dtype: DType) -> Tensor:
        if distribution == "uniform":
            return distributions.uniform(key, shape, 0, None, dtype)
        return distributions.normal(key, shape, 0, 1, dtype, distribution)

    def with_state(shape: Tensor, *, seed: int, seed2: int, dtype: DType) -> Tensor:
        return draw(random_keys.next_key(_seed(seed, seed2)), shape, dtype)

    return {
        "state": with_state,
        "seed": lambda shape, seed, *, dtype: draw(stateless.key_of_seed(seed), shape, dtype),
        "key": lambda shape, key, counter, alg, *, dtype: draw(_key(key, counter), shape, dtype),
    }


for _distribution, _names in {
    "uniform": ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2"),
    "normal": ("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2"),
    "truncated_normal": (
        *("TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2"),
    ),
}.items():
    direct(**dict(zip(_names, _floats(_distribution).values(), strict=True)))

direct(
    RandomUniformInt=lambda shape, low, high, *, seed, seed2: stateful.uniform(
        shape, low, high, low.dtype, _seed(seed, seed2)
    ),
    RandomShuffle=lambda x, *, seed, seed2: stateful.shuffle(x, _seed(seed, seed2)),
    Multinomial=lambda logits, count, *, seed, seed2, output_dtype: stateful.categorical(
        logits, count, output_dtype, _seed(seed, seed2)
    ),
    RandomGamma=lambda shape, alpha, *, seed, seed2: stateful.gamma(
        shape, alpha, None, alpha.dtype, _seed(seed, seed2)
    ),
    RandomPoissonV2=lambda shape, rate, *, seed, seed2, dtype: stateful.poisson(
        shape, rate, dtype, _seed(seed, seed2)
    ),
    StatelessRandomUniformInt=lambda shape, seed, low, high: stateless.stateless_uniform(
        shape, seed, low, high, low.dtype
    ),
    StatelessRandomUniformIntV2=lambda shape, key, counter, alg, low, high: distributions.uniform(
        _key(key, counter), shape, low, high, low.dtype
    ),
    StatelessRandomUniformFullInt=lambda shape, seed, *, dtype: stateless.stateless_uniform(
        shape, seed, None, None, dtype
    ),
    StatelessRandomUniformFullIntV2=lambda shape, key, counter, alg, *, dtype: (
        distributions.uniform(_key(key, counter), shape, None, None, dtype)
    ),
    StatelessMultinomial=lambda logits, count, seed, *, output_dtype: (
        stateless.stateless_categorical(logits, count, seed, output_dtype)
    ),
    StatelessShuffle=lambda x, key, counter, alg: distributions.shuffle(_key(key, counter), x),
    StatelessRandomGammaV2=lambda shape, seed, alpha: stateless.stateless_gamma(
        shape, seed, alpha, None, alpha.dtype
    ),
    StatelessRandomGammaV3=lambda shape, key, counter, alg, alpha: rejection.gamma(
        _key(key, counter), shaping.to_dims(shape), alpha, None, alpha.dtype
    ),
    StatelessRandomPoisson=stateless.stateless_poisson,
    StatelessRandomBinomial=lambda shape, seed, counts, odds, *, dtype: (
        stateless.stateless_binomial(shape, seed, counts, odds, dtype)
    ),
    SobolSample=sobol.sobol_sample,
    StatelessRandomGetAlg=lambda: convert(_PHILOX),
)


@entry("StatelessRandomGetKeyCounter")
def _key_and_counter(seed: Tensor) -> tuple[Tensor, Tensor]:
    return stateless.key_of_seed(seed)[None], shaping.zeros([2], dtypes.uint64)


@entry("StatelessRandomGetKeyCounterAlg")
def _key_counter_and_algorithm(seed: Tensor) -> tuple[Tensor, ...]:
    return *_key_and_counter(seed), convert(_PHILOX)


@entry("RngReadAndSkip")
def _read_and_skip(state: Variable, algorithm: Any, count: Tensor) -> Tensor:
    before = state.read_value()
    step = cast(count, dtypes.int64) * _COUNTS_PER_NUMBER
    state.assign(shaping.concat([before[:1] + step, before[1:]]))
    return shaping.concat([before, shaping.zeros([3 - len(before)], dtypes.int64)])


def _sampler(sample: Callable[..., Any]) -> Callable[..., Any]:
    return lambda truth, *, num_true, num_sampled, unique, range_max, seed, seed2: sample(
        truth, num_true, num_sampled, unique, range_max, _seed(seed, seed2)
    )


direct(
    UniformCandidateSampler=_sampler(candidates.uniform_candidate_sampler),
    LogUniformCandidateSampler=_sampler(candidates.log_uniform_candidate_sampler),
    StatelessSampleDistortedBoundingBox=lambda size, corners, covered, seed, *,
    aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes: (
        boxes.stateless_sample_distorted_bounding_box(
            size, corners, seed, covered, aspect_ratio_range, area_range, max_attempts,
            use_image_if_no_bounding_boxes,
        )
    ),
)  # fmt: skip


@entry("SampleDistortedBoundingBoxV2")
def _box(
    size: Tensor, corners: Tensor, covered: Tensor,
    *, seed: int, seed2: int, aspect_ratio_range: Any, area_range: Any, max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
) -> Any:  # fmt: skip
    limits = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    number = _seed(seed, seed2) or 0
    return boxes.sample_distorted_bounding_box(size, corners, number, covered, *limits)


@entry("FixedUnigramCandidateSampler", touches_files=lambda attrs: bool(attrs["vocab_file"]))
def _by_unigrams(
    truth: Tensor, *, num_true: int, num_sampled: int, unique: bool, range_max: int,
    vocab_file: str, distortion: float, num_reserved_ids: int, num_shards: int, shard: int,
    unigrams: Any, seed: int, seed2: int,
) -> Any:  # fmt: skip
    return candidates.fixed_unigram_candidate_sampler(
        truth, num_true, num_sampled, unique, range_max, vocab_file, distortion, num_reserved_ids,
        num_shards, shard, unigrams, _seed(seed, seed2),
    )  # fmt: skip
