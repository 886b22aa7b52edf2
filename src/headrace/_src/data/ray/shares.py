"""Which places of a sequence a shard has, and the stages that keep only those."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.control import regions
from headrace._src.data.engine.stage import Cell, KeyCell, Stage, State, Step, argument
from headrace._src.data.stages.caching import Cache
from headrace._src.data.stages.sources import Indexed
from headrace._src.ir.types import PYTHON, TensorType
from headrace._src.prims.control import Try
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert

_LONGEST_TURN = 1 << 60


class Share(NamedTuple):
    """Ranges of `block` places are dealt in turn to `shards` shards, and this is one's.

    The first range starts `lead` places before the sequence does. Fields are ints or int64 scalars.
    """

    shards: Any
    number: Any
    block: Any = 1
    lead: Any = 0

    def has(self, place: Any) -> Any:
        return (place + self.lead) // self.block % self.shards == self.number

    def among(self, count: int) -> int:
        """How many of the first `count` places it has. INFINITE and UNKNOWN stay as they are."""
        return count if count < 0 else self._dealt(count + self.lead) - self._dealt(self.lead)

    def _dealt(self, places: int) -> int:
        turns, rest = divmod(places, self.block * self.shards)
        return int(turns * self.block + min(max(rest - self.number * self.block, 0), self.block))

    @property
    def passed(self) -> int:
        """How many of its places lie in the lead."""
        return self._dealt(self.lead)

    def place_of(self, rank: Any) -> Any:
        """The place of its element of this rank, counting those `passed`."""
        turn = rank // self.block * self.shards + self.number
        return turn * self.block + rank % self.block - self.lead

    def times(self, size: int) -> Share | None:
        """The same share of a sequence with `size` places for each of these, if that fits."""
        if self.shards * self.block * size > _LONGEST_TURN:
            return None
        return self._replace(block=self.block * size, lead=self.lead * size)

    def with_more_before(self, count: int) -> Share:
        return self._replace(lead=(self.lead - count) % (self.block * self.shards))

    def one_by_one(self) -> Share:
        return Share(self.shards, self.number)

    def as_arguments(self) -> Share:
        """So that all shards have the same machine code."""
        return Share(*map(argument, self))


class KeyRole(enum.Flag):
    """Otherwise, each shard of each pass has its own random key."""

    OWN = 0
    SAME_IN_ALL_SHARDS = enum.auto()
    SAME_IN_ALL_PASSES = enum.auto()


@dataclasses.dataclass(frozen=True)
class _Draw:
    """A role is kept with a key's draw, which stages with threads hand on."""

    draw: Callable[[], Tensor]
    role: KeyRole

    def __call__(self) -> Tensor:
        return self.draw()


def role_of_key(cell: KeyCell) -> KeyRole:
    return cell._draw.role if isinstance(cell._draw, _Draw) else KeyRole.OWN


def _with_role(state: State, role: KeyRole) -> State:
    for cell in state.key_cells():
        cell._draw = _Draw(cell._draw, role | role_of_key(cell))
    return state


class ShardCache(Cache):
    """What it holds is the same whichever pass fills it, as a new worker must fill it again."""

    def start(self) -> State:
        return _with_role(Cache.start(self), KeyRole.SAME_IN_ALL_PASSES)


class Picked(Indexed):
    """A share of an indexed source."""

    def __init__(self, whole: Indexed, share: Share) -> None:
        super().__init__(whole.structure, share.among(int(whole.count)))
        self.whole, self.share = whole, share

    def at(self, position: Tensor) -> Sequence[Tensor]:
        rank = position + argument(self.share.passed)
        return self.whole.at(self.share.as_arguments().place_of(rank))


class Sifted(Stage):
    """A share of a pipeline that every shard runs alike. An error goes with the next element."""

    def __init__(self, source: Stage, share: Share) -> None:
        super().__init__(source.structure, source)
        self.share = share

    def cardinality(self) -> int:
        return self.share.among(int(self.source.cardinality()))

    def start(self) -> State:
        state = State(upstream=self.source.started(), place=Cell(0))
        return _with_role(state, KeyRole.SAME_IN_ALL_SHARDS)

    def next(self, state: State) -> Step:
        step, looking = self.end(), convert(True)
        while looking:
            is_own = self.share.as_arguments().has(state.place.get())
            step = self._attempt(state, is_own)
            looking = step.found & ~is_own
        return step

    def _attempt(self, state: State, is_own: Tensor) -> Step:
        def attempt() -> list[Tensor]:
            step = state.upstream.next()
            state.place.add(1)
            return [step.found, *step.tensors]

        def recover(error: Tensor) -> list[Tensor]:
            host_call(_raise_if_own, [error, is_own])
            return [convert(True), *self.end().tensors]

        handler = regions.traced(recover, [TensorType(PYTHON)])
        found, *tensors = bind(Try, body=regions.traced(attempt), handler=handler)
        return self.step(found, tensors)


def _raise_if_own(caught: np.ndarray, is_own: np.ndarray) -> list[np.ndarray]:
    if is_own or not isinstance(caught.item(), Exception):
        raise caught.item()
    return []
