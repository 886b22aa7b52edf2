"""The stage that reads files one after another.

Machine code takes records from a *window* on the file. Python is called only to move the window,
and to word a fault. The window is not saved: it follows from the file's number and the offset.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import DataLossError, OpError, UnavailableError
from headrace._src.data.engine.stage import Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.formats import encodings
from headrace._src.formats.files import op_error
from headrace._src.formats.streams import Stream, placed
from headrace._src.ir import types
from headrace._src.ir.types import BOOL, INDEX, TensorType, object_scalar
from headrace._src.runtime.files import scans
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank

_WINDOW = TensorType(scans.WINDOW)
_GLIMPSE = 16  # How much a message gets to see of a record whose end is not known.


class Window(NamedTuple):
    stream: Stream
    data: bytes
    base: int
    is_last: bool
    width: int

    def moved_to(self, offset: int) -> Window:
        """It then shows more from there on than it did, unless the file has ended."""
        data, is_last = self.stream.read(offset, max(self.base + len(self.data) - offset, 0))
        return self._replace(data=data, base=offset, is_last=is_last)

    def handle(self) -> Handle:
        numbers = (np.array(x, np.int64) for x in (self.base, self.is_last, self.width))
        data = np.frombuffer(self.data, np.uint8)
        return Handle(scans.WINDOW, [object_scalar(self), data, *numbers])


class Start(NamedTuple):
    """Where a file's first record is, and how many fields its rows have if that is known."""

    offset: int = 0
    line: int = 0
    width: int = 0


class Fault(NamedTuple):
    """What a scan said of the record that `data` starts with."""

    status: int
    detail: int
    data: bytes
    width: int
    offset: int


class Format:
    """How one kind of file is cut into records. It holds no tensor, as host calls outlive traces.

    `options` are the operands that its scan needs; `settings` are those that Python needs.
    """

    structure: Structure
    encoding = encodings.RAW
    counts_lines = True
    has_suspects = False  # Whether its scan may ask for a warning.

    def scan(self, window: Tensor, offset: Tensor, options: Sequence[Tensor]) -> list[Tensor]:
        """The results of a primitive of `prims.scanning`."""
        raise NotImplementedError

    def blank_record(self, options: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return (blank(TensorType(dtypes.string)),)

    def tensors(self, record: Sequence[Tensor]) -> Sequence[Tensor]:
        """An element, from the record that a scan found."""
        return record

    def start(self, stream: Stream, *settings: int) -> Start:
        return Start()

    def place(self, path: str, offset: int, line: int) -> str:
        """Says where a record is, from the offset and the number of lines before it."""
        return f"{path}, line {line + 1}" if self.counts_lines else f"{path}, at offset {offset}"

    def error(self, place: str, fault: Fault, *settings: int) -> OpError:
        raise NotImplementedError

    def warn(self, name: np.ndarray, line: np.ndarray) -> list[Any]:
        """Of the suspect record that follows so many lines."""
        raise NotImplementedError

    def attend(self, name: Any, compression: Any, handle: Any, *arrays: Any) -> list[Any]:
        """Acts on a scan that found no record. Gives the window, offset and line to go on from,
        whether all is well, and the error to raise if not."""
        size, offset, line, status, used, lines, detail, *settings = map(int, arrays)
        window: Any = None if handle[()] is None else handle[()].load(0)[()]
        path = name[()].decode(errors="backslashreplace")
        if status != scans.MORE:
            start = offset - window.base
            data = window.data[start : start + (used or _GLIMPSE)]
            fault = Fault(status, detail, data, window.width, offset)
            error = self.error(self.place(path, offset, line), fault, *settings)
            if status < scans.BAD_CHECKSUM:
                return _abandon(error)
            return _outcome(handle[()], offset + used, line + lines, error)
        try:
            if window is None or not window.stream.reaches(offset):
                stream = Stream(name[()], compression[()].decode(), size, self.encoding)
                if offset:
                    stream.require_rewindable()
                first = self.start(stream, *settings)
                offset, line = (offset, line) if offset > first.offset else first[:2]
                window = Window(stream, b"", offset, False, first.width)
            return _outcome(window.moved_to(offset).handle(), offset, line)
        except OSError as failure:
            error = op_error(failure, path)
            if isinstance(error, UnavailableError):  # The next call opens it again, at this place.
                return _outcome(None, offset, line, error)
            return _abandon(error)
        except OpError as failure:
            place = self.place(path, offset, line)
            if isinstance(failure, DataLossError) and self.counts_lines:
                place += f", at offset {offset}"
            return _abandon(placed(failure, place))


def _outcome(window: Any, offset: int, line: int, error: OpError | None = None) -> list[Any]:
    numbers = [np.array(offset, np.int64), np.array(line, np.int64), np.array(error is None)]
    return [object_scalar(window), *numbers, object_scalar(error)]


def _abandon(error: OpError) -> list[Any]:
    return _outcome(None, scans.ABANDONED, 0, error)


class Reading(Stage):
    def __init__(
        self,
        format: Format,
        names: Tensor,
        compression: Tensor,
        buffer_size: Tensor,
        options: Sequence[Tensor] = (),
        settings: Sequence[Tensor] = (),
    ) -> None:
        super().__init__(format.structure)
        self.format, self.names = format, names
        self.compression, self.buffer_size = compression, buffer_size
        self.scan_options, self.settings = options, settings

    def start(self) -> State:
        return State(file=Cell(0), offset=Cell(0), line=Cell(0), window=Cell(blank(_WINDOW)))

    def next(self, state: State) -> Step:
        count = shaping.dims_of(argument(self.names, [None]))[0]
        options = _as_arguments(self.scan_options)
        record = self.format.blank_record(options)
        found, looking = convert(False), state.file.get() < count
        while looking:
            status, used, lines, detail, *parts = self.format.scan(
                state.window.get(), state.offset.get(), options
            )
            record, found = tuple(parts), status == scans.FOUND
            if self.format.has_suspects and found & (detail == scans.SUSPECT):
                host_call(self.format.warn, [self._name(state), state.line.get()])
            if status <= scans.SKIPPED:
                state.offset.add(used)
                state.line.add(lines)
            elif status == scans.END:
                self._move(state, blank(_WINDOW), 0, 0)
                state.file.add(1)
            else:
                self._attend(state, [status, used, lines, detail])
            looking = ~found & (state.file.get() < count)
        return self.step(found, self.format.tensors(record))

    def _move(self, state: State, window: Tensor, offset: Any, line: Any) -> None:
        state.window.set(window)
        state.offset.set(offset)
        state.line.set(line)

    def _name(self, state: State) -> Tensor:
        return shaping.row(argument(self.names, [None]), state.file.get())

    def _attend(self, state: State, scanned: Sequence[Tensor]) -> None:
        compression, size, *settings = _as_arguments(
            [self.compression, self.buffer_size, *self.settings]
        )
        cells = [state.window.get(), size, state.offset.get(), state.line.get()]
        *moved, ok, error = host_call(
            self.format.attend,
            [self._name(state), compression, *cells, *scanned, *settings],
            [_WINDOW, INDEX, INDEX, BOOL, TensorType(types.PYTHON)],
        )
        self._move(state, *moved)
        check(ok, _held, error)


def _as_arguments(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [argument(x, x._type.dims) for x in tensors]


def _held(error: np.ndarray) -> Any:
    return error.item()
