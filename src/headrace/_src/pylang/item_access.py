"""Items and attributes of Python objects, as converted code reads and assigns them."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from headrace._src.control import branches, carried_values, tensor_aliases, weak_numbers
from headrace._src.control.mixed_values import NumberOrTensor, Text
from headrace._src.control.picked_objects import Choice, dispatch
from headrace._src.control.unset_values import UNBOUND, Perhaps, Unusable
from headrace._src.core import dtypes
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained, is_library_file, user_site
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import TensorType
from headrace._src.prims.stacking import MANY
from headrace._src.pylang import (
    caches,
    container_aliases,
    default_keys,
    dynamic_shapes,
    eager_classes,
    escape_analysis,
    mutation_log,
    stale_reads,
    stand_ins,
)
from headrace._src.pylang.ledger import (
    INERT,
    ledger,
    note_other_classes,
    other_classes_of,
)
from headrace._src.pylang.places import Attribute, Box, Item, Order, Place
from headrace._src.pylang.python_lists import Contents, StagedList, forwarded
from headrace._src.pylang.snapshots import Snapshot, untracked
from headrace._src.pylang.user_code import (
    has_special_methods,
    is_ours,
    is_users_class,
    is_users_module,
)
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.subscripts import choose
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

_OF_ONE_VARIABLE = frozenset({"constraint", "experimental_ref", "name", "ref"})


def peek(value: Any) -> Any:
    """What reading a variable gives. It may still be a tensor or None."""
    kind = type(value)
    if kind in INERT:
        return value
    if kind is Perhaps:
        return peek(value.get()) if value.absent is UNBOUND else value
    if kind is list or kind is Unusable:
        value = forwarded(branches.usable(value))
    trace = current.trace
    if trace is None:
        return value
    if mutation_log.state.journals and has_special_methods(kind):
        notes = mutation_log.innermost()
        if notes is not None and id(value) not in notes.watched:
            notes.watched[id(value)] = value
            notes.watch(Snapshot([value]))
    known = trace.python and trace.python.aliases
    return container_aliases.used(known, value) if known else value


def load(value: Any) -> Any:
    """What reading a variable gives, for a use that needs its value."""
    kind = type(value)
    if kind in INERT:
        return value
    if kind is Perhaps:
        return load(value.get())
    return value._as_tensor() if kind is NumberOrTensor else peek(value)


def _updated(value: Any) -> Any:
    from headrace._src.pylang.operators import Updated

    return Updated(peek(value))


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
    index = index + 0 if weak_numbers.kind_of(index) == "b" else index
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
    is_vector = len(kinds) == 1 and len(items) >= MANY  # A branch for each would cost too much.
    if None not in kinds and (is_vector or not any(isinstance(item, Tensor) for item in items)):
        table = convert(list(items), weak_numbers.wide_dtype(weak_numbers.widest(*kinds)))
        narrower = {weak_numbers.CLASSES[str(kind)] for kind in kinds - {table._dtype.kind}}
        return note_other_classes(weak_numbers.weaken(shaping.row(table, position)), narrower)
    if all(map(carried_values.is_opaque, items)):
        return Choice(items, position)
    if len(items) > 8 and all(isinstance(x, str | bytes | np.ndarray) for x in items):
        return StagedList.of(items)._read(position)
    options = list(items)

    def apply(change: container_aliases.Change) -> None:
        def case(place: int) -> None:
            change(options[place])

        dispatch(position, len(options), case)

    def read() -> Any:
        if len(options) > 8 and _is_table(options):
            picked = type(options[0])(select(x, position) for x in zip(*options, strict=True))
        else:
            picked = dispatch(position, len(options), options.__getitem__)
        return container_aliases.link(picked, options, position, apply, read)

    return read()


def _is_table(rows: list[Any]) -> bool:
    """Whether they are lists or tuples of one length, with only numbers or strings in a column."""
    if set(map(type, rows)) not in ({list}, {tuple}) or len(set(map(len, rows))) > 1:
        return False
    columns = (set(map(type, column)) for column in zip(*rows, strict=True))
    return all(kinds <= {int, float} or kinds in ({bool}, {str}) for kinds in columns)


def _key_position(mapping: dict[Any, Any], key: Tensor) -> Tensor:
    """Where a staged Python number or string is among a dict's keys, or else -1."""
    position = shaping.dim_tensor(-1)
    for place, candidate in enumerate(mapping):
        if weak_numbers.kind_of(candidate) if key._is_weak else isinstance(candidate, str | bytes):
            position = choose(branches.truth(key == candidate), place, position)
    return position


