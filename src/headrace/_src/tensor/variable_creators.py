"""`tf.variable_creator_scope`: functions that stand between a program and its new Variables."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

Creator = Callable[..., Any]


class _ThisThread(threading.local):
    creators: tuple[Creator, ...] = ()


this_thread = _ThisThread()


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Creator) -> Iterator[None]:
    """A block in which `tf.Variable(...)` gives `variable_creator(next_creator, **arguments)`.

    That may change the arguments before it calls `next_creator`, or return something else.
    """
    outer = this_thread.creators
    this_thread.creators = (*outer, variable_creator)
    try:
        yield
    finally:
        this_thread.creators = outer


def through_creators(cls: Any, args: Any, kwargs: Any) -> Any:
    """What the open scopes, from the innermost, make of the call `cls(*args, **kwargs)`."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    names = [parameter.name for parameter in parameters]
    given = dict(zip(names, args, strict=False)) | kwargs

    def make(**arguments: Any) -> Any:
        variable = object.__new__(cls)
        variable.__init__(**arguments)
        return variable

    chain = functools.reduce(
        lambda inner, each: functools.partial(each, inner), this_thread.creators, make
    )
    return chain(**{parameter.name: parameter.default for parameter in parameters} | given)
