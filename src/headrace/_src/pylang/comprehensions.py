"""Comprehensions and generator expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

from headrace._src.control import branches
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedProducer
from headrace._src.core.sites import explained
from headrace._src.pylang import iteration, mutation_log, staged_iterators, stand_ins
from headrace._src.pylang.item_access import load
from headrace._src.pylang.iteration import NO_EXITS, Exits
from headrace._src.pylang.ledger import made, note_birth
from headrace._src.pylang.mutation_log import Scope
from headrace._src.pylang.places import Cell
from headrace._src.pylang.python_lists import Contents, StagedList, forwarded
from headrace._src.pylang.staged_iterators import Consumer
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current

Steps = Sequence[Callable[[], Any]]


class Clause:
    """One `for` of a comprehension. `bind(item)` gives a thunk for each `if`, and a last one for
    the element or the next clause."""

    def __init__(self, source: Any, bind: Callable[[Any], Steps]) -> None:
        source = iteration.iterable_of(source)
        # Whether Python could not iterate it, or could surely get to its end.
        self.is_listable = isinstance(source, Sized) or must_be_listed(source)
        if staged_iterators.is_staged(source):
            source = staged_iterators.stream_of(source)
        elif not isinstance(source, Generator):
            iteration.note_python_iterator(source)
            stand_ins.require_keys(source)
            stand_ins.refuse_text(source)
            source = made(iter(iteration.while_plain(source)))
        self.source, self.bind = source, bind
        self._unfinished: Clause | None = None  # The inner clause that a consumer broke out of.
        self._has_inner = False
        self._is_lost = False  # Whether only a run could tell where that was.
        is_open = isinstance(source, staged_iterators.Stream) and source.length is None
        self.is_staged = is_open or getattr(source, "_is_staged", False)

    def push(self, consume: Consumer, scope: Scope, exits: Exits) -> None:
        """Hands each element to `consume`, inside whatever loops and branches that takes."""
        scope = scope.reaching(self.bind)

        def proceed(steps: Steps) -> None:
            if len(steps) > 1:
                branches.branch(steps[0](), lambda: proceed(steps[1:]), None, scope)
            elif isinstance(inner := steps[0](), Clause):
                inner.push(consume, scope, exits)
                self._has_inner = True
                self._unfinished = inner if exits.going() is False else None
            else:
                consume(inner)

        if (unfinished := self._take_unfinished()) is not None:
            proceed([lambda: unfinished])
        length = self.source.length if isinstance(self.source, staged_iterators.Stream) else None
        if length is not None and length <= staged_iterators.LONGEST_UNROLLED:
            self.source = made(iter(list(self.source)))

        def run() -> None:
            iteration.for_each(self.source, lambda item: proceed(self.bind(item)), scope, exits)

        if unfinished is None:
            run()
        else:
            exits.guard(run, scope)
        is_kept = isinstance(self.source, staged_iterators.Stream) and not self._has_inner
        self._is_lost = not (is_kept or isinstance(exits.going(), bool))

    def _take_unfinished(self) -> Clause | None:
        if self._is_lost:
            raise not_resumable()
        unfinished, self._unfinished = self._unfinished, None
        return unfinished

    def pull(self) -> Iterator[Any]:
        """The elements, for a consumer that is plain Python."""
        if (unfinished := self._take_unfinished()) is not None:
            yield from unfinished.pull()
        for item in self.source:
            *tests, rest = self.bind(item)
            if all(test() for test in tests):
                inner = rest()
                yield from inner.pull() if isinstance(inner, Clause) else [inner]


def not_resumable() -> StagingError:
    return StagingError(
        explained(
            "A generator that a staged loop has used cannot be resumed.",
            "Make it again, or use an iterator: `iter(dataset)`.",
        )
    )


class Generator(StagedProducer):
    """A generator expression, which a staged loop can consume as well as Python can."""

    def __init__(self, clause: Any) -> None:
        self._clause = clause
        self._started: Iterator[Any] | None = None

    @property
    def _is_staged(self) -> bool:
        """Whether Python could not get to its end."""
        return self._started is None and self._clause.is_staged

    def _push(self, consume: Consumer, scope: Scope, exits: Exits) -> None:
        if self._started is None:
            self._clause.push(consume, scope, exits)
        else:
            iteration.for_each(self._started, consume, scope, exits)

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> Any:
        self._started = self._started or note_birth(self._clause.pull())
        return next(self._started)


class Beside:
    """Takes a clause's place in the `zip` of a generator, at `place`, with some streams."""

    is_listable = is_staged = True

    def __init__(self, generator: Generator, others: staged_iterators.Stream, place: int) -> None:
        self._generator, self._others, self._place = generator, others, place

    def _joined(self, item: Any, rest: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*rest[: self._place], item, *rest[self._place :])

    def push(self, consume: Consumer, scope: Scope, exits: Exits) -> None:
        ended, others = Cell.holding(False, "The end of `zip`"), self._others
        scope = scope.carrying(ended, *others.places())

        def step(item: Any) -> None:
            def both(rest: tuple[Any, ...]) -> None:
                consume(self._joined(item, rest))
                more = branches.truth(others.has_more())
                ended.set(not more if isinstance(more, bool) else ~more)

            others.step(both, lambda: ended.set(True), scope)

        self._generator._push(step, scope.reaching(step), Exits([*exits.flags, ended]))

    def pull(self) -> Iterator[Any]:
        pairs = zip(self._others, self._generator, strict=False)
        return (self._joined(item, rest) for rest, item in pairs)


