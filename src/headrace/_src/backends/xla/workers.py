"""The processes of a cluster, which jax connects. Small exchanges go through XLA's CPU devices.

A worker that ends says how many exchanges it has begun. One that has begun more would wait for
ever, so it stops. A worker that is killed breaks its connections, or else misses its heartbeats.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import jax
import jax.extend.backend
import numpy as np
from jax import lax

from headrace._src.backends.xla import backend
from headrace._src.core.errors import InvalidArgumentError, UnavailableError
from headrace._src.core.sites import explained

_HEARTBEAT_SECONDS, _POLL_SECONDS, _PATIENCE_SECONDS = 30, 0.5, 3600
_FIRST_BYTES = 512  # Of an exchange. All that is longer needs a second round.
_ENDED = "headrace/ended/"
_ADVICE = "Start all the workers again, and restore the latest checkpoint."


class Workers:
    def __init__(self, addresses: Sequence[str], number: int) -> None:
        self.addresses, self.number, self.count = addresses, number, len(addresses)
        self.begun = 0
        self._is_broken, self._has_ended = False, threading.Event()
        self._client = _connect(addresses, number)
        atexit.register(self._end)
        self._watcher = threading.Thread(target=self._watch, name="headrace-workers", daemon=True)
        self._watcher.start()

    @functools.cached_property
    def _gathering(self) -> tuple[Any, Any]:
        firsts = {device.process_index: device for device in reversed(jax.devices("cpu"))}
        mesh = jax.sharding.Mesh(np.array([firsts[n] for n in range(self.count)]), ("workers",))
        each, whole = jax.sharding.PartitionSpec("workers"), jax.sharding.PartitionSpec()
        gather = jax.shard_map(
            lambda x: lax.all_gather(x, "workers"),
            mesh=mesh,
            in_specs=each,
            out_specs=whole,
            check_vma=False,
        )
        return jax.jit(gather), jax.sharding.NamedSharding(mesh, each)

    def _gather(self, data: bytes, size: int) -> list[bytes]:
        gather, sharding = self._gathering
        own = np.frombuffer(data[:size].ljust(size, b"\0"), np.uint8)
        with exchanging():
            rows = backend.download(gather(jax.make_array_from_process_local_data(sharding, own)))
        return [row.tobytes() for row in rows]

    def share(self, arrays: Sequence[np.ndarray], purpose: str) -> list[list[np.ndarray]]:
        """Each worker's arrays, which differ only in their shapes and values."""
        if any(array.dtype.hasobject for array in arrays):
            raise InvalidArgumentError(explained("Workers can exchange numbers, but not strings."))
        tag = zlib.crc32(repr([purpose, [(x.dtype.name, x.ndim) for x in arrays]]).encode())
        body = np.array([dim for x in arrays for dim in x.shape], np.int64).tobytes()
        body += b"".join(array.tobytes() for array in arrays)
        data = np.array([tag, 16 + len(body)], np.int64).tobytes() + body
        messages = self._gather(data, _FIRST_BYTES)
        tags, sizes = np.array([np.frombuffer(message, np.int64, 2) for message in messages]).T
        if set(tags) != {tag}:
            problem = "The workers have come to different exchanges. All must run the same program."
            raise InvalidArgumentError(explained(problem))
        if max(sizes) > _FIRST_BYTES:
            messages = self._gather(data, 1 << int(max(sizes) - 1).bit_length())
        return [_unpacked(message[16:], arrays) for message in messages]

    def lost(self, error: Exception) -> UnavailableError:
        self._is_broken = True
        reason = str(error).splitlines()[0]
        return UnavailableError(explained("Another worker has stopped.", _ADVICE, f"({reason})"))

    def _watch(self) -> None:
        while not self._has_ended.wait(_POLL_SECONDS):
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                for key, begun in self._client.key_value_dir_get(_ENDED):
                    other = int(key.rpartition("/")[2])
                    if int(begun) < self.begun and not self._has_ended.is_set():
                        who = f"worker {other} ({self.addresses[other]})"
                        print(f"Another worker has stopped: {who}. {_ADVICE}", file=sys.stderr)
                        _stop()

    def _end(self) -> None:
        """After a failure, jax's own handler would wait for the other workers to end too."""
        self._has_ended.set()
        if self._is_broken:
            _stop()
        self._watcher.join()
        has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        self._client.key_value_set(f"{_ENDED}{self.number}", str(-1 if has_failed else self.begun))
        if has_failed:
            time.sleep(4 * _POLL_SECONDS)  # This process may be the one that the others ask.
            _stop()


def _stop() -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


def _unpacked(data: bytes, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    dims = np.frombuffer(data, np.int64, sum(x.ndim for x in like))
    arrays, start, remaining = [], dims.nbytes, iter(dims.tolist())
    for x in like:
        shape = [next(remaining) for _ in x.shape]
        arrays.append(
            np.frombuffer(data, x.dtype, int(np.prod(shape)), start).reshape(shape).copy()
        )
        start += arrays[-1].nbytes
    return arrays


def _connect(addresses: Sequence[str], number: int) -> Any:
    """Every socket is on an address that was given: jax neither guesses nor looks for a cluster."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    if backend.is_in_use():
        advice = "Make the strategy first, before any Variable or tensor is on a device."
        raise RuntimeError(explained("Workers can only be connected as a program starts.", advice))
    jax.extend.backend.clear_backends()  # Listing the devices has started them, unconnected.
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    jax.distributed.initialize(
        coordinator_address=addresses[0],
        coordinator_bind_address=addresses[0],
        num_processes=len(addresses),
        process_id=number,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=_PATIENCE_SECONDS,
    )
    # jax's own choice for the CPU's collectives is whatever address the machine's name has.
    client, host = distributed.global_state.client, addresses[number].rpartition(":")[0]
    collectives = _jax.make_gloo_tcp_collectives(client, hostname=host.strip("[]"))
    factory = functools.partial(xla_bridge.make_cpu_client, collectives)
    jax.extend.backend.register_backend_factory("cpu", factory, fail_quietly=False)
    return client


_joined: list[Workers] = []


def join_workers(addresses: Sequence[str], number: int) -> Workers:
    """A process joins one cluster, once."""
    if not _joined:
        _joined.append(Workers(addresses, number))
    if (_joined[0].addresses, _joined[0].number) != (addresses, number):
        raise RuntimeError(explained("This process is already a worker of another cluster."))
    return _joined[0]


def all_devices(own: Sequence[Any]) -> list[Any]:
    """The devices of every worker, in order, where each has chosen its `own`."""
    if not _joined:
        return list(own)
    by_id = {device.id: device for device in jax.devices(own[0].platform)}
    chosen = _joined[0].share([np.array([device.id for device in own], np.int64)], "devices")
    return [by_id[number] for (numbers,) in chosen for number in numbers.tolist()]


@contextlib.contextmanager
def exchanging() -> Iterator[None]:
    """A block around a launch that every worker takes part in."""
    for workers in _joined:
        workers.begun += 1
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not _joined or not any(name in str(error).lower() for name in ("gloo", "nccl")):
            raise
        raise _joined[0].lost(error) from None
