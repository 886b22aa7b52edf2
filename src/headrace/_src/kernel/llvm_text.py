"""A module as LLVM's text. `Code` and `Val` write its instructions; nothing else sees them.

llvmlite's own builder makes an object graph first, which takes several times as long. LLVM's
parser and verifier still check every module.
"""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Sequence

from headrace._src.kernel.types import Kind

LIKELY, UNLIKELY = "!prof !0", "!prof !1"
_WEIGHTS = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}'
_FLUSHES_SUBNORMALS = '"denormal-fp-math"="preserve-sign,preserve-sign"'  # See `core/floats.py`.


@functools.cache
def llvm_type(kind: Kind | None) -> str:
    if kind is None:
        return "void"
    if kind.lanes > 1:
        return f"<{kind.lanes} x {llvm_type(kind.wide(1))}>"
    if kind.kind == "c":
        return f"<2 x {llvm_type(Kind('f', kind.bits // 2))}>"
    if kind.kind == "f":
        return "float" if kind.bits == 32 else "double"
    return "ptr" if kind.kind == "p" else f"i{kind.bits}"


def float_literal(number: float) -> str:
    """A float32 is written as the float64 that it equals."""
    return f"0x{struct.pack('>d', number).hex()}"


def vector_literal(element_type: str, elements: Sequence[object]) -> str:
    return f"<{', '.join([f'{element_type} {element}' for element in elements])}>"


class Label:
    """A basic block."""

    __slots__ = ("is_terminated", "lines", "name")

    def __init__(self, number: int) -> None:
        self.name = f"%b{number}"
        self.lines = [f"b{number}:"]
        self.is_terminated = False

    def end(self, terminator: str) -> None:
        assert not self.is_terminated
        self.lines.append(terminator)
        self.is_terminated = True


class FunctionText:
    """A declaration, until it has blocks."""

    def __init__(self, name: str, returns: Kind | None, parameters: Sequence[Kind]) -> None:
        self.reference = f'@"{name}"'
        self.returns, self.parameters = returns, parameters
        self.is_private = self.is_pure = False
        self.blocks: list[Label] = []
        self.allocas: dict[str, str] = {}  # They come first in the first block.

    def __str__(self) -> str:
        listed = ", ".join(f"{llvm_type(kind)} %a{n}" for n, kind in enumerate(self.parameters))
        head = f"{llvm_type(self.returns)} {self.reference}({listed}) nounwind"
        if not self.blocks:
            return f"declare {head}{' readnone' if self.is_pure else ''}"
        label, *prologue = self.blocks[0].lines
        lines = [f"define {'internal ' if self.is_private else ''}{head} {_FLUSHES_SUBNORMALS} {{"]
        lines += label, *(f"{name} = alloca {room}" for name, room in self.allocas.items())
        lines += prologue
        for block in self.blocks[1:]:
            lines += block.lines
        return "\n".join(lines) + "\n}"


class ModuleText:
    def __init__(self) -> None:
        self.functions: dict[str, FunctionText] = {}
        self.external_data: dict[str, None] = {}
        self._data: dict[bytes, str] = {}
        self._numbers = itertools.count()

    def unique_name(self, stem: str) -> str:
        return f"{stem}.{next(self._numbers)}"

    def data(self, content: bytes) -> str:
        return self._data.setdefault(content, f"@data.{len(self._data)}")

    def __str__(self) -> str:
        lines = [f'@"{name}" = external global i8' for name in self.external_data]
        for content, name in self._data.items():
            escaped = "\\" + content.hex("\\") if content else ""
            lines.append(f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 16')
        return "\n".join([*lines, *map(str, self.functions.values()), _WEIGHTS, ""])
