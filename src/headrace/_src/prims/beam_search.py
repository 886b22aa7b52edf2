"""CTC's beam search over prefixes of labels: a host call."""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType

Prefix = tuple[int, ...]


def _search(log_odds: np.ndarray, width: int) -> tuple[list[Prefix], np.ndarray]:
    """The likeliest prefixes, best first, and their log-probabilities. The last class is blank."""
    labels = log_odds.shape[1] - 1
    prefixes: list[Prefix] = [()]
    # Of the paths that spell each prefix: those that end in a blank, and those that do not.
    in_blank, in_label = np.zeros(1), np.full(1, -np.inf)
    for odds in log_odds:
        before = np.logaddexp(in_blank, in_label)
        last = np.array([prefix[-1] if prefix else labels for prefix in prefixes])
        is_repeat = last[:, None] == np.arange(labels)
        longer = np.where(is_repeat, in_blank[:, None], before[:, None]) + odds[:labels]
        in_blank, in_label = before + odds[labels], in_label + odds[last]
        numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        children: list[list[int]] = [[] for _ in prefixes]
        for number, prefix in enumerate(prefixes):
            if prefix and (parent := numbers.get(prefix[:-1])) is not None:
                in_label[number] = np.logaddexp(in_label[number], longer[parent, prefix[-1]])
                children[parent].append(prefix[-1])
        totals = np.logaddexp(in_blank, in_label)
        beam = _extended(prefixes, before, totals, longer, children, width)
        prefixes = [prefix for _, prefix in beam]
        parts = [
            (in_blank[numbers[x]], in_label[numbers[x]]) if x in numbers else (-np.inf, total)
            for total, x in beam
        ]
        in_blank, in_label = np.array(parts).T
    return prefixes, np.logaddexp(in_blank, in_label)


def _extended(
    prefixes: list[Prefix],
    before: np.ndarray,
    totals: np.ndarray,
    longer: np.ndarray,
    children: list[list[int]],
    width: int,
) -> list[tuple[float, Prefix]]:
    """The next beam, best first. `children` has the labels that lead from a prefix to another.

    Prefixes are extended in turn, and each better one pushes out the worst. For TensorFlow's
    results, one that is already out when its parent comes to it is not extended itself.
    """
    beam = sorted(zip(totals.tolist(), prefixes, strict=True))
    pushed_out: set[Prefix] = set()
    barred: set[Prefix] = set()

    def bar() -> float:
        return beam[0][0] if len(beam) == width else -np.inf

    for prefix, total, row, known in zip(prefixes, before, longer, children, strict=True):
        if prefix in barred or total <= bar():
            continue
        for label in sorted({*np.flatnonzero(row > bar()).tolist(), *known}):
            child = (*prefix, label)
            if label in known:
                if child in pushed_out:
                    barred.add(child)
            elif row[label] > bar():
                heapq.heappush(beam, (row[label], child))
                if len(beam) > width:
                    pushed_out.add(heapq.heappop(beam)[1])
    return sorted(beam, key=lambda entry: -entry[0])


@primitive
class BeamSearch(Primitive):
    """Gives labels `[paths, batch, time]`, padded with -1, and scores `[batch, paths]`."""

    effects = Effect.RAISES
    multiple_results = True

    def result_type(
        self, log_odds: TensorType, lengths: TensorType, *, width: int, paths: int
    ) -> Any:
        time, batch, _ = log_odds.dims
        return TensorType(dtypes.int64, (paths, batch, time)), log_odds.with_shape([batch, paths])

    def evaluate(self, xp: Any, log_odds: Any, lengths: Any, *, width: int, paths: int) -> Any:
        time, batch, _ = log_odds.shape
        labels, scores = np.full((paths, batch, time), -1, np.int64), np.zeros((batch, paths))
        for example, length in enumerate(lengths):
            prefixes, totals = _search(log_odds[:length, example], width)
            if len(prefixes) < paths:
                raise InvalidArgumentError(
                    f"`top_paths` is {paths}, and example {example} has only {len(prefixes)}."
                )
            scores[example] = totals[:paths]
            for path, prefix in enumerate(prefixes[:paths]):
                labels[path, example, : len(prefix)] = prefix
        return labels, scores.astype(log_odds.dtype)
