"""Computes attention a block of scores at a time, so that its score matrix is never held.

The products that use the scores become loops over blocks of the batch, the heads and the queries.
The gradient's loop computes the scores again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import INDEX
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.passes.editing import Builder, rewrite, users_in
from headrace._src.passes.scores import Scores, makes_scores, tensors_of
from headrace._src.passes.symbolic_dims import DryRun, SymbolicDims
from headrace._src.prims import dims
from headrace._src.prims.arithmetic import Add, FloorDivide, FloorMod, Less, Multiply
from headrace._src.prims.control import While
from headrace._src.prims.layout import Broadcast, Dimension, Reshape, Room
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.slicing import Slice, UpdateSlice


def block_attention(functions: Sequence[Function], dry_run: DryRun) -> None:
    for function in functions:
        if any(map(makes_scores, function.walk())):
            symbols = SymbolicDims(function, dry_run)
            remove_dead_code(function)
            _block(function, symbols)


def _block(function: Function, symbols: SymbolicDims) -> None:
    users, seen = users_in(function), set[Op]()
    places: dict[Op | None, int] = {op: place for place, op in enumerate(function.walk())}
    loops: dict[Op, _Loop] = {}
    dropped: dict[Op, Scores] = {}
    for seed in filter(makes_scores, function.walk()):
        if seed in seen:
            continue
        scores = Scores(seed, users)
        is_apart = seen.isdisjoint(scores.ops | scores.ends)
        seen |= scores.ops | scores.ends
        if not is_apart or not scores.is_attention(symbols) or not scores.block_sizes():
            continue
        dropped.update(dict.fromkeys(scores.ops | scores.measures, scores))
        loop = None
        for end in sorted(scores.ends, key=places.__getitem__):
            # It shares the loop of those before it if its inputs are ready by then.
            inside, inputs = _parts(scores, end, symbols)
            if loop is None or any(places.get(x.op, -1) >= places[loop.ends[0]] for x in inputs):
                loop = _Loop(scores)
            loop.ends.append(end)
            loop.inside |= inside
            loops[end] = loop
    results: dict[Value, Value] = {}

    def replace(build: Builder, op: Op) -> Sequence[Value] | None:
        if op in loops:
            if op is loops[op].ends[0]:
                loops[op].emit(build, results)
            return [results[op.results[0]]]
        if op in dropped and op.primitive is Dimension:
            results[op.results[0]] = _leading_dims(build, dropped[op])[op.attrs["axis"]]
            return [results[op.results[0]]]
        return op.results if op in dropped else None

    if rewrite(function, replace):
        remove_dead_code(function)


def _parts(scores: Scores, end: Op, symbols: SymbolicDims) -> tuple[set[Value], set[Value]]:
    """The values that a product's loop computes, and those that it reads."""
    inside, inputs, pending = set[Value](), set[Value](), list(end.operands)
    while pending:
        value = pending.pop()
        if value.op is None or not scores.is_made_inside(value, symbols):
            inputs.add(value)
        elif value not in inside:
            inside.add(value)
            pending += tensors_of(value.op)
    return inside, inputs


def _leading_dims(build: Builder, scores: Scores) -> list[Any]:
    assert scores.first.op is not None
    if scores.shape[0] is not None:
        return list(scores.shape[:-2])
    x = next(value for value in scores.first.op.operands if value.shape[0] is None)
    return [build(Dimension, x, axis=0), *scores.shape[1:-2]]


