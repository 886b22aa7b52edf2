"""Values, ops, regions and functions: SSA with nested regions."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.core.sites import NOWHERE, Site
from headrace._src.ir.types import TensorType

if TYPE_CHECKING:
    from headrace._src.ir.primitive import AnyPrimitive, Primitive


class Effect(enum.IntFlag):
    """What an op may do besides computing its results."""

    NONE = 0
    RAISES = 1  # It is kept, in its place, even when nothing uses its results.
    READS = 2
    WRITES = 4
    FRESH = 8  # Its result has an identity, so two such ops are never one.
    HOST = 16  # It may run Python or unknown code, and so read and write anything.
    ANY = RAISES | READS | WRITES | HOST

    # Every pass asks these of every op, and `enum`'s own take a microsecond each.
    def __and__(self, other: int) -> Effect:
        return _EFFECTS[int.__and__(self, other)]

    def __or__(self, other: int) -> Effect:
        return _EFFECTS[int.__or__(self, other)]

    def __invert__(self) -> Effect:
        return _EFFECTS[int.__invert__(self)]

    def __contains__(self, other: int) -> bool:
        return int.__and__(self, other) == other

    __bool__ = int.__bool__


_EFFECTS = [Effect(bits) for bits in range(1 << len(Effect))]


class Value:
    """The result of an op or the parameter of a region.

    `concrete` is the array that it stands for, if it is a constant or a captured eager tensor.
    While a function is traced, a parameter that is a Variable's handle has the caller's handle as
    its `argument`, so that tapes know the two for one Variable.
    """

    __slots__ = ("__weakref__", "argument", "concrete", "op", "region", "type")

    def __init__(self, type: TensorType, region: Region, op: Op | None = None) -> None:
        self.type = type
        self.region = region
        self.op = op
        self.concrete: np.ndarray | None = None
        self.argument: np.ndarray | Value | None = None

    @property
    def shape(self) -> Any:
        return self.type.shape


class Op:
    """One use of a primitive. Static facts are in `attrs`, and so are its regions."""

    __slots__ = ("__weakref__", "attrs", "operands", "primitive", "results", "site")

    def __init__(
        self, primitive: AnyPrimitive, operands: Sequence[Value], attrs: dict[str, Any], site: Site
    ) -> None:
        self.primitive: Primitive = primitive  # type: ignore[assignment]
        self.operands = list(operands)
        self.attrs = attrs
        self.site = site
        self.results: list[Value] = []

    @property
    def regions(self) -> list[Region]:
        names = self.primitive.regions
        return [self.attrs[name] for name in names] if names else []

    @property
    def effects(self) -> Effect:
        effects = self.primitive.effects_of(self)
        for name in self.primitive.regions:
            for found in {op.primitive.effects_of(op) for op in self.attrs[name].walk()}:
                effects |= found
        return effects

    def walk(self) -> list[Op]:
        """This op, then every op inside it."""
        found = [self]
        for name in self.primitive.regions:
            found += self.attrs[name].walk()
        return found

    def inputs(self) -> list[Value]:
        """The operands, and the outer values that its regions use."""
        if not self.primitive.regions:
            return self.operands
        return [*self.operands, *(v for region in self.regions for v in region.free_values())]


class Region:
    """A list of ops with parameters and results. It may use the values of regions around it."""

    def __init__(self, parameter_types: Sequence[TensorType] = ()) -> None:
        self.parameters = [Value(type_, self) for type_ in parameter_types]
        self.ops: list[Op] = []
        self.results: list[Value] = []

    def add_parameter(self, type_: TensorType) -> Value:
        self.parameters.append(Value(type_, self))
        return self.parameters[-1]

    def add(
        self,
        primitive: AnyPrimitive,
        operands: Sequence[Value],
        attrs: dict[str, Any],
        site: Site = NOWHERE,
    ) -> list[Value]:
        """Appends an op, typed by its primitive's rule, and returns its results."""
        op = Op(primitive, operands, attrs, site)
        types = op.primitive.result_types([value.type for value in operands], attrs)
        op.results = [Value(type_, self, op) for type_ in types]
        self.ops.append(op)
        return op.results

    @property
    def result_types(self) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self.results)

    def walk(self) -> list[Op]:
        """Every op, nested ones too, each before those inside it."""
        found = []
        for op in self.ops:
            found.append(op)
            for name in op.primitive.regions:
                found += op.attrs[name].walk()
        return found

    def free_values(self) -> list[Value]:
        """The outer values that the region uses, in order of first use."""
        used: list[Value] = []
        for op in self.ops:
            used += op.inputs() if op.primitive.regions else op.operands
        return [value for value in dict.fromkeys(used + self.results) if value.region is not self]


class Function(Region):
    """A region that uses no outer values, and so can be called and compiled."""

    def __init__(self, name: str, parameter_types: Sequence[TensorType] = ()) -> None:
        super().__init__(parameter_types)
        self.name = name
        # How many leading parameters are arguments. The rest are captures: distinct objects.
        self.argument_count = len(self.parameters)
