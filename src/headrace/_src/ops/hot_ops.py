"""Eager calls of a composite op run as one kernel, once they have come often enough to pay."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.trace import current

_F = TypeVar("_F", bound=Callable[..., Any])

# A call counts 1, and 1 more for so many elements; under a tape, several times that. Counts, not
# times, decide, so that a script gives the same bits whenever it runs.
HOT, FEWEST_CALLS = 400, 32
_ELEMENTS_PER_COUNT, _TAPE_FACTOR = 2048, 4
_MOST_SIGNATURES = 512  # Of one op.
_LONGEST_SEQUENCE = 256
_PLAIN = frozenset([int, bool, str, bytes, type(None)])
_Array = np.ndarray


class _Nesting(threading.local):
    is_in_op = False  # The ops that another is made of need no kernels of their own.


_nesting = _Nesting()


class _Usage:
    """Of one op with one signature."""

    __slots__ = ("calls", "heat", "kernel")

    def __init__(self) -> None:
        self.calls, self.heat = 0, 0.0
        self.kernel: Any = None


def _describe(values: Iterable[Any], facts: list[Any], tensors: list[Any]) -> bool:
    """Appends what the trace would depend on, unless it is something unusual."""
    for value in values:
        kind = type(value)
        if kind is Tensor:
            array = value._value
            if type(array) is not _Array:
                return False
            facts += id(value._dtype), array.shape
            tensors.append(value)
        elif kind in _PLAIN:
            facts += kind, value
        elif kind is float:
            facts += kind, value or repr(value)  # The two zeros are equal.
        elif kind is list or kind is tuple:
            facts += kind, len(value)
            if len(value) > _LONGEST_SEQUENCE or not _describe(value, facts, tensors):
                return False
        elif isinstance(value, DType):
            facts += DType, id(value)
        elif is_variable(value) and None not in (value._type.shape or [None]):
            facts += Operand, *value._type
            tensors.append(value)
        else:
            return False
    return True


def is_variable(value: Any) -> bool:
    return isinstance(value, Operand) and hasattr(value, "read_value")


def compiled_when_hot(op: _F) -> _F:
    """For a pure op. Its Python arguments, dtypes and shapes make the signature of a kernel.

    Whatever the kernel cannot do, or fails at, is left to the op itself, which words the error.
    """
    usages: dict[tuple[Any, ...], _Usage] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        if current.trace is not None:
            return op(*args, **kwargs)
        facts: list[Any] = [*kwargs]
        tensors: list[Any] = []
        if not _describe((*args, *kwargs.values()) if kwargs else args, facts, tensors):
            return op(*args, **kwargs)
        signature = tuple(facts)
        usage = usages.get(signature)
        if usage is not None and usage.kernel is not None:
            results = usage.kernel(tensors)
            if results is not NotImplemented:
                return results
        if _nesting.is_in_op or not tensors:
            return op(*args, **kwargs)
        try:
            _nesting.is_in_op = True
            results = op(*args, **kwargs)
        finally:
            _nesting.is_in_op = False
        if usage is None:
            if len(usages) >= _MOST_SIGNATURES:
                _forget_some(usages)
            usage = usages[signature] = _Usage()
        is_away = type(results) is Tensor and type(results._value) is not _Array  # On a device.
        if not is_away and _has_become_hot(usage, tensors):
            from headrace._src.ops.op_kernels import kernel_for  # It loads the compiler.

            usage.kernel = kernel_for(op, args, kwargs, tensors)
        return results

    call.__code__ = call.__code__.replace(co_name=op.__name__)  # An op's site has this name.
    return cast(_F, functools.wraps(op)(call))


def _has_become_hot(usage: _Usage, tensors: list[Any]) -> bool:
    """It does so only once."""
    size = sum([x._value.size if type(x) is Tensor else math.prod(x._type.shape) for x in tensors])
    usage.calls += 1
    usage.heat += (1 + size / _ELEMENTS_PER_COUNT) * (_TAPE_FACTOR if current.recorders else 1)
    if usage.heat < HOT or usage.calls < FEWEST_CALLS:
        return False
    usage.heat = -math.inf
    return True


def _forget_some(usages: dict[tuple[Any, ...], _Usage]) -> None:
    """Half of them, and first those that have no kernel."""
    ranked = sorted([*usages.items()], key=lambda item: item[1].kernel is not None)
    for signature, _ in ranked[: _MOST_SIGNATURES // 2]:
        usages.pop(signature, None)
