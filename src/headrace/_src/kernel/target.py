"""The CPU that code is made for, and LLVM's work of optimising and assembling it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding
from llvmlite.binding.newpassmanagers import NewPassManager


class Target(NamedTuple):
    triple: str
    cpu: str = ""
    features: str = ""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def key(self) -> str:
        return f"{llvmlite.__version__} {self.triple} {self.cpu} {self.features}"


_idle_machines: dict[tuple[Target, bool], list[Any]] = {}

# The levels of x86-64, each with those of its features that the generators ask about.
X86_LEVELS = {
    "x86-64": "+sse2",
    "x86-64-v2": "+sse2,+sse4.1,+sse4.2",
    "x86-64-v3": "+sse2,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c",
}


def _limited(target: Target, level: str) -> Target:
    usable = [
        name
        for name, features in X86_LEVELS.items()
        if all(target.has(feature[1:]) for feature in features.split(","))
    ]
    if level not in usable:
        choices = f"one of {', '.join(usable)}" if usable else "unset"
        raise ValueError(f"On this machine, HEADRACE_CPU must be {choices}, not {level!r}.")
    return Target(target.triple, level, X86_LEVELS[level])


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Around calls of LLVM on a user's thread. Ctrl-C can leave llvmlite's lock held for ever."""
    try:
        yield
    except BaseException:
        lock = binding.ffi.lib._lock._lock
        while lock._is_owned():
            lock.release()
        raise


@functools.cache
@interruptible()
def host() -> Target:
    """This machine's CPU, or the older one that HEADRACE_CPU names."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    target = Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
    level = os.environ.get("HEADRACE_CPU")
    return _limited(target, level) if level else target


def new_machine(target: Target, optimised: bool) -> Any:
    return binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2 if optimised else 0, reloc="pic", codemodel="small"
    )


@contextlib.contextmanager
def _own_machine(target: Target, optimised: bool) -> Iterator[Any]:
    """One that no other thread is using."""
    idle = _idle_machines.setdefault((target, optimised), [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = new_machine(target, optimised)
    yield machine
    idle.append(machine)


def _optimise(text: str, target: Target, machine: Any, optimised: bool, context: Any) -> Any:
    """Parses a module and runs a short pipeline on it: our loops come vectorised already."""
    module = binding.parse_assembly(text, context)
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2 if optimised else 0)
    builder = binding.create_pass_builder(machine, tuning)
    passes = binding.create_new_module_pass_manager()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    if optimised:
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_loop_rotate_pass()
        # Not NewGVN, the one GVN that llvmlite offers: it can fail to converge, and abort.
        passes.add_dead_store_elimination_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    # `close()` frees nothing, as llvmlite lists the base classes in the wrong order.
    NewPassManager._dispose(passes)
    passes.detach()
    builder.close()
    return module


def _emit(module: Any, machine: Any) -> bytes:
    """`machine.emit_object(module)` without llvmlite's global lock, so that modules can overlap.

    LLVM allows that for threads that share neither a context nor a machine.
    """
    library = binding.ffi.lib
    with binding.ffi.OutputString() as complaint:
        buffer = library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, True, complaint)
        if not buffer:
            raise RuntimeError(str(complaint))
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def assemble(text: str, target: Target, optimised: bool) -> bytes:
    """LLVM text as object code."""
    context = binding.create_context()  # The global one would keep every constant for ever.
    with _own_machine(target, optimised) as machine:
        with _optimise(text, target, machine, optimised, context) as module:
            image = _emit(module, machine)
    context.close()
    return image
