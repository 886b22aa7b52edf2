"""Stages that choose elements by counting them, and the arithmetic of cardinalities."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.data.engine.stage import INFINITE, UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.shuffling import Shuffle
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import choose, clamp

_MOST = dtypes.int64.max
_MOST_EMPTY_PASSES = 100


def if_finite(count: Dim, result: Dim) -> Dim:
    """`result` where `count` is a real count; else it stays INFINITE or UNKNOWN."""
    return choose(count >= 0, result, count)


def shorter(a: Dim, b: Dim) -> Dim:
    both = choose(a == INFINITE, b, choose(b == INFINITE, a, clamp(a, 0, b)))
    return choose((a == UNKNOWN) | (b == UNKNOWN), UNKNOWN, both)


def ceiling_divide(a: Dim, b: Dim) -> Dim:
    return -(-a // b)


def if_endless(count: Dim) -> Dim:
    return choose(count == INFINITE, INFINITE, UNKNOWN)


def _may_vary(stage: Stage) -> bool:
    count = stage.cardinality()
    return not isinstance(count, int) or count == UNKNOWN


class _Counted(Stage):
    only_moves = True

    def __init__(self, source: Stage, count: Dim) -> None:
        super().__init__(source.structure, source)
        self.count = count

    def start(self) -> State:
        return State(upstream=self.source.started(), left=Cell(argument(self.count)))


class Take(_Counted):
    def cardinality(self) -> Dim:
        wanted = choose(self.count < 0, INFINITE, self.count)
        return choose(self.count == 0, 0, shorter(self.source.cardinality(), wanted))

    def next(self, state: State) -> Step:
        if state.left.get() == 0:  # A negative count never gets here, and so takes everything.
            step = self.end()
        else:
            step = state.upstream.next()
            state.left.add(-1)
        return step


class Skip(_Counted):
    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        return if_finite(count, choose(self.count < 0, 0, clamp(count - self.count, 0, _MOST)))

    def next(self, state: State) -> Step:
        step, skipping = self.end(), convert(True)
        while skipping:
            step = state.upstream.next()
            skipping = step.found & (state.left.get() != 0)
            if skipping:
                state.left.add(-1)
        return step


class Repeat(_Counted):
    """Without a count, it ends at an empty pass. As in TensorFlow, one that follows a shuffle goes
    on if its first pass was not empty, but only so far that a spent generator cannot hang it."""

    def __init__(self, source: Stage, count: Dim) -> None:
        super().__init__(source, count)
        self.is_patient = isinstance(source, Shuffle) and _may_vary(source)

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        forever = choose(count == 0, 0, INFINITE)
        return choose(
            self.count < 0,
            forever,
            choose(self.count == 0, 0, if_finite(count, count * self.count)),
        )

    def start(self) -> State:
        left = Cell(argument(self.count))
        return State(upstream=self.source.started(), left=left, is_empty=Cell(True))

    def next(self, state: State) -> Step:
        step, looking, passes = self.end(), state.left.get() != 0, convert(0)
        while looking:
            step = state.upstream.next()
            if step.found:
                state.is_empty.set(False)
                looking = convert(False)
            else:
                left = state.left.get()
                gives_up = state.is_empty.get() & (left < 0)
                if self.is_patient:
                    passes += 1
                    gives_up &= (left == -1) | (passes > _MOST_EMPTY_PASSES)
                state.left.set(choose(gives_up, 0, left - 1))
                looking = state.left.get() != 0
                if looking:
                    state.is_empty.set(True)
                    state.upstream.restart()
        return step


class Zip(Stage):
    def __init__(self, structure: Structure, sources: Sequence[Stage]) -> None:
        super().__init__(structure, *sources)

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        for source in self.sources[1:]:
            count = shorter(count, source.cardinality())
        return count

    def start(self) -> State:
        upstreams = [source.started() for source in self.sources]
        if all(source.never_fails for source in self.sources[:-1]):
            return State(upstreams=upstreams)
        return State(upstreams=upstreams, asked=Cell(0))

    def next(self, state: State) -> Step:
        # Every source is asked each time, so that they stay in step.
        if "asked" not in state.fields:
            return self._joined([upstream.next() for upstream in state.upstreams])
        # After an error, the sources that were not yet asked drop their element.
        step, is_behind = self.end(), convert(True)
        while is_behind:
            asked = state.asked.get() % len(self.sources)  # A saved state may hold any number.
            ask = converted(self._ask)
            step = self._joined([ask(state, place, asked) for place in range(len(self.sources))])
            is_behind = asked > 0
        return step

    def _ask(self, state: State, place: int, asked: Tensor) -> Step:
        step = self.sources[place].end()
        if asked <= place:
            state.asked.set((place + 1) % len(self.sources))
            step = state.upstreams[place].next()
        return step

    def _joined(self, steps: Sequence[Step]) -> Step:
        return self.step(_all_found(steps), [x for step in steps for x in step.tensors])


def _all_found(steps: Sequence[Step]) -> Tensor:
    found = steps[0].found
    for step in steps[1:]:
        found &= step.found
    return found
