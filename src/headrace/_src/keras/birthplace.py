"""Where an optimizer was made, which is where its slots belong."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from headrace._src.tensor.trace import current, suspended


class Birthplace:
    """This point of the program. A Variable made on revisiting it lives as long as one made now.

    So slots that a compiled loop asks for are made once, and those of an optimizer that a compiled
    function makes for itself are new in each call.
    """

    def __init__(self) -> None:
        trace = current.trace
        self._trace = None if trace is None else weakref.ref(trace)
        self._depth = 0 if trace is None else len(trace.regions)

    @contextlib.contextmanager
    def revisited(self) -> Iterator[None]:
        own, trace = self._trace and self._trace(), current.trace
        while trace is not None and trace is not own:
            trace = trace.parent
        if trace is None:
            with suspended():
                yield
            return
        inner = trace.regions[self._depth :]
        del trace.regions[self._depth :]
        try:
            with trace.active():
                yield
        finally:
            trace.regions += inner

    def __reduce__(self) -> Any:
        return Birthplace, ()
