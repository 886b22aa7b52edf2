"""Runs a loop's bookkeeping while compiling, to learn its sizes and its number of steps.

A list of tensors with an open dimension, such as an RNN keeps for its gradient, has their sizes in
a table and grows as it is filled. With exact shapes those sizes are the same at every step, and the
list can start with all the room that it will need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._src.backends.xla import rules
from headrace._src.backends.xla.bookkeeping import is_computable
from headrace._src.ir import interpreter
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.passes.editing import maker
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import Check, If, Notice, Try, While
from headrace._src.prims.layout import Blank, Broadcast, Concat, Constant, Dimension
from headrace._src.prims.slicing import UpdateSlice

_MOST_STEPS = 4096


class Untranslatable(Exception):
    """With these shapes, the ops must run on the host."""


def is_known(value: Any) -> bool:
    return type(value) is np.ndarray


def with_full_room(loop: Op, initial: Sequence[Any], rehearsal: Rehearsal) -> list[Any]:
    """What a loop starts with, where each list is as long as it will grow."""
    grown, finals = list(initial), rehearsal.run(loop, initial)
    for place in _lists_in(loop):
        start, xp = initial[place], np if is_known(finals[place]) else jnp
        lengths = zip(finals[place].shape, start.shape, strict=True)
        grown[place] = xp.pad(start, [(0, final - first) for final, first in lengths])
    return grown


def _lists_in(loop: Op) -> list[int]:
    """The places of what it extends with blanks, of which more would do no harm."""
    body = loop.attrs["body"]
    joins = (op.operands for op in body.walk() if op.primitive is Concat)
    extended = {
        parts[0]
        for parts in joins
        if (filler := maker(parts[-1], Broadcast)) and maker(filler.operands[0], Blank)
    }
    pairs = enumerate(zip(body.parameters, loop.operands, strict=True))
    return [place for place, (x, start) in pairs if x in extended and _began_empty(start)]


def _began_empty(value: Value) -> bool:
    """A list that began as a tensor's rows must keep its shape, for that tensor's gradient."""
    while op := maker(value, UpdateSlice, If, While):
        place = op.results.index(value)
        value = op.attrs["otherwise"].results[place] if op.primitive is If else op.operands[place]
    return maker(value, Constant) is not None and 0 in value.shape


def _outline(x: Any) -> Any:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


class Rehearsal:
    """It computes the values that are `wanted`. Of any other it has only the shape.

    `outer` gives the values from outside the loop, and `cells` those of Variables.
    """

    def __init__(
        self, outer: Callable[[Value], Any], cells: dict[Value, Any], wanted: Set[Value]
    ) -> None:
        self._outer, self._cells, self._wanted = outer, cells, wanted
        self._values: dict[Value, Any] = {}
        self._outlines: dict[Any, list[Any]] = {}

    def run(self, loop: Op, initial: Sequence[Any]) -> list[Any]:
        """Gives its results, and sets `steps` and `steady`: the wanted values that never vary."""
        self.steady: dict[Value, np.ndarray] = {}
        self._varying: set[Value] = set()
        finals, self.steps = self._loop(loop, initial)
        return finals

    def _get(self, value: Value) -> Any:
        return self._values[value] if value in self._values else self._outer(value)

    def _note(self, values: Sequence[Value], arrays: Sequence[Any]) -> None:
        for value, array in zip(values, arrays, strict=True):
            self._values[value] = array
            if value in self._wanted and value not in self._varying:
                first = self.steady.setdefault(value, array)
                if not (is_known(array) and np.array_equal(first, array)):
                    self._varying.add(value)
                    del self.steady[value]

    def _region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self._note(region.parameters, arguments)
        for op in region.ops:
            self._note(op.results, self._op(op))
        return list(map(self._get, region.results))

    def _loop(self, op: Op, carried: Sequence[Any]) -> tuple[list[Any], int]:
        condition, body = op.regions
        for steps in range(_MOST_STEPS + 1):
            (goes_on,) = self._region(condition, carried)
            if not is_known(goes_on):
                break
            if not goes_on:
                return list(carried), steps
            carried = self._region(body, carried)
        raise Untranslatable("a size depends on a loop of many or unknown steps")

    def _op(self, op: Op) -> Sequence[Any]:
        primitive = op.primitive
        if primitive in (Check, Notice, Write):
            return []
        if primitive is Constant:
            return [op.attrs["value"]]
        if primitive is Read:
            return [_outline(self._cells[op.operands[0]])]  # The loop may change its value.
        if primitive is Try:
            return self._region(op.attrs["body"])
        operands = list(map(self._get, op.operands))
        if primitive is Dimension:
            return [np.array(operands[0].shape[op.attrs["axis"]], np.int64)]
        if primitive is While:
            return self._loop(op, operands)[0]
        if primitive is If and is_known(operands[0]):
            return self._region(op.regions[0 if operands[0] else 1])
        if primitive is If:
            return list(map(_outline, [self._region(region) for region in op.regions][0]))
        if not rules.has_rule(primitive):
            raise Untranslatable(f"a size depends on a loop that has `{primitive}`")
        if op.results[0] in self._wanted and all(map(is_known, operands)):
            given = interpreter.actual_types([value.type for value in op.operands], operands)
            types = primitive.result_types(given, op.attrs)
            return interpreter.evaluate(primitive, operands, op.attrs, types)
        return self._outlined(op, operands)

    def _outlined(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        count = len(operands) - len(rules.sizes_of(op))
        arrays, sizes = operands[:count], tuple(map(int, operands[count:]))
        key = op, sizes, *(x.shape for x in arrays)
        if key not in self._outlines:
            found = jax.eval_shape(
                lambda *arrays: rules.apply(op, lambda *_, **__: None, [*arrays, *sizes]),
                *map(_outline, arrays),
            )
            pairs = zip(jax.tree.leaves(found), op.results, strict=True)
            self._outlines[key] = [
                jax.ShapeDtypeStruct(x.shape, value.type.dtype.numpy) for x, value in pairs
            ]
        return self._outlines[key]


class Count(Rehearsal):
    """Runs only a loop's integer and boolean scalars, to learn how many steps it takes."""

    def __init__(self, outer: Callable[[Value], Any], loop: Op) -> None:
        regions = [region for op in loop.walk() for region in op.regions]
        values = (x for op in loop.walk() for x in op.results)
        wanted = {*values, *(x for region in regions for x in region.parameters)}
        super().__init__(outer, {}, {x for x in wanted if _is_counter(x)})

    def _op(self, op: Op) -> Sequence[Any]:
        primitive = op.primitive
        if primitive is Constant or not self._wanted.isdisjoint(op.results):
            has_enough = (lambda x: x is not None) if primitive is Dimension else is_known
            if is_computable(op) and all(has_enough(self._get(x)) for x in op.operands):
                return super()._op(op)
            # Whatever an earlier step saw in a branch, this one may see otherwise.
            for value in (x for each in op.walk() for x in each.results):
                self._note([value], [None])
        return [None] * len(op.results)


def _is_counter(value: Value) -> bool:
    return value.shape == () and value.type.dtype.kind in "biu"
