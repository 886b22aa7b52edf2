"""Lets an object be freed although the trace of one of its methods refers back to it.

A method's traces are kept by its class, so such a trace would keep its object for ever. It moves
into the object instead, which makes a cycle that Python collects.
"""

from __future__ import annotations

import builtins
import gc
import types
from typing import Any

from headrace._src.function.tracing import Traced
from headrace._src.ir.primitive import Opaque

_ATTRIBUTE = "_compiled_methods"
_MOST_VISITED = 20_000


class _Methods:
    """A copy of the object, or a pickle, starts without them."""

    __slots__ = ("held",)

    def __init__(self) -> None:
        self.held: list[Any] = []

    def __reduce__(self) -> Any:
        return _Methods, ()


def refers_to(traced: Traced, instance: Any) -> bool:
    """Whether a callback, an error or a result of the trace holds `instance`."""
    attributes = (value for op in traced.function.walk() for value in op.attrs.values())
    pending: list[Any] = [
        traced.results,
        traced.reads,
        *(x for x in attributes if isinstance(x, Opaque)),
    ]
    seen: set[int] = set()
    for item in pending:
        if item is instance:
            return True
        if id(item) in seen or isinstance(item, type | types.ModuleType):
            continue
        seen.add(id(item))
        if isinstance(item, types.FunctionType):
            seen.update((id(item.__globals__), id(vars(builtins))))
        if len(pending) < _MOST_VISITED:
            pending += gc.get_referents(item)
    return False


def hand_over(method: Any, instance: Any) -> bool:
    """Makes `instance` an owner of `method`, if it has a `__dict__`."""
    fields = getattr(instance, "__dict__", None)
    if type(fields) is dict:
        fields.setdefault(_ATTRIBUTE, _Methods()).held.append(method)
    return type(fields) is dict
