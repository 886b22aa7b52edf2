"""Elimination on small row-major matrices, in place.

The kernels are inline, so that known sizes unroll. Each `Any` size may be a Python int.
"""

from __future__ import annotations

import math
from typing import Any

from headrace._src.kernel.subset import inline, intrinsic
from headrace._src.kernel.types import Ptr

_root = intrinsic(lambda code, number: number.intrinsic("sqrt"))


@inline
def copy_numbers(target: Any, source: Any, count: Any) -> None:
    """Converts between float widths."""
    for place in range(count):
        target[place] = source[place]


@inline
def factor_cholesky(matrix: Ptr[float], side: Any) -> None:
    """Leaves the factor, whose lower triangle is NaN unless the matrix is positive definite."""
    is_definite = True
    for row in range(side):
        for column in range(row + 1):
            rest = matrix[row * side + column]
            for step in range(column):
                rest -= matrix[row * side + step] * matrix[column * side + step]
            if column < row:
                matrix[row * side + column] = rest / matrix[column * side + column]
                matrix[column * side + row] = 0.0
            else:
                is_definite &= rest > 0
                matrix[row * side + row] = _root(rest)
    if not is_definite:
        for row in range(side):
            for column in range(row + 1):
                matrix[row * side + column] = math.nan


@inline
def substitute(matrix: Any, rhs: Ptr[float], side: Any, width: Any, lower: Any) -> None:
    """Replaces `rhs` by the solution for one triangle of `matrix`."""
    for done in range(side):
        row = done if lower else side - 1 - done
        for step in range(done):
            known = step if lower else side - 1 - step
            weight = matrix[row * side + known]
            for column in range(width):
                rhs[row * width + column] -= weight * rhs[known * width + column]
        diagonal = matrix[row * side + row]
        for column in range(width):
            rhs[row * width + column] /= diagonal


@inline
def _swap_rows(matrix: Ptr[float], width: Any, first: int, second: int) -> None:
    for column in range(width):
        held = matrix[first * width + column]
        matrix[first * width + column] = matrix[second * width + column]
        matrix[second * width + column] = held


@inline
def eliminate(matrix: Ptr[float], rhs: Ptr[float], side: Any, width: Any) -> float:
    """Leaves an upper triangle with the same solution. Gives -1 after an odd number of swaps."""
    sign = 1.0
    for top in range(side):
        best = top
        for row in range(top + 1, side):
            if abs(matrix[row * side + top]) > abs(matrix[best * side + top]):
                best = row
        if best != top:
            _swap_rows(matrix, side, top, best)
            _swap_rows(rhs, width, top, best)
            sign = -sign
        if matrix[top * side + top] == 0:
            continue
        inverse = 1.0 / matrix[top * side + top]
        for row in range(top + 1, side):
            weight = matrix[row * side + top] * inverse
            for column in range(top + 1, side):
                matrix[row * side + column] -= weight * matrix[top * side + column]
            for column in range(width):
                rhs[row * width + column] -= weight * rhs[top * width + column]
    return sign


@inline
def has_pivots(upper: Ptr[float], side: Any) -> bool:
    """Whether the diagonal has neither 0 nor NaN."""
    found = True
    for row in range(side):
        found &= abs(upper[row * side + row]) > 0
    return found
