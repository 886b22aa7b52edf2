"""Walks a function's ops, and has each primitive emit its machine code."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from headrace._src.backends.cpu import columns, products, rows, tensor_slots
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy
from headrace._src.backends.cpu.calls import Calls, fields_at
from headrace._src.backends.cpu.cells import Cells
from headrace._src.backends.cpu.frame import Frame
from headrace._src.backends.cpu.regions import Regions
from headrace._src.backends.cpu.tensor_slots import TensorSlot
from headrace._src.backends.cpu.tensors import TensorEmitter
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.kernel import compiler
from headrace._src.kernel.code import Code
from headrace._src.kernel.types import BOOL, POINTER, pointer_to
from headrace._src.kernel.values import Val
from headrace._src.passes.fusion import Fusion
from headrace._src.passes.ownership import Ownership
from headrace._src.prims.control import Call
from headrace._src.prims.layout import Constant
from headrace._src.runtime import stacks, threads
from headrace._src.runtime.records import record_of
from headrace._src.runtime.structs import Context

ENTRY = "function0"
SIGNATURE = [pointer_to(Context), POINTER, POINTER, POINTER]


def all_ops(functions: Sequence[Function]) -> list[Op]:
    """Sites name ops by their place in this list, since cached code cannot hold the ops."""
    return [op for function in functions for op in function.walk()]


class Module:
    """What the lowering of some functions has found out about them."""

    def __init__(self, code: Code, functions: list[Function]) -> None:
        self.code, self.functions = code, functions
        self.numbers = {op: number for number, op in enumerate(all_ops(functions))}
        self.sites: list[list[Any]] = []
        self.notes: dict[Op, list[str]] = {}
        self.work: collections.Counter[Op] = collections.Counter()  # Where it is static.
        self.stack_bytes = 0  # For a kernel.


def lower_program(
    code: Code, functions: list[Function], result_types: tuple[TensorType, ...]
) -> Module:
    """Lowers functions, of which the first is the entry and has results of `result_types`."""
    module = Module(code, functions)
    called = {o.attrs["callee"]: o.attrs["types"] for o in module.numbers if o.primitive is Call}
    for number, function in enumerate(functions):
        with code.define(f"body{number}", BOOL, SIGNATURE, private=True) as given:
            *environment, arguments, results = given
            lowering = Lowering(module, *environment)
            lowering.emit(function, arguments, results, called.get(function, result_types))
            size = lowering.most_stack()
        _define_entrance(code, number, size)
    return module


def _define_entrance(code: Code, number: int, stack_bytes: int) -> None:
    """The stack is checked outside the body, whose frame would already lie past its end."""
    with code.define(f"function{number}", BOOL, SIGNATURE, private=number > 0) as given:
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
    multiply_by_tiles = products.tiled
    sum_columns = columns.sum_columns

    def begin(self, function: Function) -> None:
        self.frame, self.calls = Frame(self), Calls(self)
        self.cells, self.regions = Cells(self, function), Regions(self)
        self.fusion, self.ownership = Fusion(function), Ownership(function)
        self.fuel = self.code.variable(self.context.field("fuel")[0])

    def read_parameters(self, function: Function, arguments: Val) -> None:
        """All but those that only schedules use, which find them by themselves."""
        used = {value for op in function.ops for value in op.inputs()} | set(function.results)
        layout = record_of(tuple(value.type for value in function.parameters))
        for value, position in zip(function.parameters, layout.positions, strict=True):
            if value in used:
                place = TensorSlot.in_record(arguments, value.type, position)
                self.frame.values[value] = place.read()

    def result_places(self, results: Val, types: Sequence[TensorType]) -> list[TensorSlot]:
        return fields_at(results, record_of(tuple(types)))

    def most_stack(self) -> int:
        size: int = self.code.function.most_stack()
        return size + 8 * self.frame.slot_count + self.stack_for_kernels

    def emit(self, function: Function, arguments: Val, results: Val, result_types: Any) -> None:
        code, self.arguments = self.code, arguments
        self.begin(function)
        self.read_parameters(function, arguments)
        with self.calls.catching() as failed:
            self.cells.lock_given()
            targets = self.result_places(results, result_types)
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
            last_use.update(dict.fromkeys(op.operands + self._used_inside(op), op))
        last_use.update(dict.fromkeys(region.results))
        mortal = {*region.parameters, *inherited}
        self.frame.values.forget([value for value in mortal if value not in last_use])
        frame.release_dead()
        for place, op in enumerate(region.ops):
            inputs = dict.fromkeys(op.operands + self._used_inside(op))
            self.op, self.following = (
                op,
                region.ops[place + 1] if place + 1 < len(region.ops) else None,
            )
            self.dying = dying = [v for v in inputs if last_use[v] is op and v in mortal]
            results = self._lower(op)
            self.frame.values.forget(dying)
            frame.values.update(
                (value, array)
                for value, array in zip(op.results, results, strict=True)
                if value in last_use
            )
            mortal.update(op.results)
            frame.release_dead()
        results = [frame.values[value] for value in region.results]
        self.frame.values.forget([value for value in region.results if value in mortal])
        return results

    def _used_inside(self, op: Op) -> list[Value]:
        return [value for region in op.regions for value in self.fusion.free_values[region]]

    def _lower(self, op: Op) -> list[Array]:
        primitive = op.primitive
        operands = [self.frame.values[value] for value in op.operands]
        inside = set(self._used_inside(op))
        self.frame.values.forget([value for value in self.dying if value not in inside])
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
