"""Stages that carry a value from one element to the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.computed import Tensors
from headrace._src.data.engine.stage import INFINITE, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure, common_structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.mapping import Applying
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.tensor import random_keys
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim


class Counter(Stage):
    never_fails = True

    def __init__(self, first: Tensor, stride: Tensor) -> None:
        super().__init__(Structure(TensorSpec([], first.dtype)))
        self.first, self.stride = first, stride

    def cardinality(self) -> Dim:
        return INFINITE

    def start(self) -> State:
        return State(value=Cell(argument(self.first)))

    def next(self, state: State) -> Step:
        return self.element([state.value.add(argument(self.stride))])


class RandomNumbers(Stage):
    def __init__(self, seeds: Epochs) -> None:
        super().__init__(Structure(TensorSpec([], dtypes.int64)))
        self.seeds = seeds

    def cardinality(self) -> Dim:
        return INFINITE

    def start(self) -> State:
        return State(key=self.seeds.key_cell(), draws=Cell(0))

    def next(self, state: State) -> Step:
        bits = random_keys.words(state.key.get(), state.draws.add(1))
        return self.element([cast(cast(bits, dtypes.uint32), dtypes.int64)])


def settled(
    function: Callable[..., Any], carried: Structure, element: Structure, new: Callable[[Any], Any]
) -> tuple[Callback, Structure]:
    """Traces `function(state, element)` until the shapes of its state cover those that it gives.

    `new` picks the next state out of its result.
    """
    while True:
        callback = Callback(function, carried, element)
        given = Structure(new(callback.structure.spec))
        try:
            wider = common_structure([carried, given])
        except TypeError:
            what = f"The new state must match the initial state, {carried}, and is {given}."
            raise TypeError(explained(what)) from None
        if wider == carried:
            return callback, carried
        carried = wider


class Scan(Applying):
    def __init__(
        self, source: Stage, function: Callback, carried: Structure, initial: Tensors
    ) -> None:
        super().__init__(Structure(function.structure.spec[1]), source, function)
        self.carried, self.initial = carried, initial

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def start(self) -> State:
        carried = list(map(Cell, self.initial, self.carried.types))
        return State(**Applying.start(self).fields, carried=carried)

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        if given.found:
            step = self.element(self._advance(state, given.tensors))
        else:
            step = self.end()
        return step

    def _advance(self, state: State, tensors: Tensors) -> Tensors:
        results = self.function(state.function, [*(cell.get() for cell in state.carried), *tensors])
        for cell, result in zip(state.carried, results, strict=False):
            cell.set(result)
        return results[len(state.carried) :]
