"""The state of one function's lowering, and what every part of it needs: calls and checks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from headrace._src.core.dtypes import DType
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ir import types
from headrace._src.ir.nodes import Function, Op
from headrace._src.kernel import compiler
from headrace._src.kernel.code import Code, Variable
from headrace._src.kernel.values import Val
from headrace._src.runtime import blocks, threads

if TYPE_CHECKING:
    from headrace._src.backends.cpu.calls import Calls
    from headrace._src.backends.cpu.cells import Cells
    from headrace._src.backends.cpu.frame import Frame
    from headrace._src.backends.cpu.lowering import Module
    from headrace._src.passes.fusion import Fusion

# Work on more elements than this takes long enough to be worth releasing the GIL.
_LONG_WORK = 1 << 18
# A kernel's time may depend on what no shape tells, such as the lengths of strings. So a loop
# reaches a safepoint, which mostly just reads the clock, after this many calls.
_CALLS_PER_SAFEPOINT = 64
_QUICK_MODULES = {
    f"headrace._src.runtime.{name}" for name in ("blocks", "marshal", "pool", "threads")
}


class Emitter:
    any_handle = types.PYTHON
    op: Op
    frame: Frame
    cells: Cells
    calls: Calls
    fuel: Variable
    fusion: Fusion
    arguments: Val
    takes_locks = True  # A kernel's Variables are locked already.
    length: Val | None = None  # In a flat kernel, that of all its vectors.

    def __init__(self, module: Module, context: Val, linkage: Val) -> None:
        self.module = module
        self.code: Code = module.code
        self.context = context
        self.linkage = linkage
        self.masks_are_cheap = module.code.target.has("avx512f")
        self.static_cost = 0  # Elements that one pass of the current `while` is known to visit.
        # For a parameter's one unknown dimension, the product of its others: such a size is valid.
        self.valid_multiples: dict[Val, int] = {}
        self.stack_for_kernels = 0  # Beyond `stacks.RESERVE`.
        self.may_stop = self.may_have_stopped = False

    @property
    def result_dtype(self) -> DType:
        return self.op.results[0].type.dtype

    def call(self, kernel: Any, *arguments: Any) -> Any:
        """Calls a function of the kernel subset."""
        if kernel.mode == "compiled" and (
            kernel.function.__module__ not in _QUICK_MODULES or kernel is blocks.strings_equal
        ):
            self.static_cost += 8 * threads.FUEL // _CALLS_PER_SAFEPOINT
        return compiler.call(self.code, kernel, *arguments)

    def check(
        self, ok: Any, text: str, *details: Any, error: type[Exception] = InvalidArgumentError
    ) -> None:
        """Raises unless `ok`. `text` has a `{}` for each of up to three numbers or strings."""
        self.calls.check(ok, text, details, error)

    def require(self, ok: Val) -> None:
        """Fails unless `ok`, with the context's exception, or else for lack of memory."""
        self.calls.require(ok)

    def spend(self, work: Any) -> None:
        """Counts elements visited towards the next safepoint, before visiting them."""
        if self.code.function is not self.context.function:
            return
        if isinstance(work, int):
            self.static_cost += work
            self.module.work[self.op] += work
            if work > _LONG_WORK:
                self.call(threads.detach, self.context)
            return
        self.fuel.value -= work >> 3
        with self.code.when(work > _LONG_WORK, likely=False):
            self.call(threads.detach, self.context)

    @contextlib.contextmanager
    def stoppable(self) -> Iterator[None]:
        """Around loops that only fill new buffers, and so may be left unfinished at Ctrl-C."""
        before, self.may_stop = self.may_stop, True
        yield
        self.may_stop = before
        if self.may_have_stopped:
            self.may_have_stopped = False
            self.require(self.context.field("is_stopping")[0] == 0)

    def note(self, text: str) -> None:
        """Tells `explain` how the op was compiled."""
        self.module.notes.setdefault(self.op, []).append(text)

    def add_site(self, *fault: str) -> int:
        """Numbers a call to Python: of the op's eager rule, or to raise a `fault`."""
        self.module.sites.append([self.module.numbers.get(self.op, -1), *fault])
        return len(self.module.sites) - 1

    def site_value(self, site: Any) -> Any:
        """What Python is told of a site."""
        return site

    def symbol_of(self, function: Function) -> str:
        return f"function{self.module.functions.index(function)}"
