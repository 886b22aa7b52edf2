"""An older object that a block has changed, and that also leaves the block as a copy.

By the time that the copy is made the change has been undone, so it is made from a clone instead.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._src.control import carried_values, regions
from headrace._src.control.carried_values import ContainerLayout, Layout, Same
from headrace._src.control.unset_values import Perhaps
from headrace._src.core import trees
from headrace._src.core.protocols import StagedSequence
from headrace._src.ir.nodes import Region
from headrace._src.pylang import container_aliases
from headrace._src.pylang.ledger import note_birth
from headrace._src.pylang.mutation_log import Change, Key
from headrace._src.pylang.places import Box, Cell
from headrace._src.tensor.box import staged


def changed_and_copied(value: Any, layout: Layout, changes: Mapping[Key, Change]) -> set[int]:
    """The ids of the objects in `value` that `layout` copies, and that are among `changes`."""
    owners = {id(c.place.owner) for c in changes.values() if not isinstance(c.place, Cell | Box)}
    if not owners or isinstance(layout, Same | carried_values.Slot | carried_values.Number):
        return set()
    with regions.active_trace().inside(scratch := Region(layout.types())):
        example = layout.decode(map(staged, scratch.parameters))
    copied = []
    for source, copy in container_aliases.pairs_of(value, example):
        is_flat = isinstance(copy, StagedSequence)  # Its rows are all copies.
        copied += [x for x, _ in container_aliases.within(source)] if is_flat else [source]
    return {id(x) for x in copied if not owners.isdisjoint([id(x), id(getattr(x, "__dict__", x))])}


def as_left(value: Any, layout_of: Callable[[Any], Layout], changes: Mapping[Key, Change]) -> Any:
    """`value`, with a clone for each such object."""
    while ids := changed_and_copied(value, layout_of(value), changes):
        with _redone(changes):
            value, before = _cloned(value, ids, ()), value
        if value is before:
            break
    return value


@contextlib.contextmanager
def _redone(changes: Mapping[Key, Change]) -> Iterator[None]:
    held = [c for c in changes.values() if not isinstance(c.place, Cell | Box)]
    olds = [change.place.get() for change in held]
    for change in held:
        change.place.set(change.new)
    try:
        yield
    finally:
        for change, old in zip(reversed(held), reversed(olds), strict=True):
            change.place.set(old)


def _cloned(value: Any, ids: set[int], above: tuple[int, ...]) -> Any:
    if type(value) is Perhaps:
        inner = _cloned(value.value, ids, above)
        return (
            value
            if inner is value.value
            else Perhaps(inner, value.present, value.absent, value.name)
        )
    value = (
        container_aliases.identity(value) if id(container_aliases.identity(value)) in ids else value
    )
    is_opened = not isinstance(value, trees.Composite) or id(value) in ids
    if len(above) >= container_aliases.DEEPEST:  # From here on, only towards those objects.
        inside = (id(x) for x, _ in container_aliases.within(value))
        is_opened = is_opened and id(value) not in above and not ids.isdisjoint(inside)
    layout = carried_values.opened(value) if is_opened else None
    if isinstance(layout, ContainerLayout):
        parts = [child.decode(iter(())) for child in layout.children]
        clones = [_cloned(part, ids, (*above, id(value))) for part in parts]
        if id(value) not in ids and all(a is b for a, b in zip(parts, clones, strict=True)):
            return value
        clone = ContainerLayout(layout.kind, layout.static, (*map(Same, clones),)).decode(iter(()))
    elif id(value) in ids and isinstance(value, list | StagedSequence):
        clone = (value[-1] if isinstance(value, list) else value)._snapshot()
    else:
        return value
    container_aliases.crossed([[(value, note_birth(clone))]])
    return clone
