"""What kernels are written with: the decorators, and the functions that the subset lacks.

Importing this loads no LLVM. `docs/kernels.md` describes the subset.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from headrace._src.kernel.types import BOOL, INT, POINTER, U64, Kind, Ptr, kind_of, resolve

if TYPE_CHECKING:
    from headrace._src.kernel.code import Code

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")


class Kernel:
    """A function that is only machine code: "compiled", "inline", "extern" or "intrinsic"."""

    def __init__(self, function: Any, mode: str) -> None:
        self.function = function
        self.mode = mode
        self.symbol = function.__name__
        if mode == "compiled":
            self.symbol = f"{function.__module__}.{function.__name__}"

    def _kind(self, name: str) -> Kind | None:
        annotation = resolve(self.function.__annotations__.get(name), self.function.__globals__)
        return None if annotation in (None, Any) else kind_of(annotation)

    @functools.cached_property
    def parameters(self) -> dict[str, Any]:
        """Each parameter's type; None where an inline kernel takes anything."""
        code = self.function.__code__
        return {name: self._kind(name) for name in code.co_varnames[: code.co_argcount]}

    @functools.cached_property
    def returns(self) -> Kind | None:
        return self._kind("return")

    def address_in(self, code: Code) -> Any:
        function = code.declare(self.symbol, self.returns, list(self.parameters.values()))
        return code.address_of(function)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"`{self.symbol}` is a kernel: only machine code can call it.")


def kernel(function: _F) -> _F:
    """Compiled once, with the other kernels of its module, when one of them is first needed."""
    return cast(_F, Kernel(function, "compiled"))


def inline(function: _F) -> _F:
    """Expanded at each call. Parameters annotated `Any` take vectors or Python constants too."""
    return cast(_F, Kernel(function, "inline"))


def extern(function: _F) -> _F:
    """Declares a function of the C library or of Python's C API."""
    return cast(_F, Kernel(function, "extern"))


def intrinsic(function: Callable[..., Any]) -> Any:
    """Runs while code is generated, with the `Code` as an extra first argument."""
    return Kernel(function, "intrinsic")


def _to(code: Code, kind: Any, value: Any = 0) -> Any:
    return code.value(value, kind_of(kind))


# `view(Ptr[int], p)` converts a pointer, an address or a number; `null(Block)` is a null pointer.
view: Callable[[type[_T], Any], _T] = intrinsic(_to)
null: Callable[[type[_T]], _T] = intrinsic(_to)
address: Callable[[Any], int] = intrinsic(lambda code, pointer: _to(code, INT, pointer))
unsigned: Callable[[int], int] = intrinsic(lambda code, number: _to(code, U64, number))
field: Callable[[Any, str], Ptr[Any]] = intrinsic(lambda code, struct, name: struct.field(name))
bitcast = intrinsic(lambda code, kind, value: value.bitcast(kind))
# `stack(int, 8)` is room for a constant number of elements until the function returns.
stack = intrinsic(lambda code, kind, count: code.stack(kind_of(kind), count))
# `table(data, U32)` points to constant bytes.
table = intrinsic(lambda code, content, kind: code.data(content, kind_of(kind)))
copy_bytes = intrinsic(lambda code, target, source, count: code.copy_bytes(target, source, count))
fill_bytes = intrinsic(lambda code, target, byte, count: code.fill_bytes(target, byte, count))
prefetch = intrinsic(lambda code, pointer: code.prefetch(pointer))
load_lanes = intrinsic(lambda code, pointer, lanes, mask=None: code.load(pointer, lanes, mask))
store_lanes = intrinsic(lambda code, pointer, value, mask=None: code.store(pointer, value, mask))


@intrinsic
def call_pointer(code: Code, pointer: Any, returns: Any, *arguments: Any) -> Any:
    returns = returns and kind_of(returns)
    return code.call_pointer(code.value(pointer, POINTER), returns, [*map(code.value, arguments)])


@intrinsic
def lane_bits(code: Code, flags: Any) -> Any:
    """An int with a bit for each true lane, the first being the lowest."""
    lanes = flags.type.lanes
    return code.emit(Kind("u", lanes), f"bitcast {flags.typed} to i{lanes}").to(INT)


def _count_zeros(name: str) -> Any:
    def count(code: Code, number: Any) -> Any:
        return code.call_intrinsic(name, number.type, [number, code.value(False)], [number.type])

    return intrinsic(count)


leading_zeros = _count_zeros("ctlz")
trailing_zeros = _count_zeros("cttz")

# Atomic operations on an int. All are sequentially consistent, but for `atomic_store` (release).


@intrinsic
def atomic_load(code: Code, pointer: Any) -> Any:
    return code.emit(INT, f"load atomic i64, {pointer.typed} seq_cst, align 8")


@intrinsic
def atomic_store(code: Code, pointer: Any, number: Any) -> None:
    code.do(f"store atomic {code.value(number, INT).typed}, {pointer.typed} release, align 8")


def _read_modify_write(operation: str) -> Any:
    def update(code: Code, pointer: Any, number: Any) -> Any:
        number = code.value(number, INT)
        return code.emit(INT, f"atomicrmw {operation} {pointer.typed}, {number.typed} seq_cst")

    return intrinsic(update)


# Both return the old value.
atomic_add = _read_modify_write("add")
atomic_swap = _read_modify_write("xchg")


@intrinsic
def compare_and_swap(code: Code, pointer: Any, expected: Any, number: Any) -> Any:
    """Returns whether it stored `number`."""
    expected, number = code.value(expected, INT), code.value(number, INT)
    operands = f"{pointer.typed}, {expected.typed}, {number.typed}"
    pair = code.emit(INT, f"cmpxchg {operands} seq_cst seq_cst")
    return code.emit(BOOL, f"extractvalue {{i64, i1}} {pair.ref}, 1")
