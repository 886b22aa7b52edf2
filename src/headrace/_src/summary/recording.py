"""Where summaries go, at which step, and whether they are recorded at all.

A compiled function looks these settings up each time that it runs, as eager code would. Only the
`with` blocks inside it are part of its trace, so a `record_if` there costs no call to Python.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.control.branches import choose
from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import explained, public
from headrace._src.ir.types import BOOL, INDEX, TensorType
from headrace._src.pylang.conversion import converted
from headrace._src.summary.event_files import EventFile
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

Condition = TensorLike | Callable[[], TensorLike]


@dataclasses.dataclass(frozen=True, eq=False)
class _Settings:
    """None stands for what is not set here."""

    writer: SummaryWriter | None = None
    step: Any = None
    condition: Any = None


_UNSET = _Settings()


class _ThisThread(threading.local):
    settings = _UNSET


_thread = _ThisThread()


def _staged() -> _Settings:
    """What the open blocks of the function that is being traced have set."""
    found = current.trace and current.trace.ambient
    return found if isinstance(found, _Settings) else _UNSET


@contextlib.contextmanager
def _setting(**changes: Any) -> Iterator[None]:
    trace = current.trace
    if trace is not None:
        outer, trace.ambient = trace.ambient, dataclasses.replace(_staged(), **changes)
        try:
            yield
        finally:
            trace.ambient = outer
        return
    before = {name: getattr(_thread.settings, name) for name in changes}
    _set(**changes)
    try:
        yield
    finally:
        _set(**before)


def _set(**changes: Any) -> None:
    _thread.settings = dataclasses.replace(_thread.settings, **changes)


def _in_order(
    action: Callable[..., Any], *operands: Tensor, gives: TensorType | None = None
) -> Any:
    """Calls `action` with eager tensors: now, or when the compiled program gets here."""
    if current.trace is None:
        result = action(_thread.settings, *operands)
        return gives and convert(result, gives.dtype)
    tracer, then = threading.get_ident(), _thread.settings
    kinds = [x.dtype for x in operands]

    def call(*arrays: np.ndarray) -> list[np.ndarray]:
        # A pipeline's worker has no settings of its own, and takes those that it was built under.
        is_worker = _thread.settings is _UNSET and threading.get_ident() != tracer
        tensors = [Tensor(array.copy(), kind) for array, kind in zip(arrays, kinds, strict=True)]
        result = action(then if is_worker else _thread.settings, *tensors)
        return [np.array(result, gives.dtype.numpy)] if gives else []

    results = host_call(call, operands, [gives] if gives else [])
    return results[0] if gives else None


def _as_step(step: TensorLike) -> Tensor:
    tensor = convert(step, hint=dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(explained(f"A summary's step is an integer, not {tensor.dtype.name}."))
    if tensor._type.shape not in ((), None):
        raise ShapeError(explained(f"A summary's step is a scalar, not of shape {tensor.shape}."))
    return cast(tensor, dtypes.int64)


def _holds(condition: Condition) -> Any:
    if condition is None or isinstance(condition, bool):
        return condition is not False
    if callable(condition):
        return _holds((condition if current.trace is None else converted(condition))())
    return convert(condition, dtypes.bool_)


def _required_step(settings: _Settings) -> int:
    if settings.step is None:
        raise ValueError(
            "No step set. Pass `step=`, or give one to `as_default` or to "
            "`tf.summary.experimental.set_step`."
        )
    return int(_as_step(settings.step))


def _when_recording(
    action: Callable[..., None], operands: Callable[[], Sequence[Tensor]]
) -> Tensor:
    """Calls `action(file, settings, *operands())` if summaries are recorded, and says whether."""
    staged = _staged()
    writer, has_condition = staged.writer, staged.condition is not None

    def file_of(settings: _Settings) -> EventFile | None:
        found = writer or settings.writer
        file = found and found._file
        return file if file and (has_condition or _holds(settings.condition)) else None

    if current.trace is None:  # The operands are made only if they are wanted.
        if file := file_of(_thread.settings):
            action(file, _thread.settings, *operands())
        return convert(file is not None)

    def act(settings: _Settings, *tensors: Tensor) -> bool:
        if file := file_of(settings):
            action(file, settings, *tensors)
        return file is not None

    return choose(
        _holds(staged.condition),
        lambda: _in_order(act, *operands(), gives=BOOL),
        lambda: convert(False),
    )


def record(
    summary_of: Callable[..., Any], operands: Callable[[], Sequence[Tensor]], step: TensorLike
) -> Tensor:
    """Writes the message `summary_of(*operands())` at `step`, if summaries are recorded."""
    step = _staged().step if step is None else step
    has_step = step is not None

    def write(file: EventFile, settings: _Settings, *tensors: Tensor) -> None:
        number = int(tensors[0]) if has_step else _required_step(settings)
        file.add(step=number, summary=summary_of(*tensors[has_step:]))

    return _when_recording(write, lambda: [*([_as_step(step)] if has_step else []), *operands()])


class SummaryWriter:
    """Where summaries go. `create_file_writer` makes one."""

    _file: EventFile | None = None

    def _require_open(self) -> None:
        if self._file is not None and self._file.is_closed:
            raise RuntimeError(explained("This SummaryWriter is already closed."))

    @contextlib.contextmanager
    def as_default(self, step: TensorLike = None) -> Iterator[SummaryWriter]:
        """A block whose summaries go here, at `step` unless they give their own."""
        self._require_open()
        with _setting(writer=self, **({} if step is None else {"step": step})):
            yield self
        if current.trace is None:
            self.flush()

    @public
    def set_as_default(self, step: TensorLike = None) -> None:
        """Sends this thread's summaries here from now on."""
        self._require_open()
        _set_from_now("writer", self)
        if step is not None:
            set_step(step)

    @public
    def init(self) -> None:
        """Checks that it is still open. A writer is ready as soon as it is made."""
        self._require_open()

    @public
    def flush(self) -> None:
        """Lets readers see all that was written."""
        if file := self._file:
            _in_order(lambda settings: file.flush())

    @public
    def close(self) -> None:
        """Finishes the file."""
        if file := self._file:
            _in_order(lambda settings: file.close())


