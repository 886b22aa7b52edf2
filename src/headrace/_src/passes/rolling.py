"""Turns the many iterations of a Python loop back into one loop, which compiles in no time.

A value that later ops take from every iteration becomes a row of one tensor, where a second such
loop, the gradient's say, finds it by its counter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes
from headrace._src.ir.clone import append_like, clone_attrs
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.ir.types import INDEX
from headrace._src.passes.repeats import Run, Runs, has_static_starts, inputs_of
from headrace._src.prims.arithmetic import Add, Less, Multiply
from headrace._src.prims.control import While
from headrace._src.prims.layout import AsShape, Concat, Constant, Reshape, Room
from headrace._src.prims.slicing import Slice, UpdateSlice

# Shorter code is left as it is, since ops fuse across its iterations.
_FEWEST_OPS_SAVED = 200
# Like layers share their kernels anyway, and copying larger tensors to a stack would slow each run.
# More iterations than a model has layers are a sequence's steps, which may need a kernel each.
_LARGEST_ROW, _MOST_LAYERS = 1 << 15, 100
_FARTHEST_CARRY = 4  # Iterations.
_MOST_TRIES = 40  # Each failed one has cost a walk over its run.


class _Irregular(Exception):
    pass


class _Row(NamedTuple):
    stack: Value
    number: int


def is_long(region: Region) -> bool:
    inner = (inner for op in region.ops for inner in op.regions)
    return len(region.ops) > _FEWEST_OPS_SAVED or any(map(is_long, inner))


def roll_loops(region: Region) -> bool:
    """Returns whether it changed anything."""
    changed = False
    for op in region.ops:
        for inner in op.regions:
            changed |= roll_loops(inner)
    return (len(region.ops) > _FEWEST_OPS_SAVED and _Roller(region).roll()) or changed


def _emit(
    region: Region, like: Op, primitive: AnyPrimitive, *operands: Value, **attrs: Any
) -> Value:
    return region.add(primitive, operands, attrs, like.site)[0]


def _row(region: Region, like: Op, stack: Value, number: Value | int) -> Value:
    shape = stack.shape[1:]
    first, dynamic = (number, []) if isinstance(number, int) else (None, [number])
    block = {"starts": (first, *[0] * len(shape)), "steps": (1,) * len(stack.shape)}
    row = _emit(region, like, Slice, stack, *dynamic, **block, sizes=(1, *shape))
    return _emit(region, like, Reshape, row, shape=shape)


def _can_stack(value: Value, count: int) -> bool:
    size = shapes.static_size(value.shape)
    if size is None or value.type.dtype.is_handle:
        return False
    return size <= _LARGEST_ROW or count > _MOST_LAYERS


class _Roller:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.constants = [op for op in region.ops if op.primitive is Constant]
        self.ops = [op for op in region.ops if op.primitive is not Constant]
        self.inputs = [inputs_of(op) for op in self.ops]
        self.last_use = {value: n for n, inputs in enumerate(self.inputs) for value in inputs}
        self.last_use.update(dict.fromkeys(region.results, len(self.ops)))
        self.origins = {
            value: (n, place)
            for n, op in enumerate(self.ops)
            for place, value in enumerate(op.results)
        }
        self.rows: dict[Value, _Row] = {}

    def roll(self) -> bool:
        runs, place, tries = Runs(self.ops), 0, _MOST_TRIES
        before, self.region.ops = self.region.ops, self.constants
        changed = False
        while place < len(self.ops):
            for run in runs.starting_at(place, _FEWEST_OPS_SAVED) if tries > 0 else ():
                mark = len(self.region.ops)
                try:
                    _Loop(self, run).emit()
                except _Irregular:
                    del self.region.ops[mark:]
                    tries -= 1
                    continue
                place, changed = place + run.period * run.repeats, True
                break
            else:
                self.region.ops.append(self.ops[place])
                place += 1
        if not changed:
            self.region.ops = before
        return changed


class _Loop:
    """One run as a `while`. A *series* is what one input of its body is in each iteration."""

    def __init__(self, roller: _Roller, run: Run) -> None:
        self.roller, self.run, self.outside = roller, run, roller.region
        self.first = roller.ops[run.start]
        self.end = run.start + run.period * run.repeats
        self.body = Region([INDEX])
        self.counter = self.body.parameters[0]
        self.initial = [self._constant(np.int64(0))]
        self.following: list[Any] = [None]  # For each carried value: a Value, or an origin.
        self.made: dict[tuple[int, int], Value] = {}  # By the origin in the first iteration.
        # Never a stack's row: while such a view lives, each update copies the whole stack.
        self.carried: dict[tuple[int, int], Value] = {}
        self.served: dict[tuple[Value, ...], Value] = {}
        self.afterwards: list[tuple[Value, int, int | None]] = []  # Old, carried place, row.

    def _constant(self, array: Any) -> Value:
        return _emit(self.outside, self.first, Constant, value=np.asarray(array))

    def _carry(self, initial: Value, following: Any) -> Value:
        self.initial.append(initial)
        self.following.append(following)
        return self.body.add_parameter(initial.type)

    def _counted(self, numbers: Sequence[int]) -> Value:
        step = numbers[1] - numbers[0]
        if any(b - a != step for a, b in zip(numbers, numbers[1:], strict=False)):
            table = self._constant(np.array(numbers, np.int64))
            return _row(self.body, self.first, table, self.counter)
        scaled = _emit(
            self.body, self.first, Multiply, self.counter, self._constant(np.int64(step))
        )
        return _emit(self.body, self.first, Add, scaled, self._constant(np.int64(numbers[0])))

    def _serve(self, series: tuple[Value, ...]) -> Value:
        if series not in self.served:
            origin = self.roller.origins.get(series[-1])
            is_inside = origin is not None and origin[0] >= self.run.start
            self.served[series] = (
                self._from_inside(series) if is_inside else self._from_outside(series)
            )
        return self.served[series]

    def _from_inside(self, series: tuple[Value, ...]) -> Value:
        (start, period, repeats), origins = self.run, self.roller.origins
        number, place = origins[series[-1]]
        age, origin = (
            repeats - 1 - (number - start) // period,
            (start + (number - start) % period, place),
        )
        expected = [(origin[0] + n * period, place) for n in range(repeats - age)]
        if age > _FARTHEST_CARRY or [origins.get(value) for value in series[age:]] != expected:
            raise _Irregular
        if any(origins.get(value, (-1,))[0] >= start for value in series[:age]):
            raise _Irregular
        result: Any = origin if age else self.made[origin]
        for value in reversed(series[:age]):
            result = self._carry(value, result)
        return result

    def _from_outside(self, series: tuple[Value, ...]) -> Value:
        if any(self.roller.origins.get(value, (-1,))[0] >= self.run.start for value in series):
            raise _Irregular
        if len(set(series)) == 1:
            return series[0]
        if not _can_stack(series[0], len(series)):
            raise _Irregular
        rows = [self.roller.rows.get(value) for value in series]
        if all(row and row.stack is rows[0].stack for row in rows):  # type: ignore[union-attr]
            place = self._counted([row.number for row in rows if row])
            return _row(self.body, self.first, rows[0].stack, place)  # type: ignore[union-attr]
        if all(value.op and value.op.primitive is Constant for value in series):
            stack = self._constant(np.stack([v.op.attrs["value"] for v in series if v.op]))
        else:
            shape = (1, *series[0].shape)
            parts = [_emit(self.outside, self.first, Reshape, v, shape=shape) for v in series]
            stack = _emit(self.outside, self.first, Concat, *parts, axis=0)
        return _row(self.body, self.first, stack, self.counter)

    def _copy(self, number: int) -> None:
        places = range(number, self.end, self.run.period)
        op, inputs = self.roller.ops[number], self.roller.inputs[number]
        served = [
            self._serve(s) for s in zip(*(self.roller.inputs[n] for n in places), strict=True)
        ]
        operands, count = served[: len(op.operands)], len(op.operands)
        attrs = clone_attrs(op, dict(zip(inputs[count:], served[count:], strict=True)))
        if has_static_starts(op):
            axes = list(zip(*(self.roller.ops[n].attrs["starts"] for n in places), strict=True))
            attrs["starts"] = tuple(axis[0] if len(set(axis)) == 1 else None for axis in axes)
            operands += [self._counted(axis) for axis in axes if len(set(axis)) > 1]
        for place, result in enumerate(append_like(self.body, op, operands, attrs)):
            series = [self.roller.ops[n].results[place] for n in places]
            self.made[number, place] = self._kept(op, result, series)
            self.carried[number, place] = result

    def _kept(self, op: Op, result: Value, series: Sequence[Value]) -> Value:
        """Carries `result` out of the loop, if later ops use any of its series."""
        used = [n for n, v in enumerate(series) if self.roller.last_use.get(v, 0) >= self.end]
        if not used:
            return result
        if len(series) - used[0] <= _FARTHEST_CARRY:
            carried = result
            for value in reversed(series[used[0] :]):
                carried = self._carry_out(carried, value)
            return result
        if not _can_stack(result, len(series)):
            raise _Irregular
        shape = (len(series), *result.shape)
        room = _emit(self.outside, op, Room, shape=shape, dtype=result.type.dtype)
        stack, row = (
            self._carry(room, None),
            _emit(self.body, op, Reshape, result, shape=(1, *shape[1:])),
        )
        block = {"starts": (None, *[0] * len(result.shape)), "steps": (1,) * len(shape)}
        stack = self.following[-1] = _emit(
            self.body, op, UpdateSlice, stack, row, self.counter, **block
        )
        self.afterwards += [(series[n], len(self.initial) - 1, n) for n in used]
        return _row(self.body, op, stack, self.counter)

    def _carry_out(self, value: Value, old: Value) -> Value:
        """Gives what `value` was an iteration earlier."""
        if value not in self.following:
            self._carry(self._placeholder(value), value)
        place = self.following.index(value)
        self.afterwards.append((old, place, None))
        return self.body.parameters[place]

    def _placeholder(self, like: Value) -> Value:
        if like.shape is None:
            raise _Irregular
        shape = tuple(dim or 0 for dim in like.shape)
        room = _emit(self.outside, self.first, Room, shape=shape, dtype=like.type.dtype)
        return _emit(self.outside, self.first, AsShape, room, shape=like.shape)

    def emit(self) -> None:
        """Appends the loop to the region, and ops that define the old values still in use."""
        for number in range(self.run.start, self.run.start + self.run.period):
            self._copy(number)
        self.following[0] = _emit(
            self.body, self.first, Add, self.counter, self._constant(np.int64(1))
        )
        self.body.results = [self.carried.get(item, item) for item in self.following]
        test = Region([value.type for value in self.initial])
        limit = self._constant(np.int64(self.run.repeats))
        test.results = [_emit(test, self.first, Less, test.parameters[0], limit)]
        attrs = {"condition": test, "body": self.body}
        results = self.outside.add(While, self.initial, attrs, self.first.site)
        for old, place, row in self.afterwards:
            if row is None:
                _emit(self.outside, self.first, AsShape, results[place], shape=old.shape)
            else:
                _row(self.outside, self.first, results[place], row)
                self.roller.rows[old] = _Row(results[place], row)
            old.op = self.outside.ops[-1]
            old.op.results = [old]
