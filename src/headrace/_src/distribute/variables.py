"""Variables that were made in the scope of several replicas.

Such a Variable has one cell like any other, so checkpoints and code outside a step see one value.
During a step each replica has a copy of its own. Where the copies may end up unlike, they are kept
beside the cell until the next step, and the cell gets their aggregate.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.sites import explained, public
from headrace._src.distribute import scope, turns
from headrace._src.distribute.group import Group
from headrace._src.distribute.values import DistributedValues
from headrace._src.ops.indexing import where
from headrace._src.ops.reductions import reduce_all, reduce_mean, reduce_sum
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.indexing import Scatter
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import suspended
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.variable_attributes import VariableAggregation, VariableSynchronization
from headrace._src.tensor.variable_creation import new_cell

SUM, MEAN = VariableAggregation.SUM, VariableAggregation.MEAN


def read(handle: Tensor) -> Tensor:
    return bind(Read, handle, field=0)


def write(handle: Tensor, value: Tensor) -> None:
    bind(Write, handle, value, field=0)


class Copies:
    """The replicas' copies of one Variable. Its methods run eagerly or are staged."""

    def __init__(self, group: Group, handle: Tensor, combines_by: VariableAggregation) -> None:
        self.group, self._combines_by = group, combines_by
        self._handle = weakref.ref(handle._value)
        self._dtype, self.type = handle._dtype, handle._dtype.contents[0]  # type: ignore[attr-defined]
        self.serial = group.variables_made = group.variables_made + 1  # The same on every worker.
        # A cell with a row for each replica, and one for the aggregate that they were kept with.
        # If the Variable has another value, it has been assigned or restored since.
        self.rows: Tensor | None = None
        self.first_value: np.ndarray | None = None  # If it was made in the middle of a step.

    @property
    def handle(self) -> Tensor:
        return Tensor(self._handle(), self._dtype)

    @property
    def can_differ(self) -> bool:
        return shapes.is_static(self.type.shape) and not self.type.dtype.is_handle

    def make_rows(self) -> None:
        if self.rows is None:
            with suspended():
                value = read(self.handle)
                rows = self._with_aggregate(self._spread(value), value)
                self.rows = new_cell(rows._concrete("a Variable"), rows._type)

    def _spread(self, value: Tensor) -> Tensor:
        """Copies whose aggregate is `value`."""
        count, shape = self.group.count, [self.group.count, *self.type.dims]
        if self._combines_by is not SUM:
            return shaping.broadcast(value, shape)
        if not value.dtype.is_integer:
            return shaping.broadcast(value / count, shape)
        places = cast(shaping.along(shaping.iota(count), 0, len(shape)), value.dtype)
        return value // count + cast(places < value % count, value.dtype)

    def _with_aggregate(self, stack: Tensor, value: Tensor) -> Tensor:
        return shaping.concat([stack, shaping.expand(value, 0)])

    def of_all(self) -> Tensor:
        assert self.rows is not None
        value, rows = read(self.handle), read(self.rows)
        is_same = (rows[-1] == value) | ((rows[-1] != rows[-1]) & (value != value))
        return where(reduce_all(is_same), rows[:-1], self._spread(value))

    def keep(self, stack: Tensor) -> None:
        """Makes these the copies."""
        assert self.rows is not None
        along = {SUM: reduce_sum, MEAN: reduce_mean}.get(self._combines_by)
        value = along(stack, 0) if along else stack[0]
        write(self.handle, value)
        write(self.rows, self._with_aggregate(stack, value))

    def reset(self, value: Tensor) -> None:
        if self.rows is not None:
            write(self.rows, self._with_aggregate(self._spread(value), value))


