"""The vectorising pass: applies a region that was traced for one row to a whole batch of rows.

Each op is bound again, eagerly or in the current trace and in sight of the open tapes: as it is if
its operands are the same for all rows, and else by its primitive's `batch` rule. An op without a
rule gets a loop of its own, and so do all the ops with effects together.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.row_loops import RowShape, stack_rows
from headrace._src.autodiff.steps import is_variable
from headrace._src.control import regions
from headrace._src.core import services, shapes
from headrace._src.ir.nodes import Effect, Op, Region, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import If, While
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.layout import Constant, Dimension, Room
from headrace._src.prims.markers import StopGradient, WithGradient
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, replay, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of
from headrace._src.tensor.trace import Trace, current


class CannotVectorize(Exception):
    """Only one loop over the rows can run this region, as when their shapes may differ."""


class Rows(NamedTuple):
    """A value of the region for all rows. If it `varies`, they lie along its first axis."""

    tensor: Tensor
    varies: bool

    @property
    def row_type(self) -> TensorType:
        whole = self.tensor._type
        return whole.with_shape(whole.dims[1:]) if self.varies else whole


Known = dict[Value, Rows]


class Batcher(Emitter):
    """The `emit` of one op's `batch` rule."""

    move_axis = staticmethod(shaping.move_axis)

    def __init__(self, count: Dim, operands: Iterable[Rows]) -> None:
        self.count = count
        self._varying = [x.tensor for x in operands if x.varies]

    def varies(self, *operands: Tensor) -> bool:
        return any(x is varying for x in operands for varying in self._varying)

    def stacked(self, x: Tensor) -> Tensor:
        return _stacked(Rows(x, self.varies(x)), self.count)

    def row_rank(self, x: Tensor) -> int:
        return shaping.rank_of(x) - self.varies(x)

    def aligned(self, x: Tensor, row_rank: int) -> Tensor:
        if not self.varies(x) or self.row_rank(x) >= row_rank:
            return x
        count, *dims = dims_of(x)
        return shaping.reshape(x, [count, *[1] * (row_rank - len(dims)), *dims])


def _stacked(x: Rows, count: Dim) -> Tensor:
    if x.varies:
        return x.tensor
    if x.tensor._value.shape is None or is_variable(x.tensor._type):
        raise CannotVectorize
    return shaping.broadcast(x.tensor, [count, *dims_of(x.tensor)])


def _has_effects(op: Op) -> bool:
    """Whether it must run once for each row, in their order, even if its operands do not vary."""
    return any(
        each.primitive.effects_of(each) & ~(Effect.RAISES | Effect.READS)
        for each in op.walk()
        if each.primitive is not Room
    )


def _ordered_ops(region: Region) -> list[Op]:
    """The ops with effects, those that read what these may write, and all that they need."""
    writers = [each for op in region.ops if _has_effects(op) for each in op.walk()]
    written = {op.operands[0].type.dtype for op in writers if op.primitive is Write}
    writes_anything = any(
        op.primitive is not Write and op.primitive.effects_of(op) & (Effect.WRITES | Effect.HOST)
        for op in writers
    )

    def is_affected(op: Op) -> bool:
        if op.primitive is Read:
            return writes_anything or op.operands[0].type.dtype in written
        return bool(writers and op.primitive.effects_of(op) & Effect.READS)

    needed: set[Value] = set()
    found = []
    for op in reversed(region.ops if writers else ()):
        if op.primitive is Constant:
            continue
        if (
            _has_effects(op)
            or any(map(is_affected, op.walk()))
            or not needed.isdisjoint(op.results)
        ):
            needed.update(op.inputs())
            found.append(op)
    return found[::-1]


