"""Staged branches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MappingView, Sequence
from typing import Any, NamedTuple

from headrace._src.control import (
    carried_values,
    changed_copies,
    regions,
    tensor_aliases,
    weak_numbers,
)
from headrace._src.control.carried_values import Subject
from headrace._src.control.deferred_errors import attempt
from headrace._src.control.mixed_values import NumberOrTensor
from headrace._src.control.unset_values import NOTHING, UNBOUND, Absent, Perhaps, Unusable
from headrace._src.core import dtypes, shapes
from headrace._src.core.protocols import StagedTruth
from headrace._src.core.sites import public, user_site
from headrace._src.ir.nodes import Region
from headrace._src.prims.control import If
from headrace._src.pylang import (
    container_aliases,
    dynamic_shapes,
    eager_classes,
    escape_analysis,
    mutation_log,
)
from headrace._src.pylang.ledger import ledger, note_birth
from headrace._src.pylang.mutation_log import Journal, Scope
from headrace._src.pylang.places import Attribute, Cell, Item, Place
from headrace._src.tensor import shaping, staged_strings
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current

Block = Callable[[], Any] | None


def truth(value: Any) -> bool | Tensor:
    """`bool(value)`, as a bool scalar if the value is a tensor in a trace."""
    if type(value) is bool or current.trace is None:
        return bool(value)
    if isinstance(value, dict) and Perhaps in map(type, dict.values(value)):
        return truth(size_of(value))
    if isinstance(value, Mapping | MappingView) and ledger().has_merged:
        from headrace._src.pylang.builtin_calls import OVERLOADS

        if not hasattr(value, "__bool__"):
            return truth(OVERLOADS[len](value))
    if type(value) is str and staged_strings.may_be_empty(value):
        value = convert(value)
    if value is None:
        dynamic_shapes.note_use([value])
    if not isinstance(value, Operand):
        return value._truth() if isinstance(value, StagedTruth) else bool(value)
    tensor = value._as_tensor()
    tensor = cast(tensor, tensor._dtype)
    shape = tensor._type.shape
    if shape is None:
        tensor = shaping.as_shape(tensor, ())
    elif shape:
        size = shapes.static_size(shape)
        ambiguous = "The truth value of a tensor is ambiguous unless it has exactly one element."
        if size not in (1, None):
            raise ValueError(ambiguous)
        check(shaping.product(shaping.dims_of(tensor)) == 1, lambda: ValueError(ambiguous))
        tensor = shaping.reshape(tensor, [])
    if tensor._dtype is dtypes.bool_:
        return tensor
    return tensor != shaping.zeros([], tensor._dtype)


def size_of(mapping: dict[Any, Any]) -> Any:
    """`len` of a dict that has some of its entries only on some paths."""
    flags = [x.present for x in dict.values(mapping) if type(x) is Perhaps and x.absent is UNBOUND]
    return sum((weak_numbers.weaken(flag, "i") for flag in flags), len(mapping) - len(flags))


def decide(value: Any) -> bool | Tensor:
    """Like `truth`, but a Python bool whenever the answer is known already."""
    test = truth(value)
    if isinstance(test, bool) or (known := regions.known(test)) is None:
        return test
    mutation_log.state.decisions += 1
    return bool(known)


def branch(test: Any, then: Block, otherwise: Block, scope: Scope) -> None:
    """Runs one of two blocks, or stages both, and carries whatever they change."""
    test = decide(test)
    if isinstance(test, Tensor):
        _stage(test, (then, otherwise), scope)
    elif block := (then if test else otherwise):
        block()


def choose(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if test else otherwise()`."""
    test = decide(test)
    if not isinstance(test, Tensor):
        return then() if test else otherwise()
    result = Cell.holding(NOTHING)
    blocks = [lambda: result.set(then()), lambda: result.set(otherwise())]
    _stage(test, blocks, Scope([then, otherwise]).carrying(result))
    return usable(result.get())


def usable(value: Any) -> Any:
    if isinstance(value, Unusable):
        raise value.error()
    return value


def subject_of(place: Place) -> Subject:
    return Subject(place.name, user_site(), exact=place.is_result)


def copies_at(place: Place, source: Any, copy: Any) -> container_aliases.Pairs:
    """The objects that carrying a place has copied. A list whose items are carried stays itself."""
    is_whole = isinstance(place, Cell | Item | Attribute)
    if is_whole:
        eager_classes.note(source, copy)
    return container_aliases.pairs_of(source, copy, is_whole)


class _Path:
    """One traced side of a branch."""

    def __init__(self, block: Block, scope: Scope) -> None:
        self.region = Region()
        notes = Journal(scope)
        try:
            with notes, regions.active_trace().inside(self.region):
                self.error = attempt(block) if block else None
                notes.seal()
        finally:
            self.changes = notes.rewind()
        self.assigned = tensor_aliases.assigned_in(self.changes)

    def value_at(self, place: Place) -> Any:
        if self.error is not None:
            return NOTHING
        return self.changes[place.key].new if place.key in self.changes else place.get()

    def encode(self, layout: carried_values.Layout, value: Any) -> list[Tensor]:
        with regions.active_trace().inside(self.region):
            return layout.encode(value)


class _Merge(NamedTuple):
    """How the values that the two paths leave in a place become one."""

    place: Place
    values: list[Any]
    layout: carried_values.Layout
    olders: list[Any]  # On each side, the value if it is from before the branch.
    is_number: list[Any] | None  # On each side, if that is what the paths differ in.


