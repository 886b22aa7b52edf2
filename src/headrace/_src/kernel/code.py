"""An LLVM module under construction: functions, control flow, memory and calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.kernel.llvm_text import (
    LIKELY,
    UNLIKELY,
    FunctionText,
    Label,
    ModuleText,
    llvm_type,
    vector_literal,
)
from headrace._src.kernel.target import Target
from headrace._src.kernel.types import BOOL, BYTE, FLOAT, INT, POINTER, Kind, kind_of, pointer_to
from headrace._src.kernel.values import Val, constant

_WORD = 16  # Bytes for each value that an outlined function captures: any scalar fits.
_SPILL_BYTES = 8  # For each instruction: far more than LLVM spills, even without optimising.


def _suffix(kind: Kind) -> str:
    scalar = "p0" if kind.kind == "p" else f"{'f' if kind.kind == 'f' else 'i'}{kind.bits}"
    return f"v{kind.lanes}{scalar}" if kind.lanes > 1 else scalar


class FunctionBody:
    def __init__(self, code: Code, text: FunctionText) -> None:
        self.code, self.text = code, text
        self.prologue, self.first_block = self.label(), self.label()
        self.block = self.first_block  # Where instructions go.
        self.value_count = 0
        self.environment: Val | None = None
        self.captured: dict[Val, Val] = {}
        self.stack_bytes = self.outlined_stack_bytes = 0
        self.spare_stack: dict[int, list[Val]] = {}

    def label(self) -> Label:
        self.text.blocks.append(Label(len(self.text.blocks)))
        return self.text.blocks[-1]

    def most_stack(self) -> int:
        """A bound on the bytes of its frame and those of the functions outlined from it."""
        instructions = len(self.text.allocas) + sum(len(block.lines) for block in self.text.blocks)
        return self.stack_bytes + _SPILL_BYTES * instructions + self.outlined_stack_bytes

    def capture(self, outer: Val) -> Val:
        """An outlined function's copy of a scalar of the function around it."""
        if outer not in self.captured:
            assert self.environment is not None and outer.type.lanes == 1
            place = _WORD * len(self.captured)
            with self.code.in_prologue():
                self.captured[outer] = self.environment.moved(place, pointer_to(outer.type))[0]
        return self.captured[outer]


class Variable:
    """A mutable local. LLVM keeps it in a register."""

    def __init__(self, code: Code, kind: Kind) -> None:
        self.kind = kind
        self._code = code
        self._slot = code.stack(kind.wide(1), kind.lanes, as_one=kind)

    @property
    def value(self) -> Any:
        return self._code.emit(self.kind, f"load {llvm_type(self.kind)}, ptr {self._slot.ref}")

    @value.setter
    def value(self, value: Any) -> None:
        value = self._code.value(value, self.kind).splat(self.kind.lanes)
        self._code.do(f"store {value.typed}, ptr {self._slot.ref}")


