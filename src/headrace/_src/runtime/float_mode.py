"""The CPU's mode in which subnormal numbers are flushed to zero. See `core/floats.py`."""

from __future__ import annotations

from typing import Any

from headrace._src.core.floats import ARM_FLUSH, X86_FLUSH
from headrace._src.kernel.subset import inline, intrinsic
from headrace._src.kernel.types import INT, U32, kind_of


def _is_x86(code: Any) -> bool:
    return bool(code.target.triple.startswith("x86"))


@intrinsic
def _flush_bits(code: Any) -> int:
    return X86_FLUSH if _is_x86(code) else ARM_FLUSH


@intrinsic
def _read(code: Any) -> Any:
    if not _is_x86(code):
        return code.call_intrinsic("aarch64.get.fpcr", INT, [], [])
    word = code.stack(kind_of(U32))
    code.call_intrinsic("x86.sse.stmxcsr", None, [word], [])
    return word[0].to(INT)


@intrinsic
def _write(code: Any, mode: Any) -> None:
    if not _is_x86(code):
        code.call_intrinsic("aarch64.set.fpcr", None, [mode], [])
        return
    word = code.stack(kind_of(U32))
    word[0] = mode.to(U32)
    code.call_intrinsic("x86.sse.ldmxcsr", None, [word], [])


@inline
def flush() -> int:
    """Starts flushing on this thread. Gives the mode that it had, for `restore`."""
    outer: int = _read()
    _write(outer | _flush_bits())
    return outer


@inline
def restore(outer: int) -> None:
    _write(outer)
