"""Walks a function's ops, and has each primitive emit its machine code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.backends.cpu import products, rows, tensor_slots
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy
from headrace._src.backends.cpu.calls import Calls, fields_at
from headrace._src.backends.cpu.cells import Cells
from headrace._src.backends.cpu.frame import Frame
from headrace._src.backends.cpu.regions import Regions
from headrace._src.backends.cpu.tensors import TensorEmitter
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.kernel import compiler
from headrace._src.kernel.code import Code
from headrace._src.kernel.types import BOOL, POINTER, pointer_to
from headrace._src.passes.fusion import Fusion
from headrace._src.passes.ownership import Ownership
from headrace._src.prims.control import Call
from headrace._src.prims.layout import Constant
from headrace._src.runtime import stacks, threads
from headrace._src.runtime.records import record_of
from headrace._src.runtime.structs import Context

ENTRY = "function0"
_SIGNATURE = [pointer_to(Context), POINTER, POINTER, POINTER]


def all_ops(functions: Sequence[Function]) -> list[Op]:
    """Sites name ops by their place in this list, since cached code cannot hold the ops."""
    return [op for function in functions for op in function.walk()]


class Module:
    """Lowers functions, of which the first is the entry and has results of `result_types`."""

    def __init__(
        self,
        code: Code,
        functions: list[Function],
        result_types: tuple[TensorType, ...],
    ) -> None:
        self.code, self.functions = code, functions
        self.numbers = {op: number for number, op in enumerate(all_ops(functions))}
        self.sites: list[list[Any]] = []
        self.notes: dict[Op, list[str]] = {}
        called = {o.attrs["callee"]: o.attrs["types"] for o in self.numbers if o.primitive is Call}
        for number, function in enumerate(functions):
            with code.define(f"body{number}", BOOL, _SIGNATURE, private=True) as given:
                *environment, arguments, results = given
                lowering = Lowering(self, *environment)
                lowering.emit(function, arguments, results, called.get(function, result_types))
                size = code.function.most_stack() + 8 * lowering.frame.slot_count
            self._define_entrance(number, size + lowering.stack_for_kernels)

    def _define_entrance(self, number: int, stack_bytes: int) -> None:
        """The stack is checked outside the body, whose frame would already lie past its end."""
        code = self.code
        with code.define(f"function{number}", BOOL, _SIGNATURE, private=number > 0) as given:
            has_room = compiler.call(code, stacks.has_room, given[0], stack_bytes)
            with code.when(has_room, likely=True):
                code.give(code.call_symbol(f"body{number}", BOOL, given))
            compiler.call(code, threads.refuse_for_stack, given[0])
            code.give(code.value(False))


class Lowering(TensorEmitter):
    """The `k` that lowering rules are handed."""

    op: Any = None
    following: Op | None = None  # The op after the one being lowered.
    dying: list[Value]  # The values that it uses last.

    multiply_matrices = products.multiply

    def emit(self, function: Function, arguments: Any, results: Any, result_types: Any) -> None:
        code = self.code
        self.frame, self.calls = Frame(self), Calls(self)
        self.cells, self.regions = Cells(self, function), Regions(self)
        self.fusion, self.ownership = Fusion(function), Ownership(function)
        self.fuel = code.variable(self.context.field("fuel")[0])
        given = fields_at(arguments, record_of(tuple(p.type for p in function.parameters)))
        self.frame.values.update(zip(function.parameters, (f.read() for f in given), strict=True))
        with self.calls.catching() as failed:
            self.cells.lock_given()
            targets = fields_at(results, record_of(tuple(result_types)))
            tensor_slots.move_into(self, targets, self.run(function), ends_region=True)
        self.context.field("fuel")[0] = self.fuel.value - self.static_cost // 8
        code.give(code.value(True))
        code.continue_at(failed)
        self.frame.release_slots()
        code.give(code.value(False))
        self.calls.close()
        self.frame.finish()

    def run(self, region: Region, inherited: Sequence[Value] = ()) -> list[Array]:
        """Lowers a region's ops, and gives its results. Its values and `inherited` die in it."""
        frame = self.frame
        last_use: dict[Value, Op | None] = {}
        for op in region.ops:
            last_use.update(dict.fromkeys(op.inputs(), op))
        last_use.update(dict.fromkeys(region.results))
        mortal = {*region.parameters, *inherited}
        self._forget([value for value in mortal if value not in last_use])
        frame.release_dead()
        for place, op in enumerate(region.ops):
            inputs = dict.fromkeys(op.inputs())
            self.op, self.following = (
                op,
                region.ops[place + 1] if place + 1 < len(region.ops) else None,
            )
            self.dying = dying = [v for v in inputs if last_use[v] is op and v in mortal]
            results = self._lower(op)
            self._forget(dying)
            frame.values.update(
                (value, array)
                for value, array in zip(op.results, results, strict=True)
                if value in last_use
            )
            mortal.update(op.results)
            frame.release_dead()
        results = [frame.values[value] for value in region.results]
        self._forget([value for value in region.results if value in mortal])
        return results

    def _forget(self, values: Sequence[Value]) -> None:
        for value in values:
            self.frame.values.pop(value, None)

    def _lower(self, op: Op) -> list[Array]:
        primitive = op.primitive
        operands = [self.frame.values[value] for value in op.operands]
        inside = {value for region in op.regions for value in region.free_values()}
        self._forget([value for value in self.dying if value not in inside])
        self.cells.before(op, operands)
        self.static_cost += 4
        if not primitive.can_lower(op):
            self.note("host call")
            return self.calls.host(operands)
        if not primitive.reads_lazily and not primitive.is_stateful and not primitive.regions:
            operands = [self.dense(x) if isinstance(x, Lazy) else x for x in operands]
        if len({rows.leading_of(x) for x in operands} - {None}) > 1:
            operands = [self.dense(x) if x.row_caches else x for x in operands]
        assert primitive.lower is not None
        results = primitive.lower(self, *operands, **op.attrs)
        self.op = op
        return [
            self._settled(op, x) for x in (results if primitive.multiple_results else [results])
        ]

    def _settled(self, op: Op, x: Array) -> Array:
        if isinstance(x, Buffer) and not x.dims:
            return self.first_of(x)
        if not isinstance(x, Lazy) or op.primitive is Constant:
            return x
        if op in self.fusion.by_rows:
            self.note("fused by rows")
            return x if isinstance(x, rows.RowCache) else rows.cached(self, x)
        if op not in self.fusion.fused:
            return self.dense(x)
        self.note("fused")
        return x

    def transpose_by_tiles(self, x: Array) -> Array | None:
        """`x` with its last two axes swapped, if that is quicker than reading it across."""
        return products.transposed(self, x) if products.can_tile(x) else None
