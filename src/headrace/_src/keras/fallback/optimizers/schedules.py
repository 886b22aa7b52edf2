"""Learning rates as functions of the step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.creation import cast
from headrace._src.ops.elementwise import ceil, floor, maximum, minimum
from headrace._src.ops.indexing import where
from headrace._src.ops.transcendental import cos, log
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.train.configuration import Configurable, by_name, look_up


class LearningRateSchedule(Configurable):
    """The base class of schedules. A subclass defines `__call__(step)` with tensor ops."""

    def __call__(self, step: TensorLike) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__(self, step)`.")


def _alike(rate: TensorLike, *others: TensorLike) -> list[Tensor]:
    """All of the arguments as floats of the rate's dtype."""
    rate = convert(rate)
    dtype = rate.dtype if rate.dtype.is_floating else dtypes.float32
    return [cast(convert(value, hint=dtype), dtype) for value in (rate, *others)]


def _positive(steps: Any, name: str) -> Any:
    if isinstance(steps, int | float) and steps <= 0:
        raise ValueError(f"`{name}` must be positive, and is {steps}.")
    return steps


def _half_cosine(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1.0 + cos(math.pi * fraction))


class _PeriodicDecay(LearningRateSchedule):
    def __init__(
        self,
        initial_learning_rate: TensorLike,
        decay_steps: TensorLike,
        decay_rate: TensorLike,
        staircase: bool = False,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = _positive(decay_steps, "decay_steps")
        self.decay_rate = decay_rate
        self.staircase = staircase
        self.name = name or type(self).__name__

    def _terms(self, step: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
        """The initial rate, the decay rate, and how many periods have passed."""
        initial, decay, step, period = _alike(
            self.initial_learning_rate, self.decay_rate, step, self.decay_steps
        )
        return initial, decay, floor(step / period) if self.staircase else step / period


class ExponentialDecay(_PeriodicDecay):
    """`initial_learning_rate * decay_rate ** (step / decay_steps)`."""

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        initial, decay, periods = self._terms(step)
        return initial * decay**periods


class InverseTimeDecay(_PeriodicDecay):
    """`initial_learning_rate / (1 + decay_rate * step / decay_steps)`."""

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        initial, decay, periods = self._terms(step)
        return initial / (1.0 + decay * periods)


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and the last value ever after."""

    def __init__(
        self, boundaries: Sequence[Any], values: Sequence[Any], name: str = "PiecewiseConstant"
    ) -> None:
        if len(values) != len(boundaries) + 1:
            raise ValueError(
                f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, "
                f"and there are {len(values)}."
            )
        self.boundaries, self.values, self.name = boundaries, values, name

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        step = convert(step)
        *earlier, rate = convert_alike(*self.values)
        for boundary, value in reversed(list(zip(self.boundaries, earlier, strict=True))):
            rate = where(step <= cast(boundary, step.dtype), value, rate)
        return rate


class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` in `decay_steps`. With `cycle`, it then starts a longer fall."""

    def __init__(
        self,
        initial_learning_rate: TensorLike,
        decay_steps: TensorLike,
        end_learning_rate: TensorLike = 0.0001,
        power: TensorLike = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = _positive(decay_steps, "decay_steps")
        self.end_learning_rate = end_learning_rate
        self.power, self.cycle, self.name = power, cycle, name

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        initial, end, power, step, steps = _alike(
            self.initial_learning_rate, self.end_learning_rate, self.power, step, self.decay_steps
        )
        if self.cycle:
            steps = steps * maximum(ceil(step / steps), 1.0)
        return (initial - end) * (1.0 - minimum(step, steps) / steps) ** power + end


class CosineDecay(LearningRateSchedule):
    """Follows half a cosine down to `alpha` times its peak, after an optional linear warm-up."""

    def __init__(
        self,
        initial_learning_rate: TensorLike,
        decay_steps: TensorLike,
        alpha: TensorLike = 0.0,
        name: str = "CosineDecay",
        warmup_target: TensorLike = None,
        warmup_steps: TensorLike = 0,
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = _positive(decay_steps, "decay_steps")
        self.alpha, self.name = alpha, name
        self.warmup_target, self.warmup_steps = warmup_target, warmup_steps

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        initial, alpha, step, steps = _alike(
            self.initial_learning_rate, self.alpha, step, self.decay_steps
        )

        def decayed(peak: Tensor, since: Tensor) -> Tensor:
            return peak * ((1.0 - alpha) * _half_cosine(minimum(since, steps) / steps) + alpha)

        if self.warmup_target is None:
            return decayed(initial, step)
        _, peak, warmup = _alike(initial, self.warmup_target, self.warmup_steps)
        rising = (peak - initial) * (step / warmup) + initial
        return where(step < warmup, rising, decayed(peak, step - warmup))


class CosineDecayRestarts(LearningRateSchedule):
    """Half cosines, each `t_mul` times as long and `m_mul` times as high as the one before."""

    def __init__(
        self,
        initial_learning_rate: TensorLike,
        first_decay_steps: TensorLike,
        t_mul: TensorLike = 2.0,
        m_mul: TensorLike = 1.0,
        alpha: TensorLike = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.first_decay_steps = _positive(first_decay_steps, "first_decay_steps")
        self.t_mul, self.m_mul, self.alpha, self.name = t_mul, m_mul, alpha, name

    @public
    def __call__(self, step: TensorLike) -> Tensor:
        initial, longer, higher, alpha, step, steps = _alike(
            self.initial_learning_rate,
            *(self.t_mul, self.m_mul, self.alpha, step, self.first_decay_steps),
        )
        time, is_even = step / steps, longer == 1.0
        restarts = floor(where(is_even, time, log(1.0 - time * (1.0 - longer)) / log(longer)))
        length = longer**restarts
        start = where(is_even, restarts, (1.0 - length) / (1.0 - longer))
        height = higher**restarts * _half_cosine((time - start) / length)
        return initial * ((1.0 - alpha) * height + alpha)


def deserialize(config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
    """The schedule that `serialize` described."""
    known = by_name(
        [
            *(ExponentialDecay, InverseTimeDecay, PiecewiseConstantDecay),
            *(PolynomialDecay, CosineDecay, CosineDecayRestarts),
        ]
    )
    return look_up(config, known | (custom_objects or {}), "schedule")
