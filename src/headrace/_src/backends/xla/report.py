"""What `explain` says of a plan: where each line runs, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from headrace._src.backends.xla import purity
from headrace._src.backends.xla.launches import Launcher
from headrace._src.backends.xla.loops import Loop, WholeLoop
from headrace._src.backends.xla.steps import Branch, Guard, OnDevice, OnHost, OnReplicas, StepList
from headrace._src.backends.xla.survey import Obstacle
from headrace._src.ir.nodes import Function, Op, Value
from headrace._src.ir.printer import print_function
from headrace._src.prims.pipelines import Start


def explain(block: StepList, obstacles: dict[Op, Obstacle], arrays: Sequence[np.ndarray]) -> str:
    function = block.region
    assert isinstance(function, Function)
    report = _Report(obstacles, dict(zip(function.parameters, arrays, strict=True)))
    split = list(report.block(block, "  "))
    listing = print_function(function, lambda op: report.places.get(op, ""), lines=True)
    return "\n".join([listing, "The split between the host and devices:", *split])


def _at(op: Op) -> str:
    return f" at {op.site.quote().strip()}" if op.site.line else ""


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{plural * (number != 1)}"


class _Report:
    def __init__(self, obstacles: dict[Op, Obstacle], arguments: dict[Value, np.ndarray]) -> None:
        self._obstacles, self._arguments = obstacles, arguments
        self.places: dict[Op, str] = {}

    def _place(self, ops: Sequence[Op], place: str) -> None:
        for op in ops:
            for each in op.walk():
                self.places[each] = place

    def block(self, block: StepList, indent: str) -> Iterator[str]:
        for step in block.steps:
            if isinstance(step, OnHost):
                yield from self._on_host(step, indent)
            elif isinstance(step, OnDevice):
                launcher, lines = step.launcher, [op.site.line for op in step.ops if op.site.line]
                self._place(step.ops, launcher.device.name)
                span = f", from line {lines[0]} to line {lines[-1]}" if lines else ""
                size = _count(len(step.ops), "op")
                yield f"{indent}{launcher.device.name}: {size} in one launch{span}"
                if step.apart is not None and launcher.refusals:
                    yield f"{indent}  has been taken apart, as {next(iter(launcher.refusals))}"
                    yield from self.block(StepList(block.region, step.apart()), indent + "  ")
                else:
                    yield from self._history(launcher, indent)
            elif isinstance(step, OnReplicas):
                self.places[step.op] = "replicas"
                yield from (indent + line for line in step.step.describe())
            elif isinstance(step, Loop):
                yield from self._loop(step, indent)
            elif isinstance(step, Branch | Guard):
                self.places[step.op] = "host"
                kind = "chooses a branch" if isinstance(step, Branch) else "catches errors"
                yield f"{indent}host: {kind}{_at(step.op)}"
                for inner in step.blocks:
                    yield from self.block(inner, indent + "  ")

    def _on_host(self, step: OnHost, indent: str) -> Iterator[str]:
        self._place(step.ops, "host")
        found = [self._obstacles[op] for op in step.ops if op in self._obstacles]
        for line in dict.fromkeys(map(Obstacle.described, found)):
            yield f"{indent}host: {line}"
        if not found:
            yield f"{indent}host: {_count(len(step.ops), 'op')} on scalars or shapes"

    def _history(self, launcher: Launcher, indent: str) -> Iterator[str]:
        if launcher.count:
            yield f"{indent}  so far: {_count(launcher.count, 'launch', 'es')}"
        for reason in launcher.refusals:
            yield f"{indent}  has been left to the host, as {reason}"

    def _loop(self, step: Loop, indent: str) -> Iterator[str]:
        whole = step.whole
        effect = self._effect(whole) if whole else None
        if whole is None or effect:
            self.places[step.op] = "host"
            obstacle = self._obstacles.get(step.op)
            yield f"{indent}host: runs a loop step by step{_at(step.op)}"
            if effect or obstacle:
                why = f"its pipeline {effect}" if effect else f"of {obstacle.described()}"  # type: ignore[union-attr]
                yield f"{indent}  because {why}"
            for inner in step.blocks:
                yield from self.block(inner, indent + "  ")
            return
        name = whole.launcher.device.name
        self._place([step.op], name)
        yield f"{indent}{name}: a loop, a chunk of steps per launch{_at(step.op)}"
        yield from self._history(whole.launcher, indent)
        for pull in whole.survey.pulls:
            self.places[pull] = "host, in chunks"
            yield f"{indent}  host: stages the next chunk of the pipeline{_at(pull)}"
        for region, obstacle in whole.survey.exits.items():
            self._place(region.ops, "host")
            if obstacle:
                yield f"{indent}  host: takes over a step that reaches {obstacle.described()}"

    def _effect(self, whole: WholeLoop) -> str | None:
        """That of the pipelines that come from the arguments. Others are known only by running."""
        for iterator in whole.iterators:
            is_started = iterator.op is not None and iterator.op.primitive is Start
            given = self._arguments.get(iterator.op.operands[0] if is_started else iterator)  # type: ignore[union-attr]
            if given is not None and (effect := purity.effect_of(given.item())):
                return effect
        return None
