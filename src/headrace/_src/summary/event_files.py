"""An event file: a TFRecord file of `Event` messages, under a name that TensorBoard looks for."""

from __future__ import annotations

import atexit
import itertools
import os
import socket
import threading
import time
import weakref
from typing import Any

from headrace._src.formats import gfile, protos
from headrace._src.formats.tfrecord import TFRecordWriter

_numbers = itertools.count()
_open: weakref.WeakSet[EventFile] = weakref.WeakSet()


class EventFile:
    """Readers see an event once `max_queue` more are waiting, or after `flush_seconds`."""

    def __init__(self, folder: str, suffix: str, max_queue: int, flush_seconds: float) -> None:
        gfile.makedirs(folder)
        parts = int(time.time()), socket.gethostname(), os.getpid(), next(_numbers)
        name = f"events.out.tfevents.{'.'.join(map(str, parts))}{suffix}"
        self._records = TFRecordWriter(gfile.join(folder, name))
        self._max_queue, self._flush_seconds = max_queue, flush_seconds
        self._lock, self._process = threading.RLock(), os.getpid()
        self._waiting, self._flushed_at = 0, time.monotonic()
        self.is_closed = False
        self.add(file_version="brain.Event:2")
        self.flush()
        _open.add(self)

    def add(self, **fields: Any) -> None:
        event = protos.Event(wall_time=time.time(), **fields)
        with self._lock:
            self._records.write(event.SerializeToString())
            self._waiting += 1
            is_late = time.monotonic() - self._flushed_at > self._flush_seconds
            if self._waiting > self._max_queue or is_late:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if not self.is_closed:
                self._records.flush()
                self._waiting, self._flushed_at = 0, time.monotonic()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._records.close()


@atexit.register
def _close_all() -> None:
    """Few scripts close their writers, and an object store keeps nothing of an open file."""
    for file in list(_open):
        if file._process == os.getpid():
            file.close()
