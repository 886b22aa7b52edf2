"""Keeps item assignment honest where a branch or loop hides which Tensor a name refers to.

After `y = a if test else b`, eager `y[0] = 1` would change `a` or `b`. Staged, `y` is a third
Tensor, so the assignment spoils the other two: using either one afterwards is refused.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from headrace.core.errors import StagingError
from headrace.core.sites import Site, explained
from headrace.ir.nodes import Region, Value
from headrace.staging.regions import active_trace
from headrace.tensor.box import Tensor
from headrace.tensor.trace import Trace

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


def spoil_origins(box: Tensor, site: Site) -> None:
    _, sources = _ORIGINS.get(active_trace(), {}).pop(id(box), (None, []))
    for source in sources:
        spoil(source, site)


def spoil(box: Tensor, site: Site) -> None:
    spoil_origins(box, site)
    if not isinstance(box._value, Value) and not active_trace().is_literal(box._value):
        raise StagingError(refusal(site))  # It outlives the trace.
    nowhere = Region([box._type])
    nowhere.refusal = refusal(site)  # type: ignore[attr-defined]
    box._value = nowhere.parameters[0]
