"""Files and folders, on this machine or behind URLs, with the errors of `tf.errors`."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import shutil
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from headrace._src.core import errors
from headrace._src.core.sites import public
from headrace._src.formats import files
from headrace._src.formats.files import is_url, op_error, op_errors, path_of, system_of
from headrace._src.formats.storage.interface import FileStatistics

_SIGNS = re.compile(r"[*?[\\]")


@contextlib.contextmanager
def _using(path: Any) -> Iterator[str]:
    name = path_of(path)
    with op_errors(name):
        yield name


class GFile:
    """A file that opens at its first use. In text mode it is UTF-8, and CRLF ends a line."""

    _file: IO[bytes] | None = None

    @public
    def __init__(self, name: Any, mode: str = "r") -> None:
        self._access = mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(
                f"`mode` must be r, w, a, r+, w+ or a+, with or without b, and is {mode!r}."
            )
        self.name, self.mode, self.closed = name, mode, False

    @contextlib.contextmanager
    def _opened(self, purpose: str = "") -> Iterator[IO[bytes]]:
        if purpose and "+" not in self._access and (purpose == "reading") != (self._access == "r"):
            raise errors.PermissionDeniedError(f"File isn't open for {purpose}: {self.name}.")
        with _using(self.name) as path:
            if self._file is None:
                # Writing after `close` must not wipe what was written before it.
                access = self._access.replace("w", "a") if self.closed else self._access
                self._file, self.closed = files.opened(path, access + "b"), False
            yield self._file

    def _given(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    @public
    def read(self, n: int | None = -1) -> Any:
        """Up to `n` bytes, or all that is left."""
        with self._opened("reading") as file:
            return self._given(file.read(-1 if n is None else n))

    @public
    def readline(self) -> Any:
        """The next line with its line feed and no carriage return, or nothing at the end."""
        with self._opened("reading") as file:
            return self._given(file.readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        """The remaining lines, as a list."""
        return list(self)

    @public
    def write(self, file_content: bytes | str) -> None:
        """Takes text or bytes in either mode."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        with self._opened("writing") as file:
            file.write(data)

    @public
    def seek(self, offset: int = 0, whence: int = os.SEEK_SET) -> int:
        """Moves to an offset, and returns the new place."""
        with self._opened() as file:
            return file.seek(offset, whence)

    @public
    def tell(self) -> int:
        """The current place in the file."""
        with self._opened() as file:
            return file.tell()

    def seekable(self) -> bool:
        """Always True."""
        return True

    @public
    def fileno(self) -> int:
        """The descriptor of the open file."""
        with self._opened() as file:
            return file.fileno()

    @public
    def size(self) -> int:
        """The file's length in bytes."""
        self.flush()
        return stat(self.name).length

    @public
    def flush(self) -> None:
        """Hands what is buffered to the operating system, or uploads the file so far."""
        if self._file is not None:
            with self._opened() as file:
                file.flush()

    @public
    def close(self) -> None:
        """Writes what is buffered, and closes the file."""
        file, self._file = self._file, None
        if file is not None:
            self.closed = True
            with _using(self.name):
                file.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        """The next line. At the end, it raises StopIteration."""
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()


@public
def stat(path: Any) -> FileStatistics:
    """A file's size and the time of its last change."""
    with _using(path) as name:
        return system_of(name).stat(name)


def _find(path: Any) -> FileStatistics | None:
    with _using(path) as name:
        return system_of(name).find(name)


@public
def exists(path: Any) -> bool:
    """Whether a file or a folder is there."""
    return _find(path) is not None


@public
def isdir(path: Any) -> bool:
    """Whether a folder is there."""
    facts = _find(path)
    return facts is not None and facts.is_directory


@public
def listdir(path: Any) -> list[str]:
    """The names in a folder, sorted."""
    if not isdir(path):
        raise errors.NotFoundError(f"Could not find directory {path_of(path)}.")
    with _using(path) as name:
        return sorted(system_of(name).names(name))


@public
def mkdir(path: Any) -> None:
    """Makes a folder, unless it is there. On a disk, its parent must be."""
    with _using(path) as name:
        system_of(name).make_folder(name, with_parents=False)


@public
def makedirs(path: Any) -> None:
    """Makes a folder and its parents, unless they are there."""
    with _using(path) as name:
        files.make_folders(name)


@public
def remove(path: Any) -> None:
    """Deletes a file."""
    with _using(path) as name:
        system_of(name).remove(name)


@public
def rmtree(path: Any) -> None:
    """Deletes a file, or a folder with all that it holds. It follows no link."""
    with _using(path) as name:
        system_of(name).remove_tree(name)


def _target(path: Any, overwrite: bool) -> str:
    name = path_of(path)
    if not overwrite and (exists(name) or os.path.islink(name)):
        raise errors.AlreadyExistsError(f"{name}: file already exists. Pass `overwrite=True`.")
    return name


@public
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copies a file to a new name, which may be on another file system."""
    with _using(src) as name, contextlib.suppress(shutil.SameFileError):
        target = _target(dst, overwrite)
        if is_url(name) or is_url(target):
            with files.opened(name) as source, files.replacing(target) as file:
                shutil.copyfileobj(source, file)
        else:
            shutil.copyfile(name, target)


@public
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Moves a file or a folder within its file system. A store copies it, and then deletes it."""
    with _using(src) as name:
        target = _target(dst, overwrite)
        system_of(name if is_url(name) else target).rename(name, target)


@public
def join(path: Any, *paths: Any) -> str:
    """Joins the parts of a path."""
    return os.path.join(*map(os.fsdecode, (path, *paths)))


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[errors.OpError], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top`, with the names of its folders and of its files."""
    name = path_of(top)
    try:
        folders, others = system_of(name).walk_step(name)
    except OSError as error:
        if onerror is not None:
            onerror(op_error(error, name))
        return
    if topdown:
        yield name, folders, others
    for folder in folders:
        if not os.path.islink(inner := os.path.join(name, folder)):
            yield from walk(inner, topdown, onerror)
    if not topdown:
        yield name, folders, others


@public
def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or each of several, sorted.

    `*`, `?` and `[a-z]` match within one name, even a hidden one. A backslash escapes them.
    """
    if isinstance(pattern, list | tuple) or getattr(pattern, "ndim", 0) > 0:
        return [path for each in pattern for path in glob(each)]
    name = path_of(pattern)
    if not name:
        return []
    root = re.match(r".*?://[^/]*|", name)[0] if is_url(name) else ""  # type: ignore[index]
    found, parts = [root if "/" in name else "./"], re.findall("[^/]+|/+", name[len(root) :])
    for part in parts:
        found = [path + each for path in found for each in _matching(path, part)]
    is_listed = root and parts and _SIGNS.search(parts[-1])  # That saves a request for each.
    return sorted(found if is_listed else filter(exists, found))


def _matching(folder: str, part: str) -> list[str]:
    if not _SIGNS.search(part):
        return [part]
    try:
        names = system_of(folder).names(folder)
    except OSError as error:
        if is_url(folder) and not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise op_error(error, folder) from None
        return []
    escaped = re.sub(r"\\(.)|\[\^", lambda m: "[!" if m[1] is None else _literal(m[1]), part)
    return [name for name in names if fnmatch.fnmatchcase(name, escaped)]


def _literal(character: str) -> str:
    return f"[{character}]" if character in "*?[" else character


def get_registered_schemes() -> list[str]:
    """The file systems that a path may name. Some need a driver that is not installed."""
    import fsspec

    return sorted({"", *fsspec.available_protocols(), *fsspec.registry})