class Code:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.module = ModuleText()
        self.function: Any = None

    def emit(self, kind: Kind, instruction: str) -> Val:
        """Appends an instruction that gives a value."""
        function = self.function
        function.value_count += 1
        name = f"%v{function.value_count}"
        function.block.lines.append(f"{name} = {instruction}")
        return Val(self, name, kind)

    def do(self, instruction: str) -> None:
        self.function.block.lines.append(instruction)

    def value(self, value: Any, kind: Any = None) -> Val:
        """A Python number, bytes, a kernel's address or a Val, as a Val of `kind` if given."""
        if isinstance(value, Val):
            return value if kind is None else value.to(kind)
        if hasattr(value, "address_in"):
            value = value.address_in(self)
        elif isinstance(value, bytes):
            value = self.data(value + b"\0")
        if isinstance(value, Val):
            return value if kind is None else value.to(kind)
        default = BOOL if isinstance(value, bool) else FLOAT if isinstance(value, float) else INT
        return constant(self, value, default if kind is None else kind_of(kind))

    # Functions

    def declare(self, name: str, returns: Kind | None, parameters: Sequence[Kind]) -> FunctionText:
        if name not in self.module.functions:
            self.module.functions[name] = FunctionText(name, returns, parameters)
        return self.module.functions[name]

    @contextlib.contextmanager
    def define(
        self, name: str, returns: Kind | None, parameters: Sequence[Kind], private: bool = False
    ) -> Iterator[list[Val]]:
        text = self.declare(name, returns, parameters)
        text.is_private = private
        outer, self.function = self.function, FunctionBody(self, text)
        yield [Val(self, f"%a{number}", kind) for number, kind in enumerate(parameters)]
        self.function.block.end("ret void" if returns is None else "unreachable")
        self.function.prologue.end(f"br label {self.function.first_block.name}")
        self.function = outer

    def outline(self, body: Callable[..., None], parameters: Sequence[Kind]) -> tuple[Val, Val]:
        """Makes `body` a function of `(environment, *parameters)` that may use this one's scalars.

        Returns its address and the environment to call it with.
        """
        name = self.module.unique_name("outlined")
        with self.define(name, None, [POINTER, *parameters], private=True) as arguments:
            self.function.environment = arguments[0]
            captured = self.function.captured
            body(*arguments[1:])
            size = self.function.most_stack()
        self.function.outlined_stack_bytes = max(self.function.outlined_stack_bytes, size)
        environment = self.stack(BYTE, _WORD * max(len(captured), 1))
        for place, value in enumerate(captured):
            environment.moved(_WORD * place, pointer_to(value.type))[0] = value
        return self.address_of(self.module.functions[name]), environment

    def address_of(self, function: FunctionText) -> Val:
        return Val(self, function.reference, POINTER)

    def give(self, value: Val | None = None) -> None:
        """Returns from the function."""
        self.function.block.end("ret void" if value is None else f"ret {value.typed}")
        self.continue_at(self.label())

    def call_symbol(
        self, name: str, returns: Kind | None, arguments: Sequence[Val], pure: bool = False
    ) -> Any:
        function = self.declare(name, returns, [argument.type for argument in arguments])
        function.is_pure |= pure
        return self.call_pointer(self.address_of(function), returns, arguments)

    def call_pointer(self, address: Val, returns: Kind | None, arguments: Sequence[Val]) -> Any:
        listed = ", ".join([argument.typed for argument in arguments])
        text = f"call {llvm_type(returns)} {address.ref}({listed})"
        return self.do(text) if returns is None else self.emit(returns, text)

    def call_intrinsic(
        self, name: str, returns: Kind | None, arguments: Sequence[Val], overloads: Sequence[Kind]
    ) -> Any:
        name = ".".join(["llvm", name, *map(_suffix, overloads)])
        return self.call_symbol(name, returns, arguments)

    def external_data(self, name: str, kind: Kind) -> Val:
        """The address of a symbol that the JIT supplies."""
        self.module.external_data[name] = None
        return Val(self, f'@"{name}"', kind)

    def external_symbols(self) -> list[str]:
        declared = [name for name, text in self.module.functions.items() if not text.blocks]
        return [*self.module.external_data, *(n for n in declared if not n.startswith("llvm."))]

    # Control flow

    def label(self) -> Label:
        label: Label = self.function.label()
        return label

    def _end_with_jump(self, label: Label) -> None:
        self.function.block.end(f"br label {label.name}")

    def continue_at(self, label: Label) -> None:
        """Goes on emitting at `label`, which the code so far falls into."""
        if not self.function.block.is_terminated:
            self._end_with_jump(label)
        self.function.block = label

    def jump(self, label: Label) -> None:
        self._end_with_jump(label)
        self.function.block = self.label()

    def branch(self, condition: Any, yes: Label, no: Label, likely: bool | None = None) -> None:
        text = f"br {self.value(condition, BOOL).typed}, label {yes.name}, label {no.name}"
        weights = "" if likely is None else f", {LIKELY if likely else UNLIKELY}"
        self.function.block.end(text + weights)

    def jump_if(self, condition: Any, label: Any, likely: bool | None = None) -> None:
        onward = self.label()
        self.branch(condition, label, onward, likely)
        self.continue_at(onward)

    @contextlib.contextmanager
    def _emitting_at(self, label: Label) -> Iterator[None]:
        before, self.function.block = self.function.block, label
        yield
        self.function.block = before

    def in_prologue(self) -> contextlib.AbstractContextManager[None]:
        return self._emitting_at(self.function.prologue)

    @contextlib.contextmanager
    def aside(self, label: Any) -> Iterator[None]:
        """Emits at `label` for a while. That code must end with `jump` or `give`."""
        with self._emitting_at(label):
            yield
            self.function.block.end("unreachable")

    @contextlib.contextmanager
    def when(self, condition: Any, likely: bool | None = None) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.branch(condition, inside, after, likely)
        self.continue_at(inside)
        yield
        self.continue_at(after)

    def either(
        self, condition: Any, yes: Callable[[], Any], no: Callable[[], Any], likely: Any = None
    ) -> Any:
        """Runs one of two pieces of code, and gives its value, if they give one."""
        labels, after = (self.label(), self.label()), self.label()
        self.branch(condition, *labels, likely)
        result = None
        for label, emit in zip(labels, (yes, no), strict=True):
            self.continue_at(label)
            value = emit()
            if value is not None:
                result = result or Variable(self, self.value(value).type)
                result.value = value
            self._end_with_jump(after)
        self.continue_at(after)
        return result and result.value

    @contextlib.contextmanager
    def loop(self, stop: Any, start: Any = 0, step: Any = 1) -> Iterator[Any]:
        """Counts up. With just one step known ahead there is no loop, and it yields the int."""
        if all(isinstance(n, int) for n in (start, stop, step)) and start < stop <= start + step:
            yield start
            return
        counter, head, after = self.variable(self.value(start, INT)), self.label(), self.label()
        self.continue_at(head)
        index = counter.value
        self.jump_if(index >= stop, after)
        yield index
        counter.value = index + step
        self._end_with_jump(head)
        self.continue_at(after)

    def lane_by_lane(self, function: Callable[..., Val], *operands: Val) -> Val:
        lanes = max(operand.type.lanes for operand in operands)
        if lanes == 1:
            return function(*operands)
        spilled = [self.stack(operand.type.wide(1), lanes) for operand in operands]
        for place, operand in zip(spilled, operands, strict=True):
            self.store(place, operand.splat(lanes))
        with self.loop(lanes) as lane:
            spilled[0][lane] = function(*(place[lane] for place in spilled))
        return self.load(spilled[0], lanes)

    # Memory

    def variable(self, initial: Any) -> Variable:
        initial = self.value(initial)
        variable = Variable(self, initial.type)
        variable.value = initial
        return variable

    def stack(self, kind: Kind, count: int = 1, as_one: Kind | None = None) -> Val:
        """Room for `count` elements in this function's frame."""
        slot = Val(self, f"%s{len(self.function.text.allocas)}", pointer_to(kind))
        if as_one:
            self.function.text.allocas[slot.ref] = llvm_type(as_one)
        else:
            self.resize(slot, count)
            self.function.stack_bytes += max(count * kind.size, 16)
        return slot

    def resize(self, slot: Val, count: int) -> None:
        """Sets the number of elements that a result of `stack` has room for."""
        kind = slot.type.target
        element, align = BYTE if kind.kind == "b" else kind, 64 if count * kind.size > 256 else 16
        room = f"[{max(count, 1)} x {llvm_type(element)}], align {align}"
        self.function.text.allocas[slot.ref] = room

    @contextlib.contextmanager
    def scratch(self, kind: Kind, count: int) -> Iterator[Val]:
        """Like `stack`, but large room is used again after this block, so frames stay small."""
        if count * kind.size <= 256:
            yield self.stack(kind, count)
            return
        size = 1 << (count * kind.size - 1).bit_length()
        spare = self.function.spare_stack.setdefault(size, [])
        room = spare.pop() if spare else self.stack(BYTE, size)
        yield room.to(pointer_to(kind))
        spare.append(room)

    def data(self, content: bytes, kind: Kind = BYTE) -> Val:
        """The address of constant bytes."""
        return Val(self, self.module.data(bytes(content)), pointer_to(kind))

    def _masked(self, lanes: int, mask: Val | None) -> list[Val]:
        every = constant(self, True, BOOL.wide(lanes))
        return [constant(self, 1, Kind("i", 32)), every if mask is None else mask]

    def load(self, address: Val, lanes: int = 1, mask: Val | None = None) -> Val:
        """Reads `lanes` elements in a row, or one from each of a vector of addresses.

        Memory need not be aligned. Lanes that `mask` turns off read nothing, and give zero.
        """
        wanted = address.type.target.wide(max(lanes, address.type.lanes))
        kind = BYTE.wide(wanted.lanes) if wanted.kind == "b" else wanted
        if address.type.lanes == 1 and (mask is None or lanes == 1):
            return self.emit(kind, f"load {llvm_type(kind)}, ptr {address.ref}, align 1").to(wanted)
        name = "masked.gather" if address.type.lanes > 1 else "masked.load"
        arguments = [address, *self._masked(kind.lanes, mask), constant(self, 0, kind)]
        loaded: Val = self.call_intrinsic(name, kind, arguments, [kind, address.type])
        return loaded.to(wanted)

    def store(self, address: Val, value: Any, mask: Val | None = None) -> None:
        value = self.value(value, address.type.target).splat(address.type.lanes)
        value = value.to(BYTE) if value.type.kind == "b" else value
        if address.type.lanes == 1 and (mask is None or value.type.lanes == 1):
            self.do(f"store {value.typed}, ptr {address.ref}, align 1")
            return
        name = "masked.scatter" if address.type.lanes > 1 else "masked.store"
        arguments = [value, address, *self._masked(value.type.lanes, mask)]
        self.call_intrinsic(name, None, arguments, [value.type, address.type])

    def prefetch(self, address: Val) -> None:
        """A hint to fetch a cache line. Any address will do."""
        hints = [constant(self, hint, Kind("i", 32)) for hint in (0, 3, 1)]  # Read, keep, data.
        self.call_intrinsic("prefetch", None, [address, *hints], [POINTER])

    def copy_bytes(self, target: Val, source: Val, count: Any, may_overlap: bool = False) -> None:
        arguments = [target, source, self.value(count, INT), self.value(False)]
        name = "memmove" if may_overlap else "memcpy"
        self.call_intrinsic(name, None, arguments, [POINTER, POINTER, INT])

    def fill_bytes(self, target: Val, byte: Any, count: Any) -> None:
        arguments = [target, self.value(byte, BYTE), self.value(count, INT), self.value(False)]
        self.call_intrinsic("memset", None, arguments, [POINTER, INT])

    def lane_numbers(self, lanes: int, kind: Kind = INT) -> Val:
        if lanes == 1:
            return constant(self, 0, kind)
        return Val(self, vector_literal(llvm_type(kind), range(lanes)), kind.wide(lanes))
