"""Runs a loop's bookkeeping while compiling, to learn the sizes that XLA must be told.

A list of tensors with an open dimension, such as an RNN keeps for its gradient, has their sizes in
a table and grows as it is filled. With exact shapes those sizes are the same at every step, and the
list can start with all the room that it will need.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np

from headrace._src.backends.xla import rules
from headrace._src.ir import interpreter
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.passes.editing import maker
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import Check, If, Try, While
from headrace._src.prims.layout import Blank, Broadcast, Concat, Constant, Dimension
from headrace._src.prims.slicing import UpdateSlice

_MOST_STEPS = 1 << 14


class Untranslatable(Exception):
    """With these shapes, the ops must run on the host."""


def is_known(value: Any) -> bool:
    return type(value) is np.ndarray


def lists_in(loop: Op) -> list[int]:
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
        self, outer: Callable[[Value], Any], cells: dict[Value, Any], wanted: Collection[Value]
    ) -> None:
        self._outer, self._cells, self._wanted = outer, cells, wanted
        self._values: dict[Value, Any] = {}
        self._outlines: dict[Any, list[Any]] = {}

    def run(self, loop: Op, initial: Sequence[Any]) -> list[Any]:
        """Gives its results. Then `steady` has the wanted values that were alike in all steps."""
        self.steady: dict[Value, np.ndarray] = {}
        self._varying: set[Value] = set()
        self.steps = 0
        return self._loop(loop, initial)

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

    def _loop(self, op: Op, carried: Sequence[Any]) -> list[Any]:
        condition, body = op.regions
        while True:
            (goes_on,) = self._region(condition, carried)
            if not is_known(goes_on) or self.steps > _MOST_STEPS:
                raise Untranslatable("a size depends on a loop of many or unknown steps")
            if not goes_on:
                return list(carried)
            carried = self._region(body, carried)
            self.steps += 1

    def _op(self, op: Op) -> Sequence[Any]:
        primitive = op.primitive
        if primitive in (Check, Write):
            return []
        if primitive is Constant:
            return [op.attrs["value"]]
        if primitive is Read:
            return [self._cells[op.operands[0]]]
        if primitive is Try:
            return self._region(op.attrs["body"])
        operands = list(map(self._get, op.operands))
        if primitive is Dimension:
            return [np.array(operands[0].shape[op.attrs["axis"]], np.int64)]
        if primitive is While:
            return self._loop(op, operands)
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
