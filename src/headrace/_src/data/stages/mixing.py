"""Stages that take their elements from several datasets."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.data.engine.computed import staged_python
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import INFINITE, UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.mapping import Applying
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.ir import types
from headrace._src.ir.types import BOOL, TensorType
from headrace._src.prims.pipelines import Next, Start
from headrace._src.prims.reductions import Cumulate, Reduce
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim, choose


class Concatenate(Stage):
    def cardinality(self) -> Dim:
        first, second = (source.cardinality() for source in self.sources)
        total = choose((first == UNKNOWN) | (second == UNKNOWN), UNKNOWN, first + second)
        return choose((first == INFINITE) | (second == INFINITE), INFINITE, total)

    def start(self) -> State:
        first, second = (source.started() for source in self.sources)
        return State(first=first, second=second, in_first=Cell(True))

    def next(self, state: State) -> Step:
        step = self.end()
        if state.in_first.get():
            step = self.step(*state.first.next())
            state.in_first.set(step.found)
        if not step.found:
            step = self.step(*state.second.next())
        return step


class Interleave(Applying):
    """Each place of the cycle has a flag and an iterator. Places are made when first reached."""

    def __init__(
        self, structure: Structure, source: Stage, function: Callback, cycle: Dim, block: Dim
    ) -> None:
        super().__init__(structure, source, function)
        self.cycle_length, self.block_length = cycle, block
        self.inner = TensorType(types.handle(types.ITERATOR, structure.types))

    def start(self) -> State:
        counts = {name: Cell(0) for name in ("place", "taken", "open")}
        return State(
            **Applying.start(self).fields, cycle=ElementBuffer([BOOL, self.inner]), **counts
        )

    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            place, cycle = state.place.get(), argument(self.cycle_length)
            state.cycle.reserve(place + 1)
            is_open, inner = state.cycle.get(place)
            if is_open:
                found, *tensors = bind(Next, inner)
                step, looking = self.step(found, tensors), ~found
                if looking:
                    state.cycle.put(place, [found, blank(self.inner)])
                    state.open.add(-1)
                if looking | (state.taken.add(1) + 1 == argument(self.block_length)):
                    _move_on(state, cycle)
            else:
                given = state.upstream.next()
                if given.found:
                    inner = bind(Start, *self.function(state.function, given.tensors))
                    state.cycle.put(place, [given.found, inner])
                    state.open.add(1)
                else:
                    looking = state.open.get() > 0
                    _move_on(state, shaping.clamp(cycle, 0, _places(state)))
        return step


def _places(state: State) -> Tensor:
    return shaping.dims_of(state.cycle.columns[0].get())[0]


def _move_on(state: State, cycle: Tensor) -> None:
    following = state.place.get() + 1
    state.place.set(choose(following < cycle, following, 0))
    state.taken.set(0)


class Choose(Stage):
    """Each element of the first source says which of the others is to give the next one."""

    def __init__(
        self, structure: Structure, choices: Stage, sources: Sequence[Stage], stops: bool
    ) -> None:
        super().__init__(structure, choices, *sources)
        self.count, self.stops = len(sources), stops

    def cardinality(self) -> Dim:
        choices, *endless = (source.cardinality() == INFINITE for source in self.sources)
        return choose(choices & self.lasts(endless), INFINITE, UNKNOWN)

    def lasts(self, endless: Sequence[Dim]) -> Dim:
        return functools.reduce(operator.and_, endless)

    def start(self) -> State:
        choices, *upstreams = (source.started() for source in self.sources)
        live = Cell(shaping.broadcast(convert(True), [self.count]))
        return State(choices=choices, upstreams=upstreams, live=live, left=Cell(self.count))

    def place_for(self, state: State, choice: Tensor) -> Tensor:
        """Which source to ask, or -1 for none."""
        text = f"The choice {{}} is out of range for {self.count} datasets."
        check((choice >= 0) & (choice < self.count), text, choice)
        return choice

    def next(self, state: State) -> Step:
        step, looking = self.end(), state.left.get() > 0
        while looking:
            choice = state.choices.next()
            if choice.found:
                place = self.place_for(state, choice.tensors[0])
                if place >= 0 and shaping.row(state.live.get(), place):
                    step = self._ask(state, place, 0, self.count)
                    if not step.found:
                        state.live.set(shaping.with_row(state.live.get(), place, step.found))
                        state.left.add(-self.count if self.stops else -1)
            looking = choice.found & ~step.found & (state.left.get() > 0)
        return step

    @staged_python
    def _ask(self, state: State, place: Tensor, low: int, high: int) -> Step:
        middle = (low + high) // 2
        if middle == low:
            step = self.step(*state.upstreams[low].next())
        elif place < middle:
            step = self._ask(state, place, low, middle)
        else:
            step = self._ask(state, place, middle, high)
        return step


class Sample(Choose):
    """Its choices are vectors of weights. It draws among the sources that have not ended."""

    def __init__(
        self,
        structure: Structure,
        weights: Stage,
        sources: Sequence[Stage],
        stops: bool,
        epochs: Epochs,
        is_steady: bool,
    ) -> None:
        super().__init__(structure, weights, sources, stops)
        self.epochs, self.is_steady = epochs, is_steady

    def lasts(self, endless: Sequence[Dim]) -> Dim:
        return functools.reduce(operator.and_ if self.stops else operator.or_, endless)

    def start(self) -> State:
        return State(**Choose.start(self).fields, key=self.epochs.key_cell(), draws=Cell(0))

    def place_for(self, state: State, choice: Tensor) -> Tensor:
        weights = cast(shaping.as_shape(choice, (self.count,)), dtypes.float64)
        require_weights(weights)
        totals = bind(
            Cumulate, weights * cast(state.live.get(), dtypes.float64), axis=0, kind="sum"
        )
        total = shaping.row(totals, self.count - 1)
        if self.is_steady:  # Only sources of no weight may be left, and for good.
            state.left.set(choose(total > 0, state.left.get(), 0))
        bits = random_keys.words(state.key.get(), state.draws.add(1))
        drawn = cast(bits, dtypes.float64) * (2.0**-64 * (1 - 2.0**-52)) * total
        place = bind(Reduce, cast(totals <= drawn, dtypes.int64), axes=(0,), kind="sum")
        return choose(place < self.count, place, -1)


def require_weights(weights: Tensor) -> None:
    ok = (weights >= 0) & (weights < float("inf"))
    check(ok, "`weights` must be finite and not negative, and are {}.", weights)
