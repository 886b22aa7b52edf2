"""TensorFlow's ways to profile into a folder, on top of `tf.profile`."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._src.core.errors import AlreadyExistsError, UnavailableError
from headrace._src.core.sites import explained, public
from headrace._src.formats import gfile, protos
from headrace._src.summary.kinds import write
from headrace._src.tools.profiling import profile

_running: list[tuple[profile.Profile, Any]] = []


class ProfilerOptions(NamedTuple):
    """How much detail is asked for. Headrace's profiles have one level."""

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


@public
def start(logdir: Any, options: ProfilerOptions | None = None) -> None:
    """Begins a profile, which `stop` writes under `logdir`."""
    if _running:
        raise AlreadyExistsError("Another profiler is running.")
    _running.append((profile.Profile().__enter__(), logdir))


@public
def stop(save: bool = True) -> None:
    """Ends the profile, and writes it as a page and as a trace for Perfetto."""
    if not _running:
        raise UnavailableError("Cannot export profiling results. No profiler is running.")
    measured, logdir = _running.pop()
    measured.__exit__()
    if save:
        folder = gfile.join(logdir, "plugins", "profile", time.strftime("%Y_%m_%d_%H_%M_%S"))
        gfile.makedirs(folder)
        files = {"profile.html": measured.to_html(), "trace.json": measured.to_chrome_trace()}
        for name, text in files.items():
            with gfile.GFile(gfile.join(folder, name), "w") as file:
                file.write(text)


@contextlib.contextmanager
def Profile(logdir: Any, options: ProfilerOptions | None = None) -> Iterator[None]:
    """A block between `start` and `stop`."""
    start(logdir, options)
    try:
        yield
    finally:
        stop()


class Trace(contextlib.nullcontext[Any]):
    """A block that a script has named for the profiler, which names time by lines instead."""

    def __init__(self, name: str, **metadata: Any) -> None:
        super().__init__(self)
        self.name, self.metadata = name, metadata

    def set_metadata(self, **metadata: Any) -> None:
        """Adds to `metadata`."""
        self.metadata |= metadata


class _SummaryTrace:
    is_on = False
    profiles = False


@public
def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """With `profiler`, begins a profile for `trace_export` to write under `profiler_outdir`.

    No graph is collected, as TensorBoard cannot draw Headrace's. A function's `explain` shows it.
    """
    if _SummaryTrace.is_on:
        return
    if profiler and profiler_outdir is None:
        warnings.warn(explained("No profile is made without a `profiler_outdir`."), stacklevel=1)
    elif profiler:
        start(profiler_outdir)
    _SummaryTrace.is_on, _SummaryTrace.profiles = True, profiler and profiler_outdir is not None


def _end_trace(save: bool) -> None:
    if _SummaryTrace.profiles:
        stop(save)
    _SummaryTrace.is_on = _SummaryTrace.profiles = False


@public
def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Ends what `trace_on` began: marks the step under `name`, and writes any profile."""
    if not _SummaryTrace.is_on:
        raise ValueError("Must enable trace before export through tf.summary.trace_on.")
    _end_trace(save=True)
    # An empty string is a `RunMetadata` message with no graphs.
    plugin = {"plugin_name": "graph_run_metadata_graph", "content": b"1"}
    write(name, b"", step, protos.SummaryMetadata(plugin_data=plugin))


@public
def trace_off() -> None:
    """Ends what `trace_on` began, and drops it."""
    _end_trace(save=False)
