"""`with` on a user's context manager, which is entered and left while tracing."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Iterable
from typing import Any

from headrace._src.control.regions import active_trace
from headrace._src.core.sites import is_library_file, user_site
from headrace._src.ir.nodes import Effect, Op
from headrace._src.prims.control import Check
from headrace._src.pylang.callees import callee
from headrace._src.pylang.item_access import peek
from headrace._src.pylang.ledger import ledger
from headrace._src.pylang.rewriting.analysis import falls_through
from headrace._src.pylang.rewriting.source import definition_of
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.trace import current


class _Entered:
    """Takes a manager's place, to convert its methods and to report an exception that it misses."""

    def __init__(self, manager: Any) -> None:
        self._manager, self._site = manager, user_site()
        self._swallows = _may_swallow(manager)
        self._book = ledger()
        self._ops: list[Op] = []

    def __enter__(self) -> Any:
        self._watchers = active_trace().watchers
        result = self._method("__enter__")()
        self._watchers.append(self._ops.append)
        return result

    def __exit__(self, *error: Any) -> Any:
        count = len(self._ops)
        try:
            return self._method("__exit__")(*error)
        finally:
            self._watchers.remove(self._ops.append)
            body, after = self._ops[:count], self._ops[count:]
            has_raise = any(op.primitive is Check for op in body)
            if (self._swallows and _has(Effect.RAISES, body)) or (
                has_raise and is_users_class(type(self._manager)) and _has(Effect.WRITES, after)
            ):
                self._book.tell(
                    "This context manager will not see what the compiled code in it raises.",
                    "It is left while tracing. Write `try` with `except` or `finally` instead.",
                    site=self._site,
                )

    def _method(self, name: str) -> Any:
        method = getattr(peek(self._manager), name)
        return callee(method) if is_users_class(type(self._manager)) else method


def _has(effect: Effect, ops: Iterable[Op]) -> bool:
    return any(effect in op.primitive.effects_of(op) for op in ops)


def _may_swallow(manager: Any) -> bool:
    """Whether its source has a way to end an exception."""
    if isinstance(manager, contextlib.suppress):
        return True
    generator = getattr(manager, "gen", None) if _is_contextlibs(manager) else None
    code = getattr(generator, "gi_code", None) or getattr(manager.__exit__, "__code__", None)
    tree = code and not is_library_file(code.co_filename) and definition_of(code, {})
    for node in ast.walk(tree) if tree else ():
        if inspect.isgenerator(generator):
            if isinstance(node, ast.ExceptHandler) and falls_through(node.body):
                return True
        elif isinstance(node, ast.Return) and node.value and getattr(node.value, "value", True):
            if not isinstance(node.value, ast.Call) or "__exit__" not in ast.dump(node.value):
                return True
    return False


def _is_contextlibs(manager: Any) -> bool:
    return type(manager).__module__ == "contextlib"


def entered(manager: Any) -> Any:
    if current.trace is None or not hasattr(type(manager), "__exit__"):
        return manager
    is_followed = is_users_class(type(manager)) or _may_swallow(manager)
    return _Entered(manager) if is_followed else manager
