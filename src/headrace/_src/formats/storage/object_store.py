"""The files behind URLs, through fsspec.

A store cannot rename or append, but an upload appears whole or not at all. So what is written waits
in a nameless local file, and is uploaded in one step.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import io
import os
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, BinaryIO, cast

from fsspec.spec import AbstractBufferedFile

from headrace._src.formats.storage.downloads import TIME_FIELDS, Download, DownloadFile
from headrace._src.formats.storage.interface import FileStatistics, temporary_name
from headrace._src.formats.storage.requests import Driver, request

PART = 32 << 20  # A longer file is sent in parts, and never held in memory.
# These show a file while it is being written, and can rename it.
_DISKS = {"local", "ftp", "sftp", "ssh", "smb", "hdfs", "webhdfs"}


def _send(driver: Driver, key: str, descriptor: int) -> None:
    size = os.fstat(descriptor).st_size
    if size <= PART:
        driver.pipe_file(key, os.pread(descriptor, size, 0))
        return
    target = driver.open(key, "wb", block_size=PART)
    try:
        for offset in range(0, size, PART):
            target.write(os.pread(descriptor, PART, offset))
        target.close()
    except BaseException:
        if isinstance(target, AbstractBufferedFile):
            target.closed = True  # Or dropping it would commit the parts so far.
            with contextlib.suppress(Exception):
                target.discard()
        raise


def _upload(url: str, file: IO[bytes] | io.FileIO) -> None:
    def upload(driver: Driver, key: str) -> None:
        if url.partition("://")[0] not in _DISKS:
            return _send(driver, key, file.fileno())
        temporary = temporary_name(key)
        _send(driver, temporary, file.fileno())
        driver.mv(temporary, key)

    request(url, upload)


class _Upload(io.FileIO):
    """A file that is being written. `flush` and `close` send all of it, if it has changed."""

    _is_changed = False

    def __init__(self, url: str, mode: str) -> None:
        with tempfile.TemporaryFile() as nameless:
            super().__init__(os.dup(nameless.fileno()), "r+")
        self._url, self._process, self._appends = url, os.getpid(), "a" in mode
        try:
            if "w" not in mode:
                for chunk in Download(url).chunks(PART):
                    super().write(chunk)
                self.seek(0, os.SEEK_END if self._appends else os.SEEK_SET)
                return
        except FileNotFoundError:
            if not self._appends:
                raise
        request(url, lambda driver, key: None)  # A missing driver shows now, not at the close.
        self._is_changed = True

    def write(self, data: Any) -> int:
        if self._appends:
            self.seek(0, os.SEEK_END)
        self._is_changed, rest = True, memoryview(data).cast("B")
        size = len(rest)
        while rest:
            rest = rest[super().write(rest) :]
        return size

    def flush(self) -> None:
        if self._is_changed and self._process == os.getpid():
            _upload(self._url, self)
            self._is_changed = False


def _nanoseconds(facts: Mapping[str, Any]) -> int:
    when = next(filter(None, map(facts.get, TIME_FIELDS)), 0)
    if isinstance(when, str):
        when = datetime.datetime.fromisoformat(when)
    return int(1e9 * (when.timestamp() if isinstance(when, datetime.datetime) else when))


def _files_under(driver: Driver, key: str) -> list[str]:
    return [name for name in driver.find(key) if name.rstrip("/") != key.rstrip("/")]


class ObjectStore:
    def __init__(self) -> None:
        self.buckets_read: set[str] = set()

    def stat(self, path: str) -> FileStatistics:
        facts = request(path, lambda driver, key: driver.info(key))
        return FileStatistics(facts["size"] or 0, _nanoseconds(facts), facts["type"] == "directory")

    def find(self, path: str) -> FileStatistics | None:
        try:
            return self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, folder: str) -> list[str]:
        return [name for names in self.walk_step(folder) for name in names]

    def walk_step(self, folder: str) -> tuple[list[str], list[str]]:
        def listed(driver: Driver, key: str) -> dict[str, bool]:
            entries = {x["name"].rstrip("/"): x["type"] for x in driver.ls(key, detail=True)}
            entries.pop(key.rstrip("/"), None)  # The mark of an empty folder, or a file itself.
            return {posixpath.basename(x): kind == "directory" for x, kind in entries.items()}

        kinds = request(folder, listed)
        return [x for x in kinds if kinds[x]], [x for x in kinds if not kinds[x]]

    def source(self, path: str) -> Download:
        self.buckets_read.add(bucket_of(path))
        return Download(path)

    def open(self, path: str, mode: str, buffering: int = -1) -> BinaryIO:
        if mode != "rb":
            return cast(BinaryIO, _Upload(path, mode))
        self.buckets_read.add(bucket_of(path))
        file = DownloadFile(path)
        return cast(BinaryIO, io.BufferedReader(file) if buffering else file)

    @contextlib.contextmanager
    def replacing(self, path: str) -> Iterator[BinaryIO]:
        request(path, lambda driver, key: None)
        with tempfile.TemporaryFile() as file:
            yield cast(BinaryIO, file)
            file.flush()
            _upload(path, file)

    def duplicate(self, source: str, path: str) -> None:
        request(source, lambda driver, key: driver.cp_file(key, driver._strip_protocol(path)))

    def make_folder(self, path: str, with_parents: bool) -> None:
        def make(driver: Driver, key: str) -> None:
            if driver.async_impl:  # Those of the clouds would make a missing bucket.
                driver.info(driver._strip_protocol(bucket_of(path)))
            else:
                driver.makedirs(key, exist_ok=True)

        with contextlib.suppress(PermissionError):  # A writer need not be allowed to list.
            request(path, make)

    def remove(self, path: str) -> None:
        if self.stat(path).is_directory:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        request(path, lambda driver, key: driver.rm_file(key))

    def remove_tree(self, path: str) -> None:
        # The drivers' own recursive methods would take `[` and `*` in a name for a pattern.
        def remove(driver: Driver, key: str) -> None:
            for name in _files_under(driver, key):
                driver.rm_file(name)
            if not driver.async_impl:
                for folder in sorted({key, *driver.find(key, withdirs=True)}, reverse=True):
                    with contextlib.suppress(FileNotFoundError):
                        driver.rmdir(folder)

        request(path, remove) if self.stat(path).is_directory else self.remove(path)

    def rename(self, source: str, path: str) -> None:
        if source.partition("://")[0] != path.partition("://")[0]:
            raise OSError(errno.EXDEV, "It cannot move to another file system; copy it", path)
        source, path = source.rstrip("/"), path.rstrip("/")
        if not self.stat(source).is_directory:
            inside = [""]
        elif path.startswith(source + "/"):
            raise OSError(errno.EINVAL, "A folder cannot move into itself", path)
        else:
            self.make_folder(path, with_parents=True)
            inside = request(source, lambda d, key: [x[len(key) :] for x in _files_under(d, key)])
        if source != path:
            for name in inside:
                self.duplicate(source + name, path + name)
            self.remove_tree(source)


def bucket_of(url: str) -> str:
    """The URL up to the end of its host or bucket."""
    return "/".join(url.split("/")[:3])


STORES = ObjectStore()
