"""Makes kernels of groups of ops, such that as many groups as possible share one."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence

from headrace._src.ir.clone import append_like, clone_attrs
from headrace._src.ir.fingerprint import attribute_key
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import VARIABLE, role_of
from headrace._src.passes.flattening import flattened
from headrace._src.passes.symbolic_dims import SymbolicDims, renumbered
from headrace._src.prims.layout import Constant
from headrace._src.prims.schedules import KernelFunction, Launch

_LEAST_LARGE = 4096  # Elements.
UNKNOWN_DIM = 32  # It is most often that of a batch.
# Beyond this many groups that differ only in a number, the number becomes an operand.
_MOST_VARIANTS = 3
# Small groups whose kernel has fewer uses are joined to their neighbours, up to so many ops.
FEWEST_USES, _MOST_JOINED_OPS = 4, 120


def is_large(op: Op) -> bool:
    for value in (*op.results, *op.operands):
        shape = value.type.shape
        if shape and math.prod([UNKNOWN_DIM if d is None else d for d in shape]) >= _LEAST_LARGE:
            return True
    return False


@dataclasses.dataclass(eq=False)
class Group:
    """`ops` has its `own` ops and the copies that they need, in the order of their `places`."""

    own: list[Op]
    ops: list[Op]
    places: Mapping[Op, int]

    def __post_init__(self) -> None:
        made = {value for op in self.ops for value in op.results}
        inputs = dict.fromkeys(v for op in self.ops for v in op.inputs() if v not in made)
        self.constants = [v for v in inputs if v.op and v.op.primitive is Constant]
        self.operands = [v for v in inputs if not v.op or v.op.primitive is not Constant]

    @staticmethod
    def joined(groups: Sequence[Group]) -> Group:
        if len(groups) == 1:
            return groups[0]
        places = groups[0].places
        ops = sorted({op for group in groups for op in group.ops}, key=places.__getitem__)
        return Group([op for group in groups for op in group.own], ops, places)


class Kernels:
    def __init__(self, function: Function, dims: SymbolicDims) -> None:
        self._function, self._dims = function, dims
        self._captures = set(function.parameters[function.argument_count :])
        self._kinds: dict[Op, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._by_signature: dict[Hashable, tuple[KernelFunction, int]] = {}
        self._by_key: dict[str, KernelFunction] = {}

    def launches(self, groups: list[Group], results: Sequence[Value]) -> list[Launch]:
        """`results` are the values that are needed after the groups."""
        launches = self._launches(groups, results)
        uses = collections.Counter(launch.kernel for launch in launches)
        batches: list[list[Group]] = []
        room = 0
        for group, launch in zip(groups, launches, strict=True):
            joins = uses[launch.kernel] < FEWEST_USES and not any(map(is_large, group.own))
            if not joins or room < len(group.ops):
                batches.append([])
                room = _MOST_JOINED_OPS if joins else 0
            batches[-1].append(group)
            room -= len(group.ops)
        if len(batches) == len(groups):
            return launches
        return self._launches([Group.joined(batch) for batch in batches], results)

    def _launches(self, groups: list[Group], results: Sequence[Value]) -> list[Launch]:
        structures = [self._structure(group) for group in groups]
        variants: dict[int, dict[int, set[int]]] = collections.defaultdict(dict)
        for group, structure in zip(groups, structures, strict=True):
            for place, value in enumerate(group.constants):
                variants[structure].setdefault(place, set()).add(self._kind_of_maker(value))
        launches, needed = [], set(results)
        for group, structure in zip(reversed(groups), reversed(structures), strict=True):
            varies = [len(kinds) > _MOST_VARIANTS for kinds in variants[structure].values()]
            launches.append(self._launch(group, structure, varies, needed))
            needed.update(launches[-1].operands)
        return launches[::-1]

    def _launch(
        self, group: Group, structure: int, varies: list[bool], needed: set[Value]
    ) -> Launch:
        pairs = list(zip(group.constants, varies, strict=True))
        operands = group.operands + [value for value, is_operand in pairs if is_operand]
        constants = [value.op for value, is_operand in pairs if value.op and not is_operand]
        results = [value for op in group.own for value in op.results if value in needed]
        dying = [
            value
            for value in operands
            if value not in needed and (value.op or value.region is not self._function)
        ]
        updates = any(op.primitive.updates_in_place or op.primitive.regions for op in group.own)
        donated = tuple(n for n, v in enumerate(operands) if v in dying) if updates else ()
        places = {v: n for n, v in enumerate(v for op in group.ops for v in op.results)}
        signature = (
            structure,
            tuple(varies),
            tuple(map(self._kind, constants)),
            tuple(map(places.__getitem__, results)),
            donated,
        )
        ops = constants + group.ops
        if signature not in self._by_signature:
            self._by_signature[signature] = self._kernel(ops, operands, results, donated)
        kernel, length = self._by_signature[signature]
        return Launch(kernel, ops, operands, results, length, [] if updates else dying)

    def _kernel(
        self, ops: list[Op], operands: list[Value], results: list[Value], donated: tuple[int, ...]
    ) -> tuple[KernelFunction, int]:
        function = Function("kernel", [value.type for value in operands])
        function.argument_count = len(operands) if self._may_alias(operands) else 0
        renaming = dict(zip(operands, function.parameters, strict=True))
        for op in ops:
            inputs = [renaming[value] for value in op.operands]
            made = append_like(function, op, inputs, clone_attrs(op, renaming))
            renaming.update(zip(op.results, made, strict=True))
        function.results = [renaming[value] for value in results]
        flat = flattened(function)
        if flat:
            kernel = KernelFunction(flat[0], (), donated, is_flat=True)
        else:
            known = [() if _is_constant(value) else self._dims.of(value) for value in operands]
            kernel = KernelFunction(function, renumbered(known)[0], donated)
        return self._by_key.setdefault(kernel.key, kernel), flat[1] if flat else 0

    def _may_alias(self, operands: list[Value]) -> bool:
        variables = [value for value in operands if role_of(value.type.dtype) == VARIABLE]
        return len(variables) > 1 and not self._captures.issuperset(variables)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _structure(self, group: Group) -> int:
        """Equal for groups that differ only in their operands and their constants' values."""
        inputs = group.operands + group.constants
        numbers = {value: n for n, value in enumerate(inputs)}
        parts: list[Hashable] = [value.type for value in inputs]
        symbols = renumbered([self._dims.of(value) for value in group.operands])[0]
        parts += len(group.operands), symbols, self._may_alias(group.operands)
        self._describe(group.ops, numbers, parts)
        return self._number(tuple(parts))

    def _describe(self, ops: list[Op], numbers: dict[Value, int], parts: list[Hashable]) -> None:
        for op in ops:
            parts.append((self._kind(op), *[numbers[value] for value in op.operands]))
            for region in op.regions:
                self._describe(region.ops, numbers, parts)
                parts.append(("yield", *[numbers[value] for value in region.results]))
            for value in op.results:
                numbers[value] = len(numbers)

    def _kind_of_maker(self, value: Value) -> int:
        assert value.op is not None
        return self._kind(value.op)

    def _kind(self, op: Op) -> int:
        kind = self._kinds.get(op)
        if kind is None:
            facts = [attribute_key(a) for a in op.attrs.values() if not _is_region(a)]
            types = [value.type for value in op.results]
            kind = self._kinds[op] = self._number((op.primitive, *op.attrs, *facts, *types))
        return kind


def _is_constant(value: Value) -> bool:
    return value.op is not None and value.op.primitive is Constant


def _is_region(attribute: object) -> bool:
    return isinstance(attribute, Region)
