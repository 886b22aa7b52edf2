"""What may be done with the values that stand for Python's own while tracing.

Converted code knows them. Other code gets only those that it can use, and the rest are reported.
"""

from __future__ import annotations

import collections
import functools
import gc
from collections.abc import Callable, Iterable, Mapping, MappingView
from types import MappingProxyType
from typing import Any

from headrace._src.control import branches, weak_numbers
from headrace._src.control.deferred_errors import Caught
from headrace._src.control.mixed_values import NumberOrTensor, Text
from headrace._src.control.picked_objects import Choice
from headrace._src.control.unset_values import UNBOUND, Perhaps
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.pylang import container_aliases, default_keys, dynamic_shapes, eager_classes
from headrace._src.pylang.ledger import INERT, birth_of, ledger, other_classes_of
from headrace._src.pylang.python_lists import StagedList, forwarded
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor import staged_strings
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current

_DEEPEST = 4
_MOST_ITEMS = 4096
_DEEPEST_OWN = 12  # Of the containers that the trace has made, which may have any length.
_CONTAINERS = (list, tuple, dict, collections.deque)
_PLAIN = INERT | {Tensor}
_CONVERSIONS = {"a": ascii, "r": repr, "s": str}


def is_formatted(value: Any) -> bool:
    """Whether it is a string that is yet to get the values of some tensors."""
    return type(value) is str and staged_strings.filling(value) is not None


def as_text(value: Any) -> Any:
    """Such a string as a tensor, so that it is not its marks that are padded or tested."""
    return Text.of(convert(value)) if is_formatted(value) else value


def refuse_text(value: Any) -> None:
    """For a use that needs the characters of a string."""
    if type(value) is Text or is_formatted(value):
        raise Text.refusal()


def is_missing(value: Any) -> bool:
    """Whether it is an entry or attribute that only some paths have made."""
    return type(value) is Perhaps and value.absent is UNBOUND


def require_keys(mapping: Any, in_order: bool = True) -> None:
    """For a use of all a dict's keys, which must then be the same on every path that gets here."""
    if current.trace is None or not ledger().has_merged:
        return
    if not isinstance(mapping, dict):
        for inner in _behind(mapping):
            require_keys(inner, in_order)
        return
    default_keys.require_made(mapping)
    if Perhaps in map(type, dict.values(mapping)):
        for key, value in dict.items(mapping):
            if is_missing(value):
                text = explained(
                    f"All of this dict is used, and its entry {key!r} depends on a tensor.",
                    "Give it that entry on every path, or read it with `get` or `in`.",
                )
                check(value.present, functools.partial(StagingError, text))
    if in_order and id(mapping) in ledger().unordered:
        ledger().tell(
            "The order of this dict depends on a tensor, and compiled code has only one.",
            "Add its keys in the same order on every path, or sort them.",
        )


def _behind(value: Any) -> list[Any]:
    """The mappings that a view or a library's wrapper shows."""
    if isinstance(value, collections.ChainMap):
        return value.maps
    if type(value) in INERT or not isinstance(value, Mapping | MappingView):
        return []
    if isinstance(value, collections.UserDict):
        return [value.data]
    inside = [] if is_users_class(type(value)) else gc.get_referents(value)
    return [x for x in inside if isinstance(x, Mapping)]


def unwrapped_dict(value: Any, method: str) -> Any:
    """The dict that answers for a `UserDict` or a proxy, and otherwise the value itself."""
    if isinstance(value, collections.UserDict):
        is_inherited = getattr(type(value), method) is getattr(collections.UserDict, method)
        return value.data if is_inherited else value
    return _behind(value)[0] if type(value) is MappingProxyType else value


def _items_of(value: Any, depth: int, plain: frozenset[type]) -> Iterable[Any]:
    """The items of a container, if any of them needs a look."""
    if not isinstance(value, _CONTAINERS):
        return ()
    if depth > _DEEPEST or len(value) > _MOST_ITEMS:
        if birth_of(value) is None:  # It may be any amount of data.
            return ()
        if depth > _DEEPEST_OWN:
            ledger().tell(
                "These containers nest too deep to be checked for values that depend on a tensor.",
                "Use a flatter structure, or make this call inside `tf.py_function`.",
            )
            return ()
    items = dict.values(value) if isinstance(value, dict) else value
    return () if plain.issuperset(map(type, items)) else items


def _fields_of(value: Any, depth: int) -> list[Any]:
    """Of an object that this trace has made. An older one may lead to any amount of data."""
    is_open = is_users_class(type(value)) and not is_ours(type(value)) and not callable(value)
    if not is_open or depth > _DEEPEST or birth_of(value) is None:
        return []
    return list(getattr(value, "__dict__", {}).values())


def require_structures(values: Iterable[Any], allows_lists: bool, depth: int = 0) -> None:
    """For code that goes through nested containers, and takes anything else for a leaf."""
    for value in values if ledger().has_merged else ():
        require_keys(value, in_order=False)
        if type(forwarded(value)) is not StagedList:
            require_structures(_items_of(value, depth, _PLAIN), allows_lists, depth + 1)
        elif not allows_lists:
            ledger().tell(
                "A list whose length depends on a tensor counts as one leaf here.",
                "Loop over it, or make a tensor of it with `tf.stack`.",
            )


