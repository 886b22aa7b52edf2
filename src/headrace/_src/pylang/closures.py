"""Callbacks that run at another time than eagerly, and must see variables as they were."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from headrace._src.control.unset_values import UNBOUND
from headrace._src.core.sites import user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.pylang.escape_analysis import outlives_trace
from headrace._src.pylang.ledger import birth_of, ledger
from headrace._src.pylang.places import Cell
from headrace._src.pylang.user_code import is_ours
from headrace._src.tensor.trace import current

_DEEPEST = 3
_UNSHARED = (
    "This callback shares a changing Python value with the compiled function around it.",
    "It runs after all of that function's Python. Pass values in by `inp`, and return results.",
)


def as_of_now(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which keeps the present value of any variable that the trace goes on to assign.

    Other variables stay shared, so it still sees what happens to them between calls.
    """
    if current.trace is None or not getattr(function, "__closure__", None):
        return function
    from headrace._src.pylang.snapshots import Snapshot

    book, site = ledger(), user_site()
    settle, final = _settler(function, 0), [function]
    cells = zip(function.__closure__, function.__code__.co_freevars, strict=True)  # type: ignore[arg-type]
    places = [Cell(cell, name) for cell, name in cells]
    values = (place.get() for place in places)
    shared = [x for x in values if birth_of(x) and not callable(x) and not is_ours(type(x))]
    before, assigned = Snapshot(shared), _assigned_by(function)
    if any(x.name.strip("`") in assigned and not outlives_trace(x) for x in places):
        book.tell(*_UNSHARED, site=site)

    def finish() -> None:
        final.append(settle())
        if any(before.changes()):
            book.tell(*_UNSHARED, site=site)

    book.at_end.append(finish)

    @functools.wraps(function)
    def callback(*args: Any) -> Any:
        if not shared:
            return final[-1](*args)
        snapshot = Snapshot(shared)
        shared.clear()  # Only its first run is looked at.
        result = final[-1](*args)
        if any(snapshot.changes()):
            warn(*_UNSHARED, site=site)
        return result

    return callback


def traced_early(function: Callable[..., Any]) -> Callable[[], None]:
    """For a function that is traced now. Gives what to call when an eager run would call it."""
    from headrace._src.pylang.snapshots import Snapshot

    held, site = [Snapshot([function], only_named=True)], user_site()
    ledger().at_end.append(held.clear)

    def check() -> None:
        if held and current.trace is not None and held[0].has_named_changes():
            ledger().tell(
                "This custom gradient is traced here, and Python state that it uses changes later.",
                "Copy that state to a local name of the function that defines the gradient.",
                site=site,
            )

    return check


def _assigned_by(function: Any) -> set[str]:
    steps = dis.get_instructions(function.__code__)
    return {step.argval for step in steps if step.opname == "STORE_DEREF"}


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
