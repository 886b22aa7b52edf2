"""Stages that apply a user's function to each element."""

from __future__ import annotations

from headrace._src.data.engine.stage import UNKNOWN, Cell, Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.counting import if_endless
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.pipelines import Next, Start
from headrace._src.tensor.binding import bind
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim


class Applying(Stage):
    def __init__(self, structure: Structure, source: Stage, function: Callback) -> None:
        super().__init__(structure, source)
        self.function = function

    def start(self) -> State:
        return State(upstream=self.source.started(), function=self.function.start())


class Map(Applying):
    nesting = 1

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        if given.found:
            step = self.element(self.function(state.function, given.tensors))
        else:
            step = self.end()
        return step


class Filter(Applying):
    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            step = state.upstream.next()
            looking = step.found and ~self.function.scalar(state.function, step.tensors)
        return step


class FlatMap(Applying):
    stays_endless = False  # As TensorFlow says of `group_by_window`, whatever the function gives.

    def cardinality(self) -> Dim:
        return if_endless(self.source.cardinality()) if self.stays_endless else UNKNOWN

    def start(self) -> State:
        inner = blank(TensorType(types.handle(types.ITERATOR, self.structure.types)))
        return State(**Applying.start(self).fields, inner=Cell(inner), has_inner=Cell(False))

    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            if state.has_inner.get():
                found, *tensors = bind(Next, state.inner.get())
                step, looking = self.step(found, tensors), ~found
                state.has_inner.set(found)
            else:
                given = state.upstream.next()
                looking = given.found
                if looking:
                    state.inner.set(bind(Start, *self.function(state.function, given.tensors)))
                    state.has_inner.set(True)
        return step
