"""A pipeline that has been handed to `distribute`, and the actors that run it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import ray

from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import Stage
from headrace._src.data.ray import cluster, contents
from headrace._src.data.ray.shares import Share
from headrace._src.data.ray.splitting import Splitter
from headrace._src.data.ray.worker import Worker

# Reserving no CPU, workers never wait for one that a trainer holds, or for each other.
_ACTOR_OPTIONS = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
_SECONDS_BETWEEN_PASSES = 3.0
_RemoteWorker: Any = ray.remote(Worker)


@dataclasses.dataclass(frozen=True)
class Settings:
    workers: int
    shards: int
    num_consumers: int
    consumer_index: int
    address: str | None
    actor_options: Mapping[str, Any]

    def number_of(self, shard: int) -> int:
        """Among the shards of all consumers."""
        return shard * self.num_consumers + self.consumer_index


def _dispose(actors: dict[int, Any], parcels: dict[int, Any], session: Any) -> None:
    lists = [[held.pop(key) for key in list(held)] for held in (actors, parcels)]
    cluster.dispose(lists[0], lists[1], session)


class Crew:
    """Actors, each started when it is first needed. They end when this is dropped."""

    def __init__(self, job: Job) -> None:
        self.session = cluster.connect(job.settings.address)
        self._options = _ACTOR_OPTIONS | dict(job.settings.actor_options)
        self._surroundings = os.getcwd(), sys.path, contents.source_lines(job.dataset._stage)
        self._actors: dict[int, Any] = {}
        self.parcels: dict[int, Any] = {}  # Each shard's dataset, in the object store.
        weakref.finalize(self, _dispose, self._actors, self.parcels, self.session).atexit = False

    def actor(self, place: int) -> Any:
        if place not in self._actors:
            self._actors[place] = _RemoteWorker.options(**self._options).remote(*self._surroundings)
        return self._actors[place]

    def dismiss(self, place: int, actor: Any) -> None:
        """Unless another of its shards has already had it replaced."""
        if self._actors.get(place) is actor:
            cluster.dispose([self._actors.pop(place)], [], self.session)


class Job:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings = dataset, settings
        self._resting: dict[Any, Crew] = {}  # By the timer that ends their rest.

    def __reduce__(self) -> Any:
        return Job, (self.dataset, self.settings)

    def splitter(self, cuts_arrays: bool) -> Splitter:
        return Splitter(self.settings.num_consumers == 1, cuts_arrays)

    def shard(self, shard: int, splitter: Splitter) -> Stage:
        settings = self.settings
        share = Share(settings.shards * settings.num_consumers, settings.number_of(shard))
        return splitter.split(self.dataset._stage, share)

    def parcel(self, crew: Crew, shard: int) -> Any:
        if shard not in crew.parcels:
            crew.parcels[shard] = ray.put(Dataset(self.shard(shard, self.splitter(True))))
        return crew.parcels[shard]

    def hire(self, crew: Crew | None = None) -> Crew:
        """A crew for a pass: the one given, or one that has just finished a pass, or a new one."""
        if crew is None:
            with contextlib.suppress(KeyError):
                timer, crew = self._resting.popitem()
                timer.cancel()
        if crew is None or crew.session != cluster.session():
            return Crew(self)
        if contents.reads_variables(self.dataset._stage):
            crew.parcels.clear()
        return crew

    def rest(self, crew: Crew) -> None:
        """Keeps a crew for a moment, since the next epoch usually follows at once."""
        timer = threading.Timer(_SECONDS_BETWEEN_PASSES, _end_rest, [weakref.ref(self)])
        timer.daemon = True
        self._resting[timer] = crew
        timer.start()


def _end_rest(reference: weakref.ref[Job]) -> None:
    if job := reference():
        job._resting.pop(threading.current_thread(), None)
