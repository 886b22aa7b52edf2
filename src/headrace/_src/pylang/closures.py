"""Callbacks that run after the trace, and must see its variables as they were."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from headrace._src.control.unset_values import UNBOUND
from headrace._src.pylang.ledger import ledger
from headrace._src.pylang.places import Cell
from headrace._src.tensor.trace import current

_DEEPEST = 3


def as_of_now(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which keeps the present value of any variable that the trace goes on to assign.

    Other variables stay shared, so it still sees what happens to them between calls.
    """
    if current.trace is None or not getattr(function, "__closure__", None):
        return function
    settle, final = _settler(function, 0), [function]
    ledger().at_end.append(lambda: final.append(settle()))

    @functools.wraps(function)
    def callback(*args: Any) -> Any:
        return final[-1](*args)

    return callback


def _settler(value: Any, depth: int) -> Callable[[], Any]:
    """Gives what makes, later, a function that is as `value` is now."""
    if type(value) is not FunctionType or not value.__closure__ or depth > _DEEPEST:
        return lambda: value
    places = [Cell(cell, "") for cell in value.__closure__]
    settlers = [_settler(place.get(), depth + 1) for place in places]

    def settle() -> Any:
        pairs = zip(places, (settler() for settler in settlers), strict=True)
        cells = [p.owner if old is UNBOUND or old is p.get() else CellType(old) for p, old in pairs]
        if all(cell is place.owner for cell, place in zip(cells, places, strict=True)):
            return value
        parts = value.__code__, value.__globals__, value.__name__, value.__defaults__
        copy = FunctionType(*parts, tuple(cells))
        copy.__kwdefaults__ = value.__kwdefaults__
        return copy

    return settle
