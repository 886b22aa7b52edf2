"""Debugging modes that look at the result of every op that a program calls.

They act where an op is called, so a function has them if they were on when it was traced.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import devices, sites, trees
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ops.logic import is_finite
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.trace import current

_OPERATORS = [
    f"__{side}{name}__"
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for side in ("", "r")
]
_unwatched = {name: vars(Operand)[name] for name in _OPERATORS}


def _watched(name: str) -> Callable[[Any, Any], Any]:
    @functools.wraps(_unwatched[name])
    def public_call(x: Any, y: Any) -> Any:
        result = _unwatched[name](x, y)
        sites.show_to_watchers(name.strip("_"), result)
        return result

    return public_call


def _switch(watcher: sites.Watcher, is_on: bool) -> None:
    sites.watchers[:] = [x for x in sites.watchers if x is not watcher] + [watcher] * is_on
    # Operators are swapped, so that they pay nothing for a mode that is off.
    for name, method in _unwatched.items():
        setattr(Operand, name, _watched(name) if sites.watchers else method)


def _tensors_in(result: Any) -> list[Tensor]:
    return [x for x in trees.flatten(result)[0] if type(x) is Tensor]


def _check_numerics(op: str, result: Any) -> None:
    def error(array: np.ndarray) -> Exception:
        found = " and ".join(f"{test(array).sum()} {kind}" for kind, test in _FAULTS.items())
        return InvalidArgumentError(
            f"Detected Infinity or NaN in the result of `{op}`: {found} of {array.size} elements."
        )

    for x in _tensors_in(result):
        if x.dtype.is_floating:
            check(is_finite(x), error, x)


_FAULTS = {"infinite": np.isinf, "NaN": np.isnan}


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """From now on, an op whose result holds an infinity or NaN raises, and quotes its line."""
    _switch(_check_numerics, True)


def disable_check_numerics() -> None:
    """Ends `enable_check_numerics`, except in the functions that were traced under it."""
    _switch(_check_numerics, False)


def _log_device(op: str, result: Any) -> None:
    if _tensors_in(result):
        is_eager = current.trace is None
        device = devices.full_name(
            devices.HOST if is_eager else devices.scope.device or devices.HOST
        )
        print(
            f"{'Executing' if is_eager else 'Tracing'} op {op} in device {device}", file=sys.stderr
        )


def set_log_device_placement(enabled: bool) -> None:
    """Prints a line for each op with the device that it asks for. See also `explain`."""
    _switch(_log_device, bool(enabled))


def get_log_device_placement() -> bool:
    """The value last given to `set_log_device_placement`."""
    return _log_device in sites.watchers
