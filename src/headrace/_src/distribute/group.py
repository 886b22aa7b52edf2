"""The replicas of a strategy: where they run, and the exchanges between them as ops."""

from __future__ import annotations

import functools
import importlib.util
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import services
from headrace._src.core.sites import explained
from headrace._src.distribute import scope, turns
from headrace._src.ir.primitive import Opaque
from headrace._src.prims.replicas import AllGather, AllSum, FromFirst, ReplicaNumber
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor


class Party:
    """Those that take part in an exchange: see `prims/replicas.py`."""

    count: int

    def sum(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return self._bind(AllSum, tensors)

    def first(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return self._bind(FromFirst, tensors)

    def join(self, x: Tensor, axis: int = 0) -> Tensor:
        rank = x._type.rank
        if not 0 <= axis < rank:
            raise ValueError(f"Cannot gather a tensor of shape {x.shape} along axis {axis}.")
        order = list(range(rank))
        order[0], order[axis] = axis, 0
        return shaping.transpose(self._bind(AllGather, [shaping.transpose(x, order)])[0], order)

    def stack(self, x: Tensor) -> Tensor:
        rows = self.join(shaping.expand(x, 0))
        return shaping.as_shape(rows, (self.count, *x._type.dims))

    def _bind(self, primitive: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
        if self.count == 1 or not tensors:
            return list(tensors)
        return bind(primitive, *tensors, among=Opaque(self))


class Workers(Party):
    """The processes, each of which has as many replicas."""

    def __init__(self, addresses: Sequence[str] = ("",), number: int = 0) -> None:
        self.count, self.number = len(addresses), number
        if self.count > 1:
            self._cluster = services.accelerators().join_workers(tuple(addresses), number)

    def share(self, offers: Sequence[Sequence[np.ndarray]], purpose: str) -> list[Any]:
        """From lists of arrays of this worker's, to those of all workers."""
        if self.count == 1:
            return list(offers)
        width = len(offers[0])
        shared = self._cluster.share([x for offer in offers for x in offer], purpose)
        return [each[at : at + width] for each in shared for at in range(0, len(each), width)]

    def exchange(self, arrays: Sequence[np.ndarray], combine: turns.Combine) -> list[np.ndarray]:
        offers = self.share([arrays], combine.__name__)
        return [combine(list(parts)) for parts in zip(*offers, strict=True)]


class Group(Party):
    """`devices` are those of this process's replicas, such as "GPU:1"."""

    def __init__(self, devices: Sequence[str], workers: Workers) -> None:
        self.devices, self.workers = devices, workers
        self.local_count = len(devices)
        self.count = self.local_count * workers.count
        self.first_number = self.local_count * workers.number
        # For the cell of each Variable that was made in the scope, its `variables.Copies`.
        self.copies: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.variables_made = 0
        counts = [int(x) for (x,) in workers.share([[np.array(self.local_count)]], "replicas")]
        if len(set(counts)) > 1:
            raise ValueError(f"Every worker needs as many devices, and they have {counts}.")

    @functools.cached_property
    def mesh(self) -> Any:
        """None without jax, or without a device for each replica."""
        has_jax = importlib.util.find_spec("jax") is not None
        return services.accelerators().mesh_for(self.devices) if has_jax else None

    @property
    def number(self) -> int:
        """That of the replica whose turn it is."""
        return self.first_number + turns.this_thread.place

    def own_number(self) -> Tensor:
        return bind(ReplicaNumber, among=Opaque(self))[0]

    def exchange(self, arrays: Sequence[np.ndarray], combine: turns.Combine) -> list[np.ndarray]:
        if turns.this_thread.turns is None:
            raise RuntimeError(explained("Replicas can exchange values only in `strategy.run`."))
        return turns.this_thread.turns.exchange(arrays, combine)

    def in_turns(self, work: Any, on_switch: Any = None) -> list[Any]:
        return turns.Turns(self.local_count, self.workers.share, on_switch).run(work)

    @property
    def is_stepping(self) -> bool:
        """Whether this thread is running, or tracing, one of these replicas."""
        return scope.here.in_step and scope.here.strategy._group is self
