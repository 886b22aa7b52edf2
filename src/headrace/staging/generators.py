"""Generator functions, which a staged loop consumes by running them with its body as `yield`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from headrace.convert.names import EMIT
from headrace.core.errors import StagingError
from headrace.core.sites import explained
from headrace.staging import journal
from headrace.staging.comprehensions import Generator
from headrace.staging.iteration import Exits
from headrace.staging.journal import Scope
from headrace.staging.streams import Consumer


class _Call:
    """Takes the place of a comprehension's clause."""

    def __init__(self, native: Iterator[Any], run: Callable[..., Any], is_listable: bool) -> None:
        self._native, self._run, self.is_listable = native, run, is_listable
        self._was_pushed = False

    def _start(self) -> None:
        if self._was_pushed:
            raise StagingError(
                explained(
                    "A generator that a staged loop has used cannot be resumed.",
                    "Call its function again, or use an iterator: `iter(dataset)`.",
                )
            )

    def push(self, consume: Consumer, scope: Scope, exits: Exits) -> None:
        self._start()
        self._was_pushed = True

        def emit(item: Any) -> Any:
            # The generator's blocks know nothing of the consumer's variables.
            for place in scope.live:
                journal.will_change(place.borrowed())
            exits.clear()
            consume(item)
            going = exits.going()
            return not going if isinstance(going, bool) else ~going

        self._run(**{EMIT: emit})

    def pull(self) -> Iterator[Any]:
        self._start()
        return self._native


class InvertedGenerator(Generator):
    """`native` is the real generator, and `run(emit__=...)` its inverted function."""

    def __init__(self, native: Iterator[Any], run: Callable[..., Any], is_staged: bool) -> None:
        super().__init__(_Call(native, run, is_staged))
