"""Assertions about values. Compiled, each raises exactly where it stands in program order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.logic import equal, is_finite, not_equal
from headrace._src.ops.versions import UNARY, ragged_ops
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.staged_strings import filling

_DEFAULT_SUMMARY = 3
_OF_EACH, _OF_PAIRS = (functools.partial(ragged_ops.derived.asserting, count) for count in (1, 2))


def summary(array: np.ndarray, limit: int | None) -> str:
    """The first `limit` elements, or all if it is negative."""
    limit = _DEFAULT_SUMMARY if limit is None else limit
    shown = array.ravel() if limit < 0 else array.ravel()[:limit]
    texts = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in shown]
    return ", ".join(texts + ["..."] * (shown.size < array.size))


def _require(
    ok: TensorLike, message: TensorLike, describe: Callable[..., str], *details: Tensor
) -> None:
    """Raises unless all of `ok` holds, with the user's message above `describe(*arrays)`."""
    staged = [convert(message)] if isinstance(message, Operand) else []
    heading = [] if staged or not message else [str(message)]
    if heading and (marked := filling(heading[0])):
        (staged, fill), heading = marked, []
    else:
        fill = None
    count = len(details)

    def error(*arrays: np.ndarray) -> InvalidArgumentError:
        given = arrays[count:]
        lines = [fill(*given)] if fill else [*heading, *(summary(text, -1) for text in given)]
        return InvalidArgumentError("\n".join([*lines, describe(*arrays[:count])]))

    check(ok, error, *details, *staged)


def _require_of_each(
    holds: Tensor, condition: str, message: TensorLike, summarize: int | None, **operands: Tensor
) -> None:
    names = list(operands)

    def describe(held: np.ndarray, *arrays: np.ndarray) -> str:
        lines = [f"Condition {condition} did not hold element-wise."]
        if held.ndim:
            first = np.argwhere(~held)[0].tolist()
            lines += [f"It fails in {np.sum(~held)} of {held.size} places, first at {first}:"]
        for name, array in zip(names, arrays, strict=True):
            failing = np.broadcast_to(array, held.shape)[~held] if array.ndim else array
            lines += [f"{name} = {summary(failing, summarize)}"]
        return "\n".join(lines)

    _require(holds, message, describe, holds, *operands.values())


@public
def Assert(
    condition: TensorLike,
    data: Iterable[TensorLike],
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError, showing `data`, unless the condition holds."""
    items = [data] if isinstance(data, str | bytes | Operand) else list(data)
    texts = [item if isinstance(item, str) and not filling(item) else None for item in items]

    def describe(*arrays: np.ndarray) -> str:
        summaries = (summary(array, summarize) for array in arrays)
        lines = [next(summaries) if text is None else text for text in texts]
        return "Assertion failed: " + "\n".join(lines)

    tensors = [convert(item) for item in items if not isinstance(item, str)]
    _require(cast(convert(condition), dtypes.bool_), None, describe, *tensors)


@public(ragged=_OF_PAIRS)
def assert_equal(
    x: TensorLike,
    y: TensorLike,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x == y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(equal(x, y), "x == y", message, summarize, x=x, y=y)


@public(ragged=_OF_PAIRS)
def assert_none_equal(
    x: TensorLike,
    y: TensorLike,
    summarize: int | None = None,
    message: TensorLike = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x != y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(not_equal(x, y), "x != y", message, summarize, x=x, y=y)


@public(ragged=_OF_PAIRS)
def assert_less(
    x: TensorLike,
    y: TensorLike,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x < y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(x < y, "x < y", message, summarize, x=x, y=y)


@public(ragged=_OF_PAIRS)
def assert_less_equal(
    x: TensorLike,
    y: TensorLike,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x <= y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(x <= y, "x <= y", message, summarize, x=x, y=y)


@public(ragged=_OF_PAIRS)
def assert_greater(
    x: TensorLike,
    y: TensorLike,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x > y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(x > y, "x > y", message, summarize, x=x, y=y)


@public(ragged=_OF_PAIRS)
def assert_greater_equal(
    x: TensorLike,
    y: TensorLike,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless `x >= y` everywhere."""
    x, y = convert_alike(x, y)
    _require_of_each(x >= y, "x >= y", message, summarize, x=x, y=y)


@public(ragged=_OF_EACH)
def assert_positive(
    x: TensorLike, message: TensorLike = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raises InvalidArgumentError unless `x > 0` everywhere."""
    x = convert(x)
    _require_of_each(x > 0, "x > 0", message, summarize, x=x)


@public(ragged=_OF_EACH)
def assert_negative(
    x: TensorLike, message: TensorLike = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raises InvalidArgumentError unless `x < 0` everywhere."""
    x = convert(x)
    _require_of_each(x < 0, "x < 0", message, summarize, x=x)


@public(ragged=_OF_EACH)
def assert_non_negative(
    x: TensorLike, message: TensorLike = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raises InvalidArgumentError unless `x >= 0` everywhere."""
    x = convert(x)
    _require_of_each(x >= 0, "x >= 0", message, summarize, x=x)


@public(ragged=_OF_EACH)
def assert_non_positive(
    x: TensorLike, message: TensorLike = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Raises InvalidArgumentError unless `x <= 0` everywhere."""
    x = convert(x)
    _require_of_each(x <= 0, "x <= 0", message, summarize, x=x)


@public(ragged=_OF_PAIRS)
def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    message: TensorLike = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises unless `abs(x - y) < atol + rtol * abs(y)`. Both default to 10 epsilons."""
    x, y = convert_alike(x, y)
    dtype = x._type.require("fc", "assert_near").dtype.real_dtype
    default = 10 * float(dtype._limits().eps)
    rtol, atol = (convert(default if each is None else each, dtype) for each in (rtol, atol))
    holds = abs(x - y) < atol + rtol * abs(y)
    condition = "abs(x - y) < atol + rtol * abs(y)"
    _require_of_each(holds, condition, message, summarize, x=x, y=y, rtol=rtol, atol=atol)


@public(ragged=UNARY)
def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns the tensor, or raises InvalidArgumentError if it holds NaN or an infinity."""
    x = convert(tensor)
    x._type.require("f", "check_numerics")

    def error(array: np.ndarray) -> InvalidArgumentError:
        found = [kind for kind, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(array).any()]
        return InvalidArgumentError(f"{message} : Tensor had {' and '.join(found)} values")

    check(is_finite(x), error, x)
    return x.__copy__()


@public
def assert_all_finite(x: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns `x`, checked as `check_numerics` does."""
    return check_numerics(x, message)
