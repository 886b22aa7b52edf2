"""The consumer's side of a pass: it asks for messages ahead of time, and replaces dead workers."""

from __future__ import annotations

import collections
import logging
from typing import Any

import numpy as np
import ray
from ray import exceptions

from headrace._src.core.errors import UnavailableError
from headrace._src.data.ray import cluster
from headrace._src.data.ray.job import Crew, Job
from headrace._src.data.ray.worker import Edition, Message, ShardPosition

_MESSAGES_AHEAD, _MOST_ATTEMPTS = 2, 4
# Ray's cost is mostly for each message, but the consumer holds one from every shard.
_ROUND_BYTES, _FEWEST_BYTES, _MOST_BYTES = 32 << 20, 4 << 20, 16 << 20
_LOSSES = (
    *(exceptions.RayActorError, exceptions.ObjectLostError, exceptions.WorkerCrashedError),
    *(exceptions.OutOfMemoryError, exceptions.NodeDiedError, exceptions.LocalRayletDiedError),
)


class _Stream:
    """A shard's `place` is after its `last` message, and its `requests` follow on from there."""

    def __init__(self, place: ShardPosition) -> None:
        self.place = place
        self.last: Message | None = None
        self.actor: Any = None
        self.requests: collections.deque[Any] = collections.deque()


class Link:
    """`places` has the shards that have not ended. Their caches depend on the `lasting` keys."""

    def __init__(
        self,
        job: Job,
        crew: Crew,
        keys: np.ndarray,
        lasting: bytes,
        places: dict[int, ShardPosition],
    ) -> None:
        self._job, self._keys, self._lasting = job, keys, lasting
        self.crew: Crew | None = crew
        self._streams = {shard: _Stream(place) for shard, place in places.items()}
        self._running = set(places)
        for shard in places:
            self._request(crew, shard)

    def _request(self, crew: Crew, shard: int) -> None:
        stream, settings = self._streams[shard], self._job.settings
        number = settings.number_of(shard)
        if not stream.requests:
            size = min(max(_ROUND_BYTES // settings.shards, _FEWEST_BYTES), _MOST_BYTES)
            edition = Edition(self._job.parcel(crew, shard), self._lasting, size)
            stream.actor = crew.actor(shard % settings.workers)
            first = stream.actor.open.remote(number, edition, self._keys, stream.place)
            stream.requests.append(first)
        while len(stream.requests) < _MESSAGES_AHEAD:
            stream.requests.append(stream.actor.next_message.remote(number))

    def _connected_crew(self) -> Crew:
        if self.crew is None or self.crew.session != cluster.session():
            for stream in self._streams.values():
                stream.requests.clear()
            self.crew = self._job.hire()
        return self.crew

    def receive(self, shard: int, received: int) -> Message:
        """The message that follows `received` records."""
        stream = self._streams[shard]
        # An interrupt may have kept the last one from reaching the iterator's cells.
        if stream.last and (received != stream.place.received or not stream.last.records):
            return stream.last
        crew = self._connected_crew()
        try:
            message = self._awaited(crew, shard)
            received += message.records
            saved = (received, message.state) if message.state else stream.place[1:]
            stream.last, stream.place = message, ShardPosition(received, *saved)
            if message.records:
                self._request_more(crew, shard)
        except BaseException:
            stream.requests.clear()  # So the shard is opened again at its place.
            raise
        if not message.records:
            self._finish(crew, shard)
        return message

    def _request_more(self, crew: Crew, shard: int) -> None:
        requests = self._streams[shard].requests
        requests.popleft()
        self._request(crew, shard)
        ray.wait([requests[0]], timeout=0)  # Ray starts to bring it to this node.

    def _finish(self, crew: Crew, shard: int) -> None:
        self._streams[shard].requests.clear()
        self._running.discard(shard)
        if not self._running:
            self.crew = None
            self._job.rest(crew)

    def _awaited(self, crew: Crew, shard: int) -> Message:
        stream, settings = self._streams[shard], self._job.settings
        for _ in range(_MOST_ATTEMPTS):
            self._request(crew, shard)
            try:
                message: Message = ray.get(stream.requests[0])
                return message
            except exceptions.RayTaskError as error:
                loss = str(error.cause)
                if not isinstance(error.cause, _LOSSES):
                    what = f"A worker could not run its shard. {type(error.cause).__name__}: {loss}"
                    raise UnavailableError(what) from error
            except _LOSSES as error:
                loss = str(error)
            logging.getLogger("headrace").warning("Shard %d lost its worker: %s", shard, loss)
            stream.requests.clear()
            crew.dismiss(shard % settings.workers, stream.actor)
        raise UnavailableError(
            f"{_MOST_ATTEMPTS} workers in a row died at element {stream.place.received} of shard "
            f"{shard}. The iterator has kept its place. Ray said of the last:\n{loss}"
        )
