"""Rebuilds a function an op at a time: folding, common subexpressions, and hoisting."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.sites import NOWHERE
from headrace._src.ir import types
from headrace._src.ir.fingerprint import identity_key
from headrace._src.ir.interpreter import evaluate
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.primitive import AnyPrimitive, Opaque, Primitive
from headrace._src.prims.arithmetic import Not
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import If, While
from headrace._src.prims.layout import Broadcast, Constant, Reshape
from headrace._src.prims.pipelines import Peek
from headrace._src.prims.pointwise import Pointwise

_LARGEST_FOLD = 16


class _Scope:
    """A region being built, with what is known to be available in it."""

    def __init__(self, region: Region, parent: _Scope | None, owner: Primitive | None) -> None:
        self.region = region
        self.parent = parent
        self.owner = owner
        self.keys: list[Any] = []  # Of what it has computed.
        self.cells: dict[tuple[Value, int], Value] = {}
        self.truths: dict[Value, bool] = dict(parent.truths) if parent else {}


class Rewriter:
    """What a primitive's `simplify` rule builds with. The op that it sees has its new operands."""

    def __init__(self, function: Function) -> None:
        self.function = Function(function.name, [p.type for p in function.parameters])
        self.function.argument_count = function.argument_count
        self.scope = _Scope(self.function, None, None)
        self._renamed: dict[Value, Value] = {}
        self._computed: dict[Any, list[Value]] = {}  # In the open scopes.
        self._site = NOWHERE
        self.function.results = self.inline(function, self.function.parameters)

    def known(self, value: Value) -> np.ndarray | None:
        """The value's array, if it is a constant here."""
        if value in self.scope.truths:
            return np.array(self.scope.truths[value])
        return value.op.attrs["value"] if value.op and value.op.primitive is Constant else None

    def constant(self, array: np.ndarray) -> Value:
        return self.emit(Constant, [], {"value": array})[0]

    def emit(
        self, primitive: AnyPrimitive, operands: Sequence[Value], attrs: dict[str, Any]
    ) -> list[Value]:
        assert isinstance(primitive, Primitive)
        result_types = primitive.result_types([value.type for value in operands], attrs)
        return self._add(self._op(primitive, operands, attrs, result_types))

    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Rebuilds an old region's ops here, and returns what it yields."""
        renamed = self._renamed
        renamed.update(zip(region.parameters, arguments, strict=True))
        for op in region.ops:
            self._site = op.site
            results = self._rebuild(op, [renamed[value] for value in op.operands])
            renamed.update(zip(op.results, results, strict=True))
        return [renamed[value] for value in region.results]

    def _op(
        self, primitive: Primitive, operands: Sequence[Value], attrs: dict[str, Any], results: Any
    ) -> Op:
        op = Op(primitive, operands, attrs, self._site)
        op.results = [Value(type_, self.scope.region, op) for type_ in results]
        return op

    def _rebuild(self, old: Op, operands: list[Value]) -> list[Value]:
        if old.primitive is If and (truth := self.known(operands[0])) is not None:
            return self.inline(old.attrs["then" if truth else "otherwise"])
        attrs, test = dict(old.attrs), operands[0].op if old.primitive is If else None
        if test and test.primitive is Not:
            operands = test.operands
            attrs.update(then=attrs["otherwise"], otherwise=attrs["then"])
        for name in old.primitive.regions:
            original = attrs[name]
            region = attrs[name] = Region([p.type for p in original.parameters])
            self.scope = _Scope(region, self.scope, old.primitive)
            if old.primitive is If:
                self.scope.truths[operands[0]] = name == "then"
            region.results = self.inline(original, region.parameters)
            for key in self.scope.keys:
                del self._computed[key]
            self.scope = self.scope.parent or self.scope
        self._site = old.site
        op = self._op(old.primitive, operands, attrs, [value.type for value in old.results])
        results = self._add(op)
        return self._forwarded(op) if old.primitive in (If, While) else results

    def _forwarded(self, op: Op) -> list[Value]:
        """The results of a branch or loop, but for those that it cannot have changed."""
        results = list(op.results)
        if op.primitive is If:
            pairs = zip(op.attrs["then"].results, op.attrs["otherwise"].results, strict=True)
            for place, (a, b) in enumerate(pairs):
                if a is b:
                    results[place] = a
                elif a.type == types.BOOL and self.known(a) and self.known(b) == np.False_:
                    results[place] = op.operands[0]
            return results
        body = op.attrs["body"]
        for place, initial in enumerate(op.operands):
            if body.results[place] in (body.parameters[place], initial):
                results[place] = initial
        return results

    def _add(self, op: Op) -> list[Value]:
        replacement = self._folded(op) or op.primitive.simplify(self, op)
        if replacement is not None:
            return list(replacement)
        effects = op.primitive.effects_of(op)
        if op.primitive is Read and (op.operands[0], op.attrs["field"]) in self.scope.cells:
            return [self.scope.cells[op.operands[0], op.attrs["field"]]]
        self._track_cells(op, effects)
        scope = self.scope
        if effects <= Effect.RAISES and not op.primitive.regions:
            facts = [id(a) if isinstance(a, Opaque) else identity_key(a) for a in op.attrs.values()]
            key = (op.primitive, *op.operands, *facts)
            if key in self._computed:
                return self._computed[key]
            scope = scope if effects or not scope.parent else self._earliest_scope(op)
            self._computed[key] = op.results
            scope.keys.append(key)
        for value in op.results:
            value.region = scope.region
        scope.region.ops.append(op)
        return op.results

    def _folded(self, op: Op) -> list[Value] | None:
        is_exact = isinstance(op.primitive, Pointwise) and op.primitive.is_exact
        if not (is_exact or op.primitive in (Reshape, Broadcast)) or op.primitive.evaluate is None:
            return None
        if self.known(op.operands[0]) is None:
            return None
        arrays: list[Any] = [self.known(value) for value in op.operands]
        size = shapes.static_size(op.results[0].shape)
        if size is None or size > _LARGEST_FOLD or any(array is None for array in arrays):
            return None
        with contextlib.suppress(Exception):  # It will raise when the program gets there.
            return [
                self.constant(evaluate(op.primitive, arrays, op.attrs, [op.results[0].type])[0])
            ]
        return None

    def _track_cells(self, op: Op, effects: Effect) -> None:
        """What a cell is known to hold lasts only while no other thread can have its lock."""
        cells = self.scope.cells
        if op.primitive not in (Read, Write):
            if op.primitive.regions or effects & Effect.HOST or not op.primitive.can_lower(op):
                cells.clear()
            return
        target, field = op.operands[0], op.attrs["field"]
        if (
            types.role_of(target.type.dtype) == types.VARIABLE
            and target.region is not self.function
        ):
            cells.clear()
        if op.primitive is Read:
            cells[target, field] = op.results[0]
            return
        for key in [key for key in cells if key[0].type == target.type and key[1] == field]:
            del cells[key]
        if op.operands[1].shape == ():  # Holding on to a buffer would stop updates in place.
            cells[target, field] = op.operands[1]

    def _earliest_scope(self, op: Op) -> _Scope:
        """Where a pure op belongs. Real work leaves loops, but not branches; views stay put."""
        is_trivial = op.primitive in (Constant, Peek) or (
            op.primitive.can_lower(op)
            and all(value.shape == () for value in (*op.operands, *op.results))
        )
        homes = {value.region for value in op.operands}
        scope = self.scope
        while scope.parent and scope.region not in homes:
            if not is_trivial and (scope.owner is not While or op.primitive.cost == 0):
                break
            scope = scope.parent
        return scope


def simplify(function: Function) -> Function:
    return Rewriter(function).function
