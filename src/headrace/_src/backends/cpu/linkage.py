"""Optimised IR with its machine code, and the Python side of that code's calls."""

from __future__ import annotations

import builtins
import collections
import functools
import struct
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.backends.cpu.explanation import explain
from headrace._src.backends.cpu.kernel_lowering import DryRuns
from headrace._src.backends.cpu.launch_tables import SITES_PER_LAUNCH, LaunchTables
from headrace._src.backends.cpu.lowering import ENTRY, Module, all_ops, lower_program
from headrace._src.backends.cpu.single_ops import run_kernel
from headrace._src.core import errors, profiling
from headrace._src.core.sites import add_site, hide_internal_frames
from headrace._src.ir.fingerprint import fingerprint
from headrace._src.ir.interpreter import Interpreter
from headrace._src.ir.nodes import Function, Op
from headrace._src.kernel import jit, target
from headrace._src.kernel.assembly import Assembly
from headrace._src.kernel.code import Code
from headrace._src.passes.attention import block_attention
from headrace._src.passes.optimise import optimise
from headrace._src.passes.outlining import outline
from headrace._src.prims.schedules import plans_in
from headrace._src.runtime import bridge
from headrace._src.runtime.records import record_of
from headrace._src.runtime.schedules import TABLES_SYMBOL

_loaded: weakref.WeakValueDictionary[tuple[str, bool], jit.Library] = weakref.WeakValueDictionary()

# A dataset that is built anew for each epoch may have let go of its code just before.
_recent: collections.deque[jit.Library] = collections.deque(maxlen=16)


class Linkage:
    """Machine code is shared by functions of one structure. Lines and callbacks are found here."""

    __slots__ = ("__dict__", "__weakref__", "has_run")  # See `structs.Linkage`.

    def __init__(self, function: Function, tables: Mapping[int, Any]) -> None:
        self.result_types = function.result_types
        self.functions = self._optimised(function, tables)
        self._ops = all_ops(self.functions)
        self.has_run = np.zeros(len(self._ops), np.uint8)
        self._plans = plans_in(self._ops)
        self._launches = [launch for plan in self._plans for launch in plan.launches]
        self._key = f"{fingerprint(self.functions[0])} {[*map(str, self.result_types)]}"
        self._libraries: list[jit.Library] = []  # Older code may still be running.
        self._assembly: Assembly | None = None
        self._upgrade: Assembly | None = None
        self.is_optimised = False

    def _optimised(self, function: Function, tables: Mapping[int, Any]) -> list[Function]:
        functions = optimise(function, tables)
        dry_runs = DryRuns()
        block_attention(functions, dry_runs)
        outline(functions, dry_runs)
        return functions

    def _lowered(self, code: Code) -> Module:
        return lower_program(code, self.functions, self.result_types)

    @functools.cached_property
    def _tables(self) -> LaunchTables:
        return LaunchTables(self._plans)

    @property
    def _name(self) -> str:
        """Code on disk serves any schedules, but loaded code has their tables' addresses."""
        return f"{self._key} {self._tables.key}" if self._plans else self._key

    def _begin(self, optimised: bool) -> Assembly:
        assembly = jit.begin(self._key, lambda code: self._lowered(code).sites, optimised)
        bridge.expect_calls(any(p.type.dtype.is_handle for p in self.functions[0].parameters))
        return assembly

    @profiling.compiling()
    def load(self, optimised: bool = True) -> int:
        """The address of the code. It is optimised in any case if that needs no compiling."""
        library = _loaded.get((self._name, True))
        assembly = self._upgrade or (None if library else Assembly.cached(self._key, True))
        is_optimised = optimised or library is not None or assembly is not None
        library = library or _loaded.get((self._name, is_optimised))
        if library is None:
            self._assembly = assembly or self._begin(is_optimised)
            own = {TABLES_SYMBOL: self._tables} if self._plans else None
            library = _loaded[self._name, is_optimised] = jit.Library(self._assembly, [ENTRY], own)
        self._libraries.append(library)
        _recent.append(library)
        self.is_optimised = is_optimised
        return library.addresses[ENTRY]

    def has_upgrade(self) -> bool:
        """Has the code optimised in the background, and tells whether `load` would find it done."""
        if self._upgrade is None and (self._name, True) not in _loaded:
            self._upgrade = (self._assembly and self._assembly.optimised()) or self._begin(True)
        return self._upgrade is None or self._upgrade.is_done

    def _site(self, site: int) -> tuple[Op, list[str]]:
        launch_number, site = divmod(site, SITES_PER_LAUNCH)
        if not launch_number:
            number, *fault = self._libraries[0].notes[site]
            return self._ops[number], fault
        launch = self._launches[launch_number - 1]
        number, *fault = self._tables.codes[launch.kernel.key].sites[site]
        return [inner for op in launch.ops for inner in op.walk()][number], fault

    def __call__(self, site: int, capsule: Any, *numbers: int) -> Any:
        """Runs an op for compiled code, or raises for it."""
        op, fault = self._site(site)
        try:
            if fault:
                name, text, kinds = fault
                error = getattr(errors, name, None) or getattr(builtins, name)
                raise error(text.format(*map(_detail, kinds, numbers)))
            types = tuple(value.type for value in op.operands)
            operands = bridge.unpack_record(record_of(types), capsule)
            results = Interpreter(run_kernel).apply(op.primitive, types, operands, op.attrs)
            return bridge.pack_record(record_of(tuple(v.type for v in op.results)), results)
        except Exception as error:
            hide_internal_frames(add_site(error, op.site))
            raise

    def explain(self) -> str:
        return explain(self._lowered(Code(target.host())))


def _detail(kind: str, number: int) -> Any:
    if kind == "p":
        return bridge.string_at(number)[:200].decode(errors="backslashreplace")
    return struct.unpack("d", struct.pack("q", number))[0] if kind == "f" else number
