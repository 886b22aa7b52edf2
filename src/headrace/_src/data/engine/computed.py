"""A stage that reshapes each element with Headrace's own code, and helpers for writing stages."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.stage import Cell, Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.ir.types import TensorType
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim

_F = TypeVar("_F", bound=Callable[..., Any])
Tensors = Sequence[Tensor]


def staged_python(function: _F) -> _F:
    """Lets a stage's helper test tensors with `if` and `while`, as `start` and `next` may."""

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return converted(function)(*args)

    return cast(_F, call)


def blank_cell(type_: TensorType) -> Cell:
    return Cell(blank(type_), type_)


def flat_structure(types: Sequence[TensorType]) -> Structure:
    """That of the elements which pass between two stages of one transformation."""
    return Structure(tuple(TensorSpec(type_.shape, type_.dtype) for type_ in types))


class Computed(Stage):
    """`compute` takes and gives flat tensors. By default, only their static shapes change."""

    def __init__(
        self, structure: Structure, source: Stage, compute: Callable[[Tensors], Tensors] = tuple
    ) -> None:
        super().__init__(structure, source)
        self.compute = compute

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def computed(self, tensors: Tensors) -> Tensors:
        return self.compute(tensors)

    def start(self) -> State:
        return State(upstream=self.source.started())

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        if given.found:
            step = self.element(self.computed(given.tensors))
        else:
            step = self.end()
        return step
