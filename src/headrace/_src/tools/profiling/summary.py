"""Adds samples up by stage and by line, and finds the bottleneck."""

from __future__ import annotations

import collections
import dataclasses
import linecache
import os
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from headrace._src.core.sites import NOWHERE, Site
from headrace._src.data.engine.stage import Label
from headrace._src.tools.profiling.probe_points import Kind, ProbePoint
from headrace._src.tools.profiling.session import Samples

_MOST_LINES = 15


@dataclasses.dataclass(frozen=True)
class Row:
    """A stage or a line. `seconds` is its own time on all threads, and includes `waiting`."""

    name: str
    file: str
    line: int
    seconds: float
    waiting: float
    elements: int | None

    @property
    def where(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" if self.line else ""


class Summary(NamedTuple):
    seconds: float  # From start to end, without `compiling`.
    compiling: float
    stages: list[Row]
    lines: list[Row]
    bottleneck: Row | None
    verdict: str

    @property
    def slowest_lines(self) -> list[Row]:
        return [row for row in self.lines[:_MOST_LINES] if row.seconds]


def source_of(site: Site) -> str:
    return linecache.getline(site.file, site.line).strip() or site.quote().strip()


def stage_names(places: list[ProbePoint]) -> dict[Label, str]:
    """From the source on. Stages that one call made are told apart by their kinds."""
    labels = sorted({label for place in places for label in place.stages}, key=lambda x: x.order)
    kinds = collections.defaultdict(set)
    for label in labels:
        kinds[label.site, label.call].add(label.kind)
    return {x: f"{x.name} ({x.kind})" if len(kinds[x.site, x.call]) > 1 else x.name for x in labels}


def _stage_key(place: ProbePoint) -> Hashable:
    return place.stages[-1] if place.stages else None


def _line_key(place: ProbePoint) -> Hashable:
    if place.kind in (Kind.PYTHON, Kind.OTHER):
        return place.kind
    return place.site if place.site.line else None


def _culprit_key(place: ProbePoint) -> Hashable:
    return _stage_key(place) or _line_key(place)


class _Totals:
    def __init__(self, samples: Samples) -> None:
        self.places = samples.places[: samples.totals.shape[1]]
        self.counts, self.times, self.cpu_times = samples.totals.sum(0).T
        self.own_times = samples.totals[0, :, 1]

    def grouped(self, key: Callable[[ProbePoint], Hashable]) -> dict[Hashable, list[int]]:
        groups = collections.defaultdict(list)
        for number, place in enumerate(self.places):
            groups[key(place)].append(number)
        groups.pop(None, None)
        return groups

    def of_kind(self, *kinds: Kind) -> np.ndarray:
        return np.array([place.kind in kinds for place in self.places])

    def row(self, name: str, site: Site, numbers: list[int], elements: int | None) -> Row:
        time, cpu = int(self.times[numbers].sum()), int(self.cpu_times[numbers].sum())
        return Row(name, site.file, site.line, time / 1e9, max(time - cpu, 0) / 1e9, elements)

    def stage_rows(self) -> dict[Hashable, Row]:
        groups, elements = self.grouped(_stage_key), self.counts * self.of_kind(Kind.ELEMENTS)
        return {
            label: self.row(name, label.site, groups[label], int(elements[groups[label]].sum()))
            for label, name in stage_names(self.places).items()
        }

    def line_rows(self, stages: Iterable[Row]) -> dict[Hashable, Row]:
        """A line that makes stages has the elements of the last."""
        rows: dict[Hashable, Row] = {}
        elements = {(row.file, row.line): row.elements for row in stages}
        for key, numbers in self.grouped(_line_key).items():
            if isinstance(key, Site):
                count = elements.get(key[:2]) or self._passes(numbers)
                rows[key] = self.row(source_of(key), key, numbers, count)
            elif isinstance(key, Kind):
                rows[key] = self.row(key.value, NOWHERE, numbers, None)
        return {key: row for key, row in rows.items() if row.seconds or row.elements}

    def _passes(self, numbers: list[int]) -> int:
        """A line has several probes in each program. The busiest speaks for it."""
        most: dict[str, int] = collections.defaultdict(int)
        for number in numbers:
            program = self.places[number].program
            most[program] = max(most[program], int(self.counts[number]))
        return sum(most.values())

    def heaviest(self, times: np.ndarray, key: Callable[[ProbePoint], Hashable]) -> list[int]:
        groups = self.grouped(key).values()
        found = max(groups, key=lambda numbers: times[numbers].sum(), default=[])
        return found if times[found].sum() else []

    def bottleneck(self, blames_python: bool) -> list[int]:
        """The places of what took most of the profiled thread's time, or kept it waiting."""
        times = self.own_times * ~self.of_kind(*[] if blames_python else [Kind.PYTHON])
        found, queued = self.heaviest(times, _culprit_key), self.of_kind(Kind.QUEUE)
        if 2 * (times * queued)[found].sum() > times[found].sum():
            return self.heaviest((self.times - self.own_times) * ~queued, _culprit_key) or found
        return found


def summarise(samples: Samples, blames_python: bool) -> Summary:
    totals = _Totals(samples)
    stages = totals.stage_rows()
    lines = totals.line_rows(stages.values())
    compiling = float(totals.own_times @ totals.of_kind(Kind.COMPILING)) / 1e9
    seconds = float(totals.own_times @ ~totals.of_kind(Kind.COMPILING, Kind.IDLE)) / 1e9
    numbers = totals.bottleneck(blames_python)
    row, verdict = None, "The run was too short to sample. Profile more elements or calls."
    if numbers:
        row = (stages | lines)[_culprit_key(totals.places[numbers[0]])]
        verdict = _verdict(totals, row, numbers, seconds)
    by_time = sorted(lines.values(), key=lambda row: -row.seconds)
    return Summary(seconds, compiling, list(stages.values()), by_time, row, verdict)


def _verdict(totals: _Totals, row: Row, numbers: list[int], seconds: float) -> str:
    times = np.zeros_like(totals.times)
    times[numbers] = totals.times[numbers]
    own = totals.own_times[numbers].sum() / 1e9
    is_stage = bool(totals.places[numbers[0]].stages)
    what = f"`{row.name}` at {row.where}" if row.line else row.name
    if 2 * own < times.sum() / 1e9:
        sentences = [f"Bottleneck: {what}, on worker threads that the loop waits for."]
    else:
        sentences = [f"Bottleneck: {what}, with {own / seconds:.0%} of the time."]
    line = totals.heaviest(times, _line_key)
    site = totals.places[line[0]].site if line else NOWHERE
    if is_stage and site.line and site[:2] != (row.file, row.line):
        where = f"{os.path.basename(site.file)}:{site.line}"
        sentences.append(f"Its slowest line is {where}, `{source_of(site)}`.")
    if 2 * (times @ totals.of_kind(Kind.HOST_CALL)) > times.sum():
        sentences.append("It is mostly in calls to Python.")
    if 2 * row.waiting > row.seconds:
        sentences.append("It waits more than it computes.")
    return " ".join(sentences)
