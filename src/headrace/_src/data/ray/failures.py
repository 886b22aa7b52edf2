"""Carries an error from a worker to its consumer, with its class, text and frames."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import Any, NamedTuple

import cloudpickle

from headrace._src.core.errors import OpError, UnknownError
from headrace._src.core.sites import is_internal
from headrace._src.ops.callbacks import as_op_error


def _dumped(value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception:
        return b""


def _loaded(content: bytes, otherwise: Any) -> Any:
    try:
        return pickle.loads(content)
    except Exception:
        return otherwise


class Failure(NamedTuple):
    """Each part is pickled by itself, so one that cannot travel takes no other with it."""

    kind: bytes
    args: bytes
    fields: dict[str, bytes]
    text: str
    frames: list[tuple[str, int, str]]  # Their lines are looked up where the files are.
    original: Failure | None  # What a Python callback raised, if this wraps it.

    @staticmethod
    def of(error: BaseException) -> Failure:
        cause = error.__cause__
        wraps = isinstance(error, OpError) and cause and type(cause) in type(error).__bases__
        kind = type(error).__bases__[0] if wraps else type(error)
        # An OSError keeps its file's name outside `args`.
        args = error.__reduce__()[1] if isinstance(error, OSError) else error.args
        frames = traceback.extract_tb((cause or error).__traceback__)
        return Failure(
            _dumped(kind),
            _dumped(args),
            {name: _dumped(value) for name, value in vars(error).items()},
            str(error),
            [(x.filename, x.lineno or 0, x.name) for x in frames if not is_internal(x.filename)],
            Failure.of(cause) if cause and wraps else None,
        )

    def _rebuilt(self) -> Exception:
        kind, args = _loaded(self.kind, UnknownError), _loaded(self.args, (self.text,))
        original = self.original and self.original._rebuilt()
        if original is None or type(original) is UnknownError:
            # A user's `__init__` may take anything, so only the built-in one is called.
            error: Exception = kind.__new__(kind, *args)
            with contextlib.suppress(TypeError):
                next(x for x in kind.__mro__ if x.__module__ == "builtins").__init__(error, *args)
        else:
            error = as_op_error(original)
            error.args = args
        vars(error).update({name: _loaded(value, None) for name, value in self.fields.items()})
        return error

    def error(self) -> Exception:
        error = self._rebuilt()
        if self.frames:
            lines = traceback.format_list([traceback.FrameSummary(*x) for x in self.frames])
            error.add_note("In a Ray worker:\n" + "".join(lines).rstrip())
        return error