class _Loop:
    """One loop for some of the products that end a set of scores."""

    def __init__(self, scores: Scores) -> None:
        self.scores, self.sizes = scores, scores.block_sizes()
        self.ends: list[Op] = []
        self.inside: set[Value] = set()

    def _is_summed(self, end: Op) -> bool:
        """Whether its inner dimension is the queries, which are split."""
        return (
            len(self.sizes) > self.scores.leading
            and end.attrs["transpose_a"]
            and self.sizes[-1] < self.scores.shape[-2]
        )

    def emit(self, before: Builder, results: dict[Value, Value]) -> None:
        """`results` has the new values of the ends so far, and gets those of these."""
        leading, shape = _leading_dims(before, self.scores), self.scores.shape
        counts = [(dim or 1) // size for dim, size in zip(shape, self.sizes, strict=False)]
        count = before.constant(math.prod(counts), dtypes.int64)
        if shape[0] is None:
            count = before(Multiply, count, leading[0])
        start = [before.constant(0, dtypes.int64)]
        for end in self.ends:
            dtype, (static, sizes) = (
                end.results[0].type.dtype,
                dims.split([*leading, *end.results[0].shape[-2:]]),
            )
            if self._is_summed(end):
                start.append(before(Broadcast, before.constant(0, dtype), *sizes, shape=static))
            else:
                start.append(before(Room, *sizes, shape=static, dtype=dtype))
        types = [INDEX, *(end.results[0].type for end in self.ends)]
        condition, body = Region(types), Region(types)
        condition.results = [Builder(condition, self.ends[0])(Less, condition.parameters[0], count)]
        self._body, self._results, self._blocks = body, results, dict[Any, Value]()
        self._step(Builder(body, self.ends[0]), counts)
        finals = before(While, *start, condition=condition, body=body)[1:]
        results.update(zip((end.results[0] for end in self.ends), finals, strict=True))

    def _step(self, build: Builder, counts: list[int]) -> None:
        def number(value: int) -> Value:
            return build.constant(value, dtypes.int64)

        rest, *buffers = self._body.parameters
        self._body.results = [build(Add, rest, number(1))]
        self._starts: list[Value] = []
        for axis, (count, size) in reversed(list(enumerate(zip(counts, self.sizes, strict=True)))):
            place = build(FloorMod, rest, number(count)) if axis else rest
            rest = build(FloorDivide, rest, number(count)) if axis else rest
            self._starts.insert(0, build(Multiply, place, number(size)))
        for end, buffer in zip(self.ends, buffers, strict=True):
            block = self._copy(end)
            axes = self.scores.leading if end.attrs["transpose_a"] else len(self.sizes)
            if self._is_summed(end):
                block = build(Add, self._slice(build, buffer, axes, 0), block)
            rank = len(buffer.shape)
            starts = (*[None] * axes, *[0] * (rank - axes))
            self._body.results.append(
                build(
                    UpdateSlice,
                    buffer,
                    block,
                    *self._starts[:axes],
                    starts=starts,
                    steps=(1,) * rank,
                )
            )

    def _slice(self, build: Builder, x: Value, axes: int, missing: int) -> Value:
        """The block of `x` along the first `axes`, of which it lacks some, or is broadcast."""
        starts: list[Any] = [0] * len(x.shape)
        sizes = list(x.shape)
        for axis in range(missing, axes):
            if sizes[axis - missing] not in (1, self.sizes[axis]):
                starts[axis - missing], sizes[axis - missing] = self._starts[axis], self.sizes[axis]
        static, dynamic = dims.split(starts)
        if not dynamic:
            return x
        block: Value = build(
            Slice, x, *dynamic, starts=static, sizes=tuple(sizes), steps=(1,) * len(sizes)
        )
        return block

    def _copy(self, op: Op) -> Value:
        """The op for one block, after the ops that it needs."""
        build, shape, operands = Builder(self._body, op), op.results[0].shape, []
        for place, x in enumerate(tensors_of(op)):
            axes, missing = len(self.sizes), len(shape) - len(x.shape)
            if op.primitive is Matmul and place == 1 and not op.attrs["transpose_a"]:
                axes = self.scores.leading  # It has keys, and no queries.
            if x.op and x in self.inside:
                key: Any = x
                self._blocks[key] = self._blocks.get(key) or self._copy(x.op)
            else:
                key, given = (x, axes, missing), self._results.get(x, x)
                self._blocks[key] = self._blocks.get(key) or self._slice(
                    build, given, axes, missing
                )
            operands.append(self._blocks[key])
        attrs = dict(op.attrs)
        if op.primitive in (Reshape, Broadcast):
            attrs["shape"] = (*self.sizes, *shape[len(self.sizes) :])
        result: Value = build(op.primitive, *operands, **attrs)
        return result
