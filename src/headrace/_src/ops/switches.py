"""Branches with many ways: `case` and `switch_case`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.control.branches import cond
from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert

Branch = Callable[[], Any]


def _pairs(given: Any, name: str) -> list[tuple[Any, Branch]]:
    if not isinstance(given, Mapping | list | tuple):
        raise TypeError(f"`{name}` must be a list, a tuple or a dict.")
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not callable(pair[1]):
            raise TypeError(f"Each entry of `{name}` must be a pair that ends in a function.")
    return pairs


@public
def case(
    pred_fn_pairs: Any,
    default: Branch | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """Calls the function of the first `(predicate, function)` pair that holds, or `default`.

    It is an error if none holds and there is no default, or if several do and it is `exclusive`.
    Unless `strict`, a result that is a list of one is unpacked.
    """
    pairs = [
        (convert(test.deref() if hasattr(test, "deref") else test, dtypes.bool_), branch)
        for test, branch in _pairs(pred_fn_pairs, "pred_fn_pairs")
    ]
    if not (callable(default) or (default is None and pairs)):
        raise TypeError("`default` must be a function.")
    holding = sum(cast(test, dtypes.int32) for test, _ in pairs)
    if exclusive:
        check(holding <= 1, "With `exclusive=True`, one condition may hold, and {} do.", holding)
    if default is None:
        check(holding > 0, "None of the conditions is true, and there is no `default`.")
        default = pairs.pop()[1]

    def from_(place: int) -> Branch:
        if place == len(pairs):
            return default
        return lambda: cond(*pairs[place], from_(place + 1))

    result = cond(True, from_(0), default)
    is_single = type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_single and not strict else result


@public
def switch_case(
    branch_index: TensorLike,
    branch_fns: Any,
    default: Branch | None = None,
    name: str | None = "switch_case",
) -> Any:
    """Calls `branch_fns[branch_index]`. Any other index calls `default`, or else the last one."""
    if isinstance(branch_fns, Sequence) and all(map(callable, branch_fns)):
        branch_fns = list(enumerate(branch_fns))
    pairs = sorted(_pairs(branch_fns, "branch_fns"), key=lambda pair: pair[0])
    keys, branches = [key for key, _ in pairs], [branch for _, branch in pairs]
    if not pairs or keys != list(range(len(pairs))):
        raise ValueError(f"The branches' indices must count up from 0, and they are {keys}.")
    if default is not None:
        branches.append(default)
    index = convert(branch_index)
    if not index.dtype.is_integer:
        raise DTypeError(f"`branch_index` must be an integer, not {index.dtype.name}.")
    index = cast(index, dtypes.int64)
    index = index + cast(index < 0, dtypes.int64) * (len(branches) - index)

    def among(low: int, high: int) -> Branch:
        if high - low == 1:
            return branches[low]
        middle = (low + high) // 2
        return lambda: cond(index < middle, among(low, middle), among(middle, high))

    return cond(True, among(0, len(branches)), branches[-1])