def for_ops(value: Any, depth: int = 0) -> Any:
    """An argument for Headrace's own functions, in which every staged list shows as one."""
    if type(value) is NumberOrTensor:
        return value._as_tensor()
    value = forwarded(value)
    if depth:
        container_aliases.require_fresh(value)
    items = list(_items_of(value, depth, _PLAIN))
    found = [x if type(x) in _PLAIN else for_ops(x, depth + 1) for x in items]
    if type(value) not in (list, tuple, dict) or all(
        a is b for a, b in zip(items, found, strict=True)
    ):
        return value
    return dict(zip(value, found, strict=True)) if type(value) is dict else type(value)(found)


def require_plain(values: Iterable[Any], depth: int = 0) -> None:
    """Reports the stand-ins that code which does not know them would take for something else."""
    trace = current.trace
    if trace is None or not (trace.marks or ledger().has_merged):
        return
    for value in values:
        what = None
        if is_formatted(value):
            what = "a string that was formatted from a tensor"
        elif type(value) is Perhaps and not is_missing(value):
            what = "a value that is None on some paths"
        elif forwarded(value) is not value:
            what = "a list whose length depends on a tensor"
        elif type(value) not in INERT:
            container_aliases.require_fresh(value)
            fields = _fields_of(value, depth)
            if any(map(is_missing, fields)):
                what = "an object that has an attribute on some paths only"
            require_plain(fields, depth + 1)
            require_keys(value, in_order=False)
            require_plain(
                _items_of(value, depth, _PLAIN - {str} if trace.marks else _PLAIN), depth + 1
            )
        if what is not None:
            ledger().tell(
                f"Python that is not converted is given {what}.",
                "It sees only a placeholder. Use `tf.` ops on it, or call it by `tf.py_function`.",
            )


def require_comparable(values: Iterable[Any]) -> None:
    """For values that Python itself is about to compare or hash, with all that is in them."""
    if current.trace is not None and (current.trace.marks or ledger().has_merged):
        values = list(values)
        records = [vars(x) for x in values if is_users_class(type(x)) and hasattr(x, "__dict__")]
        require_plain([*values, *records])
        for value in values:
            if type(value).__eq__ is object.__eq__:
                container_aliases.require_own_identity(value)


def key(value: Any) -> Any:
    """What is about to be a key of a dict or a member of a set, or to be looked up as one."""
    for part in value if type(value) is tuple else (value,):
        refuse_text(part)
        if type(part) not in INERT:
            require_comparable([part])
    return value


def subject(value: Any, has_classes: bool) -> Any:
    """What a pattern of `match` is about to take apart."""
    if current.trace is not None:
        require_plain([value])
        _require_own_classes(value, has_classes)
    return value


def _require_own_classes(value: Any, has_classes: bool, depth: int = 0) -> None:
    is_number = has_classes and type(value) in (weak_numbers.WeakNumber, Text, Choice)
    if is_number or type(value) is StagedList:
        ledger().tell(
            "This pattern is matched once, against a value that depends on a tensor.",
            "Use `if` with `len`, `isinstance` or `==`.",
        )
    for item in _items_of(value, depth, _PLAIN):
        _require_own_classes(item, has_classes, depth + 1)


def holds_stand_in(value: Any, depth: int = 0) -> bool:
    """Whether it is, or contains, what would eagerly be one of Python's own values."""
    if type(value) in (weak_numbers.WeakNumber, Text, Choice, StagedList):
        return True
    return any(holds_stand_in(item, depth + 1) for item in _items_of(value, depth, _PLAIN))


def shown(value: Any, has_format: bool, conversion: str = "") -> Any:
    """What a field of an f-string formats. A `conversion`, such as `r`, comes before a format."""
    if conversion:
        value = _CONVERSIONS[conversion](shown(value, False))
    dynamic_shapes.note_formatting([value])
    if type(value) is Perhaps:
        if not has_format:
            return branches.choose(
                value.present, lambda: format(shown(value.value, False)), lambda: "None"
            )
        value = value.get()
    if has_format and is_formatted(value):
        return as_text(value)
    if current.trace is not None and type(value) not in _PLAIN:
        is_container = isinstance(value, (*_CONTAINERS, StagedList))
        if ledger().has_merged and (is_container or _fields_of(value, 0)):
            require_plain([container_aliases.identity(value)])
        elif not has_format and not other_classes_of(value).isdisjoint((bool, int)):
            eager_classes.report(value)
    return value._as_tensor() if type(value) is NumberOrTensor else value


def on_each_path(inspect: Callable[..., Any]) -> Callable[..., Any]:
    """A builtin that asks about its first argument, as one that asks about each that it may be."""

    @functools.wraps(inspect, updated=())
    def staged(*args: Any, **kwargs: Any) -> Any:
        value, rest = forwarded(args[0]) if args else None, args[1:]
        if type(value) is Choice:
            return value._each(lambda option: staged(option, *rest))
        if type(value) is Perhaps and value.absent is None:
            sides = (lambda: staged(value.value, *rest), lambda: staged(None, *rest))
            return branches.choose(value.present, *sides)
        return inspect(value, *rest, **kwargs) if args else inspect(**kwargs)

    staged.takes_optionals = True  # type: ignore[attr-defined]
    return staged


def is_instance(value: Any, classes: Any, /) -> Any:
    if type(value) is Caught:
        return weak_numbers.weaken(value.is_instance(classes))
    eager_classes.require_alike(value, classes)
    return isinstance(eager_classes.example_of(value), classes) or (
        type(value) is not StagedList and isinstance(value, classes)
    )
