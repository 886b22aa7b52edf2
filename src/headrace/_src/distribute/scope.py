"""Where a thread is: in which strategy, and in which part of it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any


class _Scope(threading.local):
    strategy: Any = None
    in_replica = True  # Outside every strategy, a program is the default strategy's one replica.
    # Whether it is one of several replicas, as it still is in a `merge_call`, which each one runs.
    in_step = False
    is_updating = False  # In `extended.update`, whose assignments are not aggregated.


here = _Scope()


@contextlib.contextmanager
def changed(**facts: Any) -> Iterator[None]:
    before = {name: getattr(here, name) for name in facts}
    vars(here).update(facts)
    try:
        yield
    finally:
        vars(here).update(before)
