"""Dynamic programs over pairs of sequences. They are called as `prims.filling` describes."""

from __future__ import annotations

import math

from headrace._src.kernel.subset import inline, intrinsic, kernel
from headrace._src.kernel.types import Ptr

_exp = intrinsic(lambda code, x: x.libm("exp"))
_log = intrinsic(lambda code, x: x.libm("log"))


@inline
def _log_sum(a: float, b: float, c: float) -> float:
    top = max(a, max(b, c))
    if top == -math.inf:
        return a + b + c  # Which keeps a NaN.
    return top + _log(_exp(a - top) + _exp(b - top) + _exp(c - top))


@inline
def _class_of(labels: Ptr[int], state: int, blank: int) -> int:
    """The states are the labels, with a blank before, between and after them."""
    return labels[state // 2] if state % 2 == 1 else blank


@inline
def _may_skip_to(labels: Ptr[int], state: int) -> bool:
    """Whether a path may come straight from the label before, without a blank."""
    return state % 2 == 1 and state > 1 and labels[state // 2] != labels[state // 2 - 1]


@kernel
def align_labels(
    losses: Ptr[float],
    shares: Ptr[float],
    lattice: Ptr[float],
    log_odds: Ptr[float],
    all_labels: Ptr[int],
    label_counts: Ptr[int],
    step_counts: Ptr[int],
    batch: int,
    classes: int,
    width: int,
    blank: int,
    early_end: float,
) -> None:
    """CTC's forward and backward passes over `log_odds[time, batch, classes]`.

    `shares` gets the chance that a path takes each class at each time. `lattice` has room for
    `[time + 1, 2 * width + 1]`. `early_end` is the log-weight of a path that omits last labels.
    """
    for example in range(batch):
        labels, steps = all_labels + example * width, step_counts[example]
        states = 2 * label_counts[example] + 1
        for state in range(states):
            lattice[state] = -math.inf if state > 0 else 0.0
        for time in range(steps):
            before, odds = lattice + time * states, log_odds + (time * batch + example) * classes
            for state in range(states):
                moved = before[state - 1] if state > 0 else -math.inf
                skipped = before[state - 2] if _may_skip_to(labels, state) else -math.inf
                arrived = _log_sum(before[state], moved, skipped)
                before[states + state] = arrived + odds[_class_of(labels, state, blank)]
        onward, total = lattice, -math.inf  # The first row is needed no more after this loop.
        for state in range(states):
            ending = 0.0 if state >= states - 2 else early_end
            total = _log_sum(total, lattice[steps * states + state] + ending, -math.inf)
            onward[state] = ending
        losses[example] = -total
        if total == -math.inf:
            continue
        for done in range(steps):
            start = ((steps - 1 - done) * batch + example) * classes
            reached = lattice + (steps - done) * states
            for state in range(states):
                place = start + _class_of(labels, state, blank)
                shares[place] += _exp(reached[state] + onward[state] - total)
                onward[state] += log_odds[place]
            for state in range(states):
                moved = onward[state + 1] if state + 1 < states else -math.inf
                may_skip = state + 2 < states and _may_skip_to(labels, state + 2)
                skipped = onward[state + 2] if may_skip else -math.inf
                onward[state] = _log_sum(onward[state], moved, skipped)


@kernel
def count_edits(
    distances: Ptr[int],
    costs: Ptr[int],
    first: Ptr[int],
    first_splits: Ptr[int],
    second: Ptr[int],
    second_splits: Ptr[int],
    rows: int,
) -> None:
    """Levenshtein's distance for each pair of rows. `costs` is longer than any row of `second`."""
    for row in range(rows):
        theirs = second + second_splits[row]
        length = second_splits[row + 1] - second_splits[row]
        for j in range(length + 1):
            costs[j] = j
        for i in range(first_splits[row], first_splits[row + 1]):
            diagonal = costs[0]
            costs[0] += 1
            for j in range(length):
                replaced = diagonal + int(first[i] != theirs[j])
                diagonal = costs[j + 1]
                costs[j + 1] = min(replaced, min(diagonal, costs[j]) + 1)
        distances[row] = costs[length]
