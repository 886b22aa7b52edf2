"""An eager op on a device: a plan of that one op, kept for the next call like it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.backends.xla import rules
from headrace._src.backends.xla.plan import Plan
from headrace._src.ir.nodes import Function
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.slicing import Slice, UpdateSlice


@functools.lru_cache(maxsize=4096)
def _plan(device: str, primitive: Primitive, types: tuple[TensorType, ...], *attrs: Any) -> Plan:
    function = Function(primitive.name, types)
    function.results = function.add(primitive, function.parameters, dict(attrs))
    return Plan(function, device, is_eager=True)


def run_op(
    device: str,
    primitive: Primitive,
    types: Sequence[TensorType],
    operands: Sequence[Any],
    attrs: dict[str, Any],
) -> Sequence[Any] | None:
    if not (rules.has_rule(primitive) or isinstance(primitive, Decomposable)):
        return None
    if any(type_.dtype.is_handle for type_ in types):
        return None
    if primitive in (Slice, UpdateSlice) and len(operands) == 1 + (primitive is UpdateSlice):
        # As operands, so that one executable serves every place.
        starts = [np.array(start, np.int64) for start in attrs["starts"]]
        operands, types = [*operands, *starts], [*types, *[INDEX] * len(starts)]
        attrs = attrs | {"starts": (None,) * len(starts)}
    return _plan(device, primitive, tuple(types), *attrs.items()).run(operands)
