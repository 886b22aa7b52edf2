"""The files of this machine."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from headrace._src.formats.storage.interface import FileStatistics, temporary_name


class _OpenFile:
    _descriptor = -1

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self.is_regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, offset)
        while 0 < len(data) < size:  # One call gives 2 GB at most.
            more = os.pread(self._descriptor, size - len(data), offset + len(data))
            if not more:
                break
            data += more
        return data

    def read_into(self, offset: int, target: memoryview) -> int:
        done = 0
        while count := os.preadv(self._descriptor, [target[done:]], offset + done):
            done += count
        return done

    def chunks(self, size: int) -> Iterator[bytes]:
        offset, file = 0, self._descriptor
        while chunk := os.pread(file, size, offset) if self.is_regular else os.read(file, size):
            offset += len(chunk)
            yield chunk

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)


class LocalDisk:
    def stat(self, path: str) -> FileStatistics:
        facts = os.stat(path)
        return FileStatistics(facts.st_size, facts.st_mtime_ns, stat.S_ISDIR(facts.st_mode))

    def find(self, path: str) -> FileStatistics | None:
        try:
            return self.stat(path)
        except OSError:
            return None

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder or os.curdir)

    def walk_step(self, folder: str) -> tuple[list[str], list[str]]:
        with os.scandir(folder) as entries:
            kinds = {entry.name: entry.is_dir() for entry in entries}
        return [x for x in kinds if kinds[x]], [x for x in kinds if not kinds[x]]

    def source(self, path: str) -> _OpenFile:
        return _OpenFile(path)

    def open(self, path: str, mode: str, buffering: int = -1) -> BinaryIO:
        return cast(BinaryIO, open(path, mode, buffering))

    @contextlib.contextmanager
    def replacing(self, path: str) -> Iterator[BinaryIO]:
        with _unfinished(path) as temporary, open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def duplicate(self, source: str, path: str) -> None:
        with _unfinished(path) as temporary:
            os.link(source, temporary)

    def make_folder(self, path: str, with_parents: bool) -> None:
        if path and not os.path.isdir(path):
            os.makedirs(path, exist_ok=True) if with_parents else os.mkdir(path)

    def remove(self, path: str) -> None:
        os.remove(path)

    def remove_tree(self, path: str) -> None:
        is_tree = os.path.isdir(path) and not os.path.islink(path)
        shutil.rmtree(path) if is_tree else os.remove(path)

    def rename(self, source: str, path: str) -> None:
        os.replace(source, path)


@contextlib.contextmanager
def _unfinished(path: str) -> Iterator[str]:
    temporary, writer = temporary_name(path), os.getpid()
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        if os.getpid() == writer:  # A forked child leaves its parent's file alone.
            with contextlib.suppress(OSError):
                os.remove(temporary)
    _sync_directory(os.path.dirname(path) or os.curdir)


def _sync_directory(directory: str) -> None:
    with contextlib.suppress(OSError):  # Not every system can open or sync a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