def _staged_key(key: Any) -> Tensor | None:
    """A key as a tensor, if it is a Python number or string that is only known at run time."""
    if stand_ins.is_formatted(key):
        return convert(key)
    is_text = isinstance(key, Tensor) and key._type == TensorType(dtypes.string) and is_dynamic(key)
    return key if is_text or type(key) is weak_numbers.WeakNumber else None


def get(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    """`mapping.get`, where the key, or whether it is there, may be staged."""
    if type(key) is Choice:
        return key._each(lambda option: get(mapping, option, default))
    if (staged := _staged_key(key)) is not None:
        stand_ins.require_keys(mapping, in_order=False)
        position = _key_position(mapping, staged)
        values = list(mapping.values())
        return branches.choose(position >= 0, lambda: select(values, position), lambda: default)
    dynamic_shapes.looked_up(key)
    found = dict.get(mapping, stand_ins.key(key), default)
    default_keys.require_made(mapping, key)
    if stand_ins.is_missing(found):
        return peek(branches.choose(found.present, lambda: found.value, lambda: default))
    if type(mapping) is dict and current.trace is not None and key in mapping:
        stale_reads.note_item(mapping, key, found)
    return peek(found)


def setdefault(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    stand_ins.refuse_text(key)
    place = Item(mapping, key)
    if key not in mapping or stand_ins.is_missing(place.peek()):
        value = get(mapping, key, default)
        mutation_log.will_change(place)
        place.set(value)
    return peek(place.peek())


def pop(mapping: dict[Any, Any], key: Any, /, *default: Any) -> Any:
    stand_ins.refuse_text(key)
    place = Item(mapping, key)
    if place.peek() is UNBOUND:
        return dict.pop(mapping, key, *default)
    value = get(mapping, key, *default) if default else _present(place.peek(), KeyError(key))
    mutation_log.log(Order(mapping))
    mutation_log.will_change(place)
    place.set(UNBOUND)
    return value


def _present(value: Any, failure: Exception) -> Any:
    """An entry or attribute, after a check that this path has made it."""
    return value.get(failure) if stand_ins.is_missing(value) else value


def _callee(function: Any) -> Any:
    from headrace._src.pylang.callees import callee

    return callee(function)


def _has_own(container: Any, method: str) -> bool:
    return type(getattr(type(container), method, None)) is FunctionType


class _Items:
    """Takes a container's place in `container[key]`."""

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        container = self.container
        if isinstance(container, Operand | StagedList) and type(container) is not Text:
            return container[key]
        if Choice in (type(container), type(key)):
            return _for_each_option(container, key, lambda x, key: peek(_Items(x)[key]))
        stand_ins.refuse_text(container)
        if _has_own(container, "__getitem__"):
            return _callee(type(container).__getitem__)(container, key)
        if isinstance(container, dict):
            return self._entry(key)
        if not is_dynamic(key):
            found = container[key]
            if type(container) is list:
                stale_reads.note_item(container, key, found)
            return found
        if isinstance(container, np.ndarray):
            return _array_item(container, key)
        if isinstance(container, list | tuple | range | str):
            is_slice = isinstance(key, slice)
            return StagedList.of(container)[key] if is_slice else select(container, key)
        return container[key]

    def _entry(self, key: Any) -> Any:
        mapping = self.container
        if (staged := _staged_key(key)) is not None:
            position, plain = _key_position(mapping, staged), Tensor(staged._value, staged._dtype)
            check(position >= 0, lambda missing: KeyError(missing.item()), plain)
            return select(list(mapping.values()), position)
        dynamic_shapes.looked_up(stand_ins.key(key))
        if isinstance(mapping, collections.defaultdict):
            default_keys.will_have(mapping, key)
        found = _present(mapping[key], KeyError(key))
        if type(mapping) is dict:
            stale_reads.note_item(mapping, key, found)
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        if Choice in (type(self.container), type(key)):
            _for_each_option(self.container, key, lambda x, key: _Items(x).__setitem__(key, value))
        else:
            container_aliases.change(self.container, lambda x: _assign(forwarded(x), key, value))

    def __delitem__(self, key: Any) -> None:
        container_aliases.change(self.container, lambda x: _delete(forwarded(x), key))


def _for_each_option(container: Any, key: Any, use: Callable[[Any, Any], Any]) -> Any:
    if type(container) is Choice:
        return container._each(lambda option: use(option, key))
    return key._each(lambda option: use(container, option))


def _will_change(container: Any) -> None:
    """Notes a change to some of the items of anything but a dict."""
    if isinstance(container, Tensor):
        mutation_log.will_change(Box(container))
        tensor_aliases.spoil_origins(container, user_site())
    elif isinstance(container, list):
        mutation_log.will_change(Contents(container))
    elif not is_ours(type(container)):
        mutation_log.will_change(untracked(container))


def _is_open(container: Any, method: str) -> bool:
    """Whether a method is Python whose changes can be followed."""
    is_plain = is_users_class(type(container)) or type(container).__module__ == "collections"
    return is_plain and _has_own(container, method)


def _assign(container: Any, key: Any, value: Any) -> None:
    if _is_open(container, "__setitem__"):
        _callee(container.__setitem__)(key, value)
    elif isinstance(container, dict):
        if container and (staged := _staged_key(key)) is not None:
            _assign_by_staged_key(container, staged, value)
            return
        default_keys.will_have(container, stand_ins.key(key))
        mutation_log.will_change(Item(container, key))
        _note_reset(Item(container, key), value)
        container[key] = value
    elif isinstance(container, list) and is_dynamic(key):
        _will_change(container)
        position = _position(key, len(container))
        container[:] = [
            branches.choose(position == place, lambda: value, lambda old=old: old)  # type: ignore[misc]
            for place, old in enumerate(container)
        ]
    else:
        if type(container) is list and type(key) is int:
            stale_reads.will_replace_item(Contents(container), key)
        _will_change(container)
        container[key] = value


def _delete(container: Any, key: Any) -> None:
    if _is_open(container, "__delitem__"):
        _callee(container.__delitem__)(key)
    elif isinstance(container, dict):
        pop(container, key)
    elif type(container) is list and is_dynamic(key):
        _will_change(container)
        Contents(container).set(StagedList.of(container))
        del forwarded(container)[key]
    else:
        _will_change(container)
        del container[key]


def _assign_by_staged_key(mapping: dict[Any, Any], key: Tensor, value: Any) -> None:
    position, keys = _key_position(mapping, key), list(mapping)
    refusal = explained(
        "A value that is only known at run time cannot become a key of a dict.",
        "Give the dict all its keys first, or use a `tf.lookup` table.",
    )
    check(position >= 0, lambda: StagingError(refusal))
    dispatch(position, len(keys), lambda place: _assign(mapping, keys[place], value))


def _array_item(array: np.ndarray, key: Any) -> Any:
    item = convert(array)[key]
    if item._type.shape != ():
        note_other_classes(item, {np.ndarray})
    return (
        weak_numbers.weaken(item)
        if item._type.shape == () and weak_numbers.kind_of(array.dtype.type())
        else item
    )


class _UpdatedItems(_Items):
    """For `container[key] += value`, in which the item itself may change in place."""

    def __getitem__(self, key: Any) -> Any:
        return _updated(super().__getitem__(key))


def items(container: Any, is_updated: bool = False) -> Any:
    if current.trace is None:
        return container
    return _UpdatedItems(container) if is_updated else _Items(container)


class _Attributes:
    """Takes an object's place in `owner.name = value`, `owner.name += value` and `del`."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return _updated(getattr(properties(_owner(self)), name))

    def __setattr__(self, name: str, value: Any) -> None:
        _change_object(_owner(self), lambda owner: _set_attribute(owner, name, value))

    def __delattr__(self, name: str) -> None:
        _change_object(_owner(self), lambda owner: _delete_attribute(owner, name))


def _change_object(owner: Any, change: container_aliases.Change) -> None:
    if type(owner) is Choice:
        owner._each(change)
    else:
        container_aliases.change(owner, change)


def _has_hook(owner: Any, name: str) -> bool:
    """Whether the user's code decides where attributes are kept."""
    hook = getattr(type(owner), name)
    if type(hook) is not FunctionType:  # As in `__setattr__ = dict.__setitem__`.
        return isinstance(owner, dict) and hook.__name__ != name
    return not is_library_file(hook.__code__.co_filename) and not is_ours(type(owner))


def _set_attribute(owner: Any, name: str, value: Any) -> None:
    stored = inspect.getattr_static(type(owner), name, None)
    if _has_hook(owner, "__setattr__"):
        _callee(owner.__setattr__)(name, value)
    elif isinstance(stored, property) and stored.fset is not None:
        if type(stored.fset) is FunctionType and is_library_file(stored.fset.__code__.co_filename):
            mutation_log.will_change(untracked(owner))
        _callee(stored.fset)(owner, value)
    elif inspect.isdatadescriptor(stored) and is_users_class(type(stored)):
        _callee(stored.__set__)(owner, value)  # type: ignore[union-attr]
    else:
        is_stored = inspect.ismemberdescriptor(stored) or not inspect.isdatadescriptor(stored)
        if is_stored:
            _note_shadowing(owner, name)
            mutation_log.will_change(Attribute(owner, name))
            _note_reset(Attribute(owner, name), value)
        setattr(owner, name, value)
        if not is_stored or Attribute(owner, name).get() is UNBOUND:  # Who knows where it went.
            mutation_log.will_change(untracked(owner))


def _note_shadowing(owner: Any, name: str) -> None:
    """A block that hides a class's attribute leaves a copy of it on the paths that do not."""
    book, notes = ledger(), mutation_log.innermost()
    for shadow in book.shadows.get(name, ()) if isinstance(owner, type) else ():
        if shadow is not owner and issubclass(
            shadow if isinstance(shadow, type) else type(shadow), owner
        ):
            book.tell(
                f"A staged block has set `{name}` on an object or a subclass of this class.",
                "That one misses this change on every path. Give it the attribute beforehand.",
            )
    if notes and notes.is_staged and name not in getattr(owner, "__dict__", (name,)):
        if inspect.getattr_static(owner, name, UNBOUND) is not UNBOUND:
            book.shadows.setdefault(name, []).append(owner)


def _delete_attribute(owner: Any, name: str) -> None:
    if _has_hook(owner, "__delattr__"):
        _callee(owner.__delattr__)(name)
    else:
        mutation_log.will_change(Attribute(owner, name))
        delattr(owner, name)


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
        if isinstance(owner, Operand):
            eager_classes.require_attribute(owner, name)
            if name in _OF_ONE_VARIABLE and container_aliases.is_picked(owner):
                container_aliases.report_identity()
            return getattr(dynamic_shapes.viewed(owner), name)
        stored: Any = next((vars(c)[name] for c in type(owner).__mro__ if name in vars(c)), None)
        if type(stored) is property and stored.fget is not None:
            return _callee(stored.fget)(owner)
        if type(stored) is functools.cached_property and hasattr(owner, "__dict__"):
            is_new = name not in vars(owner)
            caches.note_read(Attribute(owner, name).key, [stored.func, owner], is_new)
            if is_new:
                return vars(owner).setdefault(name, _callee(stored.func)(owner))
        if _is_open(stored, "__get__") and not is_ours(type(stored)):
            if hasattr(stored, "__set__") or name not in getattr(owner, "__dict__", ()):
                return _callee(stored.__get__)(owner, type(owner))
        value = getattr(owner, name)
        if type(value) is Choice and value is stored:
            return value._bound_to(owner)
        if type(value) is Perhaps:
            if stand_ins.is_missing(value) and _is_open(owner, "__getattr__"):
                fallback = functools.partial(_callee(owner.__getattr__), name)
                return branches.choose(value.present, lambda: value.value, fallback)
            return _present(value, AttributeError(f"This object has no attribute {name!r}."))
        stale_reads.note_attribute(owner, name, value)
        return value


def properties(owner: Any) -> Any:
    owner = load(owner)
    if current.trace is None:
        return owner
    if isinstance(owner, Operand):
        if other_classes_of(owner) or isinstance(owner, Variable):
            return _Properties(owner)
        return dynamic_shapes.viewed(owner)
    if isinstance(owner, Composite) and is_ours(type(owner)):
        return dynamic_shapes.viewed_composite(owner)
    if type(owner) is ModuleType:
        is_users = is_users_module(owner)
    else:
        kind = owner if isinstance(owner, type) else type(owner)
        is_users = is_users_class(kind) or kind.__module__ == "argparse"
    return _Properties(owner) if is_users else owner


def attributes(owner: Any) -> Any:
    return owner if current.trace is None else _Attributes(owner)
