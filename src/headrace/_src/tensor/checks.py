"""Failures and calls to Python that happen in program order, eagerly and compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType
from headrace._src.prims.control import Check, HostCall
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert


def check(ok: TensorLike, error: str | Callable[..., BaseException], *details: TensorLike) -> None:
    """Raises unless all of `ok` holds.

    `error` makes the exception from the details, as arrays, or is the text of an
    InvalidArgumentError with a `{}` for each detail.
    """
    if ok is True:
        return
    known = plain_array(ok)
    if known is not None and known.dtype == bool and (known.all() if known.ndim else known):
        return
    ok = convert(ok, dtypes.bool_)
    if ok._type.rank:
        ok = bind(Reduce, ok, axes=tuple(range(ok._type.rank)), kind="min")
    if isinstance(error, str):
        text = error

        def error(*arrays: Any) -> BaseException:
            return InvalidArgumentError(text.format(*(array.tolist() for array in arrays)))

    bind(Check, ok, *map(convert, details), error=Opaque(error))


def check_shape(ok: TensorLike, text: str, *details: TensorLike) -> None:
    """As `check`, for a condition on dimensions: one that is known to fail raises at once."""
    if ok is False:
        raise ShapeError(text.format(*(d if type(d) is int else "?" for d in details)))
    if ok is not True:
        check(ok, lambda *arrays: ShapeError(text.format(*(a.tolist() for a in arrays))), *details)


def host_call(
    function: Callable[..., Any], operands: Sequence[Tensor], types: Sequence[TensorType] = ()
) -> list[Tensor]:
    """Calls `function` on the operands' arrays, which it must not change. It returns a sequence
    of arrays of exactly `types`, which it gives away."""
    return bind(HostCall, *operands, function=Opaque(function), types=tuple(types))
