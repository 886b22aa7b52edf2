"""Splits a function between the host and devices."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any

from headrace._src.backends.xla import report, rules, streams
from headrace._src.backends.xla.bookkeeping import LARGEST_KNOWN, follows_from_shapes
from headrace._src.backends.xla.loops import Loop, WholeLoop
from headrace._src.backends.xla.steps import (
    Branch,
    Guard,
    OnDevice,
    OnHost,
    OnReplicas,
    Step,
    StepList,
)
from headrace._src.backends.xla.survey import Obstacle, Survey
from headrace._src.core import shapes
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.passes.decompose import decompose
from headrace._src.passes.simplify import simplify
from headrace._src.prims.arithmetic import And, Less
from headrace._src.prims.control import If, Try, While
from headrace._src.prims.layout import Constant, Dimension
from headrace._src.prims.pipelines import Next
from headrace._src.prims.replicas import RunReplicas

_MOST_STEPS = 4096  # Of a loop inside a launch, which cannot be interrupted.


def prepared(function: Function) -> Function:
    """A simpler copy, with only the large ops that XLA takes whole."""
    function = simplify(function)
    if decompose(function, rules.takes_whole):
        function = simplify(function)
    remove_dead_code(function)
    return function


class Plan:
    """How a function runs when the device `around` its call is the given one, or none.

    An eager op runs there however small it is, and raises at once.
    """

    def __init__(self, function: Function, around: str, is_eager: bool = False) -> None:
        self.function, self._around, self._is_eager = prepared(function), around, is_eager
        ops = list(self.function.walk())
        self._constants = {o.results[0]: o.attrs["value"] for o in ops if o.primitive is Constant}
        self._uses = _uses_in(self.function.ops) + collections.Counter(self.function.results)
        self._guarded = {inner for op in ops if op.primitive is Try for inner in op.walk()}
        self._launched: dict[Value, str] = {}  # The device that computes each.
        self.obstacles: dict[Op, Obstacle] = {}  # For each op on the host, what keeps it there.
        self.block = self._block(self.function)

    def run(self, arrays: Sequence[Any]) -> Sequence[Any]:
        try:
            return self.block.run(dict(self._constants), arrays)
        except Exception:
            streams.settle()  # A launch may have failed before the host did.
            raise

    def explain(self, arrays: Sequence[Any]) -> str:
        return report.explain(self.block, self.obstacles, arrays)

    def _block(self, region: Region) -> StepList:
        return StepList(region, self._steps(region.ops, joins_loops=True))

    def _steps(self, ops: Sequence[Op], joins_loops: bool) -> list[Step]:
        steps: list[Step] = []
        on_host: list[Op] = []
        launch: list[Op] = []
        survey = Survey(self._around)

        def end_host_ops(also_needed: Collection[Value] = ()) -> None:
            if on_host:
                steps.append(OnHost(list(on_host), self._outputs(on_host, also_needed)))
                on_host.clear()

        def end_launch() -> None:
            nonlocal survey
            survey.device = survey.device or self._drawn_to(launch)
            if survey.device is None:  # Bookkeeping is not worth a launch.
                on_host.extend(launch)
            else:
                outputs = self._outputs(launch)
                counting = [] if self._is_eager else self._counting(launch, outputs)
                on_host.extend(counting)
                end_host_ops(set(survey.inputs))  # The launch repeats those ops for itself.
                outputs = [value for value in outputs if value.op not in counting]
                self._launched.update(dict.fromkeys(outputs, survey.device))
                is_watched = self._is_eager or launch[0] in self._guarded
                steps.append(step := OnDevice(list(launch), outputs, survey, is_watched))
                # An eager op's plan is never dropped, and would keep its operands for ever.
                step.launcher.keeps_uploads = not self._is_eager
                if any(each.primitive is While for op in launch for each in op.walk()):
                    step.apart = functools.cache(functools.partial(self._steps, step.ops, False))
            launch.clear()
            survey = Survey(self._around)

        for op in ops:
            if op.primitive is Constant:
                continue
            if not self._joins(survey, op, joins_loops):
                end_launch()
                if not self._joins(survey, op, joins_loops):
                    if step := self._structured(op):
                        end_host_ops()
                        steps.append(step)
                    else:
                        on_host.append(op)
                    continue
            launch.append(op)
        end_launch()
        end_host_ops()
        return steps

    def _drawn_to(self, ops: Sequence[Op]) -> str | None:
        """Light work on a device's results, such as a sum of losses, goes on there with no wait."""
        if ops and self._is_eager:
            return self._around
        used = (v for op in ops if op.primitive is not Dimension for v in op.inputs())
        return next(filter(None, (self._launched.get(v) for v in used if not _is_count(v))), None)

    def _counting(self, ops: Sequence[Op], outputs: Sequence[Value]) -> list[Op]:
        """The integer ops behind outputs that the host can work out by itself, such as a loop's
        counter. It then need not wait for the launch to know whether to go on."""
        own, known = set(ops), set()
        for op in ops:
            if op.regions or op.effects != Effect.NONE or not all(map(_is_count, op.results)):
                continue
            given = [value for value in op.operands if value.op not in known]
            if not any(value.op in own for value in given) and (
                op.primitive is Dimension
                or all(_is_count(value) and value not in self._launched for value in given)
            ):
                known.add(op)
        needed = {value.op for value in outputs} & known
        for op in reversed(ops):
            if op in needed:
                needed.update(value.op for value in op.operands if value.op in known)
        return [op for op in ops if op in needed]

    def _joins(self, survey: Survey, op: Op, joins_loops: bool) -> bool:
        """Adds an op to a launch, if it can. The host drives long loops, handlers, and branches
        that have them or may give different shapes."""
        if op.regions:
            loops = (each for each in op.walk() if each.primitive in (While, Try))
            if not all(joins_loops and _is_part_of_a_step(each) for each in loops):
                return False
            if op.primitive is If and not all(shapes.is_static(v.shape) for v in op.results):
                return False
            # Where it can, the host keeps the counts and flags that a loop goes by.
            if op.primitive is If:
                condition = op.operands[0]
                is_computed = survey.device is not None and condition in survey.defined
                is_found = condition.op is not None and condition.op.primitive is Next
                if not is_computed and condition not in self._launched:
                    if is_found or any(map(_is_count, op.results)):
                        return False
        try:
            survey.add(op)
        except Obstacle as obstacle:
            self.obstacles[op] = obstacle
            return False
        self.obstacles.pop(op, None)
        return True

    def _structured(self, op: Op) -> Step | None:
        """A step for an op with regions, unless all of it is for the host."""
        if op.primitive is RunReplicas:
            step = OnReplicas(op)
            self._launched.update(
                dict.fromkeys(op.results if step.step.device else (), step.step.device)
            )
            return step
        if op.primitive not in (If, While, Try):
            return None
        first, second = map(self._block, op.regions)
        for region in (first.region, second.region):
            pairs = zip(op.results, region.results, strict=False)
            self._launched.update((a, self._launched[b]) for a, b in pairs if b in self._launched)
        whole = self._whole(op) if op.primitive is While else None
        if not (whole or first.uses_a_device or second.uses_a_device):
            return None
        if op.primitive is While:
            return Loop(op, first, second, whole)
        return Branch(op, first, second) if op.primitive is If else Guard(op, first, second)

    def _whole(self, op: Op) -> WholeLoop | None:
        survey = Survey(self._around, is_loop=True)
        try:
            survey.add_loop(op)
        except Obstacle as obstacle:
            self.obstacles[op] = obstacle
            return None
        return WholeLoop(op, survey) if survey.device else None

    def _outputs(self, ops: Sequence[Op], also: Collection[Value] = ()) -> list[Value]:
        inside, made = _uses_in(ops), (value for op in ops for value in op.results)
        return [value for value in made if self._uses[value] > inside[value] or value in also]