class MirroredVariable(Variable, DistributedValues):
    """In a step, its `aggregation` combines what the replicas assign, or with ON_READ, what they
    hold when it is next read outside."""

    _copies: Copies | None = None

    @property
    def values(self) -> tuple[Any, ...]:
        """The value on each replica of this process."""
        assert self._copies is not None
        group = self._copies.group
        if self._copies.rows is None:
            return (self,) * group.local_count
        stack = self._copies.of_all()
        return tuple(stack[group.first_number + place] for place in range(group.local_count))

    def _stand_in(self, handle: Tensor) -> Variable:
        """A step must know which Variable it has, so a trace captures it and serves no other."""
        stand_in = super()._stand_in(handle)
        vars(stand_in).update(_handle=self._own_handle, _copies=self._copies)
        stand_in._identity_was_used = True
        return stand_in

    @property
    def _aggregating_group(self) -> Group | None:
        if self._copies is None or not self._copies.group.is_stepping:
            return None
        is_local = self.synchronization is VariableSynchronization.ON_READ
        is_asked = not is_local and self.aggregation is not VariableAggregation.NONE
        is_own = scope.here.in_replica and not scope.here.is_updating
        return self._copies.group if is_asked and is_own else None

    def _aggregated(self, value: TensorLike) -> TensorLike:
        group = self._aggregating_group
        if group is None:
            return value
        tensor = convert(value, self.dtype)
        if self.aggregation not in (SUM, MEAN):
            return tensor if type(value) in (int, float, bool) else group.first([tensor])[0]
        (total,) = group.sum([tensor])
        return total if self.aggregation is SUM else total / group.count

    def _number_of_replica(self) -> Tensor | None:
        is_stepping = self._copies is not None and self._copies.group.is_stepping
        return self._copies.group.own_number() if self._copies and is_stepping else None

    @public
    def assign(self, value: TensorLike, *args: Any, **kwargs: Any) -> Any:
        result = super().assign(self._aggregated(value), *args, **kwargs)
        if self._copies is not None and not self._copies.group.is_stepping:
            self._copies.reset(convert(value, self.dtype))
        return result

    @public
    def assign_add(self, delta: TensorLike, *args: Any, **kwargs: Any) -> Any:
        return super().assign_add(self._aggregated(delta), *args, **kwargs)

    @public
    def assign_sub(self, delta: TensorLike, *args: Any, **kwargs: Any) -> Any:
        return super().assign_sub(self._aggregated(delta), *args, **kwargs)

    def _scatter(self, indices: Sequence[Tensor], updates: Tensor, combine: str) -> Self:
        group = self._aggregating_group
        if group is None:
            return super()._scatter(indices, updates, combine)
        if self.aggregation not in (SUM, MEAN):
            updates, *firsts = group.first([updates, *indices])
            return super()._scatter(firsts, updates, combine)
        if combine != "sum":
            problem = (
                f"Scatters that replace values cannot be aggregated by {self.aggregation.name}."
            )
            raise NotImplementedError(explained(problem, "Use `scatter_add` or `assign`."))
        zeros = shaping.zeros(shaping.dims_of(self._as_tensor()), self.dtype)
        return self.assign_add(bind(Scatter, zeros, updates, *indices, axis=0, combine="sum"))

    def __reduce__(self) -> Any:
        """A pickle holds a plain Variable."""
        rebuild, (_, *cell), state = super().__reduce__()
        return rebuild, (Variable, *cell), {k: v for k, v in state.items() if k != "_copies"}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        assert self._copies is not None
        memo[id(self._copies)] = self._copies
        twin: Any = super().__deepcopy__(memo)
        _register(self._copies.group, twin, twin._handle)
        return twin


def _register(group: Group, variable: MirroredVariable, handle: Tensor) -> Copies:
    is_local = variable.synchronization is VariableSynchronization.ON_READ
    copies = Copies(group, handle, variable.aggregation if is_local else VariableAggregation.NONE)
    variable._copies = group.copies[handle._value.item()] = copies
    if is_local and copies.can_differ:
        copies.make_rows()
    return copies


def create(group: Group, make: Callable[..., Any], **arguments: Any) -> Any:
    """The variable creator of a strategy's scope. All workers start with the first one's value."""
    variable = make(**arguments)
    handle = vars(variable).get("_unused_handle", vars(variable).get("_handle"))
    if type(variable) is not Variable or type(handle._value) is not np.ndarray:
        return variable  # It is another creator's, or lasts for one call of a function.
    if variable.aggregation is MEAN and variable.dtype.kind not in "fc":
        raise ValueError(f"A Variable of {variable.dtype.name} cannot be aggregated by MEAN.")
    variable.__class__ = MirroredVariable
    with suspended():
        if variable.dtype is not dtypes.string and group.workers.count > 1:
            write(handle, *group.workers.first([read(handle)]))
        value, copies = read(handle), _register(group, variable, handle)  # type: ignore[arg-type]
        if copies.rows is not None:
            copies.keep(shaping.broadcast(value, [group.count, *copies.type.dims]))
        if turns.this_thread.turns is not None:
            write(handle, value)
            copies.first_value = value._concrete("a Variable")
    return variable


class SoleCopy(Variable):
    """Made in the scope of a mirrored strategy that has one replica."""

    @property
    def values(self) -> tuple[Variable, ...]:
        """The Variable of each replica, which is this one."""
        return (self,)

    _values = values

    def __reduce__(self) -> Any:
        rebuild, (_, *cell), state = super().__reduce__()
        return rebuild, (Variable, *cell), state


def create_sole(make: Callable[..., Any], **arguments: Any) -> Any:
    variable = make(**arguments)
    if type(variable) is Variable:
        variable.__class__ = SoleCopy
    return variable
