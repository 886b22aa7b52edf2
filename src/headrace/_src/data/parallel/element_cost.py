"""What making an element involves, as far as the code shows before it runs.

It decides only whether threads are worth measuring, so rough figures do. It never looks at the
machine, so that a pipeline has the same cells everywhere.
"""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from headrace._src.autodiff.callbacks import calls_user
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.counting import Repeat
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.data.stages.sources import Indirect
from headrace._src.ir import types
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import role_of
from headrace._src.prims.arithmetic import Less, LessEqual
from headrace._src.prims.control import Call, HostCall, If, PyFunction, While
from headrace._src.prims.layout import Constant, Room
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.pipelines import Erase, table_of
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.reductions import ArgReduce, Reduce, SumTo
from headrace._src.prims.sorting import Order
from headrace._src.tensor import random_keys
from headrace._src.tensor.box import Tensor

# Below these nanoseconds, a queue and a second piece of machine code cost more than they save.
_HEAVY_CALL, _HEAVY_ELEMENT = 100_000, 300_000
_GUESSED_DIM, _GUESSED_STRINGS, _GUESSED_TRIPS = 256, 16, 20_000


class Trait(enum.Flag):
    NONE = 0
    HEAVY = enum.auto()  # Some function may compute for long.
    WAITS = enum.auto()  # It calls out for something that may block.
    RUNS_USER_CODE = enum.auto()
    ORDERED = enum.auto()  # It shares state with its consumer, or prints.
    UNSEEN = enum.auto()  # It reads a dataset that is only known once it runs.
    HAS_WORKERS = enum.auto()
    STARTS_WORKERS = enum.auto()  # However quick that is, the sooner the better.
    COUNTS_PASSES = enum.auto()  # Starting it changes how it starts the next time.
    RESTARTS = enum.auto()  # It may start an UNSEEN dataset again.


class Work(NamedTuple):
    """Nanoseconds: at `least`, and `guessed` with typical values for unknown sizes."""

    least: float = 0.0
    guessed: float = 0.0
    traits: Trait = Trait.NONE

    def times(self, least: float, guessed: float) -> Work:
        return Work(self.least * least, self.guessed * guessed, self.traits)

    def has(self, traits: Trait) -> bool:
        return bool(self.traits & traits)

    @property
    def may_run_ahead(self) -> bool:
        return not self.has(Trait.ORDERED | Trait.UNSEEN)

    @property
    def may_have_a_feed(self) -> bool:
        """A feed looks at UNSEEN datasets as it starts, and then may do without workers."""
        return not self.has(Trait.ORDERED)

    @property
    def may_be_slow(self) -> bool:
        return self.has(Trait.HEAVY | Trait.WAITS) or self.least >= _HEAVY_ELEMENT

    @property
    def is_surely_slow(self) -> bool:
        """Or is assumed so until it has been measured, as a user's Python is."""
        return self.least >= _HEAVY_CALL or self.has(Trait.RUNS_USER_CODE | Trait.STARTS_WORKERS)


STARTING_EARLY = Work(traits=Trait.WAITS | Trait.STARTS_WORKERS)
_PYTHON = Work(traits=Trait.WAITS | Trait.RUNS_USER_CODE)
_of_callbacks: weakref.WeakKeyDictionary[Callback, tuple[Work, Work]] = weakref.WeakKeyDictionary()


def total(parts: Iterable[Work]) -> Work:
    least, guessed, traits = Work()
    for part in parts:
        least, guessed = least + part.least, guessed + part.guessed
        traits = traits | part.traits if part.traits else traits
    return Work(least, guessed, traits)


def of_stage(stage: Stage) -> Work:
    """For each element that it gives, with all that is upstream."""
    upstream = total(map(of_stage, stage.sources))
    if isinstance(stage, Batch) and isinstance(stage.size, int):
        upstream = upstream.times(stage.size, stage.size)
    own = [_PYTHON] if stage.runs_user_code else []
    if stage.has_workers:
        own.append(Work(traits=Trait.HAS_WORKERS))
    if isinstance(stage, Repeat) and upstream.has(Trait.UNSEEN):
        own.append(Work(traits=Trait.RESTARTS))
    if isinstance(stage, Indirect) and stage.structure.may_be_slow:
        own.append(Work(traits=Trait.HEAVY))
    for item in _attributes(stage):
        if isinstance(item, Callback):
            own.append(of_callback(item))
        elif isinstance(item, Epochs) and item.changes:
            own.append(Work(traits=Trait.COUNTS_PASSES))
        elif isinstance(item, Tensor) and role_of(item.dtype) == types.DATASET:
            own.append(_of_datasets(item))
    return total([upstream, *own])


def has_datasets(structure: Structure) -> bool:
    return any(role_of(type_.dtype) == types.DATASET for type_ in structure.types)


def _attributes(stage: Stage) -> Iterator[Any]:
    for value in vars(stage).values():
        yield from value if isinstance(value, list | tuple) else [value]


def _of_datasets(handles: Tensor) -> Work:
    """Those that were built elsewhere, and so may be started by others too."""
    if not isinstance(handles._value, np.ndarray):
        return Work(traits=Trait.UNSEEN)
    work = total(table_of(x).work for x in handles._value.flat if x is not None)
    return total([work, Work(traits=Trait.ORDERED)]) if work.has(Trait.COUNTS_PASSES) else work


