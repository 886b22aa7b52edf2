"""Reads an object in blocks, and fetches the next ones while the reader works."""

from __future__ import annotations

import errno
import functools
import io
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from headrace._src.formats.storage.requests import Driver, request

BLOCK = 4 << 20
_MOST_AHEAD, _MOST_KEPT, _THREADS = 3, 6, 16
TIME_FIELDS = ("mtime", "LastModified", "last_modified", "updated", "created")


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(_THREADS, "headrace-download")


def _version(facts: Mapping[str, Any]) -> tuple[Any, Any]:
    marks = (facts.get(name) for name in ("ETag", "etag", *TIME_FIELDS))
    return facts["size"], next(filter(None, marks), None)


def _fetch(url: str, version: tuple[Any, Any], number: int) -> bytes:
    start, end = number * BLOCK, min((number + 1) * BLOCK, version[0])

    def fetch(driver: Driver, key: str) -> bytes:
        data = driver.cat_file(key, start=start, end=end)
        if _version(driver.info(key)) != version:
            raise OSError(errno.ESTALE, "It was replaced while it was being read")
        if len(data) < end - start:
            raise ConnectionError(f"{len(data)} of {end - start} bytes came")
        # A web server that knows no ranges sends the whole file.
        return bytes(data[start:end] if len(data) == version[0] else data)

    try:
        return request(url, fetch)
    except FileNotFoundError:
        raise OSError(errno.ESTALE, "It was deleted while it was being read", url) from None


class Download:
    """A `Source`. The further that it is read in order, the more blocks it asks for ahead."""

    is_regular = True

    def __init__(self, url: str) -> None:
        facts = request(url, lambda driver, key: driver.info(key))
        if facts["type"] == "directory":
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), url)
        if facts["size"] is None:
            raise OSError(errno.ENOSYS, "The server does not tell its size", url)
        self._url, self._version = url, _version(facts)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._blocks: dict[int, Future[bytes]] = {}  # The last used come last.
        self._last, self._ahead, self._process = -2, 0, os.getpid()

    def size(self) -> int:
        return int(self._version[0])

    def _block(self, number: int) -> bytes:
        if self._process != os.getpid():
            self._start_afresh()
        with self._lock:
            blocks = self._blocks
            if number == self._last + 1:
                self._ahead = min(self._ahead + 1, _MOST_AHEAD)
                blocks.pop(number - 2, None)  # The next read may start in the last block.
            elif number not in blocks:
                self._ahead = 0
            self._last = number
            for each in range(number, min(number + self._ahead + 1, -(-self.size() // BLOCK))):
                if each not in blocks:
                    blocks[each] = _pool(self._process).submit(
                        _fetch, self._url, self._version, each
                    )
                blocks[each] = blocks.pop(each)
            wanted = blocks[number]
            while len(blocks) > _MOST_KEPT:
                del blocks[next(iter(blocks))]
        try:
            return wanted.result()
        except OSError:
            self._start_afresh()  # So that another read asks again.
            raise

    def _pieces(self, offset: int, size: int) -> Iterator[memoryview]:
        end = min(offset + size, self.size())
        while offset < end:
            number, start = divmod(offset, BLOCK)
            piece = memoryview(self._block(number))[start : start + end - offset]
            offset += len(piece)
            yield piece

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(self._pieces(offset, size))

    def read_into(self, offset: int, target: memoryview) -> int:
        done = 0
        for piece in self._pieces(offset, len(target)):
            target[done : done + len(piece)] = piece
            done += len(piece)
        return done

    def chunks(self, size: int) -> Iterator[bytes]:
        return (self.read(offset, size) for offset in range(0, self.size(), size))


class DownloadFile(io.RawIOBase):
    """A download as a Python file."""

    def __init__(self, url: str) -> None:
        self._download, self._position = Download(url), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._download.size())[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, target: Any) -> int:
        count = self._download.read_into(self._position, memoryview(target).cast("B"))
        self._position += count
        return count

    def readall(self) -> bytes:
        data = self._download.read(self._position, self._download.size())
        self._position += len(data)
        return data
