"""Files that appear whole or not at all, and the system's errors as those of `tf.errors`."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._src.core import errors

TEMPORARY = ".tmp-"  # What separates a file's name from the random end of its unfinished copy.

_ERROR_CLASSES = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR], errors.FailedPreconditionError),
    **dict.fromkeys([errno.EINVAL, errno.ENAMETOOLONG], errors.InvalidArgumentError),
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM],
        errors.ResourceExhaustedError,
    ),
}


def local_path(path: Any) -> str:
    """Text, bytes, a Path or an eager tensor as the name of a file on this machine."""
    name = os.fsdecode(path.numpy() if hasattr(path, "numpy") else path).removeprefix("file://")
    if "\0" in name:
        raise errors.InvalidArgumentError(f"A file's name cannot hold a null byte: {name[:99]!r}.")
    if scheme := re.match(r"(\w\w+)://", name):
        raise errors.UnimplementedError(
            f"File system scheme '{scheme[1]}' is not implemented ({name}). Headrace reads local "
            "files: mount that storage, or copy the files."
        )
    return name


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


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Opens a new file that, once it is complete and on the disk, takes the place of `path`."""
    with _unfinished(path) as temporary, open(temporary, "xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def replace_with_link(path: str, source: str) -> None:
    """Makes `path` a second name of the file `source`."""
    with _unfinished(path) as temporary:
        os.link(source, temporary)


@contextlib.contextmanager
def _unfinished(path: str) -> Iterator[str]:
    temporary = path + TEMPORARY + os.urandom(6).hex()
    writer = os.getpid()
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        if os.getpid() == writer:  # A forked child leaves its parent's file alone.
            discard(temporary)
    _sync_directory(os.path.dirname(path) or os.curdir)


def _sync_directory(directory: str) -> None:
    with contextlib.suppress(OSError):  # Not every system can open or sync a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def discard(path: str) -> None:
    """Removes a file that nothing needs, if that is possible."""
    with contextlib.suppress(OSError):
        os.remove(path)
