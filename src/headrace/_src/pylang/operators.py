"""Python's operators, where an operand is a stand-in or is changed in place."""

from __future__ import annotations

import enum
import functools
import operator
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from headrace._src.control import branches, weak_numbers
from headrace._src.control.mixed_values import NumberOrTensor, Text
from headrace._src.control.picked_objects import Choice
from headrace._src.control.unset_values import Perhaps
from headrace._src.core.errors import StagingError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import explained
from headrace._src.ir.nodes import Value
from headrace._src.pylang import (
    builtin_calls,
    consuming_builtins,
    container_aliases,
    default_keys,
    dynamic_shapes,
    eager_classes,
    mutation_log,
    stand_ins,
)
from headrace._src.pylang.callees import callee
from headrace._src.pylang.conversion import converted
from headrace._src.pylang.item_access import load
from headrace._src.pylang.ledger import INERT, ledger, other_classes_of
from headrace._src.pylang.python_lists import Contents, StagedList, forwarded
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.box import Operand, Tensor, marked
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

_NUMBERS = frozenset({Tensor, weak_numbers.WeakNumber, int, float, bool})
_KEYS = (str, int, float, bytes, enum.Enum, type(None))
_PERCENT_FIELD = re.compile(r"%(?:\((\w+)\))?([-#0 +]*\d*(?:\.\d+)?[a-zA-Z%])")


def binary(name: str, left: Any, right: Any) -> Any:
    """The operator whose method is `name`, such as `__add__` or `__iadd__`."""
    apply = getattr(operator, name)
    if current.trace is None:
        return apply(left, right)
    if ledger().other_classes and name in ("__add__", "__iadd__", "__mul__", "__imul__"):
        if (result := _as_sequences(name, left, right)) is not None:
            return result
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return _applied(apply, left, right)
    if type(left) is Choice:
        return left._each(lambda option: binary(name, option, right))
    if type(right) is Choice:
        return right._each(lambda option: binary(name, left, option))
    if NumberOrTensor in (type(left), type(right)) and "matmul" not in name:
        if (result := NumberOrTensor.combined(apply, left, right)) is not None:
            return result
    left, right = (load(x) if type(x) in (Perhaps, NumberOrTensor) else x for x in (left, right))
    left, right = forwarded(left), forwarded(right)
    if name in ("__mul__", "__imul__") and weak_numbers.WeakNumber in (type(left), type(right)):
        items, count = (right, left) if type(left) is weak_numbers.WeakNumber else (left, right)
        if type(items) in (list, tuple, str) and weak_numbers.kind_of(count) != "f":
            return _repeated(items, count, is_in_place=name == "__imul__" and items is left)
    if type(left) is str and "mod" in name:
        return _formatted(left, right)
    if {type(left), type(right)} <= {str, Text} and Text in (type(left), type(right)):
        if name in ("__add__", "__iadd__"):
            return Text.of(apply(left, right))
    if not any(isinstance(x, Operand) and type(x) is not Text for x in (left, right)):
        if Text in (type(left), type(right)):
            raise Text.refusal()
    is_in_place = name.startswith("__i")
    if isinstance(left, list | StagedList) and name == "__iadd__":
        if not isinstance(right, Operand | np.ndarray):  # Their `__radd__` would come first.
            callee(left.extend)(right)
            return container_aliases.identity(left)
    elif is_in_place and hasattr(left, name) and not isinstance(left, Operand):
        if (result := callee(getattr(left, name))(right)) is not NotImplemented:
            return container_aliases.identity(result)
    method = getattr(type(left), "__" + name[3:] if is_in_place else name, None)
    if type(method) is FunctionType and is_users_class(type(left)):
        if type(right) is type(left) or not isinstance(right, type(left)):
            if (result := callee(method)(left, right)) is not NotImplemented:
                return result
    for operand in (left, right):
        stand_ins.require_keys(operand, in_order=False)
    return _applied(apply, left, right)


