"""Names the provider of each service in `core/services.py`, and imports none of them yet."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import services


def _without_ranks() -> services.WithoutRanks:
    from headrace._src.ops.unknown_rank import on_host

    return on_host


def _call_python() -> services.CallPython:
    from headrace._src.autodiff.callbacks import call_python

    return call_python


def _accelerators() -> services.Accelerators:
    from headrace._src.backends import xla

    return xla


def _decompositions() -> services.Decompositions:
    from headrace._src.autodiff import decompositions

    return decompositions


def _read_file() -> Callable[[str | bytes], bytes]:
    from headrace._src.formats.files import read_bytes

    return read_bytes


def _load_runtime() -> Callable[[], None]:
    from headrace._src.runtime.bridge import serve_eager_rules

    return serve_eager_rules


def _run_kernel() -> Callable[..., Any]:
    from headrace._src.backends.cpu.single_ops import run_kernel

    return run_kernel


def _ready_kernel() -> Callable[..., Any]:
    from headrace._src.backends.cpu.single_ops import run_if_ready

    return run_if_ready


def connect() -> None:
    services.run_kernel.provide(_run_kernel)
    services.ready_kernel.provide(_ready_kernel)
    services.load_runtime.provide(_load_runtime)
    services.read_file.provide(_read_file)
    services.decompositions.provide(_decompositions)
    services.without_ranks.provide(_without_ranks)
    services.call_python.provide(_call_python)
    services.accelerators.provide(_accelerators)
