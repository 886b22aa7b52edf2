"""A step that several replicas take, and what they exchange during it.

`among.item` is who takes part in an exchange: it has a `count`, this one's `number`, and
`exchange(arrays, combine)`, which gives `combine` of everyone's arrays. On a mesh of devices these
ops are XLA's collectives instead: see `backends/xla/meshes.py`.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.buffers import on_host
from headrace._src.core.errors import ShapeError
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Opaque, Primitive, primitive
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.interfaces import Emitter, Step
from headrace._src.prims.reductions import Reduce

Types = tuple[TensorType, ...]


class _OfReplicas(Primitive):
    effects = Effect.ANY  # Every replica must come to each, in the same order.
    multiple_results = True


@primitive
class RunReplicas(_OfReplicas):
    """Calls `step.item(values)`, which takes and gives a device's buffers too."""

    def result_type(self, *operands: TensorType, step: Opaque, types: Types) -> Types:
        return types

    def evaluate(self, xp: Any, *operands: Any, step: Opaque, types: Types) -> Any:
        return [*map(on_host, step.item(operands))]


@primitive
class ReplicaNumber(_OfReplicas):
    def result_type(self, *, among: Opaque) -> Types:
        return (INDEX,)

    def evaluate(self, xp: Any, *, among: Opaque) -> Any:
        return [np.array(among.item.number, np.int64)]


def _require_alike(shapes: list[Any], op: str) -> None:
    if len(set(shapes)) > 1:
        raise ShapeError(f"The replicas' tensors for `{op}` must fit, and have shapes {shapes}.")


def _sum(parts: list[np.ndarray]) -> np.ndarray:
    _require_alike([part.shape for part in parts], "all_reduce")
    return np.asarray(functools.reduce(np.add, parts))


def _first(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0]


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    _require_alike([(None, *part.shape[1:]) for part in parts], "all_gather")
    return np.concatenate(parts)


@primitive
class AllSum(_OfReplicas):
    """Each operand, summed over the replicas."""

    def result_type(self, *operands: TensorType, among: Opaque) -> Types:
        return tuple(x.require("iufc", "all_reduce") for x in operands)

    def evaluate(self, xp: Any, *operands: Any, among: Opaque) -> Any:
        return among.item.exchange(operands, _sum)

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> list[Any]:
        return list(emit(self, *upstream, **step.attrs))


@primitive
class FromFirst(_OfReplicas):
    """Each operand as the first replica has it."""

    def result_type(self, *operands: TensorType, among: Opaque) -> Types:
        return operands

    def evaluate(self, xp: Any, *operands: Any, among: Opaque) -> Any:
        return among.item.exchange(operands, _first)


@primitive
class AllGather(_OfReplicas):
    """The replicas' operands, joined along the first axis."""

    def result_type(self, x: TensorType, *, among: Opaque) -> Types:
        return (x.with_shape((None, *x.dims[1:])),)

    def evaluate(self, xp: Any, x: Any, *, among: Opaque) -> Any:
        return among.item.exchange([x], _joined)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        length = emit.dims(step.operands[0])[0]
        own = emit.reshape(emit.constant(0, dtypes.int64) + length, [1])
        (lengths,), (number,) = emit(self, own, **step.attrs), emit(ReplicaNumber, **step.attrs)
        is_before = emit.cast(emit.iota(emit.dims(lengths)[0]) < number, dtypes.int64)
        start = emit(Reduce, lengths * is_before, axes=(0,), kind="sum")
        return [emit.block(emit(AllSum, upstream, **step.attrs)[0], [start], [length])]


COLLECTIVES = (AllSum, FromFirst, AllGather)
