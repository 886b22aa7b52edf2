"""Nested targets, sources and arguments, in TensorFlow's order: a dict's by sorted key."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from headrace.core import trees
from headrace.tensor.box import Operand


def replace_leaves(structure: Any, replace: Callable[[Any], Any]) -> Any:
    """Tensors, Variables and IndexedSlices are leaves. Other composites are opened."""
    level = None if isinstance(structure, Operand) else trees.split(structure)
    if level is None:
        return replace(structure)
    children = list(level[1])
    order: Iterable[int] = range(len(children))
    if isinstance(structure, dict):
        keys = list(structure)
        try:
            order = sorted(order, key=keys.__getitem__)
        except TypeError:
            pass  # Keys that have no order stay in the dict's own.
    for place in order:
        children[place] = replace_leaves(children[place], replace)
    return trees.join(type(structure), level[0], children)


def leaves_of(structure: Any) -> list[Any]:
    leaves: list[Any] = []

    def collect(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    replace_leaves(structure, collect)
    return leaves


def with_leaves(structure: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    return replace_leaves(structure, lambda _: next(remaining))
