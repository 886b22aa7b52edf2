"""Brings the warnings that a launch finds to the host, which does not wait for them."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence
from typing import Any

from headrace._src.backends.xla.backend import download
from headrace._src.ir.nodes import Op


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.unread: collections.deque[tuple[Sequence[Op], Any]] = collections.deque()


_current = _ThisThread()


def expect(notices: Sequence[Op], flags: Any) -> None:
    """`flags` will say which of these `Notice` ops a launch has reached."""
    _current.unread.append((notices, flags))


def tell(waits: bool) -> None:
    """Gives the warnings of this thread's launches: of all if it `waits`, or of those finished."""
    unread = _current.unread
    while unread and (waits or unread[0][1].is_ready()):
        notices, flags = unread.popleft()
        for notice, is_reached in zip(notices, download(flags), strict=True):
            if is_reached:
                notice.attrs["tell"].item()
