"""Teaching ops to take an ExtensionType."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.containers.extension_types import KIND

Handler = Callable[..., Any]
_elementwise: list[tuple[tuple[Any, ...], Handler]] = []


def _matches(value: Any, annotation: Any) -> bool:
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(_matches(value, option) for option in inner)
    if origin is list:
        return isinstance(value, list | tuple) and all(_matches(x, inner[0]) for x in value)
    return isinstance(value, annotation)


def dispatch_for_api(api: Any, *signatures: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Makes the decorated function what the op `api` does when it is given an ExtensionType.

    Each signature gives a type for some parameters. With none, the function's annotations do.
    """
    if not hasattr(api, "versions"):
        raise ValueError(f"{api} does not support dispatch.")
    parameters = inspect.signature(api)

    def register(handler: Any) -> Any:
        hints = {k: v for k, v in typing.get_type_hints(handler).items() if k != "return"}
        if not (signatures or hints):
            raise ValueError("`dispatch_for_api` needs a signature, or type annotations.")
        takes_name, earlier = "name" in inspect.signature(handler).parameters, api.versions[KIND]

        def version(op: Any, /, *args: Any, **kwargs: Any) -> Any:
            bound = parameters.bind(*args, **kwargs)
            given = bound.arguments
            for signature in signatures or [hints]:
                if all(name in given and _matches(given[name], x) for name, x in signature.items()):
                    if not takes_name:
                        given.pop("name", None)
                    return handler(*bound.args, **bound.kwargs)
            return (earlier or _unhandled)(op, *args, **kwargs)

        api.versions[KIND] = version
        return handler

    return register


def _unhandled(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return op(*args, **kwargs)  # It raises again, with the op's own message.


def _for_elementwise(*kinds: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _elementwise.insert(0, (kinds, handler))
        return handler

    return register


def dispatch_for_unary_elementwise_apis(x_type: Any) -> Callable[[Handler], Handler]:
    """Makes `handler(op, x)` what every op on each element of one tensor does with an `x_type`.

    `op` takes a tensor, and already has the call's other arguments.
    """
    return _for_elementwise(x_type)


def dispatch_for_binary_elementwise_apis(x_type: Any, y_type: Any) -> Callable[[Handler], Handler]:
    """The same for `handler(op, x, y)`, and the ops on each pair of elements."""
    return _for_elementwise(x_type, y_type)


def elementwise(count: int, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The version of an op that works on each element of its first `count` arguments."""
    bound = inspect.signature(op).bind(*args, **kwargs)
    operands, rest = bound.args[:count], bound.args[count:]
    for kinds, handler in _elementwise:
        if len(kinds) == count and all(map(_matches, operands, kinds)):
            return handler(lambda *tensors: op(*tensors, *rest, **bound.kwargs), *operands)
    return _unhandled(op, *args, **kwargs)
