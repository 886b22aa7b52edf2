"""A source of random numbers whose state is a Variable of its own."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.core.trees import Composite
from headrace._src.ops.randomness import distributions, rejection
from headrace._src.ops.randomness.stateless import algorithm_number
from headrace._src.prims.random import MASK, STRIDE
from headrace._src.tensor import random_keys, random_state, shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, to_dim, to_dims
from headrace._src.tensor.trace import suspended
from headrace._src.tensor.variable import Variable


class Algorithm(enum.Enum):
    """TensorFlow's choices. Here they only set the size of a Generator's state."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def _state_size(algorithm: int) -> int:
    return 2 if algorithm == Algorithm.THREEFRY.value else 3


def _signed(numbers: Any) -> Tensor:
    """Integers of either sign as int64, wrapping around."""
    if isinstance(numbers, list | tuple) and all(type(number) is int for number in numbers):
        numbers = np.array([number & MASK for number in numbers], np.uint64)
    return cast(convert(numbers), dtypes.int64)


@public
def create_rng_state(seed: TensorLike, alg: Any) -> Tensor:
    """Returns the state for a seed, which is an integer of any size or a vector of them."""
    size = _state_size(algorithm_number(alg))
    if isinstance(seed, int | np.integer):
        return _signed([int(seed) >> (64 * place) for place in range(size)])
    given = shaping.flatten(_signed(seed))[:size]
    return shaping.concat([shaping.zeros([size - len(given)], dtypes.int64), given])


class Generator(Composite):
    """A stream of random numbers apart from the global one, which a checkpoint can save.

    Make one with `from_seed` or `from_non_deterministic_state`.
    """

    def __init__(
        self, copy_from: Generator | None = None, state: TensorLike = None, alg: Any = None
    ) -> None:
        if copy_from is not None:
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        if state is None:
            raise ValueError("A Generator needs a state. Use `tf.random.Generator.from_seed(1)`.")
        self._alg = algorithm_number(alg)
        if not isinstance(state, Variable):
            state = Variable(_signed(state), trainable=False, name="StateVar")
        if state.shape != [_state_size(self._alg)]:
            raise ShapeError(f"The state must have {_state_size(self._alg)} numbers.")
        self._state_var = state
        random_state.note_generator(state)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._alg, (self._state_var,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Generator:
        return cls(state=parts[0], alg=static)

    @classmethod
    def from_state(cls, state: TensorLike, alg: Any) -> Generator:
        """Makes a generator that carries on from another's `state`."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: TensorLike, alg: Any = None) -> Generator:
        """Makes a generator whose numbers depend on `seed` alone."""
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """Makes a generator that is seeded by the operating system."""
        return cls.from_seed([random_keys.entropy() for _ in range(3)], alg)

    @classmethod
    def from_key_counter(cls, key: TensorLike, counter: TensorLike, alg: Any) -> Generator:
        """Makes a generator whose state is the vector `counter` followed by `key`."""
        return cls(state=shaping.concat([_signed(counter), _signed([key])]), alg=alg)

    @property
    def state(self) -> Variable:
        """The Variable that decides the next draws."""
        return self._state_var

    @property
    def algorithm(self) -> int:
        """The number of the `Algorithm` that it was made with."""
        return self._alg

    @property
    def key(self) -> Tensor:
        """The last number of `state`, which tells its stream from others."""
        return self._state_var[-1]

    @public
    def reset(self, state: TensorLike) -> None:
        """Carries on from `state`."""
        self._state_var.assign(_signed(state))

    @public
    def reset_from_seed(self, seed: TensorLike) -> None:
        """Starts again, as `from_seed` would."""
        self.reset(create_rng_state(seed, self._alg))

    @public
    def reset_from_key_counter(self, key: TensorLike, counter: TensorLike) -> None:
        """Starts again, as `from_key_counter` would."""
        self.reset(shaping.concat([_signed(counter), _signed([key])]))

    @public
    def skip(self, delta: TensorLike) -> Tensor:
        """Moves on as if `delta` numbers had been drawn. Returns the state before."""
        # With long strides, neighbouring seeds are far apart in the sequence of states.
        strides = _signed([STRIDE, 0, 0][: _state_size(self._alg)])
        step = strides * shaping.dim_tensor(to_dim(delta))
        before = []

        def advance(state: Tensor) -> Tensor:
            before.append(state)
            return state + step

        self._state_var._update(advance)
        return before[0]

    def _next_key(self, dims: list[Dim]) -> Tensor:
        replica = self._state_var._number_of_replica()  # Each draws numbers of its own.
        state = self.skip(shaping.product(dims))
        return random_keys.key_of(*state, *([] if replica is None else [replica]))

    @public
    def uniform(
        self,
        shape: Any,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draws evenly from `[minval, maxval)`, or from all integers if both are None."""
        dims = to_dims(shape)
        return distributions.uniform(self._next_key(dims), dims, minval, maxval, dtype)

    @public
    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        """Draws evenly from all integers of `dtype`."""
        return self.uniform(shape, None, None, dtype)

    @public
    def normal(
        self,
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draws from a normal distribution."""
        dims = to_dims(shape)
        return distributions.normal(self._next_key(dims), dims, mean, stddev, dtype)

    @public
    def truncated_normal(
        self,
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draws from the part of a normal distribution within two deviations of its mean."""
        dims = to_dims(shape)
        key = self._next_key(dims)
        return distributions.normal(key, dims, mean, stddev, dtype, "truncated_normal")

    @public
    def binomial(
        self,
        shape: Any,
        counts: TensorLike,
        probs: TensorLike,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """Draws from binomial distributions. `counts` and `probs` broadcast to `shape`."""
        dims = to_dims(shape)
        return rejection.binomial(self._next_key(dims), dims, counts, probs, dtype)

    @public
    def make_seeds(self, count: TensorLike = 1) -> Tensor:
        """Draws seeds for stateless ops, a *column* each: the shape is `[2, count]`."""
        return self.uniform_full_int([2, count], dtypes.int64)

    @public
    def split(self, count: int = 1) -> list[Generator]:
        """Returns new generators that are independent of each other and of this one."""
        states = self.uniform_full_int([count, _state_size(self._alg)], dtypes.int64)
        return [type(self)(state=state, alg=self._alg) for state in states]


_global_generator: Generator | None = None


@public
def get_global_generator() -> Generator:
    """Returns the shared Generator. It is seeded by the operating system, not by `set_seed`."""
    global _global_generator
    if _global_generator is None:
        with suspended():
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


@public
def set_global_generator(generator: Generator) -> None:
    """Replaces the shared Generator. Functions that are already traced keep the old one."""
    global _global_generator
    _global_generator = generator
