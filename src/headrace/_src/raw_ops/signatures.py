"""The inputs, attributes and outputs of TensorFlow's ops.

`scripts/op_signatures.py` records them in `signatures.json`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType

# What TensorFlow's graphs pass around besides tensors: Variables and tables, and lists.
RESOURCE = DType("resource", object, "h", 20)
VARIANT = DType("variant", object, "h", 21)
GRAPH_DTYPES = {dtype.name: dtype for dtype in (*dtypes.ALL, RESOURCE, VARIANT)}


class Argument(NamedTuple):
    """`type` names a dtype or an attribute. A list of one dtype has the attribute `number`."""

    name: str
    type: str
    is_list: bool
    number: str

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        """The dtype of each of its tensors."""
        found: Any = GRAPH_DTYPES.get(self.type) or attrs[self.type]
        if self.number:
            return [found] * attrs[self.number]
        return list(found) if self.is_list else [found]

    def length(self, attrs: Mapping[str, Any]) -> int:
        if self.number:
            return int(attrs[self.number])
        return len(attrs[self.type]) if self.is_list else 1


class OpSignature(NamedTuple):
    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    kinds: dict[str, str]  # Of each attribute, such as "int" or "list(type)".
    defaults: dict[str, Any]
    is_stateful: bool
    lacks: frozenset[str]  # The dtypes that TensorFlow's CPU kernels do not take as `T`.

    @property
    def inferred(self) -> set[str]:
        """The attributes that follow from the inputs."""
        return {name for x in self.inputs for name in (x.type, x.number) if name in self.kinds}

    def infer(self, inputs: list[Any]) -> dict[str, Any]:
        """Those attributes, for inputs that have a `dtype` or are lists of such."""
        found: dict[str, Any] = {}
        for argument, given in zip(self.inputs, inputs, strict=True):
            if argument.number:
                found[argument.number] = len(given)
            if argument.type not in self.kinds:  # It is fixed, and may be that of a list or table.
                continue
            types = [x.dtype for x in given] if argument.is_list else [given.dtype]
            if argument.is_list and not argument.number:
                found[argument.type] = types
            elif types:
                found.setdefault(argument.type, types[0])
        return found


@functools.cache
def _recorded() -> dict[str, Any]:
    return json.loads(resources.files(__package__).joinpath("signatures.json").read_text())


def _arguments(text: str) -> list[Argument]:
    found = []
    for word in text.split():
        name, _, kind = word.partition(":")
        kind, star, count = kind.partition("*")
        found.append(Argument(name, kind, bool(star), count))
    return found


def _default(kind: str, value: Any) -> Any:
    if kind == "shape" and value is not None:
        return tuple(value)
    return GRAPH_DTYPES.get(value, value) if kind == "type" else value


@functools.cache
def signature_of(name: str) -> OpSignature:
    inputs, attrs, outputs, is_stateful, lacks = _recorded()[name]
    return OpSignature(
        name,
        _arguments(inputs),
        _arguments(outputs),
        {attr: facts[0] for attr, facts in attrs.items()},
        {attr: _default(*facts) for attr, facts in attrs.items() if len(facts) > 1},
        is_stateful,
        frozenset(lacks.split()),
    )
