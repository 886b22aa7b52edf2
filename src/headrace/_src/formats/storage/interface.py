"""What every file system offers. Paths are spelled as the user spells them, and a failure is an
`OSError` that has its `errno`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

TEMPORARY = ".tmp-"  # What separates a file's name from the random end of its unfinished copy.


def temporary_name(path: str) -> str:
    return path + TEMPORARY + os.urandom(6).hex()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


class Source(Protocol):
    """An open file that threads and forked processes may share, as it has no position. It never
    gives bytes of another file that takes its name, and it closes when it is dropped."""

    is_regular: bool  # If not, it is a pipe or a device, and has only `chunks`.

    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only at the end."""

    def read_into(self, offset: int, target: memoryview) -> int:
        """As `read`, and gives the number of bytes."""

    def chunks(self, size: int) -> Iterator[bytes]:
        """The whole file, in pieces of up to `size` bytes."""


class FileSystem(Protocol):
    def stat(self, path: str) -> FileStatistics: ...

    def find(self, path: str) -> FileStatistics | None:
        """None if nothing is there. A store that does not answer is an error."""

    def names(self, folder: str) -> list[str]: ...

    def walk_step(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of its folders, and of its files."""

    def source(self, path: str) -> Source: ...

    def open(self, path: str, mode: str, buffering: int = -1) -> BinaryIO:
        """`mode` is that of Python's `open`, with its "b"."""

    def replacing(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Opens a new file that, once it is complete and stored, takes the place of `path`."""

    def duplicate(self, source: str, path: str) -> None:
        """Gives `path` the content of a file that will not be changed, in one step."""

    def make_folder(self, path: str, with_parents: bool) -> None:
        """Unless it is there."""

    def remove(self, path: str) -> None: ...

    def remove_tree(self, path: str) -> None: ...

    def rename(self, source: str, path: str) -> None: ...
