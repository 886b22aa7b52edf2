"""State that Keras makes on first use, in the middle of a trace.

TensorFlow traces a function again whenever it has made a Variable. That is slow for a large model,
and here it is done only where the second trace could differ.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Iterator

from headrace._src.core.sites import NOWHERE
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable_creation import Birth


@dataclasses.dataclass
class StepNotes:
    """What has happened so far in the trace of a model's step."""

    made_state: bool = False
    ran_users_code: bool = False  # It may do something on its first call alone.


class _State(threading.local):
    step: StepNotes | None = None


state = _State()


def trace_again(discards_this: bool) -> None:
    """Has the current function traced once more. Otherwise this trace serves the first call."""
    if current.trace is not None:
        current.trace.births.append(Birth(lambda: None, NOWHERE, discards_this, None))


@contextlib.contextmanager
def tracing_a_step() -> Iterator[None]:
    outer, notes = state.step, StepNotes()
    state.step = notes
    try:
        yield
    finally:
        state.step = outer
    if notes.made_state and notes.ran_users_code:
        trace_again(discards_this=False)
