"""Items and attributes of Python objects, as converted code reads and assigns them."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from headrace._src.control import branches, carried_values, tensor_aliases, weak_numbers
from headrace._src.control.picked_objects import Choice, dispatch
from headrace._src.control.unset_values import UNBOUND, Perhaps, Unusable
from headrace._src.core import dtypes
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained, user_site
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import TensorType
from headrace._src.pylang import container_aliases, dynamic_shapes, escape_analysis, mutation_log
from headrace._src.pylang.places import Attribute, Box, Item, Place, Untracked
from headrace._src.pylang.python_lists import Contents, StagedList, forwarded
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.subscripts import choose
from headrace._src.tensor.trace import current

UNTRACKED_TYPES = (set, collections.deque, bytearray, np.ndarray)
_SPECIAL = frozenset({list, Perhaps, Unusable})


def peek(value: Any) -> Any:
    """What reading a variable gives. It may still be a tensor or None."""
    if type(value) not in _SPECIAL:
        return value
    if type(value) is Perhaps:
        return peek(value.get()) if value.absent is UNBOUND else value
    return forwarded(branches.usable(value))


def load(value: Any) -> Any:
    """What reading a variable gives, for a use that needs its value."""
    if type(value) not in _SPECIAL:
        return value
    return load(value.get()) if type(value) is Perhaps else forwarded(branches.usable(value))


def will_mutate(container: Any) -> None:
    """Notes a change to all of a list, or to a container that staging cannot follow."""
    if isinstance(container, list):
        mutation_log.will_change(Contents(container))
    elif isinstance(container, UNTRACKED_TYPES):
        what = f"A Python {type(container).__name__} is changed"
        mutation_log.will_change(
            Untracked(container, "Use a tensor, a list or a `tf.Variable`.", what)
        )


def updating(value: Any) -> Any:
    """The left side of `+=` and its kin, which may change in place."""
    value = load(value)
    if mutation_log.state.journals:
        will_mutate(value)
    return value


def is_dynamic(key: Any) -> bool:
    """Whether a key holds a tensor whose value is not known yet."""
    if isinstance(key, tuple):
        return any(map(is_dynamic, key))
    if isinstance(key, slice):
        return is_dynamic((key.start, key.stop, key.step))
    if isinstance(key, Tensor):
        return isinstance(key._value, Value) and key._value.concrete is None
    return isinstance(key, Operand)


def _position(index: Any, length: int) -> Tensor:
    index = shaping.dim_tensor(shaping.to_dim(index))
    index = choose(index < 0, index + length, index)
    check((index >= 0) & (index < length), lambda: IndexError("list index out of range"))
    return index


def select(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`, where the index may be staged."""
    if not is_dynamic(index):
        return items[index]
    if not len(items):
        raise IndexError("list index out of range")
    position = _position(index, len(items))
    kinds = set(map(weak_numbers.kind_of, items))
    if None not in kinds and not any(isinstance(item, Tensor) for item in items):
        table = convert(list(items), weak_numbers.wide_dtype(weak_numbers.widest(*kinds)))
        return weak_numbers.weaken(shaping.row(table, position))
    if all(map(carried_values.is_opaque, items)):
        return Choice(items, position)
    if len(items) > 8 and all(isinstance(x, str | bytes | np.ndarray) for x in items):
        return StagedList.of(items)._read(position)
    options = list(items)

    def apply(change: container_aliases.Change) -> None:
        def case(place: int) -> None:
            change(options[place])

        dispatch(position, len(options), case)

    return container_aliases.link(
        dispatch(position, len(options), options.__getitem__), options, position, apply
    )


def _key_position(mapping: dict[Any, Any], key: Tensor) -> Tensor:
    """Where a staged Python number or string is among a dict's keys, or else -1."""
    position = shaping.dim_tensor(-1)
    for place, candidate in enumerate(mapping):
        if weak_numbers.kind_of(candidate) if key._is_weak else isinstance(candidate, str | bytes):
            position = choose(branches.truth(key == candidate), place, position)
    return position


def _is_staged_key(key: Any) -> bool:
    is_text = type(key) is Tensor and key._type == TensorType(dtypes.string) and is_dynamic(key)
    return is_text or type(key) is weak_numbers.WeakNumber


