"""Nested targets, sources and arguments, in TensorFlow's order: a dict's by sorted key."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from headrace._src.autodiff.steps import has_cotangent
from headrace._src.core import trees
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert


def replace_leaves(structure: Any, replace: Callable[[Any], Any]) -> Any:
    """Tensors, Variables and IndexedSlices are leaves, as are the floats of other composites."""
    if isinstance(structure, trees.Composite) and not isinstance(structure, Operand):
        return _with_floats_replaced(structure, replace)
    level = trees.split(structure, composites=False)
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


def _with_floats_replaced(composite: Any, replace: Callable[[Any], Any]) -> Any:
    """A ragged tensor's gradient has its rows' lengths, and is None if its values' is."""
    parts, tree = trees.flatten(composite)
    for place, part in enumerate(parts):
        if isinstance(part, Tensor) and has_cotangent(part.dtype):
            found = replace(part)
            if found is None:
                return None
            parts[place] = convert(found)
    return tree.build(parts)


def leaves_of(structure: Any) -> list[Any]:
    leaves: list[Any] = []

    def collect(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    replace_leaves(structure, collect)
    return leaves


def with_leaves(structure: Any, leaves: Iterable[Any]) -> Any:
    """Gradients in the structure of their sources. A composite with no floats has none."""
    remaining = iter(leaves)
    found = replace_leaves(structure, lambda _: next(remaining))
    return trees.map_leaves(lambda x: x if x is None or leaves_of(x) else None, found, False)