def _applied(apply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """An operator may fail on a stand-in, and not on what it stands for."""
    try:
        return apply(left, right)
    except TypeError as error:
        is_array = any(np.ndarray in other_classes_of(x) for x in (left, right))
        is_python = not isinstance(left, Operand) and stand_ins.holds_stand_in(right)
        if isinstance(error, StagingError) or "None" in str(error) or not (is_array or is_python):
            raise
        raise StagingError(
            explained(
                "An operand has become a tensor, as it depends on one, and that does not fit here.",
                "Use `tf.` ops such as `tf.cast`, or do this inside `tf.py_function`.",
            )
        ) from error


def _as_sequences(name: str, left: Any, right: Any) -> Any:
    """`+` and `*` mean something else for a list than for a tensor, and `+=` than for a tuple."""
    for value, other in ((left, right), (right, left)):
        kinds = other_classes_of(value)
        if isinstance(value, Tensor) and not kinds.isdisjoint((list, tuple)):
            if not isinstance(other, Operand | np.ndarray) or weak_numbers.kind_of(other):
                eager_classes.report(value)
    if type(left) is not StagedList or tuple not in other_classes_of(left):
        return None
    result = getattr(operator, name.replace("__i", "__"))(left, right)
    eager_classes.note((), result)
    return result


def _repeated(items: Any, count: Any, is_in_place: bool) -> Any:
    """`[0] * n`, which a tensor would take for a product."""
    if type(items) is str:
        raise Text.refusal()
    result = converted(consuming_builtins.repeated)(items, count)
    eager_classes.note(items[:0], result)
    if not is_in_place or type(items) is tuple:
        return result
    mutation_log.will_change(Contents(items))
    Contents(items).set(result)
    return items


def _formatted(template: str, given: Any) -> str:
    """`template % given`, with a mark for each staged value."""
    values = given.values() if type(given) is dict else given if type(given) is tuple else [given]
    dynamic_shapes.note_formatting(values)
    if not any(
        stand_ins.is_formatted(x) or (isinstance(x, Tensor) and isinstance(x._value, Value))
        for x in values
    ):
        return template % given
    remaining = iter(values)

    def field(match: re.Match[str]) -> str:
        key, style = match[1], "%" + match[2]
        if style == "%%":
            return "%"
        value = next(remaining) if key is None else given[key]
        value = value if style == "%s" else stand_ins.as_text(value)
        if isinstance(value, Tensor) and isinstance(value._value, Value):
            return marked(value, lambda x: style % (x,))
        return style % (value,)

    return _PERCENT_FIELD.sub(field, template)


class Updated:
    """Takes the place of an item or attribute on the left of `+=` and its kin."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _apply(self, name: str, right: Any) -> Any:
        return binary(name, self.value, right)


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():
    setattr(Updated, f"__i{_name}__", functools.partialmethod(Updated._apply, f"__i{_name}__"))


def not_(value: Any) -> Any:
    test = branches.decide(value)
    return weak_numbers.weaken(~test) if isinstance(test, Tensor) else not test


def _is(left: Any, right: Any) -> Any:
    for value, other in ((left, right), (right, left)):
        if isinstance(value, Perhaps):
            if other is None:
                return weak_numbers.weaken(~value.present)
            return branches.choose(value.present, functools.partial(_is, value.value, other), bool)
        if isinstance(value, Choice):
            return value._each(functools.partial(_is, other))
        if type(value) is weak_numbers.WeakNumber and type(other) is bool:
            eager_classes.require_alike(value, bool)
            return value._dtype.is_bool and value == other
    left, right = map(container_aliases.identity, (left, right))
    if left is right or current.trace is None:
        return left is right
    is_unknown = container_aliases.may_be_same(left, right)
    if isinstance(left, Variable) and isinstance(right, Variable):
        left, right = left._original(), right._original()
        is_unknown = any(map(container_aliases.is_picked, (left, right)))
    if is_unknown:
        container_aliases.report_identity()
    return left is right


def _in(item: Any, container: Any) -> Any:
    if current.trace is None:
        return item in container
    dynamic_shapes.searched(item, container)
    if type(container) is dynamic_shapes.MeasuredShape:
        container = container.as_list()
    container = stand_ins.unwrapped_dict(container, "__contains__")
    if isinstance(container, dict) and isinstance(item, _KEYS) and not stand_ins.is_formatted(item):
        default_keys.require_made(container, item)
        if stand_ins.is_missing(found := dict.get(container, item)):
            return weak_numbers.weaken(found.present)  # type: ignore[union-attr]
    return builtin_calls.contains(item, container)


def _equal(apply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if (type(left) in _NUMBERS and type(right) in _NUMBERS) or current.trace is None:
        return apply(left, right)
    if type(left) is Perhaps or type(right) is Perhaps:
        value, other = (left, right) if type(left) is Perhaps else (right, left)
        sides = (functools.partial(_equal, apply, x, other) for x in (value.value, None))
        return branches.choose(value.present, *sides)
    left, right = (load(x) if type(x) is NumberOrTensor else x for x in (left, right))
    if type(left) is type(right) and type(left) in (list, tuple):
        if any(map(builtin_calls.involves_tensors, (left, right))):
            is_equal = converted(consuming_builtins.equal)(left, right)
            return is_equal if apply is operator.eq else not_(is_equal)
    for value, other in ((left, right), (right, left)):
        if stand_ins.is_formatted(value) and isinstance(other, str):
            return weak_numbers.weaken(apply(convert(value), other))
        if value is None and other is None:
            dynamic_shapes.note_use([value])
        if value is None and weak_numbers.kind_of(other) == "i":
            dynamic_shapes.dimension(value)
        if isinstance(value, TensorShape | tuple | list):
            dynamic_shapes.compared(value, other)
        if isinstance(value, list | tuple | dict) and isinstance(other, list | tuple | dict):
            stand_ins.require_plain([value])
        elif type(value) is type(other) and type(value) not in INERT:
            if type(value).__eq__ is object.__eq__:
                container_aliases.require_own_identity(value, among=[other])
            elif not isinstance(value, Operand | StagedList):
                stand_ins.require_comparable([value])
        elif type(value) is StagedList and isinstance(other, tuple):
            if tuple not in other_classes_of(value):
                return apply is operator.ne
    return apply(left, right)


def _ordered(name: str, left: Any, right: Any) -> Any:
    if type(left) not in _NUMBERS and current.trace is not None:
        for value in (left, right):
            stand_ins.refuse_text(value)
        if isinstance(left, list | tuple):
            stand_ins.require_plain([left, right])
    return binary(name, left, right)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"Lt": functools.partial(_ordered, "__lt__"), "LtE": functools.partial(_ordered, "__le__")},
    **{"Gt": functools.partial(_ordered, "__gt__"), "GtE": functools.partial(_ordered, "__ge__")},
    **{"Is": _is, "IsNot": lambda left, right: not_(_is(left, right))},
    **{"In": _in, "NotIn": lambda left, right: not_(_in(left, right))},
    "Eq": functools.partial(_equal, operator.eq),
    "NotEq": functools.partial(_equal, operator.ne),
}