def _plan(place: Place, paths: Sequence[_Path]) -> _Merge:
    values = [path.value_at(place) for path in paths]
    if not any(path.error for path in paths):
        sides = zip(paths, values, reversed(values), strict=True)
        values = [tensor_aliases.as_it_was(own, path.assigned, other) for path, own, other in sides]
    first, second = map(carried_values.leaving, values)
    layout = carried_values.join(first, second, subject_of(place))
    is_whole = isinstance(place, Cell | Item | Attribute)
    is_copied = is_whole and not isinstance(layout, carried_values.Same)
    olders = [
        side.value if is_copied and isinstance(side, carried_values.Same) else None
        for side in (first, second)
    ]
    for side, path in enumerate(paths):

        def layout_with(value: Any, side: int = side) -> carried_values.Layout:
            both = [value, values[1]] if side == 0 else [values[0], value]
            return carried_values.join_all(map(carried_values.leaving, both), subject_of(place))

        if changed_copies.changed_and_copied(values[side], layout, path.changes):
            values[side] = changed_copies.as_left(values[side], layout_with, path.changes)
            layout = layout_with(values[side])
    is_shaped = is_whole and isinstance(layout, carried_values.Slot) and layout.type.shape
    flags = list(map(_is_number, values)) if is_shaped and 0 not in layout.type.shape else []  # type: ignore[attr-defined]
    return _Merge(
        place, values, layout, olders, flags if any(x is not False for x in flags) else None
    )


def _is_number(value: Any) -> Any:
    if type(value) is weak_numbers.WeakNumber:  # In a loop, it is a sum that has no shape yet.
        notes = mutation_log.innermost()
        return not (notes and notes.in_loop)
    return value.is_number if type(value) is NumberOrTensor else bool(weak_numbers.kind_of(value))


def _stage(test: Tensor, blocks: Sequence[Block], scope: Scope) -> None:
    paths = [_Path(block, scope) for block in blocks]
    places = {key: c.place for path in paths if not path.error for key, c in path.changes.items()}
    merges: list[_Merge] = []
    pairs: list[tuple[Tensor, ...]] = []
    for place in places.values():
        merges.append(merge := _plan(place, paths))
        sides = (p.encode(merge.layout, v) for p, v in zip(paths, merge.values, strict=True))
        pairs += zip(*sides, strict=True)
        if merge.is_number:
            pairs.append(tuple(map(convert, merge.is_number)))
    results = [_without_branching(test, *pair) for pair in pairs]
    varied = [pair for pair, result in zip(pairs, results, strict=True) if result is None]
    for side, path in enumerate(paths):
        with regions.active_trace().inside(path.region):
            path.region.results = [value_of(pair[side]) for pair in varied]
    outputs = []
    if varied or any(path.region.ops for path in paths):
        outputs = bind(If, test, then=paths[0].region, otherwise=paths[1].region)
    for output, pair in zip(outputs, varied, strict=True):
        tensor_aliases.may_be(note_birth(output), pair)
    if all(path.error for path in paths):
        raise paths[1].error  # type: ignore[misc]  # Nothing after the branch can run.
    remaining = iter(outputs)
    tensors = iter([next(remaining) if result is None else result for result in results])
    copies: list[list[tuple[Any, Any]]] = [[], []]
    _note_order_of_keys(paths, places)
    for place, values, layout, olders, is_number in merges:
        given = [value for value in values if value is not NOTHING]
        value = tensor_aliases.one_of(layout.decode(tensors), given)
        if is_number:
            value = NumberOrTensor(value._value, value._dtype, next(tensors))
        first, second = (copies_at(place, source, value) for source in values)
        copies[0] += first
        copies[1] += second
        mutation_log.settle(place, _linked(value, test, olders, [*first, *second]))
    container_aliases.crossed(copies, watches=True)


def _note_order_of_keys(paths: Sequence[_Path], places: dict[Any, Place]) -> None:
    """A dict gets its new keys in the order of `places`, which may not be the second path's."""
    order = {key: rank for rank, key in enumerate(places)}
    last: dict[int, int] = {}
    for key, change in paths[1].changes.items():
        if isinstance(change.place, Item) and change.old is UNBOUND and key in order:
            owner = change.place.owner
            if order[key] < last.get(id(owner), 0):
                ledger().unordered[id(owner)] = owner
            last[id(owner)] = order[key]


def _linked(value: Any, test: Tensor, sides: Sequence[Any], pairs: container_aliases.Pairs) -> Any:
    """`value`, which stands for an older container on each side that is not None."""
    sides = [None if isinstance(x, Absent | Tensor | int | float | str) else x for x in sides]

    def apply(change: container_aliases.Change) -> None:
        blocks = [
            None if x is None or not escape_analysis.is_named(x) else (lambda x=x: change(x))
            for x in sides
        ]
        if any(blocks):
            branch(test, blocks[0], blocks[1], Scope(blocks))

    sources = [x for x in sides if x is not None]
    return container_aliases.link(value, sources, test, apply, pairs=pairs) if sources else value


def _without_branching(test: Tensor, a: Tensor, b: Tensor) -> Tensor | None:
    """A result that the condition alone determines, as most flags are."""
    if a._value is b._value and isinstance(carried_values.leaving(a), carried_values.Same):
        return a
    if a._dtype is not dtypes.bool_ or not a._type == b._type == test._type:
        return None
    first = True if a._value is test._value else regions.known(a)
    second = False if b._value is test._value else regions.known(b)
    if first is None or second is None:
        return None
    if bool(first) == bool(second):
        return convert(bool(first))
    return test.__copy__() if first else ~test


@public
def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """Returns `true_fn()` if `pred` holds, and otherwise `false_fn()`."""
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("`tf.cond` needs two functions, `true_fn` and `false_fn`.")
    if current.trace is None:
        return true_fn() if pred else false_fn()
    from headrace._src.pylang.conversion import converted

    return choose(pred, converted(true_fn), converted(false_fn))
