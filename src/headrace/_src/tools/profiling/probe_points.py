"""Puts probes into optimised IR, each with the number of a *place* in the user's program."""

from __future__ import annotations

import enum
import threading
from collections.abc import Hashable
from typing import NamedTuple

from headrace._src.core.sites import NOWHERE, Site
from headrace._src.data.engine.stage import Label
from headrace._src.ir.fingerprint import fingerprint
from headrace._src.ir.nodes import Function, Op, Region
from headrace._src.prims.cells import Write
from headrace._src.prims.layout import Constant
from headrace._src.prims.pipelines import Peek
from headrace._src.prims.probes import EnterLane, KeptBorder, LeaveLane, Reach, Tally
from headrace._src.prims.schedules import Plan, Schedule
from headrace._src.prims.worker_queue import TakeItem
from headrace._src.runtime.sampling import PLACES

Stages = tuple[Label, ...]


class Kind(enum.Enum):
    IDLE = "idle"
    PYTHON = "Python, outside compiled code"
    COMPILING = "tracing and compiling"
    OTHER = "other compiled code"
    CODE = "machine code"
    HOST_CALL = "a call to Python"
    QUEUE = "the queue of its workers"
    ELEMENTS = "a count of elements"


class ProbePoint(NamedTuple):
    """A line, and the stages whose `next` it is in, from the outermost."""

    kind: Kind
    site: Site = NOWHERE
    stages: Stages = ()
    program: str = ""


PYTHON, COMPILING, _OTHER = 1, 2, 3


class Places(list[ProbePoint]):
    """By number. A pipeline that is built again gets the same numbers, and so the same code."""

    def __init__(self) -> None:
        super().__init__(map(ProbePoint, (Kind.IDLE, Kind.PYTHON, Kind.COMPILING, Kind.OTHER)))
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def number(self, place: ProbePoint, probe: int) -> int:
        with self._lock:
            if (place, probe) not in self._numbers and len(self) < PLACES:
                self._numbers[place, probe] = len(self)
                self.append(place)
            return self._numbers.get((place, probe), _OTHER)


def add_probes(functions: list[Function], places: Places) -> None:
    program = fingerprint(functions[0])
    for function in functions:
        _Prober(function, places, program)


class _Prober:
    def __init__(self, function: Function, places: Places, program: str) -> None:
        self._places, self._program, self._probes = places, program, 0
        ops, function.ops = function.ops, []
        self._lane, outer = function.add(EnterLane, [], {})
        self._rewrite(function, ops, ())
        function.add(LeaveLane, [self._lane, outer], {})

    def _number(self, place: ProbePoint) -> dict[str, int]:
        self._probes += 1
        return {"place": self._places.number(place._replace(program=self._program), self._probes)}

    def _rewrite(self, region: Region, ops: list[Op], stages: Stages) -> Stages:
        """Appends `ops` with their probes, and gives the stages that are open after them."""
        reached = None
        for op in ops:
            if op.primitive is KeptBorder:
                stages = self._cross(region, op, stages)
                continue
            if op.primitive is Schedule:
                self._probe_launches(op.attrs["plan"].item, stages)
                region.ops.append(op)
                reached = None
                continue
            place = _place_of(op, stages)
            if place and place != reached and not _stores_in_place(op, region):
                region.add(Reach, [self._lane], self._number(place))
                reached = place
            ends = []
            for inner in op.regions:
                inner_ops, inner.ops = inner.ops, []
                ends.append(self._rewrite(inner, inner_ops, stages))
                reached = None
            stages = min(ends, key=len, default=stages)  # The passes may move a border inside.
            region.ops.append(op)
        return stages

    def _probe_launches(self, plan: Plan, stages: Stages) -> None:
        """Its kernels stay as they are, so a profile compiles none of them again."""
        plan.is_profiled = True
        for launch in plan.launches:
            place = ProbePoint(Kind.CODE, Site(*launch.site[:2]), stages, self._program)
            launch.place = self._places.number(place, 0) if launch.site.line else _OTHER

    def _cross(self, region: Region, border: Op, stages: Stages) -> Stages:
        label = border.attrs["stage"].item
        if not border.operands:
            return (*stages, label)
        counter = self._number(ProbePoint(Kind.ELEMENTS, stages=(label,)))
        region.add(Tally, [self._lane, *border.operands], counter)
        return stages[: -1 - stages[::-1].index(label)] if label in stages else stages


def _place_of(op: Op, stages: Stages) -> ProbePoint | None:
    if op.primitive in (Constant, Peek) or not op.site.line:
        return None
    kind = Kind.CODE if op.primitive.can_lower(op) else Kind.HOST_CALL
    return ProbePoint(Kind.QUEUE if op.primitive is TakeItem else kind, Site(*op.site[:2]), stages)


def _stores_in_place(op: Op, region: Region) -> bool:
    """Such a write must follow the update directly."""
    return (
        op.primitive is Write
        and region.ops[-1:] == [op.operands[1].op]
        and (region.ops[-1].primitive.updates_in_place)
    )
