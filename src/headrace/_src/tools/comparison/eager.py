"""Watches an eager call a line at a time, as a debugger would."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import trees
from headrace._src.core.sites import Site, is_library_file, user_site
from headrace._src.ir.types import contents_of, role_of
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.box import Tensor
from headrace._src.tools.comparison.state import Snapshot, is_users

MOST_VALUES, MOST_BYTES = 50_000, 1 << 28
_WIDEST_CONTAINER = 64
_WRITES = (Handle.store.__code__, Handle.overwrite.__code__)


class Event(NamedTuple):
    """A line made a value. It `is_derived` if the line names an argument, or what came of one."""

    site: Site
    code: CodeType
    what: str
    value: np.ndarray
    is_derived: bool


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, Tensor):
        if type(value._value) is np.ndarray and not role_of(value.dtype):
            yield value._value
    elif isinstance(value, tuple | list | dict) and len(value) <= _WIDEST_CONTAINER:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item) if isinstance(item, Tensor | tuple) else ()
    elif isinstance(value, trees.Composite) and hasattr(value, "values"):
        yield from _arrays_in(trees.flatten(value)[0])


class Watcher:
    """It adds to `before` any cells that the call is about to change."""

    def __init__(self, before: Snapshot) -> None:
        self.events: list[Event] = []
        self.writers: dict[Handle, Site] = {}  # The last line to change each.
        self.last_site: Site | None = None
        self._before = before
        self._seen: dict[int, np.ndarray] = {}
        self._bytes = 0
        self._made: set[Handle] = set()
        self._written: dict[Handle, None] = {}

    def run(self, call: Callable[[], Any]) -> Any:
        tracer = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return call()
        finally:
            sys.settrace(tracer)

    @property
    def _has_room(self) -> bool:
        return len(self._seen) < MOST_VALUES and self._bytes < MOST_BYTES

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code is Handle.__init__.__code__:
            if self._has_room:
                self._made.add(frame.f_locals["self"])
        elif code is _WRITES[0] or code is _WRITES[1]:
            self._will_write(frame.f_locals["self"])
        elif self._has_room and not is_library_file(code.co_filename):
            return self._follow(frame)
        return None

    def _will_write(self, cells: Handle) -> None:
        if cells not in self._made and (self._has_room or cells in self._before.values):
            self._before.include(cells)
            if is_users(cells):
                self._written[cells] = None
                self.writers[cells] = user_site()

    def _fresh(self, value: Any) -> Iterator[np.ndarray]:
        for array in _arrays_in(value):
            if id(array) not in self._seen and self._has_room:
                self._seen[id(array)] = array
                self._bytes += array.nbytes
                yield array

    def _follow(self, frame: FrameType) -> Any:
        code, line = frame.f_code, frame.f_lineno
        derived = {name for name, x in frame.f_locals.items() if isinstance(x, trees.Composite)}
        derived |= {name for name, x in frame.f_locals.items() if [*_arrays_in(x)]}
        known = dict(frame.f_locals)
        for value in known.values():
            list(self._fresh(value))

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line, known
            site, now = Site(code.co_filename, line), dict(frame.f_locals)
            words = re.findall(r"\w+", linecache.getline(site.file, line))
            is_derived = not derived.isdisjoint(words)
            made = [
                (f"`{name}`", value)
                for name, value in now.items()
                if isinstance(value, Tensor) or value is not known.get(name)
            ]
            made += [("The returned value", argument)] if event == "return" else []
            for what, value in made:
                for array in self._fresh(value):
                    self.events.append(Event(site, code, what, array, is_derived))
                    derived.update([what.strip("`")] if is_derived else [])
            self._note_writes(site, code)
            self.last_site, line, known = site, frame.f_lineno, now
            return step

        return step

    def _note_writes(self, site: Site, code: CodeType) -> None:
        written, self._written = self._written, {}
        for cells in written:
            for array in self._fresh(Tensor(cells.load(0), contents_of(cells.dtype)[0].dtype)):
                self.events.append(Event(site, code, "The Variable's new value", array, True))
