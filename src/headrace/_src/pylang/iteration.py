"""`while` and `for`: they run as Python for as long as Python can decide them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence, Sized
from types import FunctionType
from typing import Any

from headrace._src.control import branches, regions
from headrace._src.control.loops import Loop
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedProducer
from headrace._src.core.sites import explained
from headrace._src.prims.control import Call, Check, HostCall, PyFunction
from headrace._src.pylang import mutation_log, staged_iterators, stand_ins
from headrace._src.pylang.ledger import made, note_birth
from headrace._src.pylang.mutation_log import Journal, Scope
from headrace._src.pylang.places import Cell, Place, Untracked
from headrace._src.pylang.python_lists import forwarded
from headrace._src.pylang.snapshots import Snapshot, untracked
from headrace._src.pylang.staged_iterators import Block, Consumer, Stream
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

# A Python loop that is steered by tensors is staged after this many iterations.
_PATIENCE = 16
_MOST_UNROLLED = 256  # Iterations that only a run could end.


class Exits:
    """The flags that `break` and `return` set to stop a loop."""

    def __init__(self, flags: Sequence[Place] = ()) -> None:
        self.flags = flags

    def going(self) -> Any:
        """Whether none is set."""
        going: Any = True
        for flag in self.flags:
            stopped = branches.decide(flag.get())
            if stopped is True:
                return False
            if stopped is not False:
                going = ~stopped if going is True else going & ~stopped
        return going

    def clear(self) -> None:
        """Where the loop goes on, they are known to be false."""
        for flag in self.flags:
            flag.set(False)

    def clearing(self, block: Block) -> Block:
        def cleared() -> None:
            self.clear()
            block()

        return cleared

    def guard(self, block: Block, scope: Scope) -> None:
        branches.branch(self.going(), self.clearing(block), None, scope)


NO_EXITS = Exits()


def repeat_while(
    test: Block | None, body: Block, scope: Scope, exits: Exits, unread: Sequence[Place]
) -> None:
    """`while test(): body()`. Without a test, it is `while True`."""

    def condition() -> Any:
        going = exits.going()
        if test is None or going is False:
            return going
        return branches.choose(going, lambda: branches.truth(test()), lambda: False)

    more = Cell.holding(True)

    def iteration() -> None:
        exits.clearing(body)()
        more.set(condition())

    if test is None and current.trace is not None:
        with mutation_log.retraceable() as again:
            if _needs_staging(body, scope, exits):
                again()
                Loop(scope, unread).stage(exits.going, exits.clearing(body))
                return
    progress = _Progress(scope, is_endless=test is None)
    while True:
        going = condition()
        if going is False or (isinstance(going, Tensor) and branches.decide(going) is False):
            return
        if going is not True or progress.is_hopeless():
            # The test has run once, so the staged loop runs it again at the end of its body.
            more.set(going)
            Loop(scope.carrying(more), [*unread, more]).stage(more.get, iteration)
            return
        body()


class _Progress:
    """Watches a `while` that Python is deciding, for signs that it should be staged after all."""

    def __init__(self, scope: Scope, is_endless: bool) -> None:
        self._scope, self._is_endless = scope, is_endless
        self._steered = self._failing = 0
        self._decisions = mutation_log.state.decisions
        self._start = len(current.trace.region.ops) if current.trace else 0

    def is_hopeless(self) -> bool:
        """To be asked once an iteration."""
        if current.trace is None:
            return False
        ops, decisions = current.trace.region.ops, mutation_log.state.decisions
        values = [place.get() for place in self._scope.live]
        if any(isinstance(x, Tensor) and regions.known(x) is not None for x in values):
            self._steered += decisions > self._decisions
        self._failing += self._is_endless and _may_fail(ops[self._start :])
        self._decisions, self._start = decisions, len(ops)
        return self._steered > _PATIENCE or self._failing > _MOST_UNROLLED


def _needs_staging(body: Block, scope: Scope, exits: Exits) -> bool:
    """Runs the first iteration of `while True`, and takes it back if only a run could end it."""
    region = regions.active_trace().region
    start = len(region.ops)
    notes = Journal(scope, is_staged=False)
    try:
        with notes:
            body()
    except BaseException:
        notes.commit()
        raise
    going = exits.going()
    if going is True and not any(isinstance(e.place, Untracked) for e in notes.entries.values()):
        needs_staging = not exits.flags and _may_fail(region.ops[start:])
    else:
        needs_staging = isinstance(going, Tensor)
    if needs_staging:
        notes.in_loop = True
        notes.rewind()
        regions.split_off(region, start)
    else:
        notes.commit()
    return needs_staging


def _may_fail(ops: Sequence[Any]) -> bool:
    return any(
        op.primitive in (Check, Call, HostCall, PyFunction)
        or any(_may_fail(r.ops) for r in op.regions)
        for op in ops
    )


def iterable_of(items: Any) -> Any:
    """What a loop over `items` really iterates: a user's `__iter__` is converted and called."""
    method = getattr(type(items), "__iter__", None)
    if current.trace is not None and type(method) is FunctionType and is_users_class(type(items)):
        from headrace._src.pylang.callees import iterated

        return forwarded(made(iterated(method)(items)))
    return forwarded(items)


