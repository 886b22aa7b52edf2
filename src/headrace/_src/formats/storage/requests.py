"""One request to a store, through its driver for fsspec."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

import fsspec
from fsspec import AbstractFileSystem as Driver

from headrace._src.core.errors import UnimplementedError

_T = TypeVar("_T")
PAUSES = (0.1, 0.4, 1.6)  # Seconds between the attempts at a request whose connection failed.

# Drivers often raise these without a number.
_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
    NotImplementedError: errno.ENOSYS,
}
# Each driver's HTTP library has classes of its own, with no base in common.
_BROKEN_CONNECTION = re.compile("Connection|Timeout|Payload|IncompleteRead|HTTPClient")


def _driver_for(url: str) -> tuple[Driver, str]:
    """It is looked up for each request, as a driver does not survive a fork."""
    for part in url.partition("://")[0].split("::"):
        try:
            fsspec.get_filesystem_class(part)
        except ValueError:
            raise UnimplementedError(
                f"File system scheme '{part}' is not implemented ({url}). Check its spelling, or "
                "install its driver for fsspec."
            ) from None
        except ImportError as error:
            raise UnimplementedError(
                f"File system scheme '{part}' needs a driver ({url}). {str(error).rstrip('.')}."
            ) from None
    driver, key = fsspec.url_to_fs(url)
    driver.invalidate_cache(key)  # Other processes write there too.
    return driver, key


def _is_passing(error: BaseException | None) -> bool:
    """Whether a connection failed, or the server is busy. A driver may have wrapped that."""
    if error is None:
        return False
    if getattr(error, "errno", None) == errno.EBUSY:
        return True
    names = (kind.__name__ for kind in type(error).__mro__)
    return any(map(_BROKEN_CONNECTION.search, names)) or _is_passing(error.__cause__)


def _as_system_error(error: Exception, url: str) -> OSError:
    if _is_passing(error):
        cause = f"The store did not answer in {len(PAUSES) + 1} attempts ({error!r})"
        return OSError(errno.EHOSTUNREACH, cause, url)
    for kind, number in _NUMBERS.items():
        if isinstance(error, kind):
            said = str(error) if kind is PermissionError else ""
            return OSError(number, said or os.strerror(number), url)
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, error.strerror, url)
    return OSError(errno.EIO, f"{type(error).__name__}: {error}", url)


def request(url: str, action: Callable[[Driver, str], _T]) -> _T:
    """Calls `action` with the driver and its own name for the URL, perhaps several times."""
    pauses = list(PAUSES)
    while True:
        try:
            return action(*_driver_for(url))
        except UnimplementedError:
            raise
        except Exception as error:
            if not pauses or not _is_passing(error):
                raise _as_system_error(error, url) from error
        time.sleep(pauses.pop(0))
