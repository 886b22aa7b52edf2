"""Splits a function between the host and devices."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from headrace._src.backends.xla import report, rules
from headrace._src.backends.xla.loops import Loop, WholeLoop
from headrace._src.backends.xla.steps import Branch, Guard, OnDevice, OnHost, Step, StepList
from headrace._src.backends.xla.survey import Obstacle, Survey
from headrace._src.core import shapes
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.passes.decompose import decompose
from headrace._src.passes.simplify import simplify
from headrace._src.prims.control import If, Try, While
from headrace._src.prims.layout import Constant


class Plan:
    """How a function runs when the device `around` its call is the given one, or none."""

    def __init__(self, function: Function, around: str) -> None:
        self.function, self._around = simplify(function), around
        if decompose(self.function, rules.takes_whole):
            self.function = simplify(self.function)
        remove_dead_code(self.function)
        ops = list(self.function.walk())
        self._constants = {o.results[0]: o.attrs["value"] for o in ops if o.primitive is Constant}
        self._uses = _uses_in(self.function.ops) + collections.Counter(self.function.results)
        self.obstacles: dict[Op, Obstacle] = {}  # For each op on the host, what keeps it there.
        self.block = self._block(self.function)

    def run(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        results = self.block.run(dict(self._constants), arrays)
        return [x if type(x) is np.ndarray and x.flags.writeable else np.array(x) for x in results]

    def explain(self, arrays: Sequence[np.ndarray]) -> str:
        return report.explain(self.block, self.obstacles, arrays)

    def _block(self, region: Region) -> StepList:
        steps: list[Step] = []
        on_host: list[Op] = []
        launch: list[Op] = []
        survey = Survey(self._around)

        def end_host_ops() -> None:
            if on_host:
                steps.append(OnHost(list(on_host), self._outputs(on_host)))
                on_host.clear()

        def end_launch() -> None:
            nonlocal survey
            if survey.device is None:  # Bookkeeping is not worth a launch.
                on_host.extend(launch)
            else:
                end_host_ops()
                steps.append(OnDevice(list(launch), self._outputs(launch), survey))
            launch.clear()
            survey = Survey(self._around)

        for op in region.ops:
            if op.primitive is Constant:
                continue
            if not self._joins(survey, op):
                end_launch()
                if not self._joins(survey, op):
                    if step := self._structured(op):
                        end_host_ops()
                        steps.append(step)
                    else:
                        on_host.append(op)
                    continue
            launch.append(op)
        end_launch()
        end_host_ops()
        return StepList(region, steps)

    def _joins(self, survey: Survey, op: Op) -> bool:
        """Adds an op to a launch, if it can. The host drives loops, handlers, and branches that
        have them or may give different shapes."""
        if op.regions:
            if any(each.primitive in (While, Try) for each in op.walk()):
                return False
            if not all(shapes.is_static(value.shape) for value in op.results):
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
        if op.primitive not in (If, While, Try):
            return None
        first, second = map(self._block, op.regions)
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

    def _outputs(self, ops: Sequence[Op]) -> list[Value]:
        inside = _uses_in(ops)
        return [value for op in ops for value in op.results if self._uses[value] > inside[value]]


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
