"""Warnings for pipelines that read one reshuffling dataset twice, as if its order were fixed."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.core.sites import warn
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.caching import Cache
from headrace._src.data.stages.counting import Skip, Take
from headrace._src.data.stages.sources import Indirect
from headrace._src.ir.nodes import Value

_FIX = "Pass `reshuffle_each_iteration=False` to that `shuffle`, or shuffle after the {}."
# The kinds of cut made so far in each order: that of a shuffle, or of an earlier cut in one.
_cuts: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


class ReshuffleWarning(UserWarning):
    """Two readings of a dataset get different orders, so rows leak or are mispaired."""


def _orders(stage: Stage, cut: Stage | None = None) -> Iterator[tuple[Any, Any]]:
    """The changing orders behind a stage, each with the last `take` or `skip` since, if any."""
    epochs = getattr(stage, "epochs", None)
    if epochs is not None and epochs.changes:
        yield epochs, cut
    # Only while tracing: a function's results serve later calls, with other datasets.
    if isinstance(stage, Indirect) and isinstance(stage.handle._value, Value):
        yield from ((epochs, cut) for epochs in stage.structure.orders)
    if not isinstance(stage, Cache):
        cut = cut or (stage if isinstance(stage, Take | Skip) else None)
        for source in stage.sources:
            yield from _orders(source, cut)


def with_orders(stage: Stage) -> Structure:
    """An equal structure that tells a function which takes the dataset of its changing orders."""
    orders = tuple(epochs for epochs, _ in _orders(stage))
    if orders == stage.structure.orders:
        return stage.structure
    structure = copy.copy(stage.structure)
    structure.orders = orders
    return structure


def _warn(*lines: str) -> None:
    warn(*lines, kind=ReshuffleWarning)


def note_cut(source: Stage, kind: str) -> None:
    """Warns when a `take` and a `skip` have both been applied to one changing order."""
    is_split = False
    for epochs, cut in _orders(source):
        kinds = _cuts.setdefault(cut or epochs, set())
        is_split |= bool(kinds) and kind not in kinds
        kinds.add(kind)
    if is_split:
        _warn(
            "A dataset that reshuffles is split by `take` and `skip`, so its rows leak.",
            "Each part is cut from a new order on every pass.",
            _FIX.format("split"),
        )


def note_zip(sources: Sequence[Stage]) -> None:
    orders = [{epochs for epochs, _ in _orders(source)} for source in sources]
    if sum(map(len, orders)) > len(set().union(*orders)):
        _warn(
            "A dataset that reshuffles is zipped with itself, so its rows are mispaired.",
            "Each side reads it in an order of its own.",
            _FIX.format("`zip`"),
        )