def of_callback(callback: Callback) -> Work:
    """For a call, and for an element of each dataset that it builds or captures."""
    return total(_parts_of(callback))


def of_call(callback: Callback) -> Work:
    """For a call alone. Returning a dataset does none of that dataset's work."""
    return _parts_of(callback)[0] if has_datasets(callback.structure) else of_callback(callback)


def of_datasets_in(callback: Callback) -> Work:
    return _parts_of(callback)[1]


def _parts_of(callback: Callback) -> tuple[Work, Work]:
    if callback not in _of_callbacks:
        function = callback.traced.function
        own = _of_region(function, is_conditional=False)
        own = total([own, Work(traits=Trait.HEAVY if own.guessed >= _HEAVY_CALL else Trait.NONE)])
        if callback.is_debugged:
            own = Work(traits=Trait.ORDERED | Trait.RUNS_USER_CODE)
        built = total(op.attrs["table"].work for op in function.walk() if op.primitive is Erase)
        # What a dataset that is built here reads was made upstream, or is a capture.
        built = built._replace(traits=built.traits & ~Trait.UNSEEN)
        _of_callbacks[callback] = own, total([built, *map(_of_capture, callback.traced.captures)])
    return _of_callbacks[callback]


def _of_capture(capture: Tensor) -> Work:
    role = role_of(capture.dtype)
    if random_keys.is_stream(capture._value):
        return Work(traits=Trait.COUNTS_PASSES)
    if role in (types.VARIABLE, types.ITERATOR):
        return Work(traits=Trait.ORDERED)
    work = _of_datasets(capture) if role == types.DATASET else Work()
    return total([work, Work(traits=Trait.RESTARTS)]) if work.has(Trait.UNSEEN) else work


def _of_region(region: Region, is_conditional: bool) -> Work:
    return total(_of_op(op, is_conditional) for op in region.ops)


def _of_op(op: Op, is_conditional: bool) -> Work:
    primitive = op.primitive
    if primitive.regions:
        inside = total(_of_region(r, is_conditional or primitive is If) for r in op.regions)
        if primitive is While:
            trips = _trips(op)
            return inside.times(1, _GUESSED_TRIPS) if trips is None else inside.times(trips, trips)
        return inside.times(0, 1) if primitive is If else inside
    if primitive in (HostCall, PyFunction):
        if calls_user(op):
            return _PYTHON
        if not op.results:  # Then it is there for its effect.
            return Work(traits=Trait.ORDERED)
        # One in a branch is an op's way out for rare inputs.
        return Work(traits=Trait.NONE if is_conditional else Trait.WAITS)
    if primitive is Call:
        return Work(traits=Trait.ORDERED) if _has_effects(op) else Work(traits=Trait.HEAVY)
    if not primitive.can_lower(op):
        return Work(traits=Trait.HEAVY)
    return _of_arithmetic(op)


def _has_effects(call: Op) -> bool:
    """Whether a recursive function, or one that it calls, prints."""
    callees = [call.attrs["callee"]]
    for callee in callees:
        for op in callee.walk():
            if op.primitive is Call and op.attrs["callee"] not in callees:
                callees.append(op.attrs["callee"])
            elif op.primitive is HostCall and _of_op(op, True).has(Trait.ORDERED):
                return True
    return False


def _known(value: Value) -> np.ndarray | None:
    return (
        value.op.attrs["value"] if value.op and value.op.primitive is Constant else value.concrete
    )


def _trips(loop: Op) -> float | None:
    """How often a loop runs, if it counts up to a constant."""
    condition = loop.attrs["condition"]
    for test in condition.ops:
        if test.primitive in (Less, LessEqual) and test.operands[0] in condition.parameters:
            first = _known(loop.operands[condition.parameters.index(test.operands[0])])
            limit = _known(test.operands[1])
            if first is not None and limit is not None and test.results[0].shape == ():
                return max(0.0, float(limit) - float(first)) if limit.dtype.kind in "iu" else None
    return None


def _of_arithmetic(op: Op) -> Work:
    primitive = op.primitive
    if primitive.is_stateful or primitive.cost == 0 or primitive is Room or not op.results:
        return Work()
    if primitive is Matmul:
        rows, inner = op.operands[0].shape[-2:]
        dims = (*op.results[0].shape, rows if op.attrs["transpose_a"] else inner)
        return _sized(dims, 0.04)
    if primitive.updates_in_place:
        return _sized(op.operands[-1].shape, 0.2)
    if primitive in (Reduce, ArgReduce, SumTo):
        return _sized(op.operands[0].shape, 0.2)
    if primitive is Order:
        return _sized(op.operands[0].shape, 40)
    result = op.results[0].type
    if result.dtype.is_handle or any(x.type.dtype.is_handle for x in op.operands):
        return _sized(result.shape, 10, _GUESSED_STRINGS)
    is_exact = isinstance(primitive, Pointwise) and primitive.is_exact
    return _sized(result.shape, 0.1 if is_exact else 0.5)


def _sized(dims: Any, nanoseconds: float, guess: int = _GUESSED_DIM) -> Work:
    least = nanoseconds * math.prod(float(dim) for dim in dims or () if dim is not None)
    return Work(1 + least, 1 + least * guess ** min((dims or ()).count(None), 2))
