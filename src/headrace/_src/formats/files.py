"""Paths and URLs, files that appear whole or not at all, and system errors as `tf.errors`."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from headrace._src.core import errors
from headrace._src.formats.storage.interface import FileSystem, Source
from headrace._src.formats.storage.local_disk import LocalDisk

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_DISK = LocalDisk()

_ERROR_CLASSES = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EHOSTUNREACH: errors.UnavailableError,
    errno.ESTALE: errors.AbortedError,
    errno.ENOSYS: errors.UnimplementedError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR], errors.FailedPreconditionError),
    **dict.fromkeys([errno.EINVAL, errno.ENAMETOOLONG], errors.InvalidArgumentError),
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM],
        errors.ResourceExhaustedError,
    ),
}


def path_of(path: Any) -> str:
    """Text, bytes, a Path or an eager tensor as a URL, or as the name of a local file."""
    name = os.fsdecode(path.numpy() if hasattr(path, "numpy") else path).removeprefix("file://")
    if "\0" in name:
        raise errors.InvalidArgumentError(f"A file's name cannot hold a null byte: {name[:99]!r}.")
    return name


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def system_of(path: str) -> FileSystem:
    if not is_url(path):
        return _DISK
    from headrace._src.formats.storage.object_store import STORES

    return STORES


def op_error(error: OSError, what: str) -> errors.OpError:
    """The error that TensorFlow raises for a system error. `what` is the thing that failed."""
    error_class = _ERROR_CLASSES.get(error.errno or 0, errors.UnknownError)
    file = f" ({error.filename})" if error.filename and str(error.filename) not in what else ""
    return error_class(f"{what}: {error.strerror or error}{file}.")


@contextlib.contextmanager
def op_errors(what: str) -> Iterator[None]:
    """Raises any system error as `op_error` makes it."""
    try:
        yield
    except OSError as error:
        raise op_error(error, what) from None


def source(path: str) -> Source:
    """Opens a file to read at any offset."""
    return system_of(path).source(path)


def opened(path: str, mode: str = "rb", buffering: int = -1) -> BinaryIO:
    """Python's `open` for bytes. What is written to a URL arrives at `flush` and `close`."""
    return system_of(path).open(path, mode, buffering)


def read_bytes(path: Any) -> bytes:
    name = path_of(path)
    with op_errors(name), opened(name, buffering=0) as file:
        return file.read()


def replacing(path: str) -> AbstractContextManager[BinaryIO]:
    """Opens a new file that, once it is complete and stored, takes the place of `path`."""
    return system_of(path).replacing(path)


def is_file(path: str) -> bool:
    with op_errors(path):
        facts = system_of(path).find(path)
    return facts is not None and not facts.is_directory


def make_folders(path: str) -> None:
    system_of(path).make_folder(path, with_parents=True)


def discard(path: str) -> None:
    """Removes a file that nothing needs, if that is possible."""
    with contextlib.suppress(OSError):
        system_of(path).remove(path)
