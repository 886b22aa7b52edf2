"""The stage that takes an element from each shard in turn, calling Python once for each message.

Its cells hold all that decides the rest of a pass: the random keys, and for each shard the message
being read and the place after it. So it is saved like any stage. The link to the workers is a
resource, which a restored iterator opens again.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.data.disk.vectors import VectorLayout
from headrace._src.data.engine.computed import staged_python
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import (
    INFINITE,
    UNKNOWN,
    Cell,
    KeptCell,
    KeyCell,
    Stage,
    State,
    Step,
    argument,
)
from headrace._src.data.ray.job import Job
from headrace._src.data.ray.link import Link
from headrace._src.data.ray.shares import KeyRole, role_of_key
from headrace._src.data.ray.worker import ShardPosition
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.ir import types
from headrace._src.ir.types import BOOL, INDEX, PYTHON, TensorType, blank_array, object_scalar
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.trace import Trace

_LINK = TensorType(types.handle("ray_link", [TensorType(PYTHON)]))
_TEXT = TensorType(dtypes.string)
_ENDED = -1  # As the number of elements in a shard's message.


def _keys_of(shard: Stage) -> tuple[list[KeyCell], list[int]]:
    """Cells that are drawn as a shard's keys would be here, and which of them never change."""
    with Trace("keys").active():
        cells = shard.started().key_cells()
    lasting = [n for n, x in enumerate(cells) if KeyRole.SAME_IN_ALL_PASSES in role_of_key(x)]
    for place in lasting:
        cells[place] = KeyCell(functools.partial(argument, cells[place].first_value()), False)
    return cells, lasting


class Distributed(Stage):
    def __init__(self, job: Job, shards: list[Stage]) -> None:
        super().__init__(job.dataset._structure)
        self.job, self.layout = job, VectorLayout(self.structure, copies=True)
        self.keys, self.lasting = _keys_of(shards[0])
        self.epochs = Epochs(0, changes=True)
        counts = [int(shard.cardinality()) for shard in shards]
        endless = [count for count in (INFINITE, UNKNOWN) if count in counts]
        self.count = endless[0] if endless else sum(counts)

    def cardinality(self) -> int:
        return self.count

    def start(self) -> State:
        settings = self.job.settings
        # Its name makes the state of another division that of another pipeline.
        division = f"{settings.shards} shards for consumer {settings.consumer_index}"
        return State(
            keys=[*(key.twin() for key in self.keys), self.epochs.key_cell()],
            messages=ElementBuffer(self.layout.vectors),
            cursors=ElementBuffer(
                [INDEX] * (2 + len(self.layout.ranked))
            ),  # Count, position, offsets.
            places=ElementBuffer([INDEX, INDEX, _TEXT]),
            turn=Cell(0),
            running=Cell(argument(settings.shards)),
            link=KeptCell(blank(_LINK)),
            is_open=Cell(False),
            **{f"{division} of {settings.num_consumers}": Cell(False)},
        )

    def next(self, state: State) -> Step:
        step, looking = self.end(), state.running.get() > 0
        while looking:
            shard = state.turn.get()
            state.cursors.reserve(argument(self.job.settings.shards))
            count, position, *offsets = state.cursors.get(shard)
            if position == count:
                self._receive(state, shard)
            else:
                if position < count:
                    step = self._element(state, shard, count, position, offsets)
                self._pass_turn(state)
            looking = ~step.found & (state.running.get() > 0)
        return step

    def _element(
        self, state: State, shard: Tensor, count: Tensor, position: Tensor, offsets: list[Tensor]
    ) -> Step:
        tensors, following = self.layout.element(state.messages.get(shard), position, offsets)
        state.cursors.put(shard, [count, position + 1, *following])
        return self.element(tensors)

    def _pass_turn(self, state: State) -> None:
        following = state.turn.get() + 1
        state.turn.set(shaping.choose(following < argument(self.job.settings.shards), following, 0))

    @staged_python
    def _receive(self, state: State, shard: Tensor) -> None:
        if not host_call(_is_linked, [state.link.get(), state.is_open.get()], [BOOL])[0]:
            self._open(state)
        received = shaping.row(state.places.columns[0].get(), shard)
        count, records, has_state, saved, ok, error, *vectors = host_call(
            functools.partial(_next_message, self.layout.vectors),
            [state.link.get(), shard, received],
            [INDEX, INDEX, BOOL, _TEXT, BOOL, TensorType(PYTHON), *self.layout.vectors],
        )
        state.messages.put(shard, vectors)
        state.cursors.put(shard, [count, *[shaping.dim_tensor(0)] * (1 + len(self.layout.ranked))])
        if has_state:
            state.places.put(shard, [received + records, received + records, saved])
        else:
            state.places.put(shard, [received + records, *state.places.get(shard)[1:]])
        if count == _ENDED:
            state.running.add(-1)
        if not ok:
            self._pass_turn(state)
        check(ok, np.ndarray.item, error)

    def _open(self, state: State) -> None:
        settings = self.job.settings
        shards = argument(settings.shards)
        state.places.reserve(shards)
        state.messages.reserve(shards)
        columns = [state.cursors.columns[0], *state.places.columns]
        # Saved states and fingerprints know a pipeline by what it captures.
        identity = [self.job.dataset._handle, argument(settings.number_of(settings.shards))]
        operands = [state.link.get(), convert([key.get() for key in state.keys])]
        operands += [*(shaping.block(x.get(), [0], [shards]) for x in columns), *identity]
        opener = functools.partial(_open_link, self.job, self.lasting)
        state.link.set(host_call(opener, operands, [_LINK])[0])
        state.is_open.set(True)


def _link_in(held: np.ndarray) -> Any:
    handle = held.item()
    return None if handle is None else handle.load(0).item()


def _is_linked(held: np.ndarray, is_open: np.ndarray) -> list[np.ndarray]:
    return [np.array(bool(is_open) and held.item() is not None)]


def _open_link(job: Job, lasting: list[int], held: np.ndarray, *arrays: np.ndarray) -> list[Any]:
    last, (keys, counts, *columns) = _link_in(held), arrays[:5]
    places = {
        shard: ShardPosition(*place)
        for shard, place in enumerate(zip(*(x.tolist() for x in columns), strict=True))
        if counts[shard] != _ENDED
    }
    link = Link(job, job.hire(last and last.crew), keys.copy(), keys[lasting].tobytes(), places)
    return [object_scalar(Handle(_LINK.dtype, [object_scalar(link)]))]


def _next_message(
    kinds: list[TensorType], held: np.ndarray, shard: np.ndarray, received: np.ndarray
) -> list[np.ndarray]:
    message = _link_in(held).receive(int(shard), int(received))
    return [
        np.array(message.elements if message.records else _ENDED, np.int64),
        np.array(message.records, np.int64),
        np.array(bool(message.state)),
        object_scalar(message.state),
        np.array(message.failure is None),
        object_scalar(message.failure and message.failure.error()),
        *(message.vectors or [blank_array(kind.dtype, [0]) for kind in kinds]),
    ]
