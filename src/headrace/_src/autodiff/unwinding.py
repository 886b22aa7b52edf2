"""Rewrites a `try` so that gradients reach what its body assigned before it raised.

Staging leaves such values in cells, where no gradient can follow. Here the body is cut, at each
write, into pieces that either finish or count for nothing. A failure then travels as a flag through
ordinary branches and loops, with the cells' contents beside it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.autodiff import residuals
from headrace._src.autodiff.steps import has_cotangent
from headrace._src.control import regions
from headrace._src.control.deferred_errors import rethrow_unless
from headrace._src.ir import types
from headrace._src.ir.clone import Renaming, clone_into
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import BOOL, PYTHON, TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import If, Try, While
from headrace._src.prims.markers import StopGradient
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank

Field = tuple[Value, int]
Tensors = Sequence[Tensor]
_EXCEPTION = TensorType(PYTHON)


def expose_cells(op: Op, hidden: set[Op]) -> None:
    """Rewrites each `try` in or under `op` that needs it. Copies of `hidden` ops join that set."""
    fields = _fields_of(op) if op.primitive is Try else {}
    if fields:
        body = Region()
        with residuals.inserting(body, 0):
            copier = _Copier(fields, hidden)
            outcome = copier.guarded(op, [blank(type_) for type_ in fields.values()])
            rethrow_unless(~outcome.failed, outcome.exception)
            body.results = list(map(value_of, outcome.results))
        op.attrs["body"] = body
        return
    for region in op.regions:
        with regions.active_trace().inside(region):
            for inner in region.ops:
                expose_cells(inner, hidden)


def _field(op: Op) -> Field | None:
    return (op.operands[0], op.attrs["field"]) if op.primitive in (Read, Write) else None


def _fields_of(top: Op) -> dict[Field, TensorType]:
    """The cells from which handlers read floats that may have a gradient."""
    ops = top.walk()
    writes = [op for op in ops if op.primitive is Write]
    written = {
        _field(op)
        for op in writes
        if getattr(op.operands[1].op, "primitive", 0) is not StopGradient
    }
    reads = [inner for op in ops if op.primitive is Try for inner in op.attrs["handler"].ops]
    return {
        (op.operands[0], op.attrs["field"]): op.results[0].type
        for op in reads
        if op.primitive is Read
        and _field(op) in written
        and types.role_of(op.operands[0].type.dtype) == types.CELLS
        and has_cotangent(op.results[0].type.dtype)
    }


class _Outcome(NamedTuple):
    """How some ops ended. If they `failed`, their `results` are blank."""

    failed: Tensor
    exception: Tensor
    contents: Tensors
    results: Tensors

    def flat(self) -> list[Tensor]:
        return [self.failed, self.exception, *self.contents, *self.results]


def _success(contents: Tensors, results: Tensors) -> _Outcome:
    return _Outcome(convert(False), blank(_EXCEPTION), contents, results)


def _failure(exception: Tensor, contents: Tensors, results: Sequence[Value]) -> _Outcome:
    return _Outcome(convert(True), exception, contents, [blank(value.type) for value in results])


class _Copier:
    """Records copies of ops that raise nothing, and give an _Outcome instead."""

    def __init__(self, fields: dict[Field, TensorType], hidden: set[Op]) -> None:
        self._fields, self._types, self._hidden = list(fields), list(fields.values()), hidden
        self._renaming: Renaming = {}

    def _get(self, value: Value) -> Tensor:
        return staged(self._renaming.get(value, value))

    def _define(self, values: Sequence[Value], tensors: Tensors) -> None:
        for value, tensor in zip(values, tensors, strict=True):
            self._renaming[value] = value_of(shaping.as_shape(tensor, value.shape))

    def _outcome(self, flat: Tensors, count: int) -> _Outcome:
        return _Outcome(flat[0], flat[1], flat[2 : 2 + count], flat[2 + count :])

    def _either(
        self, test: Tensor, then: Callable[[], _Outcome], otherwise: Callable[[], _Outcome]
    ) -> _Outcome:
        flat = regions.either(test, lambda: then().flat(), lambda: otherwise().flat())
        return self._outcome(flat, len(self._fields))

    def _is_plain(self, op: Op) -> bool:
        return not any(_field(inner) in self._fields for inner in op.walk())

    def _region(self, region: Region, arguments: Tensors, contents: Tensors) -> _Outcome:
        self._define(region.parameters, arguments)
        return self._ops(region.ops, region.results, contents)

    def _ops(self, ops: Sequence[Op], results: Sequence[Value], contents: Tensors) -> _Outcome:
        contents = list(contents)
        while ops and (field := _field(ops[0])) in self._fields:
            self._access(ops[0], self._fields.index(field), contents)
            ops = ops[1:]
        if not ops:
            return _success(contents, [self._get(value) for value in results])
        head = list(itertools.takewhile(self._is_plain, ops))
        rest = ops[max(len(head), 1) :]
        if head:
            used = {*results, *(value for op in rest for value in op.inputs())}
            made = [value for op in head for value in op.results if value in used]
            first = self._piece(head, made, contents)
        else:
            copiers: dict[Any, Any] = {If: self._branch, While: self._loop, Try: self.guarded}
            made, first = ops[0].results, copiers[ops[0].primitive](ops[0], contents)

        def go_on() -> _Outcome:
            self._define(made, first.results)
            return self._ops(rest, results, first.contents)

        return self._either(
            first.failed, lambda: _failure(first.exception, first.contents, results), go_on
        )

    def _access(self, op: Op, place: int, contents: list[Tensor]) -> None:
        if op.primitive is Read:
            self._define(op.results, [contents[place]])
            return
        cells, value = map(self._get, op.operands)
        contents[place] = shaping.as_shape(value, self._types[place].shape)
        # The original handler stays, for an interrupt that comes between two pieces.
        bind(Write, cells, bind(StopGradient, value), **op.attrs)

    def _piece(self, ops: list[Op], made: list[Value], contents: Tensors) -> _Outcome:
        piece = Region()
        piece.ops, piece.results = ops, made

        def body() -> list[Tensor]:
            results = self._clone(regions.active_trace().region, piece, [])
            return _success([], [*map(staged, results)]).flat()

        handler = regions.traced(lambda error: _failure(error, [], made).flat(), [_EXCEPTION])
        flat = bind(Try, body=regions.traced(body), handler=handler)
        return self._outcome(flat, 0)._replace(contents=contents)

    def _clone(self, target: Region, region: Region, arguments: Sequence[Value]) -> list[Value]:
        start = len(target.ops)
        results = clone_into(target, region, arguments, self._renaming)
        copies = (inner for op in target.ops[start:] for inner in op.walk())
        pairs = zip(region.walk(), copies, strict=True)
        self._hidden.update([copy for op, copy in pairs if op in self._hidden])
        return results

    def _branch(self, op: Op, contents: Tensors) -> _Outcome:
        return self._either(
            self._get(op.operands[0]),
            lambda: self._region(op.attrs["then"], [], contents),
            lambda: self._region(op.attrs["otherwise"], [], contents),
        )

    def guarded(self, op: Op, contents: Tensors) -> _Outcome:
        first = self._region(op.attrs["body"], [], contents)
        return self._either(
            first.failed,
            lambda: self._region(op.attrs["handler"], [first.exception], first.contents),
            lambda: first,
        )

    def _loop(self, op: Op, contents: Tensors) -> _Outcome:
        condition, body = op.regions

        def step(done: Tensor, *flat: Tensor) -> list[Tensor]:
            carried = self._outcome(flat, len(self._fields))
            test = self._region(condition, carried.results, carried.contents)
            goes_on = test.results[0]  # False if the test failed.
            outcome = self._either(
                goes_on,
                lambda: self._region(body, carried.results, test.contents),
                lambda: test._replace(results=carried.results),
            )
            return [outcome.failed | ~goes_on, *outcome.flat()]

        start = _success(contents, [self._get(value) for value in op.operands]).flat()
        carried = [BOOL, BOOL, _EXCEPTION, *self._types, *(value.type for value in op.results)]
        flat = regions.repeat(lambda done, *_: ~done, step, [convert(False), *start], carried)
        return self._outcome(flat[1:], len(self._fields))
