"""What a tape remembers of an op, and how it tells values apart."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from headrace._src.core.buffers import Buffer
from headrace._src.ir import types
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import TensorType
from headrace._src.tensor.box import Tensor, staged

Key = Hashable


class _Identity(weakref.ref):
    """Stands for an array or a Variable's cell without keeping it alive."""

    __slots__ = ("address",)
    address: int
    __hash__ = object.__hash__
    __eq__ = object.__eq__


_identities: dict[int, _Identity] = {}


def _forget(identity: _Identity, table: dict[int, _Identity] = _identities) -> None:
    table.pop(identity.address, None)


def key_of(payload: np.ndarray | Value) -> Key:
    """The identity of what a tensor holds. A captured array is the same inside a trace."""
    target: Any = payload
    if type(target) is Value:
        if target.concrete is None:
            return target if target.argument is None else key_of(target.argument)
        target = target.concrete
    elif type(target) is Buffer:
        target = target.identity
    if target.dtype == object and not target.ndim and hasattr(target[()], "__weakref__"):
        target = target[()]
    identity = _identities.get(id(target))
    if identity is None:
        identity = _identities[id(target)] = _Identity(target, _forget)
        identity.address = id(target)
    return identity


def is_variable(type_: TensorType) -> bool:
    return types.role_of(type_.dtype) == types.VARIABLE


def cotangent_type(type_: TensorType) -> TensorType:
    """The cotangent of a Variable's handle is that of its value."""
    return types.contents_of(type_.dtype)[0] if is_variable(type_) else type_


def has_cotangent(dtype: Any) -> bool:
    if dtype.is_handle:
        return types.role_of(dtype) == types.VARIABLE and has_cotangent(dtype.contents[0].dtype)
    return dtype.kind in "fc"


def is_differentiable(primitive: Primitive) -> bool:
    return primitive.gradient is not None and getattr(primitive, "derivatives", True) is not None


class Step:
    """One use of a primitive, as its gradient rule sees it.

    `wanted` says which operands need a cotangent. The operands of a staged op with regions include
    the outer values that those use.
    """

    __slots__ = ("attrs", "keys", "op", "operands", "primitive", "result_keys", "results", "wanted")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attrs: dict[str, Any],
    ) -> None:
        self.primitive = primitive
        self.attrs = attrs
        # New boxes, as item assignment may put other values in the user's.
        self.operands = [Tensor(x._value, x._dtype) for x in operands]
        self.results = [Tensor(x._value, x._dtype) for x in results]
        self.keys = [key_of(x._value) for x in operands]
        self.result_keys = [key_of(x._value) for x in results]
        self.wanted: list[bool] = []
        self.op: Any = getattr(results[0]._value, "op", None)

    @classmethod
    def of(cls, op: Op) -> Step:
        operands = [*map(staged, op.inputs())]
        return cls(op.primitive, operands, [*map(staged, op.results)], op.attrs)


def steps_of(region: Region, hidden: Collection[Op] = ()) -> list[Step]:
    """Recorded IR is a tape already."""
    return [
        Step.of(op)
        for op in region.ops
        if op.results and is_differentiable(op.primitive) and op not in hidden
    ]
