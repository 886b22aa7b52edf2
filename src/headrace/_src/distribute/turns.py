"""Runs a process's replicas one at a time, each until its next exchange with the others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import explained

Combine = Callable[[list[np.ndarray]], np.ndarray]
_MISMATCH = (
    "The replicas have not come to the same `all_reduce`, `merge_call` or optimizer step.",
    "Each must make the same ones, so keep them out of branches in which replicas may differ.",
)


class _Abandoned(BaseException):
    """Ends a replica, as another has failed."""


class _ThisThread(threading.local):
    turns: Turns | None = None
    place = 0


this_thread = _ThisThread()


class Turns:
    """Each replica has a thread, for its stack. The first has the caller's.

    `across(offers, purpose)` adds those of other workers. `on_switch(old, new)` is called between
    two turns.
    """

    def __init__(self, count: int, across: Any, on_switch: Any = None) -> None:
        self._count, self._across, self._on_switch = count, across, on_switch
        self._batons = [threading.Semaphore(0) for _ in range(count)]
        self._offers: list[Any] = []
        self._combined: list[np.ndarray] = []
        self._error: BaseException | None = None

    def run(self, work: Callable[[int], Any]) -> list[Any]:
        """What `work(place)` gives for each replica, or the first error."""
        results: list[Any] = [None] * self._count

        def replica(place: int) -> None:
            this_thread.turns, this_thread.place = self, place
            try:
                if place:
                    self._await_turn(place)
                results[place] = work(place)
                self._end_turn(place, None)
            except _Abandoned:
                pass
            except BaseException as error:
                self._error = self._error or error
                for baton in self._batons:
                    baton.release()
            finally:
                this_thread.turns = None

        others = [
            threading.Thread(target=replica, args=[place], name="headrace-replica", daemon=True)
            for place in range(1, self._count)
        ]
        for thread in others:
            thread.start()
        replica(0)
        for thread in others:
            thread.join()
        if self._error is not None:
            raise self._error
        return results

    def exchange(self, arrays: Sequence[np.ndarray], combine: Combine) -> list[np.ndarray]:
        self._end_turn(this_thread.place, (arrays, combine))
        self._await_turn(this_thread.place)
        return [array.view() for array in self._combined]

    def _await_turn(self, place: int) -> None:
        self._batons[place].acquire()
        if self._error is not None:
            raise _Abandoned

    def _end_turn(self, place: int, offer: Any) -> None:
        self._offers.append(offer)
        if _outline(offer) != _outline(self._offers[0]):
            raise InvalidArgumentError(explained(*_MISMATCH))
        following = (place + 1) % self._count
        if not following and offer is not None:
            offers = self._across([arrays for arrays, _ in self._offers], offer[1].__name__)
            self._combined = [offer[1](list(parts)) for parts in zip(*offers, strict=True)]
            self._offers = []
        if self._on_switch:
            self._on_switch(place, following)
        self._batons[following].release()


def _outline(offer: Any) -> Any:
    return offer and ([(array.dtype, array.ndim) for array in offer[0]], offer[1])
