"""What every optimizer does around its update rule: slots, clipping, decay and averaging."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from headrace._src.control.branches import cond
from headrace._src.core import delayed_restores, dtypes
from headrace._src.core.names import snake_case
from headrace._src.core.sites import explained, public
from headrace._src.keras.birthplace import Birthplace
from headrace._src.keras.fallback import initializers
from headrace._src.keras.fallback.optimizers import schedules
from headrace._src.keras.fallback.optimizers.gradients import Gradient, gradient_for, map_values
from headrace._src.ops.clipping import clip_by_global_norm, clip_by_norm
from headrace._src.ops.creation import cast, zeros
from headrace._src.ops.elementwise import clip_by_value
from headrace._src.ops.indexing import where
from headrace._src.pylang.conversion import hook
from headrace._src.tensor.box import Reference, Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended
from headrace._src.tensor.variable import Variable
from headrace._src.train.configuration import Configurable, dtype_or_float32, serialized
from headrace._src.train.trackable import Trackable


class Optimizer(Configurable, Trackable):
    """The base class of optimizers.

    A subclass makes its slots in `build`, after calling this class's, and defines
    `update_step(gradient, variable, learning_rate)`. Attributes have the names that they have in
    Keras, as those are the names in a checkpoint.
    """

    _is_linear = False  # Whether the rule takes a sparse gradient just as its dense form.

    @public
    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            hint = " Write `learning_rate` for `lr`." if "lr" in unknown else ""
            raise ValueError(f"{type(self).__name__} does not take {sorted(unknown)}.{hint}")
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Give only one of `clipnorm`, `clipvalue` and `global_clipnorm`.")
        if use_ema and not 0 <= ema_momentum <= 1:
            raise ValueError(f"`ema_momentum` must be between 0 and 1, and is {ema_momentum}.")
        _require_count(ema_overwrite_frequency, 1, "ema_overwrite_frequency")
        _require_count(gradient_accumulation_steps, 2, "gradient_accumulation_steps")
        self.name = name or snake_case(type(self).__name__)
        self.weight_decay = weight_decay
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.use_ema, self.ema_momentum = use_ema, ema_momentum
        self.ema_overwrite_frequency = ema_overwrite_frequency
        self.loss_scale_factor = loss_scale_factor
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self.built = False
        self._variables: list[Variable] = []
        self._trainable_variables: list[Variable] = []
        self._places: dict[Reference, int] = {}
        self._undecayed: set[Reference] = set()
        self._undecayed_names: list[str] = []
        self._birthplace = Birthplace()
        self._iterations = self.add_variable((), dtype=dtypes.int64, name="iteration")
        self._learning_rate = learning_rate
        if not callable(learning_rate) and not isinstance(learning_rate, Variable):
            initial = initializers.Constant(learning_rate)
            self._learning_rate = self.add_variable((), initial, name="learning_rate")

    @property
    def variables(self) -> list[Variable]:
        """The step count, the learning rate unless a schedule gives it, and the slots."""
        return list(self._variables)

    @property
    def iterations(self) -> Any:
        """How many updates have been made."""
        steps = self.gradient_accumulation_steps
        return self._iterations // steps if steps else self._iterations

    @property
    def learning_rate(self) -> Any:
        """A Variable, whose changes compiled code sees, or else the schedule's value now."""
        if isinstance(self._learning_rate, schedules.LearningRateSchedule):
            return hook(self._learning_rate)(convert(self._iterations))
        return hook(self._learning_rate)() if callable(self._learning_rate) else self._learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._learning_rate = value
        elif callable(self._learning_rate):
            raise TypeError(
                "This optimizer's learning rate follows a schedule, so it cannot be set. "
                "Make the optimizer with a number instead."
            )
        else:
            self._learning_rate.assign(cast(value, self._learning_rate.dtype))

    @public
    def add_variable(
        self, shape: Any, initializer: Any = "zeros", dtype: Any = None, name: str | None = None
    ) -> Variable:
        """Makes a Variable of the optimizer's own, as if it had been made with the optimizer."""
        with self._birthplace.revisited():
            initial = initializers.get(initializer)(shape, dtype_or_float32(dtype))
            variable = Variable(initial, trainable=False, name=f"{self.name}/{name or 'variable'}")
        self._variables.append(variable)
        return variable

    @public
    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        """Makes a slot with the shape and dtype of another Variable."""
        name = f"{reference_variable.name.removesuffix(':0')}_{name or 'slot'}"
        shape, dtype = reference_variable.shape, reference_variable.dtype
        return self.add_variable(shape.as_list(), initializer, dtype, name)

    def add_optimizer_variables(
        self, trainable_variables: Iterable[Variable], name: Any, initializer: Any = "zeros"
    ) -> Any:
        """A list with a slot for each Variable; for several names, a tuple of such lists."""
        names = [name] if isinstance(name, str) else name
        rows = [
            [self.add_variable_from_reference(variable, each, initializer) for each in names]
            for variable in trainable_variables
        ]
        columns = tuple([row[place] for row in rows] for place in range(len(names)))
        return columns[0] if isinstance(name, str) else columns

    @public
    def build(self, variables: Iterable[Variable]) -> None:
        """Makes the slots for the Variables to be trained. The first update does so otherwise."""
        if self.built:
            return
        keys = list(map(_identity, variables))
        self._places = {key: place for place, key in enumerate(keys)}
        variables = self._trainable_variables = [key.deref() for key in keys]
        if self.use_ema:
            self._model_variables_moving_average = self.add_optimizer_variables(
                variables, "average"
            )
        if self.gradient_accumulation_steps:
            self._accumulated_gradients = self.add_optimizer_variables(variables, "accumulated")
        self._make_slots(variables)
        self.built = True
        if self._has_all_slots:
            delayed_restores.resume(self)

    @property
    def _has_all_slots(self) -> bool:
        """False also if a subclass's own `build` may be making more."""
        return self.built and type(self).build is Optimizer.build

    def _make_slots(self, variables: list[Variable]) -> None:
        """Makes the slots of a built-in rule."""

    def _get_variable_index(self, variable: Variable) -> int:
        place = self._places.get(_identity(variable))
        if place is None:
            raise ValueError(
                explained(
                    f"Unknown variable {variable.name}: this optimizer was built for others.",
                    "Call `optimizer.build` with all of them first, or use a second optimizer.",
                )
            )
        return place

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spares these Variables, and those whose names match one of these patterns."""
        if self.built:
            raise ValueError("Call `exclude_from_weight_decay` before the optimizer is built.")
        self._undecayed = set(map(_identity, var_list or ()))
        self._undecayed_names = list(var_names or ())

    @public
    def apply_gradients(self, grads_and_vars: Iterable[tuple[Gradient, Variable]]) -> Variable:
        """Makes one update from pairs of a gradient and its Variable. Returns the step count."""
        pairs = list(grads_and_vars)
        if not pairs:
            raise ValueError("No gradients were given. A `zip` is empty once it has been used.")
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    @public
    def apply(
        self, grads: Iterable[Gradient], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Makes one update. The Variables default to those that the optimizer was built for."""
        gradients = list(grads)
        if not gradients:
            return
        if trainable_variables is None and not self.built:
            raise ValueError("Pass the Variables too, or call `optimizer.build(variables)` first.")
        variables = list(
            self._trainable_variables if trainable_variables is None else trainable_variables
        )
        if len(gradients) != len(variables):
            raise ValueError(f"Got {len(gradients)} gradients for {len(variables)} Variables.")
        if not self.built:
            self.build(variables)
            self.built = True
        gradients, variables = self._checked(gradients, variables)
        if self.loss_scale_factor:
            gradients = [map_values(lambda x: x / self.loss_scale_factor, g) for g in gradients]
        if self.gradient_accumulation_steps:
            self._accumulate(gradients, variables, self.gradient_accumulation_steps)
        else:
            self._step(gradients, variables)
        if self.use_ema:
            self._average()
        self._iterations.assign_add(1)
        for variable in variables:
            if variable.constraint is not None:
                variable.assign(hook(variable.constraint)(convert(variable)))

    def _checked(
        self, gradients: list[Gradient], variables: list[Variable]
    ) -> tuple[list[Gradient], list[Variable]]:
        """The pairs that have a gradient. Finds any fault before a Variable has changed."""
        kept, trained, missing = [], [], []
        for gradient, variable in zip(gradients, variables, strict=True):
            self._get_variable_index(variable)
            if gradient is None:
                missing.append(variable.name)
            else:
                kept.append(gradient_for(variable, gradient))
                trained.append(variable)
        if not kept:
            raise ValueError(
                explained(
                    "No gradients provided for any variable.",
                    "Compute the loss from the Variables inside `with tf.GradientTape()`.",
                )
            )
        if missing:
            warnings.warn(f"Gradients do not exist for variables {missing}.", stacklevel=2)
        return kept, trained

    def _step(self, gradients: list[Gradient], variables: list[Variable]) -> None:
        gradients = self._clipped(gradients)
        rate = convert(self.learning_rate)
        # Each dtype's scalars are computed once, not once for each Variable.
        rates = {dtype: cast(rate, dtype) for dtype in dict.fromkeys(v.dtype for v in variables)}
        factors = {dtype: self._step_size(rate) for dtype, rate in rates.items()}
        for gradient, variable in zip(gradients, variables, strict=True):
            if self.weight_decay is not None and self._decays(variable):
                decay = cast(convert(self.weight_decay, hint=variable.dtype), variable.dtype)
                variable.assign_sub(variable * decay * rates[variable.dtype])
            hook(self.update_step)(gradient, variable, factors[variable.dtype])

    def _step_size(self, learning_rate: Tensor) -> Tensor:
        """The learning rate as `update_step` wants it."""
        return learning_rate

    def update_step(self, gradient: Gradient, variable: Variable, learning_rate: Tensor) -> None:
        """Updates one Variable and its slots."""
        raise NotImplementedError(f"{type(self).__name__} must define `update_step`.")

    def _clipped(self, gradients: list[Gradient]) -> list[Gradient]:
        if self.clipnorm:
            return [clip_by_norm(gradient, self.clipnorm) for gradient in gradients]
        if self.global_clipnorm:
            clipped = clip_by_global_norm(gradients, self.global_clipnorm)[0]
            return clipped if self._is_linear else list(map(convert, clipped))  # As in Keras.
        if limit := self.clipvalue:
            return [map_values(lambda x: clip_by_value(x, -limit, limit), g) for g in gradients]
        return gradients

    def _decays(self, variable: Variable) -> bool:
        is_named = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
        return not is_named and _identity(variable) not in self._undecayed

    def _accumulate(self, gradients: list[Gradient], variables: list[Variable], steps: int) -> None:
        totals = [self._accumulated_gradients[self._get_variable_index(v)] for v in variables]
        for total, gradient in zip(totals, gradients, strict=True):
            total.assign_add(gradient)

        def update() -> None:
            self._step([total / steps for total in totals], variables)
            for total in totals:
                total.assign(zeros(total.shape, total.dtype))

        cond((self._iterations + 1) % steps == 0, update, lambda: None)

    def _average(self) -> None:
        step = convert(self.iterations)
        averages = self._model_variables_moving_average
        for variable, average in zip(self._trainable_variables, averages, strict=True):
            momentum = cast(step != 0, variable.dtype) * self.ema_momentum
            average.assign(momentum * average + (1.0 - momentum) * variable)
            if self.ema_overwrite_frequency:
                is_due = (step + 1) % self.ema_overwrite_frequency == 0
                variable.assign(where(is_due, average, variable))

    @public
    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, replaces the Variables' values by their moving averages."""
        for variable in var_list if self.use_ema else ():
            place = self._get_variable_index(variable)
            variable.assign(self._model_variables_moving_average[place])

    def scale_loss(self, loss: TensorLike) -> TensorLike:
        """The loss times `loss_scale_factor`, by which `apply` divides the gradients."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def assign(self, variable: Variable, value: TensorLike) -> None:
        """Sets `variable` to `value`, for the `update_step` of a subclass."""
        variable.assign(value)

    def assign_add(self, variable: Variable, value: TensorLike) -> None:
        """Adds `value` to `variable`, for the `update_step` of a subclass."""
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: TensorLike) -> None:
        """Subtracts `value` from `variable`, for the `update_step` of a subclass."""
        variable.assign_sub(value)

    @public
    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        """Sets `variables`, in order."""
        expected = [tuple(variable.shape) for variable in self._variables]
        given = [np.shape(weight) for weight in weights]
        if given != expected:
            hint = "" if self.built else " Call `optimizer.build(variables)` first."
            raise ValueError(f"Expected weights of shapes {expected}, and got {given}.{hint}")
        for variable, weight in zip(self._variables, weights, strict=True):
            variable.assign(weight)

    def get_config(self) -> dict[str, Any]:
        """The arguments with which `from_config` makes another like this, with no slots."""
        rate = self._learning_rate
        with suspended():
            if isinstance(rate, schedules.LearningRateSchedule):
                rate = serialized(rate)
            elif not callable(rate):
                rate = float(rate)
            return super().get_config() | {"learning_rate": rate}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: dict[str, Any] | None = None
    ) -> Self:
        """Makes one from what `get_config` gave."""
        config = dict(config)
        if isinstance(config.get("learning_rate"), dict):
            config["learning_rate"] = schedules.deserialize(config["learning_rate"], custom_objects)
        return cls(**config)


def _identity(variable: Variable) -> Reference:
    if not isinstance(variable, Variable):
        raise TypeError(
            explained(
                f"An optimizer updates Variables, and got a {type(variable).__name__}.",
                "Each pair is `(gradient, variable)`, in that order.",
            )
        )
    return variable.ref()


def _require_count(value: Any, least: int, name: str) -> None:
    if value is not None and (not isinstance(value, int) or value < least):
        raise ValueError(f"`{name}` must be None or an integer of {least} or more: got {value!r}.")
