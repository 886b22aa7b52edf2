"""The structural hash of a function: equal for functions that may share machine code."""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Function, Region, Value
from headrace._src.ir.primitive import Opaque, Primitive
from headrace._src.ir.types import TensorType

_PLAIN = (int, float, complex, str, bytes, type(None), enum.Enum, Primitive, np.generic)
_DIMS = frozenset([int, type(None)])
_dtype_name = functools.cache(str)  # NumPy's takes several microseconds.


def attribute_key(value: Any) -> str:
    """Text that is equal for attributes that generate the same code."""
    kind = type(value)
    if kind is int or kind is str or isinstance(value, _PLAIN):
        return repr(value)
    if kind is tuple and _DIMS.issuperset(map(type, value)):
        return f"({','.join(map(repr, value))})"
    if isinstance(value, TensorType):
        return str(value)
    if isinstance(value, (tuple, list)):
        return f"({','.join(map(attribute_key, value))})"
    if isinstance(value, DType):
        return value.name
    if isinstance(value, np.ndarray):
        content = repr(value.tolist()) if value.dtype == object else value.tobytes().hex()
        return f"{_dtype_name(value.dtype)}{value.shape}{content}"
    if isinstance(value, Opaque):
        return "opaque"
    if isinstance(value, Function):
        return f"@{value.name}"
    return str(value.structural_key)


def identity_key(value: Any) -> Hashable:
    """Like `attribute_key`, but tables and functions differ even if their code is the same."""
    is_object = hasattr(value, "structural_key") or isinstance(value, Function)
    return id(value) if is_object else attribute_key(value)


def fingerprint(function: Function) -> str:
    """Names, lines and opaque attributes do not count."""
    parts: list[str] = []
    numbers: dict[Value | Function, int] = {}

    def define(values: list[Value]) -> None:
        for value in values:
            numbers[value] = len(numbers)
            parts.append(str(value.type))

    def visit(region: Region) -> None:
        if isinstance(region, Function):
            is_new = region not in numbers
            parts.append(f"@{numbers.setdefault(region, len(numbers))}/{region.argument_count}")
            if not is_new:
                return
        define(region.parameters)
        for op in region.ops:
            if op.primitive.is_note:
                continue
            parts.append(f"{op.primitive.name}{[numbers[value] for value in op.operands]}")
            for name, attribute in op.attrs.items():
                parts.append(name)
                if isinstance(attribute, Region):
                    visit(attribute)
                else:
                    parts.append(attribute_key(attribute))
            define(op.results)
        parts.append(f"yield{[numbers[value] for value in region.results]}")

    visit(function)
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
