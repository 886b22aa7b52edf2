"""A place in a tensor, or a vector of places, inside a generated loop."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from headrace._src.kernel.types import INT
from headrace._src.kernel.values import Val

# An int, a scalar or vector Val, or a Ramp.
Coordinate = Any


class Ramp:
    """The lanes `start`, `start + step` and so on. With step 1 they load as one vector."""

    def __init__(self, lanes: Lanes, start: Any, step: Any = 1) -> None:
        self.lanes, self.start, self.step = lanes, start, step

    def vector(self) -> Val:
        numbers = self.lanes.code.lane_numbers(self.lanes.width)
        result: Val = numbers * self.step + self.start
        result.ramp = self
        return result

    def __add__(self, other: Coordinate) -> Coordinate:
        if isinstance(other, Ramp):
            return Ramp(self.lanes, self.start + other.start, self.step + other.step)
        if isinstance(other, Val) and other.type.lanes > 1:
            return self.vector() + other
        return self if is_int(other, 0) else Ramp(self.lanes, self.start + other, self.step)

    def __mul__(self, factor: Any) -> Ramp:
        if is_int(factor, 1):
            return self
        return Ramp(self.lanes, self.start * factor, self.step * factor)

    __radd__ = __add__
    __rmul__ = __mul__


def is_int(value: Any, number: int) -> bool:
    return isinstance(value, int) and value == number


def offset_of(coordinates: Sequence[Coordinate], dims: Sequence[Any]) -> Coordinate:
    """The place in row-major order."""
    offset: Coordinate = 0
    for coordinate, dim in zip(coordinates, dims, strict=True):
        offset = coordinate if is_int(offset, 0) else offset * dim + coordinate
    return offset


class Lanes:
    """One pass of an innermost loop: how many lanes, which are on, and what it has computed."""

    def __init__(self, code: Any, width: int = 1, mask: Val | None = None) -> None:
        self.code, self.width, self.mask = code, width, mask
        self.computed: dict[Any, tuple[Index, Any]] = {}
        self.count = width if mask is None else None  # How many are on, if that is known.

    @staticmethod
    def first(code: Any, count: int, width: int) -> Lanes:
        lanes = Lanes(code, width, code.lane_numbers(width) < count if count < width else None)
        lanes.count = count
        return lanes


class Index:
    """Has coordinates, or for arrays that are `flat`, just an `offset` in row-major order."""

    def __init__(self, lanes: Lanes, coordinates: Any, offset: Coordinate = None) -> None:
        self.lanes = lanes
        self.coordinates = None if coordinates is None else tuple(coordinates)
        self.offset = offset
        parts = (offset,) if self.coordinates is None else self.coordinates
        self.key = (coordinates is None, *(p if isinstance(p, int) else (id(p),) for p in parts))

    @property
    def width(self) -> int:
        return self.lanes.width

    def __getitem__(self, axes: Any) -> Any:
        assert self.coordinates is not None
        return self.coordinates[axes]

    def at(self, coordinates: Sequence[Coordinate]) -> Index:
        """Another place, in the same pass of the loop."""
        return Index(self.lanes, coordinates)

    def inside(self, coordinates: Sequence[Coordinate]) -> Index:
        """A place in a loop or branch nested in this pass, whose values do not outlive it."""
        lanes = copy.copy(self.lanes)
        lanes.computed = {}
        return Index(lanes, coordinates)

    def offset_in(self, dims: Sequence[Any]) -> Coordinate:
        return self.offset if self.coordinates is None else offset_of(self.coordinates, dims)

    def value_of(self, axis: int) -> Val:
        coordinate = self[axis]
        if isinstance(coordinate, Ramp):
            return coordinate.vector()
        return self.lanes.code.value(coordinate, INT)
