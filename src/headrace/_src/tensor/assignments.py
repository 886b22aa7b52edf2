"""Keeps item assignment and traces true to each other, as a trace holds values and not boxes."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.buffers import Buffer
from headrace._src.ir.nodes import Value
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current


class _Watch:
    def __init__(self, captures: Sequence[Tensor], on_change: Callable[[], Any]) -> None:
        self.captured = {id(capture._value) for capture in captures}
        self.on_change = on_change


_watches: weakref.WeakSet[_Watch] = weakref.WeakSet()


def watch_captures(captures: Sequence[Tensor], on_change: Callable[[], Any]) -> object:
    """Calls `on_change` when an item of a captured tensor is assigned, while the result lives."""
    watch = _Watch(captures, on_change)
    _watches.add(watch)
    return watch


def note_assignment(box: Tensor) -> None:
    """To be called just before `box` gets a new value."""
    trace, before = current.trace, box._value
    if trace is None:
        captured = before.identity if type(before) is Buffer else before
        for watch in list(_watches):
            if id(captured) in watch.captured:
                watch.on_change()
        return
    is_own = (
        before.region in trace.regions if isinstance(before, Value) else trace.is_literal(before)
    )
    if not is_own:
        trace.assigned_boxes.append((weakref.ref(box), before, trace.where()))
