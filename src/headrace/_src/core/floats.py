"""The floating-point state in which eager ops run.

As in TensorFlow, arithmetic takes a subnormal number for zero and gives zero in place of one, since
an op on one costs some thirty times as much. That is a mode of the CPU, which each op sets and puts
back, so other libraries never see it. `runtime/float_mode.py` does the same for compiled code.
"""

from __future__ import annotations

import contextvars
import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import services

X86_FLUSH, ARM_FLUSH = 0x8040, 1 << 24  # Bits of the registers MXCSR and FPCR.
_IS_X86, _IS_MACOS = os.uname().machine == "x86_64", sys.platform == "darwin"
_FLUSH = X86_FLUSH if _IS_X86 else ARM_FLUSH
# Which 32-bit word of the C library's `fenv_t` holds that register.
_WORD = (1 if _IS_MACOS else 7) if _IS_X86 else (2 if _IS_MACOS else 0)
# By then, going through the C library has cost as much as loading the runtime does.
_CALLS_BEFORE_LOADING = 100_000

# Overflow and NaN are results, not warnings. Running in a prepared context costs a twentieth
# of entering `np.errstate`.
with np.errstate(all="ignore"):
    QUIET = contextvars.copy_context()

_Environment = ctypes.c_uint32 * 8
_libc = ctypes.PyDLL(None)
_get, _set = _libc.fegetenv, _libc.fesetenv
_calls = 0


def _through_the_c_library(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    global _calls
    _calls += 1
    if _calls == _CALLS_BEFORE_LOADING:
        services.load_runtime()()
    environment = _Environment()
    _get(environment)
    outer = environment[_WORD]
    environment[_WORD] = outer | _FLUSH
    try:
        _set(environment)
        return QUIET.copy().run(function, *args, **kwargs)
    finally:
        environment[_WORD] = outer
        _set(environment)


# `run(function, *args)` calls NumPy as an op does: flushing, and with no warnings.
run: Callable[..., Any] = _through_the_c_library


def use_builtin(builtin: Callable[..., Any]) -> None:
    """Takes the runtime's form of `run`, which costs next to nothing, once that is loaded."""
    global run
    run = builtin