class _Pass:
    def __init__(self, count: Dim, known: Known) -> None:
        self.count, self.known = count, known

    def rows_of(self, value: Value) -> Rows:
        return self.known[value] if value in self.known else Rows(staged(value), False)

    def run(self, region: Region, arguments: Sequence[Rows]) -> list[Rows]:
        self.known.update(zip(region.parameters, arguments, strict=True))
        for op in region.ops:
            if op.primitive is Constant:
                self._apply(op)
        ordered = _ordered_ops(region)
        done = set(ordered)
        rest = [op for op in region.ops if op not in done and op.primitive is not Constant]
        rest = [op for op in rest if not op.primitive.is_note]  # Notes describe one row.
        if ordered:
            if current.trace is None:  # What it did could not be taken back.
                raise CannotVectorize
            used = {*region.results, *(value for op in rest for value in op.inputs())}
            kept = [value for op in ordered for value in op.results if value in used]
            self.known.update(zip(kept, self._in_a_loop(ordered, kept), strict=True))
        for op in rest:
            self._apply(op)
        return [self.rows_of(value) for value in region.results]

    def _apply(self, op: Op) -> None:
        trace = current.trace
        if trace is None:
            results = self._results(op)
        else:
            before, trace.site = trace.site, op.site if op.site.line else trace.site
            try:
                results = self._results(op)
            finally:
                trace.site = before
        self.known.update(zip(op.results, results, strict=True))

    def _results(self, op: Op) -> Sequence[Rows]:
        if op.primitive is Constant:
            if current.trace is not None:
                current.trace.mark_literal(op.attrs["value"])
            return [Rows(Tensor(op.attrs["value"], op.results[0].type.dtype), False)]
        inputs = [self.rows_of(value) for value in op.inputs()]
        if not any(x.varies for x in inputs):
            return [Rows(x, False) for x in _rebound([op], op.results, self._shared([op]))]
        if any(value.shape is None for value in (*op.operands, *op.results)):
            raise CannotVectorize
        if op.primitive is Dimension:
            return [Rows(dim_tensor(dims_of(inputs[0].tensor)[op.attrs["axis"] + 1]), False)]
        found = self._by_rule(op, inputs[: len(op.operands)])
        return self._in_a_loop([op], op.results) if found is None else found

    def _by_rule(self, op: Op, operands: list[Rows]) -> Sequence[Rows] | None:
        primitive: Any = op.primitive
        if primitive is StopGradient:
            return [Rows(bind(StopGradient, operands[0].tensor), True)]
        if primitive is WithGradient:
            return self._with_gradient(op, operands)
        if primitive is If or primitive is While:
            if current.trace is None:
                raise CannotVectorize
            return self._branch(op, *operands) if primitive is If else self._loop(op, operands)
        if primitive.batch is not None:
            # New boxes, by which the rule's `emit` tells the operands apart.
            operands = [x._replace(tensor=x.tensor.__copy__()) for x in operands]
            emit = Batcher(self.count, operands)
            found = primitive.batch(emit, *(x.tensor for x in operands), **op.attrs)
            if found is not NotImplemented:
                return [Rows(x, True) for x in (found if primitive.multiple_results else [found])]
        if isinstance(primitive, Decomposable):
            return _Pass(self.count, {}).run(services.decompositions().traced(op), operands)
        return None

    def _shared(self, ops: Sequence[Op]) -> dict[Value, Tensor]:
        made = {value for op in ops for value in op.results}
        return {v: self.rows_of(v).tensor for op in ops for v in op.inputs() if v not in made}

    def _type_of(self, row: TensorType) -> TensorType:
        if row.shape is None or is_variable(row):
            raise CannotVectorize
        return row.with_shape([self.count if type(self.count) is int else None, *row.shape])

    def _in_a_loop(self, ops: Sequence[Op], results: Sequence[Value]) -> list[Rows]:
        """Runs the ops for one row after another, and stacks these of their results."""
        if not all(shapes.is_static(value.shape) for value in results):
            raise CannotVectorize
        if any(is_variable(value.type) for value in results):
            raise CannotVectorize
        inputs = self._shared(ops)

        def one_row(place: Dim) -> list[Tensor]:
            rows = {
                v: shaping.as_shape(shaping.row(x, place), v.shape) if self.rows_of(v).varies else x
                for v, x in inputs.items()
            }
            return _rebound(ops, results, rows)

        rows = [RowShape(value.shape, value.type.dtype) for value in results]
        return [Rows(stack, True) for stack in stack_rows(one_row, self.count, rows)]

    def _traced(self, region: Region, varying: Sequence[bool]) -> tuple[Region, list[Rows]]:
        """A region for all rows, whose results are yet to be set."""
        types = [p.type for p in region.parameters]
        whole = Region([self._type_of(t) if v else t for t, v in zip(types, varying, strict=True)])
        with regions.active_trace().inside(whole):
            arguments = list(map(Rows, map(staged, whole.parameters), varying))
            return whole, _Pass(self.count, dict(self.known)).run(region, arguments)

    def _fitted(
        self, found: Sequence[Rows], like: Sequence[Value], varying: Sequence[bool]
    ) -> list[Tensor]:
        return [
            shaping.as_shape(_stacked(x, self.count), self._type_of(value.type).shape)
            if varies
            else shaping.as_shape(x.tensor, value.shape)
            for x, value, varies in zip(found, like, varying, strict=True)
        ]

    def _finish(
        self, whole: Region, found: Sequence[Rows], op: Op, varying: Sequence[bool]
    ) -> Region:
        with regions.active_trace().inside(whole):
            whole.results = [value_of(x) for x in self._fitted(found, op.results, varying)]
        return whole

    def _branch(self, op: Op, condition: Rows) -> list[Rows] | None:
        if condition.varies:
            return None
        paths = [self._traced(region, ()) for region in op.regions]
        varying = [a.varies or b.varies for a, b in zip(paths[0][1], paths[1][1], strict=True)]
        then, otherwise = (self._finish(*path, op, varying) for path in paths)
        return list(map(Rows, bind(If, condition.tensor, then=then, otherwise=otherwise), varying))

    def _loop(self, op: Op, start: list[Rows]) -> list[Rows] | None:
        """For a loop that all rows leave together."""
        varying, before = [x.varies for x in start], None
        while varying != before:
            body, found = self._traced(op.attrs["body"], varying)
            varying, before = [a or x.varies for a, x in zip(varying, found, strict=True)], varying
        condition, (goes_on,) = self._traced(op.attrs["condition"], varying)
        if goes_on.varies:
            return None
        with regions.active_trace().inside(condition):
            condition.results = [value_of(goes_on.tensor)]
        body, first = (
            self._finish(body, found, op, varying),
            self._fitted(start, op.results, varying),
        )
        return list(map(Rows, bind(While, *first, condition=condition, body=body), varying))

    def _with_gradient(self, op: Op, operands: list[Rows]) -> list[Rows]:
        """A gradient rule is written for one row too, and is vectorised when it is needed."""
        size, rule = op.attrs["count"], op.attrs["rule"].item
        varying = [x.varies for x in operands[size:]]

        def gradient(
            upstream: Sequence[Any], results: Sequence[Tensor], others: Sequence[Tensor]
        ) -> Any:
            def for_one_row(*given: Tensor) -> list[Any]:
                seeds = iter(given[size + len(others) :])
                own = [None if x is None else next(seeds) for x in upstream]
                parts = rule(own, given[:size], given[size : size + len(others)])
                parts = [part() if callable(part) else part for part in parts]
                return [*parts, *[None] * (len(others) - len(parts))]

            rows = [Rows(x, True) for x in results] + list(map(Rows, others, varying))
            rows += [Rows(x, True) for x in upstream if x is not None]
            wanted = [RowShape.of_cotangent(x) for x in others]
            wanted = [x._replace(dims=x.dims[v:]) for x, v in zip(wanted, varying, strict=True)]
            function = RowFunction(for_one_row, [x.row_type for x in rows], wanted)
            found = function(rows, dims_of(results[0])[0])
            return [
                part if varies or part is None else bind(Reduce, part, axes=(0,), kind="sum")
                for part, varies in zip(found, varying, strict=False)
            ]

        tensors = [
            *(_stacked(x, self.count) for x in operands[:size]),
            *(x.tensor for x in operands[size:]),
        ]
        marked = bind(WithGradient, *tensors, **op.attrs | {"rule": Opaque(gradient)})
        return [Rows(x, True) for x in marked]


