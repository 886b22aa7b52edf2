"""The exceptions of `tf.errors`."""

from __future__ import annotations

from typing import Any


class OpError(Exception):
    """An op failed. Takes a message, or TensorFlow's `(node_def, op, message)`."""

    error_code = 2

    def __init__(
        self,
        node_def: Any = None,
        op: Any = None,
        message: Any = None,
        error_code: Any = None,
        *args: Any,
    ) -> None:
        if message is None:
            node_def, message = None, "" if node_def is None else node_def
        super().__init__(str(message))
        self.node_def, self.op = node_def, op
        if type(self) is OpError and error_code is not None:
            self.error_code = error_code

    @property
    def message(self) -> str:
        """The text of the error."""
        return str(self.args[0])


class CancelledError(OpError):
    """An operation was stopped before it finished."""

    error_code = 1


class UnknownError(OpError):
    """A failure that fits no other class, such as one in a Python callback."""

    error_code = 2


class InvalidArgumentError(OpError):
    """An op was given a value that it cannot take, such as an index out of range."""

    error_code = 3


class DeadlineExceededError(OpError):
    """An operation ran out of time."""

    error_code = 4


class NotFoundError(OpError):
    """A file, folder or key does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """A file or folder to be made is there already."""

    error_code = 6


class PermissionDeniedError(OpError):
    """The operating system refused access to a file."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """Memory, disk space or the like ran out."""

    error_code = 8


class FailedPreconditionError(OpError):
    """An object is in no state to do what was asked."""

    error_code = 9


class AbortedError(OpError):
    """An operation was given up, as another got in its way."""

    error_code = 10


class OutOfRangeError(OpError):
    """An iterator or a file was read past its end."""

    error_code = 11


class UnimplementedError(OpError):
    """Headrace does not support this operation or this format."""

    error_code = 12


class InternalError(OpError):
    """Something that Headrace relies on does not hold."""

    error_code = 13


class UnavailableError(OpError):
    """Something that is needed cannot be reached at present."""

    error_code = 14


class DataLossError(OpError):
    """A file or a saved state is damaged or cut short."""

    error_code = 15


# TensorFlow raises one class eagerly and another in a graph for each of the following faults.
# Ours are both, so that an `except` clause written for either mode works in every mode.


class ShapeError(InvalidArgumentError, ValueError):
    """Shapes or axes do not fit an op."""


class DTypeError(InvalidArgumentError, TypeError, ValueError):
    """A dtype does not fit an op."""


class EndOfSequence(OutOfRangeError, StopIteration):
    """An iterator has no more elements."""


class StagingError(TypeError, ValueError):
    """A program cannot be staged with its eager meaning. It is never deferred to run time."""


class NoValueError(StagingError, AttributeError):
    """`numpy()` was called on a staged tensor. TensorFlow's have no such attribute."""


class NoArrayError(StagingError, NotImplementedError):
    """NumPy was given a staged tensor."""


class UnknownRankError(StagingError):
    """An op needs a rank that only running the program would tell."""


class NotDenseError(TypeError, ValueError):
    """A ragged or sparse tensor was used as a dense one.

    `is_among(arguments)` tells an op whether it was itself given a tensor of this `kind`.
    """

    def __init__(self, kind: str, fix: str, is_among: Any) -> None:
        got = f"an {kind}" if kind[0] in "AEIOU" else f"a {kind}"
        super().__init__(f"This op needs a dense tensor, and got {got}. Use {fix} first.")
        self.kind, self.is_among = kind, is_among
