"""CTC's beam search over prefixes of labels: a host call."""

from __future__ import annotations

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
        totals = np.logaddexp(in_blank, in_label)
        last = np.array([prefix[-1] if prefix else labels for prefix in prefixes])
        is_repeat = last[:, None] == np.arange(labels)
        longer = np.where(is_repeat, in_blank[:, None], totals[:, None]) + odds[:labels]
        in_blank, in_label = totals + odds[labels], in_label + odds[last]
        is_new = np.ones(longer.shape, bool)
        numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        for number, prefix in enumerate(prefixes):
            if prefix and (parent := numbers.get(prefix[:-1])) is not None:
                in_label[number] = np.logaddexp(in_label[number], longer[parent, prefix[-1]])
                is_new[parent, prefix[-1]] = False
        parents, added = np.nonzero(is_new & (longer > -np.inf))
        in_blank = np.append(in_blank, np.full(len(added), -np.inf))
        in_label = np.append(in_label, longer[parents, added])
        best = np.argsort(-np.logaddexp(in_blank, in_label), kind="stable")[:width]
        old = len(prefixes)
        prefixes = [
            prefixes[n] if n < old else (*prefixes[parents[n - old]], int(added[n - old]))
            for n in best.tolist()
        ]
        in_blank, in_label = in_blank[best], in_label[best]
    return prefixes, np.logaddexp(in_blank, in_label)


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
