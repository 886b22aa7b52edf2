"""An LLVM module under construction: functions, control flow, memory and calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from headrace._src.kernel.target import Target
from headrace._src.kernel.types import BOOL, BYTE, FLOAT, INT, POINTER, Kind, kind_of, pointer_to
from headrace._src.kernel.values import Literal, Val, constant, llvm_type

_WORD = 16  # Bytes for each value that an outlined function captures: any scalar fits.
_FLUSHES_SUBNORMALS = '"denormal-fp-math"="preserve-sign,preserve-sign"'  # See `core/floats.py`.
_SPILL_BYTES = 8  # For each instruction: far more than LLVM spills, even without optimising.


def _suffix(kind: Kind) -> str:
    scalar = "p0" if kind.kind == "p" else f"{'f' if kind.kind == 'f' else 'i'}{kind.bits}"
    return f"v{kind.lanes}{scalar}" if kind.lanes > 1 else scalar


def _signature(returns: Kind | None, parameters: Sequence[Kind]) -> Any:
    result = ir.VoidType() if returns is None else llvm_type(returns)
    return ir.FunctionType(result, [llvm_type(kind) for kind in parameters])


class _Callee:
    """What llvmlite needs to know to call through a pointer."""

    def __init__(self, pointer: Any, signature: Any) -> None:
        self.function_type = signature
        self.get_reference = pointer.get_reference


class FunctionBody:
    def __init__(self, code: Code, function: Any) -> None:
        self.code = code
        self.prologue = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.first_block = self.builder.block
        self.environment: Val | None = None
        self.captured: dict[Val, Val] = {}
        self.stack_bytes = self.outlined_stack_bytes = 0
        self.spare_stack: dict[int, list[Val]] = {}

    def most_stack(self) -> int:
        """A bound on the bytes of its frame and those of the functions outlined from it."""
        instructions = sum(len(block.instructions) for block in self.builder.function.blocks)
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
        held = self._code.builder.load(self._slot.ref, typ=llvm_type(self.kind))
        return Val(self._code, held, self.kind)

    @value.setter
    def value(self, value: Any) -> None:
        value = self._code.value(value, self.kind).splat(self.kind.lanes)
        self._code.builder.store(value.ref, self._slot.ref)


class Code:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.module = ir.Module(context=ir.Context())
        self.function: Any = None

    @property
    def builder(self) -> Any:
        return self.function.builder

    def value(self, value: Any, kind: Any = None) -> Val:
        """A Python number, bytes, a kernel's address or a Val, as a Val of `kind` if given."""
        if hasattr(value, "address_in"):
            value = value.address_in(self)
        elif isinstance(value, bytes):
            value = self.data(value + b"\0")
        if isinstance(value, Val):
            return value if kind is None else value.to(kind)
        default = BOOL if isinstance(value, bool) else FLOAT if isinstance(value, float) else INT
        return constant(self, value, default if kind is None else kind_of(kind))

    # Functions

    def declare(self, name: str, returns: Kind | None, parameters: Sequence[Kind]) -> Any:
        if name not in self.module.globals:
            function = ir.Function(self.module, _signature(returns, parameters), name)
            function.attributes.add("nounwind")
        return self.module.globals[name]

    @contextlib.contextmanager
    def define(
        self, name: str, returns: Kind | None, parameters: Sequence[Kind], private: bool = False
    ) -> Iterator[list[Val]]:
        function = self.declare(name, returns, parameters)
        function.linkage = "internal" if private else ""
        set.add(function.attributes, _FLUSHES_SUBNORMALS)  # llvmlite's `add` does not know it.
        outer, self.function = self.function, FunctionBody(self, function)
        yield [Val(self, a, kind) for a, kind in zip(function.args, parameters, strict=True)]
        self.builder.ret_void() if returns is None else self.builder.unreachable()
        self.function.prologue.branch(self.function.first_block)
        self.function = outer

    def outline(self, body: Callable[..., None], parameters: Sequence[Kind]) -> tuple[Val, Val]:
        """Makes `body` a function of `(environment, *parameters)` that may use this one's scalars.

        Returns its address and the environment to call it with.
        """
        name = self.module.get_unique_name("outlined")
        with self.define(name, None, [POINTER, *parameters], private=True) as arguments:
            self.function.environment = arguments[0]
            captured = self.function.captured
            body(*arguments[1:])
            size = self.function.most_stack()
        self.function.outlined_stack_bytes = max(self.function.outlined_stack_bytes, size)
        environment = self.stack(BYTE, _WORD * max(len(captured), 1))
        for place, value in enumerate(captured):
            environment.moved(_WORD * place, pointer_to(value.type))[0] = value
        return self.address_of(self.module.globals[name]), environment

    def address_of(self, symbol: Any, kind: Kind = POINTER) -> Val:
        return Val(self, Literal(ir.PointerType(), symbol.get_reference()), kind)

    def give(self, value: Val | None = None) -> None:
        """Returns from the function."""
        self.builder.ret_void() if value is None else self.builder.ret(value.ref)
        self.continue_at(self.label())

    def call_symbol(
        self, name: str, returns: Kind | None, arguments: Sequence[Val], pure: bool = False
    ) -> Any:
        function = self.declare(name, returns, [argument.type for argument in arguments])
        if pure:
            function.attributes.add("readnone")
        held = self.builder.call(function, [argument.ref for argument in arguments])
        return returns and Val(self, held, returns)

    def call_pointer(self, address: Val, returns: Kind | None, arguments: Sequence[Val]) -> Any:
        callee = _Callee(address.ref, _signature(returns, [a.type for a in arguments]))
        held = self.builder.call(callee, [argument.ref for argument in arguments])
        return returns and Val(self, held, returns)

    def call_intrinsic(
        self, name: str, returns: Kind | None, arguments: Sequence[Val], overloads: Sequence[Kind]
    ) -> Any:
        name = ".".join(["llvm", name, *map(_suffix, overloads)])
        return self.call_symbol(name, returns, arguments)

    def external_data(self, name: str, kind: Kind) -> Val:
        """The address of a symbol that the JIT supplies."""
        if name not in self.module.globals:
            ir.GlobalVariable(self.module, llvm_type(BYTE), name)
        return self.address_of(self.module.globals[name], kind)

    def external_symbols(self) -> list[str]:
        return [
            name
            for name, symbol in self.module.globals.items()
            if not getattr(symbol, "blocks", None)
            and getattr(symbol, "initializer", None) is None
            and not name.startswith("llvm.")
        ]

    # Control flow

    def label(self) -> Any:
        return self.builder.function.append_basic_block()

    def continue_at(self, label: Any) -> None:
        """Goes on emitting at `label`, which the code so far falls into."""
        if not self.builder.block.is_terminated:
            self.builder.branch(label)
        self.builder.position_at_end(label)

    def jump(self, label: Any) -> None:
        self.builder.branch(label)
        self.builder.position_at_end(self.label())

    def branch(self, condition: Any, yes: Any, no: Any, likely: bool | None = None) -> None:
        instruction = self.builder.cbranch(self.value(condition, BOOL).ref, yes, no)
        if likely is not None:
            instruction.set_weights([2000, 1] if likely else [1, 2000])

    def jump_if(self, condition: Any, label: Any, likely: bool | None = None) -> None:
        onward = self.label()
        self.branch(condition, label, onward, likely)
        self.continue_at(onward)

    @contextlib.contextmanager
    def _emitting_with(self, builder: Any) -> Iterator[None]:
        before, self.function.builder = self.function.builder, builder
        yield
        self.function.builder = before

    def in_prologue(self) -> contextlib.AbstractContextManager[None]:
        return self._emitting_with(self.function.prologue)

    @contextlib.contextmanager
    def aside(self, label: Any) -> Iterator[None]:
        """Emits at `label` for a while. That code must end with `jump` or `give`."""
        with self._emitting_with(ir.IRBuilder(label)):
            yield
            self.builder.unreachable()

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
            self.builder.branch(after)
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
        self.builder.branch(head)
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
        element = llvm_type(BYTE if kind.kind == "b" else kind)
        slot = self.function.prologue.alloca(
            llvm_type(as_one) if as_one else ir.ArrayType(element, max(count, 1))
        )
        slot.type = ir.PointerType()
        slot.align = None if as_one else 64 if count * kind.size > 256 else 16
        self.function.stack_bytes += 0 if as_one else max(count * kind.size, 16)
        return Val(self, slot, pointer_to(kind))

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
        array = ir.Constant(ir.ArrayType(llvm_type(BYTE), len(content)), bytearray(content))
        symbol = ir.GlobalVariable(self.module, array.type, self.module.get_unique_name("data"))
        symbol.initializer, symbol.global_constant = array, True
        symbol.linkage, symbol.align = "private", 16
        return self.address_of(symbol, pointer_to(kind))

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
            held = self.builder.load(address.ref, align=1, typ=llvm_type(kind))
            return Val(self, held, kind).to(wanted)
        name = "masked.gather" if address.type.lanes > 1 else "masked.load"
        arguments = [address, *self._masked(kind.lanes, mask), constant(self, 0, kind)]
        loaded: Val = self.call_intrinsic(name, kind, arguments, [kind, address.type])
        return loaded.to(wanted)

    def store(self, address: Val, value: Any, mask: Val | None = None) -> None:
        value = self.value(value, address.type.target).splat(address.type.lanes)
        value = value.to(BYTE) if value.type.kind == "b" else value
        if address.type.lanes == 1 and (mask is None or value.type.lanes == 1):
            self.builder.store(value.ref, address.ref, align=1)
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
        kind = kind.wide(lanes)
        return Val(self, ir.Constant(llvm_type(kind), list(range(lanes))), kind)
