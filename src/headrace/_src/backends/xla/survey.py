"""Which ops a device can run, and what a launch of them takes from the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._src.backends.xla import rules
from headrace._src.backends.xla.bookkeeping import (
    Carriers,
    ancestry,
    carried_by,
    follows_from_shapes,
    is_bookkeeping,
)
from headrace._src.core import devices, dtypes, shapes
from headrace._src.ir import types
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import contents_of, role_of
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import Call, Check, HostCall, If, Notice, PyFunction, Try, While
from headrace._src.prims.layout import AsShape, Constant, Dimension
from headrace._src.prims.pipelines import Next, Start
from headrace._src.prims.replicas import COLLECTIVES, ReplicaNumber, RunReplicas

SIZE_FROM_DATA = "the size of its result depends on data"
_NOT_SENT = "no `tf.device` sends it elsewhere"


class Obstacle(Exception):
    """An op has to run on the host."""

    def __init__(self, op: Op, reason: str) -> None:
        self.op, self.reason = op, reason

    def described(self) -> str:
        site = self.op.site
        line = f", at {site.quote().strip()}" if site.line else ""
        return f"`{site.op or self.op.primitive}`, as {self.reason}{line}"


def is_dense(op: Op) -> bool:
    """Whether it computes on more than scalars and shapes."""
    if op.regions or op.primitive in (Check, Next, Dimension) or op.primitive.cost == 0:
        return False
    if all(value.shape == () for value in (*op.operands, *op.results)):
        return False
    return not op.results or not follows_from_shapes(op.results[0])


def device_for(op: Op, around: str) -> str | None:
    """Where the user wants an op without regions, or None if it may follow its neighbours."""
    asked = op.site.device or around
    if is_dense(op):
        return asked if devices.is_xla(asked) else devices.HOST
    if asked == devices.FEED:
        return devices.HOST
    if op.primitive in (Read, Write) or (op.primitive is Next and devices.is_xla(asked)):
        return asked or None
    return None


def _problem_with(values: Iterable[Value]) -> str | None:
    for value in values:
        if value.type.dtype is dtypes.string:
            return "it works on strings"
        if value.type.dtype.is_handle:
            return "it works on a dataset, a table or another object of the host"
        if value.shape is None:
            return "a rank is unknown"
    return None


class Survey:
    """Looks at the ops of one launch, in order. It raises Obstacle at one that cannot be in it.

    A loop's launch may pull from iterators, and may have `exits`: branches that only the host can
    run, which it does by taking over the whole step.
    """

    def __init__(self, around: str, is_loop: bool = False, is_replicated: bool = False) -> None:
        self._around, self._is_loop, self._is_replicated = around, is_loop, is_replicated
        self.device: str | None = None
        self.defined: set[Value] = set()
        self.apart: set[Value] = set()  # The inputs of which each replica has its own.
        # Dictionaries, for their order.
        self.used: dict[Value, None] = {}
        self._shaping: dict[Value, None] = {}  # Sizes, and conditions that decide a shape.
        self.variables: dict[Value, None] = {}
        self.written: dict[Value, None] = {}
        self.pulls: dict[Op, None] = {}
        self.notices: dict[Op, None] = {}
        self._carriers: Carriers = {}  # Of inner loops.
        self.exits: dict[Region, Obstacle | None] = {}
        # Whether it changes a small part of a Variable, or of what a loop carries.
        self.updates_in_place = False

    @property
    def inputs(self) -> list[Value]:
        return [value for value in self.used if self._is_given(value)]

    @functools.cached_property
    def bookkeeping(self) -> dict[Value, None]:
        """All that must be known while compiling. Ask only once every op has been added."""
        return dict.fromkeys(ancestry(self._shaping, self._carriers, self._is_given))

    @functools.cached_property
    def sizes(self) -> dict[Value, None]:
        """Those of them that the host gives."""
        return {x: None for x in self.bookkeeping if self._is_given(x) and x in self.used}

    def _is_given(self, value: Value) -> bool:
        return value not in self.defined and not (value.op and value.op.primitive is Constant)

    def add(self, op: Op) -> None:
        """If it raises, nothing has changed."""
        if op.regions:
            self._atomically(self._add, op, 0)
        else:
            self._add(op, 0)

    def add_loop(self, op: Op) -> None:
        self._require_plain(op, op.results)
        for region in op.regions:
            self._add_region(region, 0)

    def add_step(self, step: Region, argument_count: int) -> None:
        """The whole of one replica's step."""
        self.apart.update(step.parameters[:argument_count])
        for op in step.ops:
            self._add(op, 0)
        self.used.update(dict.fromkeys(step.results))
        if problem := _problem_with(step.results):
            raise Obstacle(step.ops[-1], problem)

    def _atomically(self, action: Callable[..., None], *arguments: Any) -> None:
        before = {k: v.copy() if isinstance(v, dict | set) else v for k, v in vars(self).items()}
        try:
            action(*arguments)
        except Obstacle:
            vars(self).update(before)
            raise

    def _require_plain(self, op: Op, values: Sequence[Value]) -> None:
        if problem := _problem_with(values):
            raise Obstacle(op, problem)

    def _add_region(self, region: Region, depth: int) -> None:
        self.defined.update(region.parameters)
        for op in region.ops:
            self._add(op, depth)
        self.used.update(dict.fromkeys(region.results))

    def _add(self, op: Op, depth: int) -> None:
        """`depth` counts the loops between the launch and the op."""
        if op.primitive in (If, While, Try):
            self._add_structured(op, depth)
            needed = op.operands
        else:
            needed = self._needed_by(op, depth)
            self._add_simple(op)
        self.used.update(dict.fromkeys(needed))
        self.defined.update(op.results)

    def _needed_by(self, op: Op, depth: int) -> list[Value]:
        primitive = op.primitive
        if primitive in (Check, Notice):
            return op.operands[:1]  # Only the host words an error.
        if primitive is Next and self._is_loop:
            if depth:
                raise Obstacle(op, "an inner loop pulls from the pipeline")
            self._require_plain(op, [v for v in op.results if v.type.dtype is not dtypes.string])
            if len(op.results) == 1 or any(value.shape is None for value in op.results):
                raise Obstacle(op, "its elements cannot be stacked")
            return []
        if primitive in (*COLLECTIVES, ReplicaNumber, RunReplicas):
            if not self._is_replicated or primitive is RunReplicas:
                raise Obstacle(op, "it involves other replicas")
            self._require_plain(op, op.operands)
            return op.operands
        if primitive in (Next, Start):
            raise Obstacle(op, "pipelines run on the host")
        if primitive in (HostCall, PyFunction):
            raise Obstacle(op, "it prints or runs Python")
        if primitive is Call:
            raise Obstacle(op, "it is recursive")
        if primitive in (Read, Write):
            cell = op.operands[0].type.dtype
            is_variable = role_of(cell) == types.VARIABLE and len(contents_of(cell)) == 1
            self._require_plain(op, [*op.operands[is_variable:], *op.results])
            if contents_of(cell)[0].shape is None:
                raise Obstacle(op, "a rank is unknown")
            return op.operands[1:]
        self._require_plain(op, [*op.operands, *op.results])
        if primitive is not Constant and not rules.has_rule(primitive):
            is_sized = all(shapes.is_static(value.shape) for value in op.results)
            is_sized |= not all(shapes.is_static(value.shape) for value in op.operands)
            raise Obstacle(op, "it has no rule for a device" if is_sized else SIZE_FROM_DATA)
        return op.operands

    def _add_simple(self, op: Op) -> None:
        sizes = rules.sizes_of(op)
        if not all(self._is_knowable(size) for size in sizes if size in self.defined):
            raise Obstacle(op, SIZE_FROM_DATA)
        wanted = device_for(op, self._around)
        if wanted == devices.HOST:
            is_input = op.site.device == devices.FEED
            raise Obstacle(op, "it feeds the step" if is_input else _NOT_SENT)
        if wanted and self.device not in (None, wanted):
            raise Obstacle(op, f"it is placed on {wanted}")
        self.device = self.device or wanted
        self._shaping.update(dict.fromkeys(sizes))
        if op.primitive in (Read, Write):
            self.variables[op.operands[0]] = None
        if op.primitive is Write:
            self.written[op.operands[0]] = None
        if op.primitive is Next:
            self.pulls[op] = None
        if op.primitive is Notice:
            self.notices[op] = None
        self.updates_in_place |= op.primitive.updates_in_place and self._is_state(op.operands[0])

    def _is_state(self, value: Value) -> bool:
        """Whether it may be the buffer of a Variable, or one that the launch's own loop carries."""
        pending, seen = [value], {value}
        for x in pending:
            op, place = (x.op, x.op.results.index(x)) if x.op else self._carriers.get(x, (None, 0))
            if x in self.defined if op is None else op.primitive is Read:
                return True
            if op is None:
                continue
            if op.primitive in (While, AsShape) or op.primitive.updates_in_place:
                earlier = {op.operands[place]}
            else:
                earlier = {region.results[place] for region in op.regions}
            pending += earlier - seen
            seen |= earlier
        return False

    def _is_knowable(self, value: Value) -> bool:
        return is_bookkeeping(value, self._carriers, self._shaping)

    def _add_structured(self, op: Op, depth: int) -> None:
        self._require_plain(op, op.results)
        first, second = op.regions
        maker = op.operands[0].op if op.primitive is If else None
        is_shaping = op.primitive is If and not all(shapes.is_static(x.shape) for x in op.results)
        if is_shaping and depth and op.operands[0] in self.defined:
            self._shaping.update(dict.fromkeys(filter(self._is_knowable, op.operands)))
        if op.primitive is While:
            self._carriers.update(carried_by(op))
            self._add_region(first, depth + 1)
            self._add_region(second, depth + 1)
        elif op.primitive is Try and self._is_replicated:
            self._add_region(first, depth)  # At a failure, the host takes over the whole step.
        elif not self._is_loop:
            self._add_region(first, depth)
            self._add_region(second, depth)
        elif op.primitive is Try or (maker in self.pulls and maker.results[0] is op.operands[0]):
            # A launch ends before a failure, and before the end of the data.
            self._add_region(first, depth)
            self.exits[second] = None
        else:
            self._add_branches(first, second, depth)

    def _add_branches(self, first: Region, second: Region, depth: int) -> None:
        for region in (first, second):
            try:
                self._atomically(self._add_region, region, depth)
            except Obstacle as obstacle:
                if first in self.exits:
                    raise
                self.exits[region] = obstacle
