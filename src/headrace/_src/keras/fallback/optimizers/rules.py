"""The update rules. Each Variable and slot gets a short chain of pointwise ops, run in place."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.keras.fallback import initializers
from headrace._src.keras.fallback.optimizers.base import Optimizer
from headrace._src.keras.fallback.optimizers.gradients import Gradient
from headrace._src.ops.creation import cast
from headrace._src.ops.elementwise import maximum, sqrt
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable
from headrace._src.train.configuration import by_name, look_up

_Init = TypeVar("_Init", bound=Callable[..., None])


def _store(slot: Variable, value: Tensor) -> Tensor:
    """Assigns a value and reads it back. Using `value` itself would give it a buffer of its own."""
    return convert(slot.assign(value))


def _with_square(gradient: Gradient) -> tuple[Tensor, Tensor]:
    """Both dense. As in Keras, repeated rows of a sparse gradient are squared, and then summed."""
    if isinstance(gradient, IndexedSlices):
        return convert(gradient), convert(gradient.with_values(gradient.values * gradient.values))
    gradient = convert(gradient)
    return gradient, gradient * gradient


def _spelled_out(init: _Init) -> _Init:
    """Makes a constructor's signature show the arguments that it passes on to `Optimizer`."""
    own, shared = (inspect.signature(each) for each in (init, Optimizer.__init__))
    named = {name: p for name, p in own.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD}
    rest = [p for name, p in shared.parameters.items() if name not in named]
    vars(init)["__signature__"] = own.replace(parameters=[*named.values(), *rest])
    return init


class SGD(Optimizer):
    """Gradient descent. Without momentum, a sparse gradient touches only its own rows."""

    _is_linear = True

    @_spelled_out
    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *shared: Any,
        **options: Any,
    ) -> None:
        if not 0 <= momentum <= 1:
            raise ValueError(f"`momentum` must be between 0 and 1, and is {momentum}.")
        super().__init__(learning_rate, *shared, **options)
        self.momentum, self.nesterov = momentum, nesterov

    def _make_slots(self, variables: list[Variable]) -> None:
        if self.momentum:
            self.momentums = self.add_optimizer_variables(variables, "momentum")

    def update_step(self, gradient: Gradient, variable: Variable, learning_rate: Tensor) -> None:
        if self.momentum:
            slot = self.momentums[self._get_variable_index(variable)]
            step = convert(gradient) * learning_rate
            velocity = _store(slot, slot * self.momentum - step)
            variable.assign_add(velocity * self.momentum - step if self.nesterov else velocity)
        elif isinstance(gradient, IndexedSlices):
            variable.scatter_sub(gradient.with_values(gradient.values * learning_rate))
        else:
            variable.assign_sub(gradient * learning_rate)


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of that of its square."""

    @_spelled_out
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *shared: Any,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, *shared, **options)
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad

    def _make_slots(self, variables: list[Variable]) -> None:
        self._momentums, self._velocities = self.add_optimizer_variables(
            variables, ["momentum", "velocity"]
        )
        if self.amsgrad:
            self._velocity_hats = self.add_optimizer_variables(variables, "velocity_hat")

    def _step_size(self, learning_rate: Tensor) -> Tensor:
        """The rate, corrected for the running means' having started at zero."""
        step = cast(self.iterations + 1, learning_rate.dtype)
        return learning_rate * sqrt(1.0 - self.beta_2**step) / (1.0 - self.beta_1**step)

    def update_step(self, gradient: Gradient, variable: Variable, learning_rate: Tensor) -> None:
        (gradient, squared), place = _with_square(gradient), self._get_variable_index(variable)
        mean, square = convert(self._momentums[place]), convert(self._velocities[place])
        mean = _store(self._momentums[place], mean + (gradient - mean) * (1 - self.beta_1))
        square = square + (squared - square) * (1 - self.beta_2)
        square = _store(self._velocities[place], square)
        if self.amsgrad:
            square = _store(self._velocity_hats[place], maximum(self._velocity_hats[place], square))
        variable.assign_sub(mean * learning_rate / (sqrt(square) + self.epsilon))


class AdamW(Adam):
    """Adam with weight decay, which shrinks the Variables and leaves the gradients alone."""

    @_spelled_out
    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *shared: Any,
        **options: Any,
    ) -> None:
        if weight_decay is None:
            raise ValueError("AdamW needs a `weight_decay`. For none, use Adam.")
        own = beta_1, beta_2, epsilon, amsgrad
        super().__init__(learning_rate, *own, weight_decay, *shared, **options)


class RMSprop(Optimizer):
    """Divides the gradient by the root of its running mean square or, if `centered`, variance."""

    @_spelled_out
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        *shared: Any,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, *shared, **options)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered

    def _make_slots(self, variables: list[Variable]) -> None:
        self._velocities = self.add_optimizer_variables(variables, "velocity")
        if self.momentum > 0:
            self._momentums = self.add_optimizer_variables(variables, "momentum")
        if self.centered:
            self._average_gradients = self.add_optimizer_variables(variables, "average_gradient")

    def update_step(self, gradient: Gradient, variable: Variable, learning_rate: Tensor) -> None:
        (gradient, squared), place = _with_square(gradient), self._get_variable_index(variable)

        def running_mean(slot: Variable, value: Tensor) -> Tensor:
            return _store(slot, self.rho * slot + (1 - self.rho) * value)

        spread = running_mean(self._velocities[place], squared)
        if self.centered:
            mean = running_mean(self._average_gradients[place], gradient)
            spread = spread - mean * mean
        step = learning_rate * gradient / sqrt(spread + self.epsilon)
        if self.momentum > 0:
            step = _store(self._momentums[place], self.momentum * self._momentums[place] + step)
        variable.assign_sub(step)


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    @_spelled_out
    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        *shared: Any,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, *shared, **options)
        self.initial_accumulator_value, self.epsilon = initial_accumulator_value, epsilon

    def _make_slots(self, variables: list[Variable]) -> None:
        start = initializers.Constant(self.initial_accumulator_value)
        self._accumulators = self.add_optimizer_variables(variables, "accumulator", start)

    def update_step(self, gradient: Gradient, variable: Variable, learning_rate: Tensor) -> None:
        gradient, squared = _with_square(gradient)
        slot = self._accumulators[self._get_variable_index(variable)]
        total = _store(slot, slot + squared)
        variable.assign_sub(learning_rate * gradient / sqrt(total + self.epsilon))


def get(identifier: Any) -> Optimizer:
    """The optimizer that a name, such as `"adam"`, or a dict from `serialize` stands for."""
    return look_up(identifier, by_name([SGD, Adam, AdamW, RMSprop, Adagrad]), "optimizer")