def _rebound(
    ops: Sequence[Op], results: Sequence[Value], inputs: dict[Value, Tensor]
) -> list[Tensor]:
    """Binds the ops as they are, on other inputs."""
    if current.trace is not None:
        region = Region()
        region.ops, region.results = list(ops), list(results)
        return replay(region, [], inputs)
    (op,) = ops
    if op.regions:
        raise CannotVectorize
    found = bind(op.primitive, *(inputs[value] for value in op.operands), **op.attrs)
    return found if op.primitive.multiple_results else [found]


def vectorized(region: Region, arguments: Sequence[Rows], count: Dim) -> list[Tensor]:
    """The region's results for `count` rows, stacked. If it raises CannotVectorize, it has left
    nothing in the trace, and has changed no state."""

    def run() -> list[Tensor]:
        return [_stacked(x, count) for x in _Pass(count, {}).run(region, arguments)]

    return run() if current.trace is None else replay(regions.traced(run), [])


class RowFunction:
    """A function of one row, traced once, for any number of batches.

    It gives a tensor, IndexedSlices or None for each of `rows`.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        types: Sequence[TensorType],
        rows: Sequence[RowShape],
    ) -> None:
        self._function, self._rows = function, rows
        self._present: list[bool] = []
        self._captures: list[Rows] = []
        self._region: Region | None = None
        if current.trace is not None:
            self._region = regions.traced(self._tensors, types)
            return
        trace = Trace("one row", types)
        # It may be Python that works only eagerly. If not, the loop raises the error again.
        with contextlib.suppress(Exception), trace.active():
            given = map(staged, trace.function.parameters[:])
            trace.function.results = [value_of(x) for x in self._tensors(*given)]
            self._region = trace.function
            self._captures = [Rows(Tensor(*capture), False) for capture in trace.captures]

    def _tensors(self, *given: Tensor) -> list[Tensor]:
        found = self._function(*given)
        self._present = [x is not None for x in found]
        return [convert(x) for x in found if x is not None]

    def _with_nones(self, tensors: Sequence[Tensor]) -> list[Any]:
        remaining = iter(tensors)
        return [next(remaining) if is_there else None for is_there in self._present]

    def __call__(self, arguments: Sequence[Rows], count: Dim) -> list[Any]:
        region = self._region
        if region is not None:
            with contextlib.suppress(CannotVectorize):
                return self._with_nones(vectorized(region, [*arguments, *self._captures], count))

        def one_row(place: Dim) -> Sequence[Any]:
            given = [shaping.row(x.tensor, place) if x.varies else x.tensor for x in arguments]
            if region is None or current.trace is None:
                return self._function(*given)
            return self._with_nones(replay(region, given))

        return stack_rows(one_row, count, self._rows)
