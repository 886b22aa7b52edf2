"""What Python's builtins mean while tracing. Each falls back to the builtin on Python values."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from headrace._src.control import branches, weak_numbers
from headrace._src.control.deferred_errors import Caught
from headrace._src.control.mixed_values import Text
from headrace._src.control.picked_objects import Choice
from headrace._src.control.unset_values import Perhaps
from headrace._src.core import trees
from headrace._src.core.protocols import StagedIterator, StagedLength
from headrace._src.pylang import (
    consuming_builtins,
    container_aliases,
    default_keys,
    eager_classes,
    iteration,
    mutation_log,
    staged_iterators,
    stand_ins,
)
from headrace._src.pylang.comprehensions import (
    Beside,
    Clause,
    Generator,
    is_lazy,
    must_be_listed,
    to_list,
)
from headrace._src.pylang.conversion import converted, hook
from headrace._src.pylang.generators import InvertedGenerator
from headrace._src.pylang.item_access import attributes, is_dynamic, peek, properties
from headrace._src.pylang.ledger import INERT, ledger, other_classes_of
from headrace._src.pylang.number_calls import OVERLOADS, overloads
from headrace._src.pylang.places import Attribute
from headrace._src.pylang.python_lists import StagedList, forwarded
from headrace._src.pylang.unconverted_calls import file_change, note_iterators
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


def involves_tensors(value: Any) -> bool:
    if isinstance(value, list | tuple | type({}.values())):
        if INERT.issuperset(map(type, value)):
            return False
        leaves = trees.flatten(list(value), False)[0]
        return any(isinstance(leaf, Operand | Perhaps | Choice | StagedList) for leaf in leaves)
    return is_lazy(value)


def _stream(value: Any) -> Any:
    """A generator expression may skip items, so it cannot be stepped beside another stream."""
    value = iteration.iterable_of(value)
    return to_list(value) if isinstance(value, Generator) and must_be_listed(value) else value


def _folding(builtin: Any, fold: Callable[..., Any]) -> None:
    def overload(items: Any, /, *args: Any, **kwargs: Any) -> Any:
        items = iteration.iterable_of(items)
        if not involves_tensors(items):
            return builtin(items, *args, **kwargs)
        return converted(fold)(items, *args, **kwargs)

    OVERLOADS[builtin] = overload


_folding(sum, consuming_builtins.total)
_folding(any, consuming_builtins.any_of)
_folding(all, consuming_builtins.all_of)


def _extreme(builtin: Any, *args: Any, **options: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    key = options.get("key")
    if not args or not (key or involves_tensors(items)) or options.keys() - {"key", "default"}:
        stand_ins.require_plain([items])
        return builtin(*args, **options)
    default = options.get("default", consuming_builtins.MISSING)
    return converted(consuming_builtins.extreme)(items, key, default, builtin.__name__)


OVERLOADS[min] = functools.partial(_extreme, min)
OVERLOADS[max] = functools.partial(_extreme, max)


@overloads(functools.reduce)
def _reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    if not is_lazy(items):
        return functools.reduce(converted(function), items, *initial)
    return converted(consuming_builtins.reduce)(function, items, *initial)


def contains(item: Any, container: Any) -> Any:
    """`item in container`."""
    if isinstance(container, str | Text):
        for value in (item, container):
            stand_ins.refuse_text(value)
    item = stand_ins.as_text(item)
    if isinstance(container, set | frozenset | dict):
        if type(item) in (weak_numbers.WeakNumber, Text, Choice):
            stand_ins.require_keys(container, in_order=False)
            container = list(container)
    elif isinstance(container, list | tuple) and type(item).__eq__ is object.__eq__:
        container_aliases.require_own_identity(item, among=container)
    if isinstance(container, set | frozenset | dict):
        stand_ins.key(item)
    if not isinstance(container, dict):
        stand_ins.require_keys(container, in_order=False)
    note_iterators([container])
    searches = isinstance(container, list | tuple | range) and isinstance(item, Operand | Choice)
    if searches or involves_tensors(container):
        if isinstance(container, range):
            container = staged_iterators.stream_of(container)
        return converted(consuming_builtins.contains)(container, item)
    return item in container


@overloads(len)
def _len(value: Any, /) -> Any:
    stand_ins.refuse_text(value)
    value = stand_ins.unwrapped_dict(value, "__len__")
    if not isinstance(value, dict):
        stand_ins.require_keys(value, in_order=False)
    if isinstance(value, dict) and current.trace is not None and ledger().has_merged:
        default_keys.require_made(value)
        return branches.size_of(value)
    if type(method := getattr(type(value), "__len__", None)) is FunctionType:
        if is_users_class(type(value)):
            return hook(method)(value)
    shape = value._type.shape if isinstance(value, Operand) else ()
    if shape is None or shape[:1] == (None,):
        return weak_numbers.weaken(staged_iterators.row_count(convert(value)))
    if isinstance(value, staged_iterators.Counted):
        return value.count
    if not isinstance(value, StagedLength):
        return len(value)
    length = shaping.to_dim(value._staged_len())
    return weak_numbers.weaken(length) if isinstance(length, Tensor) else length


@overloads(range)
def _range(*bounds: Any) -> Any:
    return staged_iterators.python_range(*bounds) if is_dynamic(bounds) else range(*bounds)


@overloads(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    iterable = iteration.iterable_of(iterable)
    if isinstance(iterable, Generator):
        places = staged_iterators.counter(start)
        return Generator(Clause(iterable, lambda item: [lambda: (places.take(), item)]))
    if staged_iterators.is_staged(iterable):
        return staged_iterators.Zipped(
            [staged_iterators.counter(start), staged_iterators.stream_of(iterable)]
        )
    if is_dynamic(start):
        return (
            (weak_numbers.weaken(convert(start)) + place, item)
            for place, item in enumerate(iterable)
        )
    return enumerate(iteration.while_plain(iterable), start)


@overloads(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    parts = [iteration.iterable_of(iterable) for iterable in iterables]
    for place, part in enumerate(parts):
        if isinstance(part, Generator) and part._is_staged and len(parts) > 1 and not strict:
            others = [staged_iterators.stream_of(_stream(x)) for x in parts if x is not part]
            return Generator(Beside(part, staged_iterators.Zipped(others), place))
    parts = [_stream(part) for part in parts]
    parts = [
        staged_iterators.stream_of(part) if staged_iterators.is_staged(part) else part
        for part in parts
    ]
    staged = [part for part in parts if isinstance(part, staged_iterators.Stream)]
    # Python's own items may be anything, so beside them a tensor's rows are unrolled.
    has_objects = any(not isinstance(part, staged_iterators.Stream | range) for part in parts)
    if not staged or (has_objects and all(part.length is not None for part in staged)):
        return zip(*map(iteration.while_plain, parts), strict=strict)
    return staged_iterators.Zipped([staged_iterators.stream_of(part) for part in parts], strict)


def _call(function: Any, *items: Any) -> Any:
    return hook(function)(*map(peek, items))


@overloads(map)
def _map(function: Any, *iterables: Any) -> Any:
    function = functools.partial(_call, function)
    if not any(map(is_lazy, iterables)):
        return map(function, *map(iteration.while_plain, iterables))
    if len(iterables) == 1:
        return Generator(Clause(iterables[0], lambda item: [lambda: function(item)]))
    return Generator(Clause(_zip(*iterables), lambda items: [lambda: function(*items)]))


@overloads(filter)
def _filter(function: Any, iterable: Any, /) -> Any:
    test = converted(function or bool)
    return Generator(Clause(iterable, lambda item: [lambda: test(item), lambda: item]))


@overloads(reversed)
def _reversed(sequence: Any, /) -> Any:
    if isinstance(sequence, Operand | StagedList | staged_iterators.Counted):
        return staged_iterators.stream_of(sequence).reversed()  # type: ignore[attr-defined]
    return reversed(sequence)


@overloads(iter)
def _iter(source: Any, /, *sentinel: Any) -> Any:
    is_sequence = isinstance(source, Operand | StagedList) and not sentinel
    if is_sequence:
        return staged_iterators.stream_of(source)
    return iter(iteration.while_plain(source), *sentinel)


@overloads(next)
def _next(iterator: Any, /, *default: Any) -> Any:
    if isinstance(iterator, staged_iterators.Stream) and iterator.length is not None:
        return next(iterator, *default)
    if isinstance(iterator, StagedIterator):
        if not default:
            if current.trace is not None:
                ledger().pulls.pop(id(iterator), None)  # Converted loops see to their own end.
            return next(iterator)
        has_value, element = iterator._pull()
        return branches.choose(has_value, lambda: element, lambda: default[0])
    if is_lazy(iterator) and not isinstance(iterator, InvertedGenerator):
        return converted(consuming_builtins.first)(iterator, *default)
    if is_users_class(type(iterator)) and not default and hasattr(iterator, "__next__"):
        return hook(iterator.__next__)()
    iteration.note_python_iterator(iterator)
    return mutation_log.once(id(iterator), lambda: (iterator, next(iterator, *default)))[1]


@overloads(list)
def _list(*iterable: Any) -> Any:
    return to_list(*iterable) if iterable and is_lazy(iterable[0]) else list(*iterable)


@overloads(tuple)
def _tuple(*iterable: Any) -> Any:
    found = _list(*iterable) if iterable and is_lazy(iterable[0]) else tuple(*iterable)
    return found if isinstance(found, StagedList) else tuple(found)


def _are_settled_by_names(ranks: list[Any]) -> bool:
    """Whether they start with distinct Python values, as the items of a dict do."""
    if not all(type(rank) is tuple and rank and type(rank[0]) in (str, int) for rank in ranks):
        return False
    return len({rank[0] for rank in ranks}) == len(ranks)


@overloads(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = to_list(iterable) if is_lazy(iterable) else list(iterable)
    if isinstance(items, list):
        ranks = items if key is None else [_call(key, item) for item in items]
        if _are_settled_by_names(ranks):
            ranks = [rank[0] for rank in ranks]
        stand_ins.require_plain(ranks)
        if not any(map(is_dynamic, ranks)):
            order = sorted(range(len(items)), key=ranks.__getitem__, reverse=reverse)
            return [items[place] for place in order]
    result = StagedList.of(items) if isinstance(items, list) else items
    result.sort(key=key, reverse=reverse)
    return [result[place] for place in range(len(items))] if isinstance(items, list) else result


def unzip(function: Any, rows: Any, **options: Any) -> Any:
    """`zip(*rows)`, unless `zip` has been given another meaning."""
    if getattr(function, "__wrapped__", None) is not _zip or not isinstance(
        rows, StagedList | Generator
    ):
        return function(*rows, **options)
    rows = to_list(rows)
    if isinstance(rows, list):
        return function(*rows, **options)
    element = rows._layout().element
    width = len(getattr(element, "children", ())) or len(rows[0])
    return iter([_list(_map(operator.itemgetter(column), rows)) for column in range(width)])


@overloads(itertools.islice)
def _islice(iterable: Any, /, *bounds: Any) -> Any:
    if not must_be_listed(iterable):
        return itertools.islice(iterable, *bounds)
    span = slice(*bounds)
    start, step = span.start or 0, span.step or 1
    places = (
        staged_iterators.counter(0)
        if span.stop is None
        else staged_iterators.python_range(span.stop)
    )
    pairs = _zip(places, iterable)

    def steps(pair: Any) -> list[Any]:
        wanted = [lambda: pair[0] >= start, lambda: (pair[0] - start) % step == 0]
        return [*(wanted if len(bounds) > 1 else ()), lambda: pair[1]]

    return Generator(Clause(pairs, steps))


@overloads(itertools.chain)
def _chain(*iterables: Any) -> Any:
    if not any(map(is_lazy, iterables)):
        return itertools.chain(*iterables)
    return Generator(Clause(iterables, lambda part: [lambda: Clause(part, lambda x: [lambda: x])]))


def _str(*args: Any, **kwargs: Any) -> Any:
    if args and isinstance(args[0], Caught):
        return args[0].message
    return str(*(stand_ins.shown(x, has_format=False) for x in args[:1]), *args[1:], **kwargs)


def _repr(value: Any, /) -> str:
    return repr(stand_ins.shown(value, has_format=False))


def _type(value: Any, /, *rest: Any, **options: Any) -> Any:
    if rest:
        return type(value, *rest, **options)
    if other_classes_of(value):
        eager_classes.report(value)
    return type(eager_classes.example_of(value))


def _id(value: Any, /) -> int:
    container_aliases.require_own_identity(value)
    is_variable = isinstance(value, Variable)
    return id(value._original() if is_variable else container_aliases.identity(value))


def _getattr(owner: Any, name: str, /, *default: Any) -> Any:
    stand_ins.refuse_text(name)
    if default and stand_ins.is_missing(stored := Attribute(owner, name).get()):
        return branches.choose(stored.present, lambda: stored.value, lambda: default[0])
    return peek(getattr(properties(owner), name, *default))


def _hasattr(owner: Any, name: str, /) -> Any:
    stand_ins.refuse_text(name)
    if stand_ins.is_missing(stored := Attribute(owner, name).get()):
        return weak_numbers.weaken(stored.present)
    return hasattr(eager_classes.example_of(owner), name) or (
        type(owner) is weak_numbers.WeakNumber and hasattr(owner, name)
    )


def _handled_error(ask: Callable[[], Any]) -> Any:
    notes = mutation_log.innermost()
    if notes and notes.is_staged and sys.exception() is None:
        ledger().tell(
            "Python sees no exception here, though a staged `except` may be handling one.",
            "Write `except ... as error`, and use `isinstance` or `str` on that.",
        )
    return ask()


for _ask in (sys.exc_info, sys.exception):
    OVERLOADS[_ask] = functools.partial(_handled_error, _ask)


@overloads(print)
def _print(*args: Any, **kwargs: Any) -> None:
    if kwargs.get("file") not in (None, sys.stdout, sys.stderr) and current.trace is not None:
        mutation_log.will_change(file_change())
    mutation_log.once(print, lambda: print(*args, **kwargs))


@overloads(setattr)
def _setattr(owner: Any, name: str, value: Any, /) -> None:
    setattr(attributes(owner), stand_ins.key(name), value)


@overloads(delattr)
def _delattr(owner: Any, name: str, /) -> None:
    delattr(attributes(owner), name)


def _consuming(overload: Callable[..., Any]) -> Callable[..., Any]:
    """An overload that may go through its arguments, as one that accounts for that."""

    @functools.wraps(overload)
    def consume(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(forwarded, args))
        if current.trace is not None:
            note_iterators(args)
            for value in args[:2]:
                stand_ins.refuse_text(value)
            for value in args:
                stand_ins.require_keys(value, in_order=overload is not _sorted)
        return overload(*args, **kwargs)

    return consume


for _builtin, _overload in OVERLOADS.items():
    if _builtin not in (len, bool, next, print, setattr, delattr):
        OVERLOADS[_builtin] = _consuming(_overload)
_INSPECTING: dict[Any, Callable[..., Any]] = {
    **{isinstance: stand_ins.is_instance, type: _type, id: _id, callable: callable},
    **{str: _str, repr: _repr, getattr: _getattr, hasattr: _hasattr},
}
for _builtin, _overload in _INSPECTING.items():
    OVERLOADS[_builtin] = stand_ins.on_each_path(_overload)


@overloads(dir)
def _dir(*owner: Any) -> list[str]:
    if not owner:
        return sorted(sys._getframe(1).f_locals)
    stand_ins.require_keys(getattr(owner[0], "__dict__", None), in_order=False)
    return dir(*owner)
