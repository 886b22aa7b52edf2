"""Staged branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.control import carried_values, regions, tensor_aliases
from headrace._src.control.carried_values import Subject
from headrace._src.control.deferred_errors import attempt
from headrace._src.control.unset_values import NOTHING, Absent, Unusable
from headrace._src.core import dtypes, shapes
from headrace._src.core.protocols import StagedTruth
from headrace._src.core.sites import public, user_site
from headrace._src.ir.nodes import Region
from headrace._src.prims.control import If
from headrace._src.pylang import container_aliases, escape_analysis, mutation_log
from headrace._src.pylang.mutation_log import Journal, Scope
from headrace._src.pylang.places import Attribute, Cell, Item, Place
from headrace._src.tensor import shaping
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


def _stage(test: Tensor, blocks: Sequence[Block], scope: Scope) -> None:
    paths = [_Path(block, scope) for block in blocks]
    places = {key: c.place for path in paths if not path.error for key, c in path.changes.items()}
    plans, olds = [], {}
    pairs: list[tuple[Tensor, Tensor]] = []
    for place in places.values():
        values = [path.value_at(place) for path in paths]
        if not any(path.error for path in paths):
            sides = zip(paths, values, reversed(values), strict=True)
            values = [
                tensor_aliases.as_it_was(own, path.assigned, other) for path, own, other in sides
            ]
        first, second = map(carried_values.leaving, values)
        layout = carried_values.join(first, second, subject_of(place))
        plans.append((place, layout, [value for value in values if value is not NOTHING]))
        is_whole = isinstance(place, Cell | Item | Attribute) and not isinstance(
            layout, carried_values.Same
        )
        olds[place.key] = [
            side.value if is_whole and isinstance(side, carried_values.Same) else None
            for side in (first, second)
        ]
        pairs += zip(
            *(p.encode(layout, v) for p, v in zip(paths, values, strict=True)), strict=True
        )

    results = [_without_branching(test, *pair) for pair in pairs]
    varied = [pair for pair, result in zip(pairs, results, strict=True) if result is None]
    for side, path in enumerate(paths):
        with regions.active_trace().inside(path.region):
            path.region.results = [value_of(pair[side]) for pair in varied]
    outputs = []
    if varied or any(path.region.ops for path in paths):
        outputs = bind(If, test, then=paths[0].region, otherwise=paths[1].region)
    for output, pair in zip(outputs, varied, strict=True):
        tensor_aliases.may_be(output, pair)
    if all(path.error for path in paths):
        raise paths[1].error  # type: ignore[misc]  # Nothing after the branch can run.
    remaining = iter(outputs)
    tensors = iter([next(remaining) if result is None else result for result in results])
    for place, layout, values in plans:
        value = tensor_aliases.one_of(layout.decode(tensors), values)
        mutation_log.settle(place, _linked(value, test, olds[place.key]))


def _linked(value: Any, test: Tensor, sides: Sequence[Any]) -> Any:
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
    return container_aliases.link(value, sources, test, apply) if sources else value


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