def get(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    """`mapping.get`, where the key, or whether it is there, may be staged."""
    if _is_staged_key(key):
        position = _key_position(mapping, key)
        values = list(mapping.values())
        return branches.choose(position >= 0, lambda: select(values, position), lambda: default)
    found = mapping.get(key, default)
    if type(found) is Perhaps and found.absent is UNBOUND:
        return peek(branches.choose(found.present, lambda: found.value, lambda: default))
    return peek(found)


def setdefault(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in mapping or type(mapping[key]) is Perhaps:
        mutation_log.will_change(Item(mapping, key))
        mapping[key] = get(mapping, key, default)
    return peek(mapping[key])


def _callee(function: Any) -> Any:
    from headrace._src.pylang.callees import callee

    return callee(function)


class _Items:
    """Takes a container's place in `container[key]`."""

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        container = self.container
        if type(method := getattr(type(container), "__getitem__", None)) is FunctionType:
            return _callee(method)(container, key)
        if not is_dynamic(key):
            return container[key]
        if isinstance(container, np.ndarray):
            return _array_item(container, key)
        if isinstance(container, dict) and _is_staged_key(key):
            position, plain = _key_position(container, key), Tensor(key._value, key._dtype)
            check(position >= 0, lambda missing: KeyError(missing.item()), plain)
            return select(list(container.values()), position)
        if isinstance(container, list | tuple | range | str):
            is_slice = isinstance(key, slice)
            return StagedList.of(container)[key] if is_slice else select(container, key)
        return container[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._assign(key, value)
        container_aliases.repeat(
            self.container, lambda real: _Items(load(real)).__setitem__(key, value)
        )

    def _assign(self, key: Any, value: Any) -> None:
        container = self.container
        if isinstance(container, dict) and container and _is_staged_key(key):
            _assign_by_staged_key(container, key, value)
            return
        self._will_change(key)
        if isinstance(container, dict):
            _note_reset(Item(container, key), value)
        if isinstance(container, list) and is_dynamic(key):
            position = _position(key, len(container))
            container[:] = [
                branches.choose(position == place, lambda: value, lambda old=old: old)  # type: ignore[misc]
                for place, old in enumerate(container)
            ]
        elif type(method := getattr(type(container), "__setitem__", None)) is FunctionType:
            _callee(method)(container, key, value)
        else:
            container[key] = value

    def __delitem__(self, key: Any) -> None:
        self._will_change(key)
        del self.container[key]
        container_aliases.repeat(self.container, lambda real: _Items(load(real)).__delitem__(key))

    def _will_change(self, key: Any) -> None:
        if isinstance(self.container, Tensor):
            mutation_log.will_change(Box(self.container))
            tensor_aliases.spoil_origins(self.container, user_site())
        elif isinstance(self.container, dict):
            mutation_log.will_change(Item(self.container, key))
        else:
            will_mutate(self.container)


def _assign_by_staged_key(mapping: dict[Any, Any], key: Tensor, value: Any) -> None:
    position, keys = _key_position(mapping, key), list(mapping)
    refusal = explained(
        "A value that is only known at run time cannot become a key of a dict.",
        "Give the dict all its keys first, or use a `tf.lookup` table.",
    )
    check(position >= 0, lambda: StagingError(refusal))
    dispatch(position, len(keys), lambda place: _Items(mapping)._assign(keys[place], value))


def _array_item(array: np.ndarray, key: Any) -> Any:
    item = convert(array)[key]
    return (
        weak_numbers.weaken(item)
        if item._type.shape == () and weak_numbers.kind_of(array.dtype.type())
        else item
    )


class _UpdatedItems(_Items):
    """For `container[key] += value`, in which the item itself may change in place."""

    def __getitem__(self, key: Any) -> Any:
        return updating(super().__getitem__(key))


def items(container: Any, is_updated: bool = False) -> Any:
    if current.trace is None:
        return container
    return _UpdatedItems(container) if is_updated else _Items(container)


class _Attributes:
    """Takes an object's place in `owner.name = value`, `owner.name += value` and `del`."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return updating(getattr(_owner(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        owner = _owner(self)
        stored = inspect.getattr_static(type(owner), name, None)
        if isinstance(stored, property) and stored.fset is not None:
            _callee(stored.fset)(owner, value)
            return
        if inspect.ismemberdescriptor(stored) or not inspect.isdatadescriptor(stored):
            mutation_log.will_change(Attribute(owner, name))
            _note_reset(Attribute(owner, name), value)
        setattr(owner, name, value)
        container_aliases.repeat(owner, lambda real: setattr(_Attributes(real), name, value))

    def __delattr__(self, name: str) -> None:
        mutation_log.will_change(Attribute(_owner(self), name))
        delattr(_owner(self), name)


def _note_reset(place: Place, value: Any) -> None:
    """Only zero or emptiness counts, as `self.calls = self.calls + 1` is no reset."""
    is_blank = type(value) in (bool, int, float, list, dict) and not value
    if is_blank and mutation_log.innermost() is None:
        escape_analysis.note_reset(place, value)


def _owner(proxy: Any) -> Any:
    return object.__getattribute__(proxy, "owner")


class _Properties:
    """Takes an object's place in `owner.name`, so that a property's code is converted."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        owner = _owner(self)
        stored = getattr(type(owner), name, None)
        if type(stored) is property and stored.fget is not None:
            return _callee(stored.fget)(owner)
        return getattr(owner, name)


def properties(owner: Any) -> Any:
    owner = load(owner)
    if current.trace is not None and isinstance(owner, Operand):
        return dynamic_shapes.viewed(owner)
    is_users = current.trace is not None and is_users_class(type(owner))
    return _Properties(owner) if is_users else owner


def attributes(owner: Any) -> Any:
    return owner if current.trace is None else _Attributes(owner)
