"""A scalar, vector or pointer in machine code. Python's operators on it emit instructions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.kernel.llvm_text import float_literal, llvm_type, vector_literal
from headrace._src.kernel.types import (
    BOOL,
    FLOAT,
    INT,
    POINTER,
    Kind,
    fields_of,
    kind_of,
    pointer_to,
    size_of,
)

if TYPE_CHECKING:
    from headrace._src.kernel.code import Code

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_PREDICATES = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def _rounded(number: Any, bits: int) -> float:
    if bits != 32:
        return float(number)
    if abs(float(number)) <= _LARGEST_FLOAT32:
        return float(np.float32(number))
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def constant(code: Code, number: Any, kind: Kind) -> Val:
    if kind.kind == "c":
        number, part = complex(number), Kind("f", kind.bits // 2)
        parts = [float_literal(_rounded(x, part.bits)) for x in (number.real, number.imag)]
        return Val(code, vector_literal(llvm_type(part), parts), kind)
    if kind.kind == "p":
        return Val(code, "zeroinitializer" if kind.lanes > 1 else "null", kind)
    if kind.kind == "f":
        number = _rounded(number, kind.bits)
        text = float_literal(number)
    else:
        lowest = -(1 << (kind.bits - 1)) if kind.kind == "i" else 0
        number = (int(number) - lowest) % (1 << kind.bits) + lowest
        text = str(number)
    if kind.lanes > 1:
        text = f"splat ({llvm_type(kind.wide(1))} {text})"
    return Val(code, text, kind, number)


def _common(a: Kind, b: Kind) -> Kind:
    """As in C: floats over integers, the wider over the narrower, unsigned over signed."""
    winner = max(a, b, key=lambda k: ("bifcp".index(k.kind.replace("u", "i")), k.bits, k.kind))
    return winner.wide(max(a.lanes, b.lanes))


def _arithmetic(
    fold: Callable[[int, int], int], signed: str, unsigned: str = "", floating: str = ""
) -> Callable[[Any, Any], Any]:
    neutral = {"add": 0, "sub": 0, "mul": 1}.get(signed)

    def emit(self: Val, other: Any) -> Any:
        if not isinstance(other, (Val, int, float)):
            return NotImplemented
        a, b = self.unified(other)
        kind = a.type.kind
        if kind in "iub":
            if a.known is not None and b.known is not None:
                return a.like(fold(a.known, b.known))
            if neutral is not None and b.known == neutral:
                return a
            if neutral is not None and a.known == neutral and signed != "sub":
                return b
        name = floating if kind in "fc" else (unsigned or signed) if kind == "u" else signed
        return a.code.emit(a.type, f"{name} {a.typed}, {b.ref}")

    return emit


def _comparison(symbol: str, fold: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def emit(self: Val, other: Any) -> Any:
        a, b = self.unified(other)
        result = BOOL.wide(a.type.lanes)
        if a.known is not None and b.known is not None:
            return constant(self.code, fold(a.known, b.known), result)
        if a.type.kind == "c":
            equal = (a.real == b.real) & (a.imag == b.imag)
            return equal if symbol == "==" else ~equal
        if a.type.kind == "f":
            test = "fcmp une" if symbol == "!=" else f"fcmp o{_PREDICATES[symbol]}"
        else:
            sign = "" if symbol in ("==", "!=") else "s" if a.type.kind == "i" else "u"
            test = f"icmp {sign}{_PREDICATES[symbol]}"
        return a.code.emit(result, f"{test} {a.typed}, {b.ref}")

    return emit


def _reflected(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: method(*reversed(self.unified(other)))


class Val:
    """Integers wrap around, and divide as Python's do. A scalar beside a vector is repeated."""

    __slots__ = ("_held", "code", "function", "known", "ramp", "type")
    __hash__ = object.__hash__

    def __init__(self, code: Code, held: str, kind: Kind, known: Any = None) -> None:
        self.code = code
        self.type = kind
        self.known = known  # The Python number, for a constant.
        self.ramp: Any = None  # For a vector of evenly spaced integers, its start and step.
        self._held = held
        self.function = code.function if held[0] == "%" else None

    @property
    def ref(self) -> str:
        """Its name in LLVM, brought into the current function if it was made in one around it."""
        if self.function is None or self.function is self.code.function:
            return self._held
        return self.code.function.capture(self)._held

    @property
    def typed(self) -> str:
        """As the operand of an instruction."""
        return f"{llvm_type(self.type)} {self.ref}"

    def like(self, number: Any) -> Val:
        return constant(self.code, number, self.type)

    def unified(self, other: Any) -> tuple[Val, Val]:
        if not isinstance(other, Val):
            if isinstance(other, float) and self.type.kind not in "fc":
                other = constant(self.code, other, FLOAT)
            elif self.type.kind == "b" and not isinstance(other, bool):
                other = constant(self.code, other, INT)
            else:
                return self, self.like(other)
        if self.type == other.type:
            return self, other
        kind = _common(self.type, other.type)
        return self.to(kind).splat(kind.lanes), other.to(kind).splat(kind.lanes)

    def __bool__(self) -> bool:
        if self.known is None:
            raise TypeError("A kernel value has no truth while code is being generated.")
        return bool(self.known)

    _add = _arithmetic(operator.add, "add", floating="fadd")
    _subtract = _arithmetic(operator.sub, "sub", floating="fsub")
    _multiply = _arithmetic(operator.mul, "mul", floating="fmul")
    _divide = _arithmetic(operator.floordiv, "sdiv", "udiv", "fdiv")
    _remainder = _arithmetic(operator.mod, "srem", "urem")
    __and__ = __rand__ = _arithmetic(operator.and_, "and")
    __or__ = __ror__ = _arithmetic(operator.or_, "or")
    __xor__ = __rxor__ = _arithmetic(operator.xor, "xor")
    __lshift__ = _arithmetic(operator.lshift, "shl")
    __rshift__ = _arithmetic(operator.rshift, "ashr", "lshr")
    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)
    __eq__ = _comparison("==", operator.eq)
    __ne__ = _comparison("!=", operator.ne)

    def __add__(self, other: Any) -> Any:
        if self.type.kind != "p":
            return self._add(other)
        target = self.type.target
        if not isinstance(target, Kind):
            return self.moved(other * size_of(target), self.type)
        count = self.code.value(other, INT)
        if count.known == 0:
            return self
        text = f"getelementptr i{8 * target.size}, {self.typed}, {count.typed}"
        return self.code.emit(self.type.wide(count.type.lanes), text)

    def __sub__(self, other: Any) -> Any:
        return self + -other if self.type.kind == "p" else self._subtract(other)

    def __mul__(self, other: Any) -> Any:
        if self.type.kind != "c":
            return self._multiply(other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return (a * c - b * d).with_imaginary(a * d + b * c)

    def __truediv__(self, other: Any) -> Any:
        x, y = (self if self.type.kind in "fc" else self.to(FLOAT)).unified(other)
        if x.type.kind != "c":
            return x._divide(y)
        # Scaled by the larger part of the divisor, so that its square cannot overflow.
        flat = y.real.intrinsic("fabs") >= y.imag.intrinsic("fabs")
        large, small = flat.select(y.real, y.imag), flat.select(y.imag, y.real)
        a, b = flat.select(x.real, x.imag), flat.select(x.imag, x.real)
        ratio = (small == 0).select(small, small / large)  # Dividing by 0 gives infinities.
        scale = 1 / (large + small * ratio)
        imag = (b - a * ratio) * scale
        return ((a + b * ratio) * scale).with_imaginary(flat.select(imag, -imag))

    def __floordiv__(self, other: Any) -> Any:
        a, b = self.unified(other)
        quotient = a._divide(b)
        if a.type.kind == "u" or quotient.known is not None:
            return quotient
        return ((a._remainder(b) != 0) & ((a ^ b) < 0)).select(quotient - 1, quotient)

    def __mod__(self, other: Any) -> Any:
        a, b = self.unified(other)
        rest = a._remainder(b)
        if a.type.kind == "u" or rest.known is not None:
            return rest
        return ((rest != 0) & ((rest ^ b) < 0)).select(rest + b, rest)

    __radd__ = _reflected(operator.add)
    __rsub__ = _reflected(operator.sub)
    __rmul__ = _reflected(operator.mul)
    __rtruediv__ = _reflected(operator.truediv)
    __rfloordiv__ = _reflected(operator.floordiv)
    __rmod__ = _reflected(operator.mod)
    __rlshift__ = _reflected(operator.lshift)
    __rrshift__ = _reflected(operator.rshift)

    def __neg__(self) -> Any:
        is_float = self.type.kind in "fc"
        return self.code.emit(self.type, f"fneg {self.typed}") if is_float else 0 - self

    def __invert__(self) -> Any:
        return self ^ self.like(-1)

    def select(self, chosen: Any, otherwise: Any) -> Any:
        """Lane by lane, `chosen` where this bool is true."""
        if not isinstance(chosen, Val) and not isinstance(otherwise, Val):
            chosen = self.code.value(chosen)
        a, b = (
            chosen.unified(otherwise)
            if isinstance(chosen, Val)
            else otherwise.unified(chosen)[::-1]
        )
        if self.known is not None:
            return a if self.known else b
        a, b = a.splat(self.type.lanes), b.splat(self.type.lanes)
        return self.code.emit(a.type, f"select {self.typed}, {a.typed}, {b.typed}")

    def to(self, wanted: Any) -> Val:
        """The same number, or address, as another type. A float must be in an integer's range."""
        have = self.type
        if have is wanted:
            return self
        kind = kind_of(wanted).wide(have.lanes)
        if have == kind:
            return self
        if kind.kind == "b":
            return self != 0
        if self.known is not None and have.kind != "f":
            return constant(self.code, self.known, kind)
        if llvm_type(have) == llvm_type(kind):
            return Val(self.code, self.ref, kind)
        if have.kind == "p" or kind.kind == "p":
            name = "ptrtoint" if have.kind == "p" else "inttoptr"
        elif have.kind == "f" and kind.kind == "f":
            name = "fpext" if kind.bits > have.bits else "fptrunc"
        elif have.kind == "f":
            name = "fptosi" if kind.kind == "i" else "fptoui"
        elif kind.kind == "f":
            name = "sitofp" if have.kind == "i" else "uitofp"
        else:
            name = "trunc" if kind.bits < have.bits else "sext" if have.kind == "i" else "zext"
        return self.code.emit(kind, f"{name} {self.typed} to {llvm_type(kind)}")

    def bitcast(self, wanted: Any) -> Val:
        kind = kind_of(wanted).wide(self.type.lanes)
        return self.code.emit(kind, f"bitcast {self.typed} to {llvm_type(kind)}")

    def to_index(self) -> Any:
        return self.ramp or self.to(INT)

    def intrinsic(self, name: str, *others: Any) -> Val:
        """An LLVM intrinsic whose operands and result all have one type, such as "sqrt"."""
        first = functools.reduce(lambda a, b: a.unified(b)[0], others, self)
        operands = [first, *(first.unified(other)[1] for other in others)]
        return self.code.call_intrinsic(name, first.type, operands, [first.type])

    def flushed(self) -> Val:
        """Zero in place of a subnormal number, for a function of the C library that reads bits."""
        return self.intrinsic("canonicalize")

    def libm(self, name: str, *others: Val) -> Val:
        """A function of the C library, on each lane."""
        name += "f" if self.type.bits == 32 else ""
        scalar = self.type.wide(1)
        return self.code.lane_by_lane(
            lambda *lanes: self.code.call_symbol(name, scalar, lanes, pure=True), self, *others
        )

    # Vectors

    def splat(self, lanes: int) -> Val:
        if self.type.lanes >= lanes:
            return self
        kind = self.type.wide(lanes)
        if self.known is not None:
            return constant(self.code, self.known, kind)
        return constant(self.code, 0, kind).with_lane(0, self).shuffled([0] * lanes)

    def lane(self, place: Any) -> Val:
        if self.type.lanes == 1 and self.type.kind != "c":
            return self
        kind = Kind("f", self.type.bits // 2) if self.type.kind == "c" else self.type.wide(1)
        return self.code.emit(kind, f"extractelement {self.typed}, {self.code.value(place).typed}")

    def with_lane(self, place: Any, scalar: Val) -> Val:
        text = f"insertelement {self.typed}, {scalar.typed}, {self.code.value(place).typed}"
        return self.code.emit(self.type, text)

    def shuffled(self, places: Sequence[int], other: Val | None = None) -> Val:
        """Picks lanes. Places past this vector's last are those of `other`."""
        if len(places) == 1 and other is None:
            return self.lane(places[0])
        order = f"<{len(places)} x i32> {vector_literal('i32', places)}"
        text = f"shufflevector {self.typed}, {(self if other is None else other).typed}, {order}"
        return self.code.emit(self.type.wide(len(places)), text)

    def folded(self, combine: Callable[[Val, Val], Val]) -> Val:
        """Combines the lanes into a scalar, halving their number at each step."""
        lanes, half = self.type.lanes, self.type.lanes // 2
        if lanes == 1:
            return self
        halves = self.shuffled(range(half)), self.shuffled(range(half, 2 * half))
        result = combine(*halves).folded(combine)
        return combine(result, self.lane(lanes - 1)) if lanes % 2 else result

    # Complex numbers

    @property
    def real(self) -> Val:
        return self.lane(0)

    @property
    def imag(self) -> Val:
        return self.lane(1)

    def with_imaginary(self, imag: Val) -> Val:
        zero = constant(self.code, 0, Kind("c", 2 * self.type.bits))
        return zero.with_lane(0, self).with_lane(1, imag)

    # Pointers

    def moved(self, offset: Any, kind: Any) -> Val:
        """The address `offset` bytes on, as a pointer of another type."""
        return (self.to(POINTER) + offset).to(kind)

    def field(self, name: str) -> Val:
        """The address of a field of the struct that this points to."""
        offset, kind = fields_of(self.type.target)[name]
        return self.moved(offset, pointer_to(kind))

    def __getitem__(self, index: Any) -> Val:
        return self.code.load(self + index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.code.store(self + index, value)
