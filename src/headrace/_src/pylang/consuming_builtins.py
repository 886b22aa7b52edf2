"""Python's builtins that consume an iterable, written as the loops that they stand for.

They are converted like a user's code, so each works on tensors, datasets and Python's own values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

MISSING: Any = object()


def itself(value: Any) -> Any:
    """Passing a value through it settles that it is not None, which `return` alone does not."""
    return value


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def any_of(items: Any, /) -> Any:
    for item in items:
        if item:
            return True
    return False


def all_of(items: Any, /) -> Any:
    for item in items:
        if not item:
            return False
    return True


def extreme(items: Any, key: Callable[[Any], Any] | None, default: Any, name: str) -> Any:
    best = best_rank = None
    for item in items:
        rank = item if key is None else key(item)
        if best_rank is None or (rank < best_rank if name == "min" else rank > best_rank):
            best, best_rank = item, rank
    if best_rank is None:
        if default is MISSING:
            raise ValueError(f"{name}() arg is an empty sequence")
        return default
    return itself(best)


def first(items: Any, default: Any = MISSING) -> Any:
    for item in items:
        return item
    if default is MISSING:
        raise StopIteration
    return default


def contains(items: Any, wanted: Any) -> Any:
    for item in items:
        if item is wanted or item == wanted:
            return True
    return False


def equal(items: Any, others: Any) -> Any:
    if len(items) != len(others):
        return False
    for place, other in enumerate(others):
        item = items[place]
        if item is not other and item != other:
            return False
    return True


def count(items: Any, wanted: Any) -> Any:
    return sum(1 for item in items if item == wanted)


def index(items: Any, wanted: Any) -> Any:
    for place, item in enumerate(items):
        if item == wanted:
            return place
    raise ValueError("The item is not in the list.")


def mapped(function: Callable[..., Any], *lists: Any) -> Any:
    return [function(*items) for items in zip(*lists, strict=len(lists) > 1)]


def repeated(items: Any, times: Any) -> Any:
    return [item for _ in range(times) for item in items]


def sort(items: Any, key: Callable[[Any], Any], reverse: bool) -> None:
    """A stable merge sort, in place."""
    width, size = 1, len(items)
    while width < size:
        runs = items.copy()
        for start in range(0, size, 2 * width):
            left, middle, end = start, min(start + width, size), min(start + 2 * width, size)
            right = middle
            for place in range(start, end):
                takes_right = right < end
                if takes_right and left < middle:
                    a, b = key(runs[left]), key(runs[right])
                    takes_right = bool(a < b if reverse else b < a)
                if takes_right:
                    items[place] = runs[right]
                    right += 1
                else:
                    items[place] = runs[left]
                    left += 1
        width *= 2


def reduce(function: Callable[[Any, Any], Any], items: Any, result: Any = None) -> Any:
    for item in items:
        result = item if result is None else function(result, item)
    if result is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return itself(result)
