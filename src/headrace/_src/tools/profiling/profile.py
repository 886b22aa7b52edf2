"""What a user sees of the profiler."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from headrace._src.backends.cpu.program import Program
from headrace._src.control import regions
from headrace._src.core.sites import explained, public
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import INFINITE
from headrace._src.data.iterator import Iterator
from headrace._src.function.decorator import BoundFunction, Function
from headrace._src.ir.types import BOOL
from headrace._src.prims.pipelines import Next
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace, current
from headrace._src.tools.profiling import picture, text, timeline
from headrace._src.tools.profiling.session import Samples, Session
from headrace._src.tools.profiling.summary import Row, Summary, summarise

SUFFIXES = (".html", ".json", ".txt")


class Profile:
    """Where the time went. It prints as tables, and shows in a notebook as a picture."""

    result: Any = None  # What the profiled function returned.

    def __init__(self, blames_python: bool = True) -> None:
        self._blames_python = blames_python
        self._recorded: tuple[Summary, Samples] | None = None

    def __enter__(self) -> Profile:
        if current.trace is not None:
            raise RuntimeError(
                explained("A profile cannot begin in a compiled function.", "Profile its call.")
            )
        session = Session()
        session.start()
        self._session = session
        return self

    def __exit__(self, *error: Any) -> None:
        samples = vars(self).pop("_session").stop()
        self._recorded = summarise(samples, self._blames_python), samples

    @property
    def _finished(self) -> tuple[Summary, Samples]:
        if self._recorded is None:
            raise RuntimeError("A profile has no figures until its `with` block has ended.")
        return self._recorded

    @property
    def seconds(self) -> float:
        """How long it ran, without tracing and compiling."""
        return self._finished[0].seconds

    @property
    def stages(self) -> list[Row]:
        """From the source on. Each has `name`, `file`, `line`, `seconds`, `waiting`, `elements`."""
        return self._finished[0].stages

    @property
    def lines(self) -> list[Row]:
        """The user's lines, from the slowest on. The `name` of each is its text."""
        return self._finished[0].lines

    @property
    def bottleneck(self) -> Row | None:
        """One of the stages or lines, or None if the run was too short to tell."""
        return self._finished[0].bottleneck

    def to_html(self) -> str:
        """A page that needs no other file."""
        return picture.as_page(picture.as_fragment(*self._finished))

    def to_chrome_trace(self) -> str:
        """JSON for Perfetto, or for `chrome://tracing`."""
        return json.dumps(timeline.chrome_trace(self._finished[1]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture to a `.html`, the trace to a `.json`, or the tables to a `.txt`."""
        forms = self.to_html, self.to_chrome_trace, lambda: f"{text.as_text(self._finished[0])}\n"
        target = Path(path)
        if target.suffix not in SUFFIXES:
            raise ValueError(f"The name of a profile must end in one of {SUFFIXES}: {target}")
        target.write_text(forms[SUFFIXES.index(target.suffix)](), encoding="utf-8")

    def _repr_html_(self) -> str | None:
        return self._recorded and picture.as_fragment(*self._recorded)

    def __repr__(self) -> str:
        return text.as_text(self._recorded[0]) if self._recorded else "<Profile, not yet recorded>"


@public
def profile(target: Any = None, /, *args: Any, **kwargs: Any) -> Profile:
    """Measures a pass over a dataset, or the call `target(*args, **kwargs)`.

    With no target, it measures a `with` block.
    """
    if target is None and not (args or kwargs):
        return Profile()
    if callable(target):
        with Profile(not isinstance(target, Function | BoundFunction)) as measured:
            measured.result = target(*args, **kwargs)
        return measured
    if not isinstance(target, Dataset) or args or kwargs:
        raise TypeError("`profile` takes one dataset, or a function and its arguments.")
    if current.trace is None and target.cardinality() == INFINITE:
        raise ValueError(explained("This dataset never ends.", "Profile `dataset.take(n)`."))
    with Profile(blames_python=False) as measured:
        _drain(iter(target))
    return measured


class _NeverInlining(Program):
    """An inlined pipeline would not compute the elements that nothing uses."""

    _specialised = ()  # type: ignore[assignment]


def _drain(iterator: Iterator) -> None:
    trace = Trace("drain", [iterator._handle._type])
    with trace.active():
        handle = staged(trace.function.parameters[0])
        regions.repeat(lambda more: more, lambda _: bind(Next, handle)[:1], [convert(True)], [BOOL])
    _NeverInlining(trace.function).run([iterator._handle._value])
