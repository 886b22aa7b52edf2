"""Notices that the files from which a cache was made have changed since."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import Any

import numpy as np

# A pipeline's strings may be millions of sentences, so only so many are tried as file names.
_MOST_NAMES, _LONGEST_NAME = 256, 4096


def possible_names(strings: np.ndarray) -> list[bytes]:
    """An even sample of an array of strings."""
    sample = strings.ravel()[:: max(1, -(-strings.size // _MOST_NAMES))]
    return [text for text in sample if 0 < len(text) <= _LONGEST_NAME]


def stamps(names: Iterable[Any]) -> dict[str, list[int]]:
    """The size and time of those that name a file."""
    found = {}
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            facts = os.stat(name)
            if stat.S_ISREG(facts.st_mode):
                found[os.fsdecode(name)] = [facts.st_size, facts.st_mtime_ns]
    return found


def first_changed(before: Any) -> str | None:
    """Among earlier `stamps`. A file that is gone does not count: its cache may stand in for it."""
    now = stamps(before) if isinstance(before, dict) else {}
    return next((name for name, stamp in now.items() if stamp != before[name]), None)
