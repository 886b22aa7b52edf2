"""Notices that the files from which a cache was made have changed since."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.core.errors import OpError
from headrace._src.formats import files

# A pipeline's strings may be millions of sentences, so only so many are tried as file names.
MOST_NAMES, _LONGEST_NAME = 256, 4096


def possible_names(strings: np.ndarray) -> list[bytes]:
    """An even sample of an array of strings."""
    sample = strings.ravel()[:: max(1, -(-strings.size // MOST_NAMES))]
    return [text for text in sample if 0 < len(text) <= _LONGEST_NAME]


def local_names(names: Iterable[bytes]) -> list[bytes]:
    return [name for name in names if not files.is_url(os.fsdecode(name).removeprefix("file://"))]


def urls_in_use(names: Iterable[bytes]) -> list[str]:
    """Those in buckets that this process has read. Any other may be mere text, and is not tried."""
    urls = [url for url in map(os.fsdecode, names) if files.is_url(url)]
    if not urls:
        return []
    from headrace._src.formats.storage.object_store import STORES, bucket_of

    return [url for url in urls if bucket_of(url) in STORES.buckets_read]


def stamps(names: Iterable[Any]) -> dict[str, list[int]]:
    """The size and time of those that name a file."""
    found = {}
    for name in names:
        with contextlib.suppress(OSError, OpError, ValueError):
            path = files.path_of(name)
            facts = files.system_of(path).stat(path)
            if not facts.is_directory and (files.is_url(path) or os.path.isfile(path)):
                found[path] = [facts.length, facts.mtime_nsec]
    return found


def first_changed(before: Any) -> str | None:
    """Among earlier `stamps`. A file that is gone does not count: its cache may stand in for it."""
    now = stamps(before) if isinstance(before, dict) else {}
    return next((name for name, stamp in now.items() if stamp != before[name]), None)
