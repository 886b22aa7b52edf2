"""The samples in order of time, and as a trace for Chrome's and Perfetto's viewers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._src.core.sites import Site
from headrace._src.data.engine.stage import Label
from headrace._src.tools.profiling.probe_points import Kind, ProbePoint
from headrace._src.tools.profiling.session import Samples
from headrace._src.tools.profiling.summary import source_of, stage_names


class Span(NamedTuple):
    """In nanoseconds."""

    start: int
    end: int
    place: ProbePoint


def thread_name(lane: int) -> str:
    return f"worker {lane}" if lane else "caller"


def spans_of(samples: Samples, lane: int) -> list[Span]:
    events = samples.events[samples.events[:, 1] == lane]
    starts = events[:, 0].tolist()
    ends = [*starts[1:], int(samples.events_end)]
    places = [samples.places[number] for number in events[:, 2]]
    return list(map(Span, starts, ends, places))


def _frames(place: ProbePoint) -> tuple[Label | Site | Kind, ...]:
    if place.kind is Kind.IDLE:
        return ()
    return (*place.stages, place.site if place.site.line else place.kind)


def _slices(spans: list[Span]) -> Iterator[tuple[Any, int, int]]:
    """A frame with its start and end, for as long as successive spans have it."""
    stack: list[tuple[Any, int]] = []
    closing = [Span(span.end, span.end, ProbePoint(Kind.IDLE)) for span in spans[-1:]]
    for span in [*spans, *closing]:
        frames = _frames(span.place)
        while tuple(frame for frame, _ in stack) != frames[: len(stack)]:
            yield *stack.pop(), span.start
        stack += [(frame, span.start) for frame in frames[len(stack) :]]


def chrome_trace(samples: Samples) -> dict[str, Any]:
    names = stage_names(samples.places)

    def described(frame: Any) -> dict[str, Any]:
        if isinstance(frame, Kind):
            return {"name": frame.value, "cat": "python"}
        is_stage = isinstance(frame, Label)
        site = frame.site if is_stage else frame
        return {
            "name": names[frame] if is_stage else source_of(site),
            "cat": "stage" if is_stage else "line",
            "args": {"file": site.file, "line": site.line},
        }

    events: list[dict[str, Any]] = []
    for lane in range(len(samples.totals)):
        thread = {"pid": os.getpid(), "tid": lane}
        events.append(
            {"ph": "M", "name": "thread_name", "args": {"name": thread_name(lane)}} | thread
        )
        outer_first = [*_slices(spans_of(samples, lane))][::-1]
        slices = sorted(outer_first, key=lambda x: (x[1], -x[2]))
        events += [
            {"ph": "X", "ts": start / 1e3, "dur": (end - start) / 1e3} | described(frame) | thread
            for frame, start, end in slices
        ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