def is_lazy(value: Any) -> bool:
    """Whether iterating over a value may take a staged loop."""
    return staged_iterators.is_staged(value) or isinstance(value, Generator)


def must_be_listed(value: Any) -> bool:
    """Whether, to step through it beside something else, its items are best collected first."""
    return (
        value._clause.is_listable
        if isinstance(value, Generator)
        else staged_iterators.is_staged(value)
    )


def extend(target: list[Any], items: Any, /) -> None:
    """`target.extend(items)`, which stages the list if the number of items is staged."""
    items = forwarded(items)
    if staged_iterators.is_staged(items):
        items = Generator(Clause(items, lambda item: [lambda: item]))
    elif items is target:
        items = list(items)

    def append(item: Any) -> None:
        mutation_log.will_change(Contents(target))
        forwarded(target).append(item)

    iteration.for_each(items, append, Scope([append]).carrying(Contents(target)), NO_EXITS)


def to_list(*parts: Any) -> Any:
    """The items of some iterables in one list."""
    if len(parts) == 1 and isinstance(forwarded(parts[0]), StagedList):
        return forwarded(parts[0]).copy()
    found: list[Any] = note_birth([])
    for part in parts:
        extend(found, part)
    return forwarded(found)


def unpacked(value: Any, pattern: tuple[Any, ...]) -> Any:
    """What is assigned to some targets. If its length is staged, that is checked at run time.

    `pattern` has None for a plain target, `...` for a starred one, and a pattern for a nested one.
    """
    value, count = load(value), len(pattern)
    iteration.note_python_iterator(value)
    stand_ins.require_keys(value)
    stand_ins.refuse_text(value)
    if ... in pattern:
        return value
    if type(value) in (tuple, list) and len(value) == count and any(pattern):
        pairs = zip(value, pattern, strict=True)
        return [unpacked(item, inner) if inner else item for item, inner in pairs]
    is_tensor = isinstance(value, Operand) and value._type.shape is not None
    if is_tensor and value._type.dims[:1] != (None,):
        return value
    if not is_lazy(value):
        return value
    items: Any = convert(value) if is_tensor else to_list(value)
    if not isinstance(items, list):
        size = shaping.dims_of(items)[0] if is_tensor else items.size
        text = f"wrong number of values to unpack (expected {count}, got {{}})"
        check(size == count, lambda found: ValueError(text.format(found)), size)
        return [items[place] for place in range(count)]
    return items


def collect(kind: str, clause: Clause) -> Any:
    if kind == "GeneratorExp":
        return Generator(clause) if current.trace is not None else clause.pull()
    if kind == "ListComp":
        return to_list(Generator(clause))
    if kind == "DictComp":
        return {stand_ins.key(key): value for key, value in clause.pull()}
    return set(map(stand_ins.key, clause.pull()))
