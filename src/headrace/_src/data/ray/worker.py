"""The actor. It runs shards, and answers each request with a shard's next message.

A shard is a sequence of *records*: elements and errors. All that a worker knows can be made again
from a `ShardPosition`, so any worker can take over from one that died.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import ray

from headrace._src.core.errors import FailedPreconditionError
from headrace._src.data.dataset import Dataset
from headrace._src.data.iterator import NumpyIterator
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.ray.contents import stages_in
from headrace._src.data.ray.failures import Failure
from headrace._src.data.ray.packing import Packing
from headrace._src.data.ray.shares import Sifted
from headrace._src.prims.pipelines import table_of
from headrace._src.prims.random import word

_MESSAGE_SECONDS, _GROWTH = 0.1, 8
# A larger state is saved only once the work since the last is this many times what saving takes.
_SMALL_STATE, _WORK_PER_SAVE, _BYTES_PER_SECOND = 128 << 10, 10, 3e8


class ShardPosition(NamedTuple):
    """`received` records into a shard. `state` was saved after `saved` of them, or is empty."""

    received: int
    saved: int
    state: bytes


class Edition(NamedTuple):
    """While this stays the same, a worker keeps a shard's code and caches."""

    parcel: Any  # The shard's dataset, in the object store.
    lasting_keys: bytes
    message_bytes: int


class Message(NamedTuple):
    """Some elements, or one error, or with neither, the end. `state`, if any, is that after it."""

    elements: int
    vectors: Sequence[np.ndarray]
    failure: Failure | None
    state: bytes

    @property
    def records(self) -> int:
        return 1 if self.failure else self.elements


class _Pipeline:
    """A shard's code and caches, which last from pass to pass."""

    def __init__(self, shard: Dataset, number: int, message_bytes: int) -> None:
        self.packing = Packing(shard._stage, number, message_bytes)
        self._dataset = Dataset(self.packing)
        is_sifted = any(isinstance(stage, Sifted) for stage in stages_in(shard._stage))
        self._number = 0 if is_sifted else number

    def start(self, keys: np.ndarray) -> NumpyIterator:
        """The last key is for the shuffles of datasets that a function captured, which count
        their own passes: they must not depend on what this worker has run before."""
        self.packing.keys.assign(keys)
        first_pass = np.array(word(int(keys[-1]), self._number) >> 2, np.int64)
        for epochs in Catalog(self._dataset._handle._value[()]).epochs:
            epochs.store(1, first_pass)
        return self._dataset.as_numpy_iterator()


class _Pass:
    def __init__(self, pipeline: _Pipeline, keys: np.ndarray, place: ShardPosition) -> None:
        self._limit, self._iterator = pipeline.packing.limit, pipeline.start(keys)
        self._pull = table_of(self._iterator._cells()).run_next
        self._wanted, self._has_ended = 1, False
        self._failure: Failure | None = None
        self._unsaved_seconds = self._seconds_to_save = 0.0
        if place.state:
            self._iterator.set_state(place.state)
        self._replay(place.received - place.saved)

    def _replay(self, records: int) -> None:
        while records > 0:
            message = self._message(records)
            # A state follows each error if there can be one, so this error is a new one.
            if message.failure and self._state():
                raise message.failure.error()
            if not message.records:
                raise FailedPreconditionError("A shard has fewer elements than it had before.")
            records -= message.records

    def _packed(self, limit: int) -> Sequence[np.ndarray]:
        self._limit.assign(limit)
        return self._pull(self._iterator._handle)[1:]

    def _message(self, limit: int) -> Message:
        if not self._failure and not self._has_ended:
            try:
                count, has_ended, *vectors = self._packed(limit)
            except Exception as error:
                self._failure = Failure.of(error)
                count, has_ended, *vectors = self._packed(0)
            self._has_ended = bool(has_ended)
            if count:
                return Message(int(count), vectors, None, b"")
        failure, self._failure = self._failure, None
        return Message(0, (), failure, b"")

    def _state(self) -> bytes:
        began, state = time.perf_counter(), b""
        with contextlib.suppress(FailedPreconditionError):  # It has a generator.
            state = self._iterator.get_state()
        cost = time.perf_counter() - began + len(state) / _BYTES_PER_SECOND
        self._unsaved_seconds, self._seconds_to_save = 0.0, cost * (len(state) > _SMALL_STATE)
        return state

    def next_message(self) -> Message:
        began = time.perf_counter()
        message = self._message(self._wanted)
        seconds = time.perf_counter() - began
        if message.elements:
            growth = min(_GROWTH, _MESSAGE_SECONDS / max(seconds, 1e-9))
            self._wanted = max(1, int(message.elements * growth))
        self._unsaved_seconds += seconds
        is_due = self._unsaved_seconds >= _WORK_PER_SAVE * self._seconds_to_save
        # With an error still to send, the iterator is past the end of this message.
        if message.failure or (message.elements and is_due and not self._failure):
            return message._replace(state=self._state())
        return message


class Worker:
    def __init__(self, folder: str, path: list[str], lines: dict[str, list[str]]) -> None:
        with contextlib.suppress(OSError):
            os.chdir(folder)
        sys.path += [entry for entry in path if entry not in sys.path]
        for file, text in lines.items():
            if not os.path.isfile(file):
                linecache.cache[file] = (0, None, text, file)
        self._pipelines: dict[int, tuple[Edition, _Pipeline]] = {}
        self._passes: dict[int, _Pass] = {}

    def open(
        self, number: int, edition: Edition, keys: np.ndarray, place: ShardPosition
    ) -> Message:
        self._passes.pop(number, None)
        if self._pipelines.get(number, [None])[0] != edition:
            pipeline = _Pipeline(ray.get(edition.parcel), number, edition.message_bytes)
            self._pipelines[number] = edition, pipeline
        self._passes[number] = _Pass(self._pipelines[number][1], keys, place)
        return self._passes[number].next_message()

    def next_message(self, number: int) -> Message | None:
        """Nobody waits for a request that was queued behind an `open` that failed."""
        return self._passes[number].next_message() if number in self._passes else None