def _is_part_of_a_step(op: Op) -> bool:
    """Whether it is a short loop that only computes, as over the time steps of a sequence."""
    if op.primitive is not While or op.effects & ~(Effect.RAISES | Effect.READS):
        return False
    condition = op.attrs["condition"]
    starts = dict(zip(condition.parameters, op.operands, strict=True))
    tests = [condition.results[0].op]
    for test in tests:
        tests += [value.op for value in _conjuncts(test)]
        if test is not None and test.primitive is Less and _is_count(test.operands[1]):
            limit = starts.get(test.operands[1], test.operands[1])
            if limit.op is not None and limit.op.primitive is Constant:
                return bool(limit.op.attrs["value"].max() <= _MOST_STEPS)
            # A gradient's loop counts down the steps that another has taken.
            if follows_from_shapes(limit) or (limit.op and _is_part_of_a_step(limit.op)):
                return True
    return False


def _conjuncts(test: Op | None) -> Sequence[Value]:
    """The two sides, if it is `a & b`, or `a and b`, which is a branch."""
    if test is not None and test.primitive is If and len(test.results) == 1:
        then, otherwise = (region.results[0] for region in test.regions)
        maker = otherwise.op
        is_false = maker is not None and maker.primitive is Constant and not maker.attrs["value"]
        if is_false or otherwise is test.operands[0]:
            return test.operands[0], then
    return test.operands if test is not None and test.primitive is And else ()


def _is_count(value: Value) -> bool:
    size = shapes.static_size(value.shape)
    return value.type.dtype.kind in "biu" and size is not None and size <= LARGEST_KNOWN


def _uses_in(ops: Sequence[Op]) -> collections.Counter[Value]:
    uses: collections.Counter[Value] = collections.Counter()
    for op in ops:
        uses.update(op.operands)
        for region in op.regions:
            uses.update(region.results)
            uses.update(_uses_in(region.ops))
    return uses


def plan_for(function: Function, around: str) -> Plan:
    return Plan(function, around)
