"""`einsum`, as a chain of matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import re
from typing import NamedTuple

from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.linear.products import contract, require_same_dim
from headrace._src.prims.indexing import Gather
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert_alike

# A letter, or for an axis under an ellipsis its distance from the ellipsis's end.
Label = str | int
Labels = tuple[Label, ...]

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_GUESSED_DIM = 32


class _Term(NamedTuple):
    tensor: Tensor
    labels: Labels

    def axes(self, labels: list[Label] | Labels) -> list[int]:
        return [self.labels.index(label) for label in labels]


def _split(subscripts: str, equation: str) -> tuple[str, bool, str]:
    match = _SUBSCRIPTS.fullmatch(subscripts)
    if match is None:
        raise ShapeError(f"Cannot parse {subscripts!r} in the equation {equation!r}.")
    return match[1], match[2] is not None, match[3]


@functools.lru_cache(maxsize=1024)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each input's axes, and of the output's."""
    left, arrow, right = "".join(equation.split()).partition("->")
    if left.count(",") + 1 != len(ranks):
        raise ShapeError(f"The equation {equation!r} does not have {len(ranks)} inputs.")
    inputs: list[Labels] = []
    widest = 0
    for subscripts, rank in zip(left.split(","), ranks, strict=True):
        head, has_ellipsis, tail = _split(subscripts, equation)
        unnamed = rank - len(head + tail)
        if unnamed < 0 or (unnamed and not has_ellipsis):
            raise ShapeError(f"{subscripts!r} in {equation!r} does not fit rank {rank}.")
        inputs.append((*head, *range(-unnamed, 0), *tail))
        widest = max(widest, unnamed)
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    head, has_ellipsis, tail = _split(right, equation)
    if widest and not has_ellipsis:
        raise ShapeError(f"The output of {equation!r} needs an ellipsis for the unnamed axes.")
    if any(letter not in left for letter in head + tail):
        raise ShapeError(f"The output of {equation!r} has a label that no input has.")
    if len(set(head + tail)) < len(head + tail):
        raise ShapeError(f"The output of {equation!r} repeats a label.")
    return tuple(inputs), (*head, *range(-widest, 0), *tail)


def _check_dims(terms: list[_Term]) -> None:
    """Only the axes under an ellipsis broadcast."""
    seen: dict[Label, shaping.Dim] = {}
    for tensor, labels in terms:
        for label, dim in zip(labels, shaping.dims_of(tensor), strict=True):
            if isinstance(label, str) and label in seen:
                dim = require_same_dim(seen[label], dim, f"The dimensions of {label!r} differ")
            seen[label] = dim


def _take_diagonals(term: _Term) -> _Term:
    for label in dict.fromkeys(term.labels):
        repeats = [axis for axis, other in enumerate(term.labels) if other == label]
        if len(repeats) > 1:
            rest = [axis for axis in range(len(term.labels)) if axis not in repeats]
            moved = shaping.transpose(term.tensor, [*repeats, *rest])
            places = [shaping.iota(shaping.dims_of(moved)[0])] * len(repeats)
            labels = (label, *(term.labels[axis] for axis in rest))
            term = _Term(bind(Gather, moved, *places, axis=0), labels)
    return term


def _sum_unneeded(term: _Term, needed: set[Label]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    kept = tuple(label for label in term.labels if label in needed)
    return _Term(bind(Reduce, term.tensor, axes=axes, kind="sum"), kept)


def _aligned(term: _Term, labels: Labels) -> Tensor:
    """The tensor with its axes in the order of `labels`, and size 1 for those that it lacks."""
    dims = dict(zip(term.labels, shaping.dims_of(term.tensor), strict=True))
    ordered = shaping.transpose(term.tensor, term.axes([x for x in labels if x in dims]))
    if len(dims) == len(labels):
        return ordered
    return shaping.reshape(ordered, [dims.get(label, 1) for label in labels])


def _multiply(a: _Term, b: _Term, needed: set[Label]) -> _Term:
    a, b = _sum_unneeded(a, needed | set(b.labels)), _sum_unneeded(b, needed | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    free = [label for label in (*a.labels, *b.labels) if label not in shared]
    if summed and free:
        pairs = (a.axes(summed), b.axes(summed)), (a.axes(batch), b.axes(batch))
        return _Term(contract(a.tensor, b.tensor, *pairs), (*batch, *free))
    # Outer and dot products fuse with their neighbours, which a matrix product would not.
    labels = tuple(dict.fromkeys((*a.labels, *b.labels)))
    return _sum_unneeded(_Term(_aligned(a, labels) * _aligned(b, labels), labels), needed)


def _needed_after(terms: list[_Term], pair: tuple[int, int], output: Labels) -> set[Label]:
    return set(output).union(*(t.labels for place, t in enumerate(terms) if place not in pair))


def _cheapest_pair(terms: list[_Term], output: Labels) -> tuple[int, int]:
    """The two terms whose product is smallest."""

    def size(pair: tuple[int, int]) -> int:
        dims = {
            label: _GUESSED_DIM if dim is None else dim
            for place in pair
            for label, dim in zip(terms[place].labels, terms[place].tensor._type.dims, strict=True)
        }
        return math.prod(dims.get(label, 1) for label in _needed_after(terms, pair, output))

    return min(itertools.combinations(range(len(terms)), 2), key=size)


@public
@compiled_when_hot
def einsum(
    equation: str, *inputs: TensorLike, optimize: str = "greedy", name: str | None = None
) -> Tensor:
    """Sums products of tensors as `equation` says: `"ij,jk->ik"` is a matrix product.

    Many inputs are multiplied in pairs, smallest product first, whatever `optimize` says.
    """
    if not inputs:
        raise ValueError("`einsum` needs at least one input.")
    tensors = convert_alike(*inputs)
    labels, output = _parse(equation, tuple(map(shaping.rank_of, tensors)))
    terms = list(map(_Term, tensors, labels))
    _check_dims(terms)
    terms = list(map(_take_diagonals, terms))
    while len(terms) > 1:
        first, second = pair = (0, 1) if len(terms) == 2 else _cheapest_pair(terms, output)
        terms[first] = _multiply(terms[first], terms[second], _needed_after(terms, pair, output))
        del terms[second]
    return _aligned(_sum_unneeded(terms[0], set(output)), output)
