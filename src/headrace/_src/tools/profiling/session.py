"""A profile while it is being recorded. Functions and pipelines run copies with probes in them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu.linkage import Linkage
from headrace._src.backends.cpu.pipeline_vtable import relink_tables
from headrace._src.backends.cpu.program import Program
from headrace._src.core import profiling
from headrace._src.function.modes import settings
from headrace._src.ir.nodes import Function
from headrace._src.kernel import jit
from headrace._src.kernel.types import fields_of
from headrace._src.runtime import bridge, sampling
from headrace._src.tools.profiling.probe_points import COMPILING, PYTHON, Places, add_probes

_THREAD, _PLACE, _CLOCK = (
    fields_of(sampling.Lane)[x][0] // 8 for x in ("thread", "place", "clock")
)
_one_at_a_time = threading.Lock()


class Samples(NamedTuple):
    """Lane 0 is the thread that began the profile. Times are in nanoseconds."""

    places: Places
    totals: np.ndarray  # By lane and place: how often it was reached, its time, its CPU time.
    events: np.ndarray  # Rows of a moment, a lane and its new place.
    duration: int
    events_end: int  # Before `duration`, if there were too many.


class _Board:
    """The memory of `runtime.sampling`. It lasts, as a worker may be in probed code for a while."""

    def __init__(self) -> None:
        self.lanes = np.zeros((sampling.LANES, sampling.LANE_WORDS), np.int64)
        self.events = np.zeros((sampling.MOST_EVENTS, 3), np.int64)
        find_clock: Any = getattr(ctypes.CDLL(None), "pthread_getcpuclockid", None)
        self._words = bridge.new_struct(
            sampling.Board,
            lanes=self.lanes.ctypes.data,
            events=self.events.ctypes.data,
            find_clock=ctypes.cast(find_clock, ctypes.c_void_p).value or 0,
        )
        address = jit.symbols[sampling.BOARD_SYMBOL] = self._words.ctypes.data
        self.state = bridge.word(address, sampling.Board, "state")
        self.event_count = bridge.word(address, sampling.Board, "event_count")

    @property
    def used_lanes(self) -> np.ndarray:
        return self.lanes[: np.count_nonzero(self.lanes[:, _THREAD])]


@functools.cache
def _board() -> _Board:
    return jit.immortal(_Board())


class Session:
    def __init__(self) -> None:
        self.places = Places()
        self._programs: dict[Program, Program] = {}
        self._board = _board()
        self._sampler = threading.Thread(
            target=bridge.builtin(sampling.sample), name="headrace-profiler", daemon=True
        )

    def start(self) -> None:
        if not _one_at_a_time.acquire(blocking=False):
            raise RuntimeError("A profile is already being recorded in this process.")
        board = self._board
        board.used_lanes[:] = 0
        board.event_count.value, board.state.value = 0, sampling.STARTING
        own = board.lanes[0]
        own[_THREAD] = threading.get_ident()
        if hasattr(time, "pthread_getcpuclockid"):
            own[_CLOCK] = time.pthread_getcpuclockid(threading.get_ident())
        try:
            self._sampler.start()
            self._divert(self)
            while board.state.value == sampling.STARTING and self._sampler.is_alive():
                time.sleep(1e-4)
        except BaseException:
            self._end()
            raise
        own[_PLACE] = PYTHON

    def _divert(self, session: Session | None) -> None:
        profiling.set_session(session)
        settings.set_detour("profile", _call if session else None)
        relink_tables()

    def _end(self) -> None:
        self._board.lanes[0, _PLACE] = sampling.IDLE
        self._board.state.value = sampling.STOPPED
        self._divert(None)
        _one_at_a_time.release()

    def stop(self) -> Samples:
        board = self._board
        board.lanes[0, _PLACE] = sampling.IDLE
        board.state.value = sampling.STOPPED
        try:
            self._sampler.join()
            words = board.used_lanes[:, sampling.LANE_HEAD :][:, : 3 * len(self.places)]
            totals = words.reshape(len(words), -1, 3).copy()
            events = board.events[: board.event_count.value].copy()
        finally:
            if profiling.session is self:
                self._end()
        duration = int(totals[0, :, 1].sum())
        is_full = len(events) == sampling.MOST_EVENTS
        return Samples(
            self.places, totals, events, duration, events[-1, 0] if is_full else duration
        )

    def _own_lane(self) -> np.ndarray | None:
        found = np.flatnonzero(self._board.lanes[:, _THREAD] == threading.get_ident())
        return self._board.lanes[found[0]] if found.size else None

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        lane = self._own_lane()
        if lane is None:
            yield
            return
        before, lane[_PLACE] = lane[_PLACE], COMPILING
        try:
            yield
        finally:
            lane[_PLACE] = before

    def note_failure(self) -> None:
        """Code that fails skips the probe at its end."""
        lane = self._own_lane()
        if lane is not None:
            lane[_PLACE] = PYTHON if lane[_THREAD] == self._board.lanes[0, _THREAD] else 0

    def link(self, function: Function, tables: Mapping[int, Any]) -> Linkage:
        with self.compiling():
            return _ProbedLinkage(self, function, tables)

    def program_for(self, program: Program) -> Program:
        if program not in self._programs:
            self._programs[program] = _ProbedProgram(self, program.function)
        return self._programs[program]


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Goes around a function's gates, which lead to its code without probes."""
    if str(getattr(function, "__module__", "")).startswith("headrace._src.ops."):  # An eager op.
        return function._call(args, kwargs)
    variant, arguments = function._find(args, kwargs)
    return (variant if variant.first else variant.traced).call(arguments)


class _ProbedProgram(Program):
    def __init__(self, session: Session, function: Function) -> None:
        super().__init__(function)
        self._session = session

    def _linkage(self, tables: tuple[Any, ...]) -> Linkage:
        return self._session.link(self.function, dict(zip(self._specialised, tables, strict=False)))


class _ProbedLinkage(Linkage):
    def __init__(self, session: Session, function: Function, tables: Mapping[int, Any]) -> None:
        self._session = session
        super().__init__(function, tables)

    def _optimised(self, function: Function, tables: Mapping[int, Any]) -> list[Function]:
        profiling.this_thread.keeps_borders = True
        try:
            functions = super()._optimised(function, tables)
        finally:
            profiling.this_thread.keeps_borders = False
        add_probes(functions, self._session.places)
        return functions

    def load(self, optimised: bool = True) -> int:
        return super().load(True)

    def __call__(self, *call: Any) -> Any:
        try:
            return super().__call__(*call)
        except BaseException:
            if profiling.session is self._session:
                self._session.note_failure()
            raise


def _after_fork() -> None:
    """The sampler stays in the parent."""
    if isinstance(profiling.session, Session):
        profiling.session._end()


os.register_at_fork(after_in_child=_after_fork)