@public
def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: None = None,
) -> SummaryWriter:
    """A writer to a new event file in the folder `logdir`.

    It flushes when over `max_queue` (10) events wait, or when one comes `flush_millis` (two
    minutes) after the last flush.
    """
    if logdir is None:
        raise ValueError("`logdir` cannot be None.")
    folder = convert(logdir)._concrete("`logdir`").item() if isinstance(logdir, Tensor) else logdir
    writer = SummaryWriter()
    writer._file = EventFile(
        os.fsdecode(folder),
        ".v2" if filename_suffix is None else filename_suffix,
        10 if max_queue is None else int(max_queue),
        120 if flush_millis is None else int(flush_millis) / 1000,
    )
    return writer


def create_noop_writer() -> SummaryWriter:
    """A writer that drops its summaries."""
    return SummaryWriter()


@public
def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Flushes `writer`, or else the default one."""
    if chosen := writer or _staged().writer:
        chosen.flush()
    else:
        _in_order(lambda settings: settings.writer and settings.writer.flush())


def record_if(condition: Condition) -> contextlib.AbstractContextManager[None]:
    """A block whose summaries are recorded only if `condition`, or what it returns, holds."""
    return _setting(condition=condition)


@public
def should_record_summaries() -> Tensor:
    """Whether there is a default writer, and the `record_if` around this holds."""
    return _when_recording(lambda file, settings: None, list)


def _set_from_now(name: str, value: Any) -> None:
    trace = current.trace
    if trace is not None and getattr(_staged(), name) is not None:  # Until that block ends.
        trace.ambient = dataclasses.replace(_staged(), **{name: value})
    elif isinstance(value, Tensor):
        _in_order(lambda settings, tensor: _set(**{name: tensor}), value)
    else:
        kept = value._original() if isinstance(value, Variable) else value
        _in_order(lambda settings: _set(**{name: kept}))


@public
def set_step(step: TensorLike) -> None:
    """Sets the step of this thread's summaries that give none. A Variable is read by each."""
    _set_from_now("step", step)


@public
def get_step() -> Any:
    """The default step, or None. A compiled function gets its value at this point."""
    if current.trace is None or (_staged().step is None and _thread.settings.step is None):
        return _thread.settings.step
    return _in_order(_required_step, gives=INDEX) if _staged().step is None else _staged().step
