"""Keeps item assignment honest where a branch or loop hides which Tensor a name refers to.

After `y = a if test else b`, eager `y[0] = 1` would change `a` or `b`. Staged, `y` is a third
Tensor, so the assignment spoils the other two: using either one afterwards is refused.
Likewise `a[0] = 1` spoils `y`.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._src.control.regions import active_trace
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import Site, explained
from headrace._src.ir.nodes import Region, Value
from headrace._src.pylang.places import Box
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace

_Origins = dict[int, tuple[Tensor, list[Tensor]]]
_ORIGINS: weakref.WeakKeyDictionary[Trace, _Origins] = weakref.WeakKeyDictionary()


def refusal(site: Site) -> str:
    return explained(
        "An item is assigned in a tensor that has another name, depending on a branch or loop.",
        "Compiled code cannot follow which names share it. Assign to a copy, made by",
        "`x = tf.identity(x)`, or write `x = tf.tensor_scatter_nd_update(x, ...)`.",
        site=site,
    )


def may_be(result: Tensor, sources: Iterable[Tensor]) -> None:
    """Notes that eagerly `result` would be one of `sources` itself."""
    _ORIGINS.setdefault(active_trace(), {})[id(result)] = result, list(sources)


def with_origins(box: Tensor) -> list[Tensor]:
    """`box`, and the tensors that eagerly it might be."""
    origins, found = _ORIGINS.get(active_trace(), {}), {id(box): box}
    pending = [box]
    while pending:
        sources = origins.get(id(pending.pop()), (None, []))[1]
        pending += [x for x in sources if id(x) not in found]
        found.update((id(x), x) for x in sources)
    return list(found.values())


def one_of(result: Any, values: Sequence[Any]) -> Any:
    """`result`, or a stand-in if it is but one of the boxes that the paths left one value in."""
    if type(result) is not Tensor or len({x is result for x in values}) < 2:
        return result
    stand_in = result.__copy__()
    vars(stand_in).update(vars(result))
    may_be(stand_in, [x for x in values if isinstance(x, Tensor)])
    return stand_in


def spoil_origins(box: Tensor, site: Site) -> None:
    """Before `box` is assigned an item: spoils the tensors that eagerly might be the same one."""
    origins = _ORIGINS.get(active_trace(), {})
    _, sources = origins.pop(id(box), (None, []))
    heirs = [key for key, (_, among) in origins.items() if any(x is box for x in among)]
    for heir in [origins.pop(key)[0] for key in heirs]:
        _spoil_heirs(heir, origins, site)
    for source in sources:
        spoil(source, site)


def _spoil_heirs(box: Tensor, origins: _Origins, site: Site) -> None:
    """Spoils `box` and what might be it, but not the other tensors that it might be."""
    _make_unusable(box, site)
    for key, (heir, among) in list(origins.items()):
        if key in origins and any(x is box for x in among):
            del origins[key]
            _spoil_heirs(heir, origins, site)


def spoil(box: Tensor, site: Site) -> None:
    spoil_origins(box, site)
    if not isinstance(box._value, Value) and not active_trace().is_literal(box._value):
        raise StagingError(refusal(site))  # It outlives the trace.
    _make_unusable(box, site)


def _make_unusable(box: Tensor, site: Site) -> None:
    nowhere = Region([box._type])
    nowhere.refusal = refusal(site)  # type: ignore[attr-defined]
    box._value = nowhere.parameters[0]


def assigned_in(changes: Mapping[Any, Any]) -> dict[int, Tensor]:
    """What a rewound block had left in the tensors that it assigned items in, by their `id`."""
    return {id(c.place.owner): c.new for c in changes.values() if isinstance(c.place, Box)}


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in trees.flatten(value, composites=False)[0] if isinstance(leaf, Tensor)]


def as_it_was(value: Any, contents: Mapping[int, Tensor], unless_in: Any = None) -> Any:
    """`value`, with a stand-in for each tensor that no longer holds its `contents`.

    A tensor that `unless_in` has at the same place stays: it is not carried under this name.
    """
    if not contents:
        return value
    leaves, tree = trees.flatten(value, composites=False)
    others, other_tree = trees.flatten(unless_in, composites=False)
    found = list(leaves)
    for place, leaf in enumerate(leaves):
        held = contents.get(id(leaf))
        is_shared = other_tree == tree and others[place] is leaf
        if held is not None and held._value is not leaf._value and not is_shared:
            found[place] = held.__copy__()
            may_be(found[place], [leaf])
    return value if all(a is b for a, b in zip(found, leaves, strict=True)) else tree.build(found)
