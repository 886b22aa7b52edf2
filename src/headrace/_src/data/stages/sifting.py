"""Stages that let only some elements through."""

from __future__ import annotations

import functools
import logging
from typing import Any

import numpy as np

from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.data.engine.computed import Tensors
from headrace._src.data.engine.key_index import Keys
from headrace._src.data.engine.stage import INFINITE, Cell, Stage, State, Step, argument
from headrace._src.data.stages.counting import ceiling_divide, if_finite
from headrace._src.data.stages.mapping import Applying
from headrace._src.ir.types import PYTHON, TensorType
from headrace._src.prims.control import Try
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim


class Shard(Stage):
    only_moves = True

    def __init__(self, source: Stage, shards: Dim, index: Dim) -> None:
        super().__init__(source.structure, source)
        self.shards, self.index = shards, index

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        return if_finite(count, ceiling_divide(count - self.index, self.shards))

    def start(self) -> State:
        return State(upstream=self.source.started(), to_pass=Cell(argument(self.index)))

    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            # An element that fails counts too, so that the shards stay apart.
            left = state.to_pass.get()
            state.to_pass.set(shaping.choose(left == 0, argument(self.shards), left) - 1)
            step = state.upstream.next()
            looking = step.found & (left != 0)
        return step


class TakeWhile(Applying):
    def start(self) -> State:
        return State(**Applying.start(self).fields, is_open=Cell(True))

    def next(self, state: State) -> Step:
        step = self.end()
        if state.is_open.get():
            step = state.upstream.next()
            state.is_open.set(step.found and self.function.scalar(state.function, step.tensors))
        if not state.is_open.get():
            step = self.end()
        return step


class Unique(Stage):
    def __init__(self, source: Stage) -> None:
        super().__init__(source.structure, source)
        (self.type,) = source.structure.types
        self.is_number = self.type.shape == () and self.type.dtype.is_integer

    def start(self) -> State:
        seen = Keys(dtypes.int64 if self.is_number else dtypes.string)
        return State(upstream=self.source.started(), seen=seen)

    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            step = state.upstream.next()
            looking = step.found
            if looking:
                key = self._key(step.tensors[0])
                looking = state.seen.find(key) >= 0
                if not looking:
                    state.seen.add(key)
        return step

    def _key(self, x: Tensor) -> Tensor:
        if self.type.shape == ():
            return cast(x, dtypes.int64) if self.is_number else x
        if self.type.shape is None:
            return host_call(_spelled, [x], [TensorType(dtypes.string)])[0]
        from headrace._src.ops.text.editing import length
        from headrace._src.ops.text.numerals import as_string
        from headrace._src.ops.text.tokens import reduce_join

        cells, numbers = shaping.flatten(x), [shaping.dims_tensor(shaping.dims_of(x), dtypes.int64)]
        texts = [cells] if x.dtype is dtypes.string else []
        numbers.append(cast(length(cells) if texts else cells, dtypes.int64))
        pieces = shaping.concat([as_string(shaping.concat(numbers)), *texts])
        return reduce_join(pieces, separator=",")


def _spelled(array: np.ndarray) -> list[np.ndarray]:
    return [np.array(repr((array.shape, array.tolist())).encode(), object)]


class IgnoreErrors(Stage):
    def __init__(self, source: Stage, logs: bool) -> None:
        super().__init__(source.structure, source)
        self.logs = logs

    def start(self) -> State:
        return State(upstream=self.source.started())

    def next(self, state: State) -> Step:
        step, failed = self.end(), convert(True)
        while failed:
            failed, step = self._attempt(state)
        return step

    def _attempt(self, state: State) -> tuple[Tensor, Step]:
        def outcome(failed: bool, step: Step) -> Tensors:
            return [convert(failed), step.found, *step.tensors]

        def recover(error: Tensor) -> Tensors:
            host_call(functools.partial(_pass_over, self.logs), [error])
            return outcome(True, self.end())

        body = regions.traced(lambda: outcome(False, state.upstream.next()))
        handler = regions.traced(recover, [TensorType(PYTHON)])
        failed, found, *tensors = bind(Try, body=body, handler=handler)
        return failed, self.step(found, tensors)


def _pass_over(logs: bool, caught: np.ndarray) -> list[np.ndarray]:
    error = caught.item()
    if not isinstance(error, Exception):
        raise error
    if logs:
        logging.getLogger("headrace").warning("A dataset skips an element: %s", error)
    return []


def _miscounted(expected: Any, found: Any) -> Exception:
    def words(count: int) -> str:
        return "an infinite number of elements" if count == INFINITE else f"{count} elements"

    more = " at least" if 0 <= expected < found else ""
    return FailedPreconditionError(
        f"The dataset was expected to contain {words(expected)} but contained{more} {words(found)}."
    )


class AssertCardinality(Stage):
    def __init__(self, source: Stage, count: Dim) -> None:
        super().__init__(source.structure, source)
        self.count = count

    def cardinality(self) -> Dim:
        return self.count

    def start(self) -> State:
        return State(upstream=self.source.started(), seen=Cell(0), is_open=Cell(True))

    def next(self, state: State) -> Step:
        step = self.end()
        if state.is_open.get():
            step, count = state.upstream.next(), argument(self.count)
            seen = state.seen.add(1)
            ok = step.found != (seen == count)
            state.is_open.set(step.found & ok)
            check(ok, _miscounted, count, seen + cast(step.found, dtypes.int64))
        return step
