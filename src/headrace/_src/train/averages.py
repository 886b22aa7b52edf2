"""`tf.train.ExponentialMovingAverage`."""

from __future__ import annotations

from collections.abc import Iterable

from headrace._src.core.sites import public
from headrace._src.ops.elementwise import minimum
from headrace._src.tensor.box import Reference, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.wrappers import unwrapped
from headrace._src.train.configuration import as_dtype


class ExponentialMovingAverage:
    """Keeps a moving average of each Variable that `apply` is given.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`.
    `zero_debias` changes nothing, as the average of a Variable starts from its value.
    """

    def __init__(
        self,
        decay: TensorLike,
        num_updates: TensorLike = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = name
        self._decay, self._num_updates = decay, num_updates
        self._averages: dict[Reference, Variable] = {}

    @public
    def apply(self, var_list: Iterable[Variable]) -> None:
        """Moves each average towards its Variable. The first call makes it, as a copy."""
        variables = list(map(unwrapped, var_list))
        if not all(isinstance(x, Variable) and x.dtype.is_floating for x in variables):
            raise TypeError("A moving average needs Variables of a float dtype.")
        for variable in variables:
            if variable.ref() not in self._averages:
                name = f"{variable.name.removesuffix(':0')}/{self.name}"
                self._averages[variable.ref()] = Variable(convert(variable), False, name=name)
            average, decay = self._averages[variable.ref()], as_dtype(self._decay, variable.dtype)
            if self._num_updates is not None:
                count = as_dtype(self._num_updates, variable.dtype)
                decay = minimum(decay, (1 + count) / (10 + count))
            average.assign_sub((average - variable) * (1 - decay))

    def average(self, var: Variable) -> Variable | None:
        """The Variable that holds the average of `var`, or None if `apply` has not seen it."""
        return self._averages.get(unwrapped(var).ref())
