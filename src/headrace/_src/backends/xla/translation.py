"""Turns surveyed ops into a jax computation, for the shapes that they really have.

A value is a NumPy array while it follows from shapes and constants, and else one of jax's tracers.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._src.backends.xla import rules
from headrace._src.backends.xla.attention_finder import AttentionFinder
from headrace._src.backends.xla.bookkeeping import LARGEST_KNOWN
from headrace._src.backends.xla.rehearsal import (
    Count,
    Rehearsal,
    Untranslatable,
    is_known,
    with_full_room,
)
from headrace._src.backends.xla.survey import Survey
from headrace._src.core import shapes
from headrace._src.ir import interpreter
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.passes.editing import maker
from headrace._src.prims import dims
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import Check, If, Notice, Try, While
from headrace._src.prims.layout import Constant, Dimension
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.pipelines import Next
from headrace._src.prims.replicas import COLLECTIVES, ReplicaNumber

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _require_alike(first: Sequence[Any], second: Sequence[Any], problem: str) -> None:
    if [x.shape for x in first] != [x.shape for x in second]:
        raise Untranslatable(problem)


class Translation:
    """`cells` has each Variable's value and each iterator's place in its `columns`, and for each
    `Notice` op whether it was reached. `ok` says whether the host would have got this far."""

    def __init__(
        self,
        survey: Survey,
        values: dict[Value, Any],
        cells: dict[Value, Any],
        ok: Any,
        device: Any,
    ) -> None:
        self._survey, self.values, self._device = survey, values, device
        self.cells: dict[Any, Any] = {**cells, **dict.fromkeys(survey.notices, np.array(False))}
        self.columns: dict[Value, dict[int, Any]] = {}
        self.ok = ok
        self.can_fail = self.is_unsure = False
        # Inside a loop that was rehearsed: the values that are the same at every step.
        self._steady: dict[Value, np.ndarray] = {}
        self._rehearsed: set[Op] = set()  # The ops in loops that were rehearsed for their sizes.

    def require(self, ok: Any, is_sure: bool = True) -> None:
        """Unless it `is_sure`, only the host can tell whether this is an error."""
        if not isinstance(ok, bool | np.bool_ | np.ndarray) or not ok:
            self.ok = jnp.logical_and(self.ok, ok)
            self.can_fail, self.is_unsure = True, self.is_unsure or not is_sure

    def undo_unless_ok(self, before: dict[Value, Any]) -> None:
        """XLA fuses this choice into the op that computes the new value."""
        for cell in self._survey.written:
            self.cells[cell] = jnp.where(self.ok, self.cells[cell], before[cell])

    def noticed(self) -> Any:
        """Whether any replica has reached each of the survey's notices. None if it has none."""
        if not self._survey.notices:
            return None
        flags = jnp.stack([self.cells[op] for op in self._survey.notices])
        return ~self._device.agreed(~flags) if self._device.replicas > 1 else flags

    def _notice(self, op: Op, is_reached: Any = True) -> list[Any]:
        self.cells[op] = self.cells[op] | jnp.logical_and(self.ok, is_reached)
        return []

    def get(self, value: Value) -> Any:
        is_constant = value.op is not None and value.op.primitive is Constant
        return value.op.attrs["value"] if is_constant else self.values[value]  # type: ignore[union-attr]

    def region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self._define(region.parameters, arguments)
        self.ops(region.ops)
        return [self.get(value) for value in region.results]

    def ops(self, ops: Iterable[Op]) -> None:
        attention = AttentionFinder(self._at_hand, self._device.platform)
        for op in ops:
            self._define(op.results, self._op(op))
            if op.primitive is Matmul and (whole := attention.product(op)) is not None:
                self.values[op.results[0]] = whole

    def _define(self, values: Sequence[Value], arrays: Sequence[Any]) -> None:
        steady = self._steady
        self.values.update((v, steady.get(v, x)) for v, x in zip(values, arrays, strict=True))

    def _at_hand(self, value: Value) -> Any:
        return self.get(value) if maker(value, Constant) else self.values.get(value)

    def _op(self, op: Op) -> Sequence[Any]:
        primitive = op.primitive
        if primitive is Read:
            return [self.cells[op.operands[0]]]
        if primitive is Write:
            self.cells[op.operands[0]] = self.get(op.operands[1])
            return []
        if primitive is Check:
            self.require(self.get(op.operands[0]))
            return []
        if primitive is Notice:
            return self._notice(op)
        if primitive is Next:
            return self._pull(op)
        if primitive is Try:
            return self.region(op.attrs["body"])
        operands = [self.get(value) for value in op.operands]
        if primitive is If:
            return self._branch(op, operands[0])
        if primitive is While:
            return self._loop(op, operands)
        if primitive is ReplicaNumber or primitive in COLLECTIVES:
            return self._device.collective(op, operands)
        if primitive is Dimension:
            return [np.array(operands[0].shape[op.attrs["axis"]], np.int64)]
        return self._compute(op, operands)

    def _compute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        given = interpreter.actual_types([value.type for value in op.operands], operands)
        types = op.primitive.result_types(given, op.attrs)  # It raises if shapes do not fit.
        sizes = operands[len(operands) - len(rules.sizes_of(op)) :]
        if not all(map(is_known, sizes)):
            raise Untranslatable("a size changes from step to step")
        is_needed = op.results[0] in self._survey.bookkeeping
        if all(map(is_known, operands)) and (is_needed or all(_is_small(t, sizes) for t in types)):
            return interpreter.evaluate(op.primitive, operands, op.attrs, types)
        results = rules.apply(op, self.require, operands)
        results = results if op.primitive.multiple_results else [results]
        if any(x.size * x.dtype.itemsize > _MEMORY for x in results):
            raise Untranslatable("a tensor would not fit in memory")
        return [
            lax.convert_element_type(x, t.dtype.numpy) for x, t in zip(results, types, strict=True)
        ]

    def _pull(self, op: Op) -> list[Any]:
        iterator = op.operands[0]
        place, columns = self.cells[iterator], self.columns[iterator]
        self.cells[iterator] = place + 1
        rows = {
            field: lax.dynamic_index_in_dim(column, place, 0, False, allow_negative_indices=False)
            for field, column in columns.items()
        }
        return [np.array(True), *map(rows.get, range(len(op.results) - 1))]

    def _changed_in(self, op: Op) -> list[Any]:
        inside = [inner for region in op.regions for inner in region.walk()]
        cells = dict.fromkeys(o.operands[0] for o in inside if o.primitive in (Write, Next))
        return [cell for cell in (*cells, *inside) if cell in self.cells]

    def state(self, cells: Sequence[Any]) -> list[Any]:
        return [jnp.asarray(x) for x in (self.ok, *(self.cells[cell] for cell in cells))]

    def set_state(self, cells: Sequence[Any], state: Sequence[Any]) -> None:
        self.ok = state[0]
        self.cells.update(zip(cells, state[1:], strict=True))

    def _branch(self, op: Op, condition: Any) -> Sequence[Any]:
        then, otherwise = op.regions
        if then in self._survey.exits or otherwise in self._survey.exits:
            goes_first = otherwise in self._survey.exits
            self.require(condition == goes_first)
            return self.region(then if goes_first else otherwise)
        if is_known(condition):
            return self.region(then if condition else otherwise)
        if not (op.results or then.ops) and [x.primitive for x in otherwise.ops] == [Notice]:
            return self._notice(otherwise.ops[0], ~condition)  # A GPU would stop at a branch.
        cells = self._changed_in(op)
        before = self.state(cells)
        outcomes: list[Any] = []

        def run(region: Region) -> Any:
            self.set_state(cells, before)
            results = list(map(jnp.asarray, self.region(region)))
            outcomes.append([*results, *self.state(cells)])
            _require_alike(outcomes[0], outcomes[-1], "a shape depends on which branch is taken")
            return results, self.state(cells)

        results, state = lax.cond(condition, lambda: run(then), lambda: run(otherwise))
        self.set_state(cells, state)
        return results

    def step(self, op: Op, cells: Sequence[Any], loop: Any) -> Any:
        """From a loop's `(goes_on, carried, state)` to that after one more step."""
        _, carried, state = loop
        self.set_state(cells, state)
        after = list(map(jnp.asarray, self.region(op.attrs["body"], carried)))
        (goes_on,) = self.region(op.attrs["condition"], after)
        _require_alike(
            [*carried, *state], [*after, *self.state(cells)], "a shape changes from step to step"
        )
        return jnp.asarray(goes_on), after, self.state(cells)

    def _loop(self, op: Op, initial: Sequence[Any]) -> Sequence[Any]:
        wanted, rehearsal = self._survey.bookkeeping.keys(), None
        carried = [*op.results, *(x for region in op.regions for x in region.parameters)]
        if not wanted.isdisjoint(carried) and op not in self._rehearsed:
            rehearsal = Rehearsal(self.get, self.cells, wanted)
            self._rehearsed.update(x for region in op.regions for x in region.walk())
            initial = with_full_room(op, initial, rehearsal)
        try:
            finals = (rehearsal := rehearsal or Count(self._at_hand, op)).run(op, initial)
        except Untranslatable:
            return self._run_loop(op, initial, None)
        if not rehearsal.steps:
            self.region(op.attrs["condition"], initial)
            return initial
        outer, self._steady = self._steady, self._steady | rehearsal.steady
        results = self._run_loop(op, initial, rehearsal.steps)
        self._steady = outer
        return [known if is_known(known) else x for known, x in zip(finals, results, strict=True)]

    def _run_loop(self, op: Op, initial: Sequence[Any], steps: int | None) -> Sequence[Any]:
        """Unless it is told the `steps`, a GPU asks the host after each whether to go on."""
        cells = self._changed_in(op)
        (goes_on,) = self.region(op.attrs["condition"], initial)
        first = jnp.asarray(goes_on), list(map(jnp.asarray, initial)), self.state(cells)
        step = functools.partial(self.step, op, cells)
        if steps is not None:
            last, _ = lax.scan(lambda loop, _: (step(loop), None), first, length=steps)
        else:
            # A replica that left such a loop at a failure would leave the others waiting.
            exchanges = any(each.primitive in COLLECTIVES for each in op.walk())
            is_ok = self._device.agreed if exchanges else lambda ok: ok
            last = lax.while_loop(lambda loop: loop[0] & is_ok(loop[2][0]), step, first)
        self.set_state(cells, last[2])
        return last[1]


def _is_small(type_: TensorType, sizes: Sequence[Any]) -> bool:
    """Takes the op's sizes for the unknown dimensions, which at worst makes it say no."""
    if type_.dims.count(None) != len(sizes):
        return shapes.is_static(type_.shape) and dims.product(type_.dims) <= LARGEST_KNOWN
    return dims.product(dims.fill(type_.dims, dims.evaluated(sizes))) <= LARGEST_KNOWN
