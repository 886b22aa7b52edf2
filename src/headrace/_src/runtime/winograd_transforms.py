"""Winograd's transforms along one axis, for tiles of 2 or 4 outputs and windows of 3.

A tile of 2 evaluates its polynomials at 0, 1, -1 and infinity. A tile of 4 takes 0, ±5/8, ±3/2 and
infinity, which round several times better than the usual ±1 and ±2.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.kernel.subset import inline, intrinsic, kernel, stack, view
from headrace._src.kernel.types import F32, Ptr, Struct
from headrace._src.runtime import tiles
from headrace._src.runtime.tiles import fields, local

_A, _B = 5 / 8, 3 / 2
_AA, _BB = _A * _A, _B * _B
_OVER_0, _OVER_A, _OVER_B = 1 / (_AA * _BB), 0.5 / (_AA * (_AA - _BB)), 0.5 / (_BB * (_BB - _AA))
_MOST_LINES = 6


class Lines(Struct):
    """A transform takes a number from each source line, and gives one to each target line.

    A line is `count` pieces of `width` numbers, which are whole vectors.
    """

    size: int  # Of a tile.
    sources: Ptr[Ptr[F32]]
    targets: Ptr[Ptr[F32]]
    count: int
    source_step: int
    target_step: int
    width: int
    bias: Ptr[F32]  # For each piece of outputs.
    rectifies: int
    is_finite: int  # All outputs and filters so far.


@inline
def new_lines(size: int) -> Lines:
    lines = local(Lines)
    lines.sources = view(Ptr[Ptr[F32]], stack(int, _MOST_LINES))
    lines.targets = view(Ptr[Ptr[F32]], stack(int, _MOST_LINES))
    lines.size, lines.is_finite, lines.rectifies = size, True, False
    return lines


@inline
def space(places: Ptr[Ptr[F32]], first: Ptr[F32], stride: int) -> None:
    """Has lines start evenly apart."""
    for number in (0, 1, 2, 3, 4, 5):
        places[number] = first + number * stride


@inline
def cut(lines: Lines, count: int, source_step: int, target_step: int) -> None:
    lines.count, lines.source_step, lines.target_step = count, source_step, target_step


def _plus(y: Any, factor: float, x: Any) -> Any:
    return x.intrinsic("fmuladd", factor, y)


def _either_sign(even: Any, point: float, odd: Any) -> list[Any]:
    return [_plus(even, point, odd), _plus(even, -point, odd)]


def _of_4_inputs(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a - c, b + c, c - b, b - d]


def _of_6_inputs(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> list[Any]:
    return [
        _plus(_plus(e, -_AA - _BB, c), _AA * _BB, a),
        *_either_sign(_plus(e, -_BB, c), _A, _plus(d, -_BB, b)),
        *_either_sign(_plus(e, -_AA, c), _B, _plus(d, -_AA, b)),
        _plus(_plus(f, -_AA - _BB, d), _AA * _BB, b),
    ]


def _of_filters_for_2(a: Any, b: Any, c: Any) -> list[Any]:
    return [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c]


def _of_filters_for_4(a: Any, b: Any, c: Any) -> list[Any]:
    near = [x * _OVER_A for x in _either_sign(_plus(a, _AA, c), _A, b)]
    far = [x * _OVER_B for x in _either_sign(_plus(a, _BB, c), _B, b)]
    return [a * _OVER_0, *near, *far, c]


def _to_2_outputs(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a + b + c, b - c - d]


def _to_4_outputs(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> list[Any]:
    near, near_gap, far, far_gap = b + c, b - c, d + e, d - e
    return [
        a + near + far,
        _plus(near_gap * _A, _B, far_gap),
        _plus(near * _AA, _BB, far),
        _plus(_plus(f, _A * _AA, near_gap), _B * _BB, far_gap),
    ]


# The filters' gradient takes the transposes of the last two kinds.
def _of_2_outputs(a: Any, b: Any) -> list[Any]:
    return [a, a + b, a - b, -b]


def _of_4_outputs(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    near = _either_sign(_plus(a, _AA, c), _A, _plus(b, _AA, d))
    return [a, *near, *_either_sign(_plus(a, _BB, c), _B, _plus(b, _BB, d)), d]


def _to_filters_for_2(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d]


def _to_filters_for_4(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> list[Any]:
    near, far = (b + c) * _OVER_A, (d + e) * _OVER_B
    return [
        _plus(near + far, _OVER_0, a),
        _plus((b - c) * (_A * _OVER_A), _B * _OVER_B, d - e),
        _plus(_plus(f, _AA, near), _BB, far),
    ]


def _transform(code: Any, lines: Any, along: Callable[..., list[Any]], last: str) -> None:
    lanes, given = tiles.lanes_of.function(code, F32), along.__code__.co_argcount
    sources, targets = (
        [table[number] for number in range(_MOST_LINES)]
        for table in fields(lines, "sources", "targets")
    )
    count, source_step, target_step = fields(lines, "count", "source_step", "target_step")
    width, bias, rectifies = fields(lines, "width", "bias", "rectifies")
    floor = (rectifies != 0).select(0.0, float("-inf")).to(F32).splat(lanes)
    doubt = code.variable(code.value(0, F32).splat(lanes))
    with code.loop(count) as piece, code.loop(width, step=lanes) as at:
        source, target = piece * source_step + at, piece * target_step + at
        values = along(*(code.load(line + source, lanes) for line in sources[:given]))
        if last:
            total = sum(values[1:], values[0])
            doubt.value += total - total
        if last == "outputs":
            values = [value + code.load(bias + at, lanes) for value in values]
            values = [(value <= floor).select(floor, value) for value in values]
        for line, value in zip(targets, values, strict=False):
            code.store(line + target, value)
    if last:
        with code.when(doubt.value.folded(lambda a, b: a + b) != 0):
            lines.field("is_finite")[0] = False


@intrinsic
def _by_size(code: Any, lines: Any, for_2: Any, for_4: Any, last: str) -> None:
    """`last` names the results, if this is the last transform that they go through."""
    code.either(
        lines.field("size")[0] == 2,
        lambda: _transform(code, lines, for_2, last),
        lambda: _transform(code, lines, for_4, last),
    )


@kernel
def of_inputs(lines: Lines) -> None:
    _by_size(lines, _of_4_inputs, _of_6_inputs, "")


@kernel
def of_filters(lines: Lines) -> None:
    _by_size(lines, _of_filters_for_2, _of_filters_for_4, "")


@kernel
def of_outputs(lines: Lines) -> None:
    _by_size(lines, _of_2_outputs, _of_4_outputs, "")


@kernel
def towards_outputs(lines: Lines) -> None:
    _by_size(lines, _to_2_outputs, _to_4_outputs, "")


@kernel
def to_outputs(lines: Lines) -> None:
    _by_size(lines, _to_2_outputs, _to_4_outputs, "outputs")


@kernel
def to_filters(lines: Lines) -> None:
    _by_size(lines, _to_filters_for_2, _to_filters_for_4, "filters")
