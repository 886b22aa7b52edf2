"""Generator functions, which a staged loop consumes by running them with its body as `yield`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.pylang import mutation_log
from headrace._src.pylang.comprehensions import Generator, not_resumable
from headrace._src.pylang.iteration import Exits
from headrace._src.pylang.mutation_log import Scope
from headrace._src.pylang.rewriting.names import EMIT
from headrace._src.pylang.staged_iterators import Consumer


class _Call:
    """Takes the place of a comprehension's clause."""

    def __init__(self, native: Iterator[Any], run: Callable[..., Any], is_staged: bool) -> None:
        self._native, self._run = native, run
        self.is_staged = self.is_listable = is_staged
        self._was_pushed = False

    def _start(self) -> None:
        if self._was_pushed:
            raise not_resumable()

    def push(self, consume: Consumer, scope: Scope, exits: Exits) -> None:
        self._start()
        self._was_pushed = True

        def emit(item: Any) -> Any:
            # The generator's blocks know nothing of the consumer's variables.
            for place in scope.live:
                mutation_log.log(place.borrowed())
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

    def __getattr__(self, name: str) -> Any:
        """`send`, `close` and the like are the real generator's."""
        if name.startswith("_"):
            raise AttributeError(name)
        self._started = self._clause.pull()
        return getattr(self._started, name)
