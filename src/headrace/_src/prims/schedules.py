"""What a long run of ops becomes: a schedule, which launches kernels one after another."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from headrace._src.core.sites import Site
from headrace._src.ir.fingerprint import fingerprint
from headrace._src.ir.nodes import Effect, Function, Op, Value
from headrace._src.ir.primitive import Opaque, Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Array, Lowering


@dataclasses.dataclass(eq=False)
class KernelFunction:
    """A closed function of a few ops, which is compiled and cached by itself.

    `symbols` numbers the unknown dimensions of each parameter, or the value of an int64 scalar:
    equal numbers are known to be equal. It takes over the buffers of the `donated` parameters.
    If it `is_flat`, its tensors are vectors whose one length is its last parameter.
    """

    function: Function
    symbols: tuple[tuple[int, ...], ...]
    donated: tuple[int, ...] = ()
    is_flat: bool = False

    @functools.cached_property
    def key(self) -> str:
        return f"{fingerprint(self.function)} {self.symbols} {self.donated} {self.is_flat}"


@dataclasses.dataclass(eq=False)
class Launch:
    """One use of a kernel. `ops` are those that its ops stand for, in the same order."""

    kernel: KernelFunction
    ops: list[Op]
    operands: list[Value]
    results: list[Value]
    length: int  # For a flat kernel.
    dying: list[Value]  # Their buffers are released after it.
    place: int = 0  # In a profile.

    @property
    def site(self) -> Site:
        return self.ops[-1].site


@dataclasses.dataclass(eq=False)
class Plan:
    """The launches that compute `results` from `operands` and the function's `parameters`.

    `ops` is the run that it replaces. The passes leave the values of that run as they were, so
    `results` are also those of the op that has this plan.
    """

    launches: list[Launch]
    ops: list[Op]
    operands: list[Value]
    results: list[Value]
    parameters: list[Value]
    is_profiled: bool = False


@primitive
class Schedule(Primitive):
    """Runs `plan.item`, whose kernels find the function's parameters by themselves.

    A plan is a table, and no part of the code that runs it. It is the `number`th of its program.
    """

    effects = Effect.ANY
    is_stateful = True
    multiple_results = True

    def result_type(
        self, *operands: TensorType, plan: Opaque, number: int
    ) -> tuple[TensorType, ...]:
        return tuple(value.type for value in plan.item.results)

    def can_lower(self, op: Op) -> bool:
        return True

    def lower(self, k: Lowering, *operands: Array, plan: Opaque, number: int) -> Any:
        return k.calls.schedule(number, operands)


def plans_in(ops: Sequence[Op]) -> list[Plan]:
    """In the order of their numbers."""
    found = {op.attrs["number"]: op.attrs["plan"].item for op in ops if op.primitive is Schedule}
    return [found[number] for number in sorted(found)]