def for_each(
    items: Any,
    consume: Consumer,
    scope: Scope,
    exits: Exits = NO_EXITS,
    unread: Sequence[Place] = (),
) -> None:
    """`for item in items: consume(item)`."""
    items = iterable_of(items)
    if isinstance(items, StagedProducer):
        items._push(consume, scope, exits)
    elif staged_iterators.is_staged(items):
        _stage(staged_iterators.stream_of(items), consume, scope, exits, unread)
    else:
        _unroll(items, consume, scope, exits)


def _stage(
    stream: Stream, consume: Consumer, scope: Scope, exits: Exits, unread: Sequence[Place] = ()
) -> None:
    if stream.length == 0:
        return
    more = Cell.holding(True)
    if stream.is_counted:
        scope = scope.carrying(*stream.places())
    else:
        # At the end nothing is consumed, so every variable keeps its value from before.
        scope = scope.carrying(*stream.places(), more)
        unread = [more, *(place for place in unread if place in exits.flags or place.is_result)]

    def test() -> Any:
        tests = [t for t in (stream.has_more(), more.get(), exits.going()) if t is not True]
        return _all_of([branches.truth(t) for t in tests])

    def iteration() -> None:
        exits.clear()
        more.set(True)
        stream.advance(consume, lambda: more.set(False), scope)

    Loop(scope, unread).stage(test, iteration)


def _all_of(tests: Sequence[Any]) -> Any:
    result = tests[0] if tests else True
    for test in tests[1:]:
        result = result & test
    return result


def note_python_iterator(items: Any) -> None:
    if mutation_log.state.journals and isinstance(items, Iterator):
        if not is_users_class(type(items)):
            mutation_log.will_change(untracked(items))
        elif (notes := mutation_log.innermost()) is not None:
            notes.watch(Snapshot([items]))


def _until_staged(items: list[Any], on_staged: Callable[[Stream], Any]) -> Iterator[Any]:
    """The items of a list, whose loop may itself make the length depend on a tensor."""
    place = 0
    while forwarded(items) is items:
        if place >= len(items):
            return
        yield items[place]
        place += 1
    on_staged(staged_iterators.Listed(forwarded(items), place))


def while_plain(items: Any) -> Any:
    """What one of Python's own iterators may be made of. A list may be staged before it ends."""

    def refuse(rest: Stream) -> None:
        raise StagingError(
            explained(
                "A list has come to depend on a tensor since an iterator over it was made.",
                "Make the iterator afterwards, or loop over the list itself.",
            )
        )

    is_list = type(items) is list and current.trace is not None
    return note_birth(_until_staged(items, refuse)) if is_list else items


def _unroll(items: Any, consume: Consumer, scope: Scope, exits: Exits) -> None:
    note_python_iterator(items)
    stand_ins.require_keys(items)
    stand_ins.refuse_text(items)
    iterator = iter(items)
    if type(items) is list and current.trace is not None:
        iterator = _until_staged(items, lambda rest: _stage(rest, consume, scope, exits))
    if current.trace is not None and not isinstance(items, Sized):
        iterator = _until_hopeless(iterator)
    if not exits.flags:
        for item in iterator:
            consume(item)
        return
    may_stage = isinstance(items, range | itertools.count)
    for done, item in enumerate(iterator, 1):
        exits.guard(lambda item=item: consume(item), scope)  # type: ignore[misc]
        going = exits.going()
        if going is False:
            return
        if going is not True and may_stage:
            may_stage = False
            if _stage_rest(
                items[done:] if isinstance(items, range) else items, consume, scope, exits
            ):
                return
        elif going is not True and done > _MOST_UNROLLED and not isinstance(items, Sized):
            raise staged_iterators.unstaged_iteration()


def _until_hopeless(generator: Iterator[Any]) -> Iterator[Any]:
    """A generator that reads a dataset's iterator never sees it end while tracing."""
    trace, reads = regions.active_trace(), 0
    start = len(trace.region.ops)
    for item in generator:
        reads += _may_fail(trace.region.ops[start:])
        if reads > _MOST_UNROLLED:
            raise staged_iterators.unstaged_iteration()
        yield item
        start = len(trace.region.ops)


def _stage_rest(rest: Any, consume: Consumer, scope: Scope, exits: Exits) -> bool:
    """Stages the rest of a long count that a tensor may break off, unless it needs Python ints."""
    if isinstance(rest, range) and len(rest) <= _PATIENCE:
        return False
    try:
        _stage(staged_iterators.stream_of(rest), consume, scope, exits)
    except StagingError:
        if not isinstance(rest, range):
            raise
        return False
    return True


def unstaged(items: Any) -> Any:
    """What a loop that must stay Python's iterates over."""
    items = forwarded(items)
    if current.trace is not None and any(hasattr(items, a) for a in ("_pull", "element_spec")):
        raise staged_iterators.unstaged_iteration()
    return items
