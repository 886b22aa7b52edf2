"""Static shapes: plain tuples inside Headrace, `TensorShape` for its users."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.core.errors import ShapeError

Shape = tuple[int | None, ...]
MAX_RANK = 32


def is_static(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def static_size(shape: Sequence[Any] | None) -> int | None:
    """The number of elements, if every dimension is a Python int."""
    if shape is None:
        return None
    size = 1
    for dim in shape:
        if not isinstance(dim, int):
            return None
        size *= dim
    return size


def typical_size(shape: Sequence[Any] | None) -> int:
    """A guess at the number of elements, for weighing costs."""
    return math.prod(
        [d if isinstance(d, int) else getattr(d, "typical", 1000) for d in shape or ()]
    )


def describe(shape: Sequence[Any] | None) -> str:
    return "<unknown>" if shape is None else f"[{', '.join(map(str, shape))}]"


def are_compatible(a: Shape | None, b: Shape | None) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        x is None or y is None or x == y for x, y in zip(a, b, strict=True)
    )


def merge(a: Shape | None, b: Shape | None) -> Shape | None:
    """All that is known of a shape that both `a` and `b` describe."""
    if not are_compatible(a, b):
        raise ShapeError(f"Shapes {describe(a)} and {describe(b)} are incompatible.")
    if a is None or b is None:
        return b if a is None else a
    return tuple(y if x is None else x for x, y in zip(a, b, strict=True))


def join(a: Shape | None, b: Shape | None) -> Shape | None:
    """The most specific shape that describes both `a` and `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def broadcast(*shapes: Shape) -> Shape:
    result: list[int | None] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            known = result[axis]
            if known == 1 or (known is None and dim != 1):
                result[axis] = dim
            elif dim not in (1, None, known):
                raise ShapeError(f"Incompatible shapes: {' vs. '.join(map(describe, shapes))}")
    return tuple(result)


def normalize_axis(axis: Any, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise ShapeError(f"Axis {axis} is out of range for a tensor of rank {rank}.")
    return int(axis % rank)


def _dimension(dim: Any) -> int | None:
    if dim is None:
        return None
    if getattr(dim, "_is_weak", False):  # A Python int that is only known at run time.
        return None
    dim = operator.index(dim)
    if dim < 0:
        raise ValueError(f"Dimension {dim} must be >= 0")
    return int(dim)


class TensorShape:
    """A shape in which any dimension, or the rank itself, may be unknown (None)."""

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims: Shape | None
        if dims is None or isinstance(dims, TensorShape):
            self._dims = None if dims is None else dims._dims
        elif isinstance(dims, Iterable) and getattr(dims, "ndim", 1) != 0:
            self._dims = tuple(map(_dimension, dims))
        else:
            self._dims = (_dimension(dims),)

    @staticmethod
    def of(dims: Shape | None) -> TensorShape:
        """Wraps a shape that needs no checking."""
        shape = TensorShape.__new__(TensorShape)
        shape._dims = dims
        return shape

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if it is unknown."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[int | None] | None:
        """The dimensions, or None if the rank is unknown."""
        return None if self._dims is None else list(self._dims)

    def _known(self) -> Shape:
        if self._dims is None:
            raise ValueError("The rank of this shape is unknown.")
        return self._dims

    def as_list(self) -> list[Any]:
        """The dimensions, with None for unknown ones. The rank must be known."""
        return list(self._known())

    def num_elements(self) -> int | None:
        """The product of the dimensions, or None if one is unknown."""
        return static_size(self._dims)

    def is_fully_defined(self) -> bool:
        """Whether the rank and every dimension are known."""
        return is_static(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some tensor could have both shapes."""
        return are_compatible(self._dims, as_shape(other))

    def merge_with(self, other: Any) -> TensorShape:
        """All that either shape knows. Raises ValueError if they conflict."""
        return TensorShape.of(merge(self._dims, as_shape(other)))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raises ValueError if no tensor could have both shapes."""
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        """Raises ValueError unless every dimension is known."""
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def with_rank(self, rank: int) -> TensorShape:
        """This shape, with `rank` dimensions. Raises ValueError if it has another number."""
        return self.merge_with([None] * rank)

    def assert_has_rank(self, rank: int) -> None:
        """Raises ValueError if the rank is known to be another."""
        self.with_rank(rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape. Raises ValueError if it is known to have fewer dimensions."""
        if self._dims is not None and len(self._dims) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        """This shape, after checking that it has at most `rank` dimensions."""
        if self.rank is not None and self.rank > rank:
            raise ShapeError(f"Shape {self} must have rank at most {rank}.")
        return self

    def assert_same_rank(self, other: Any) -> None:
        """Raises if both ranks are known, and differ."""
        other = TensorShape(other)
        if None not in (self.rank, other.rank) and self.rank != other.rank:
            raise ShapeError(f"Shapes {self} and {other} must have the same rank.")

    def is_subtype_of(self, other: Any) -> bool:
        """Whether `other` is a TensorShape that every tensor of this shape has."""
        return (
            isinstance(other, TensorShape) and self.most_specific_compatible_shape(other) == other
        )

    def most_specific_common_supertype(self, others: Any) -> TensorShape | None:
        """The narrowest shape that covers this one and `others`, if they are TensorShapes."""
        if not all(isinstance(other, TensorShape) for other in others):
            return None
        return functools.reduce(TensorShape.most_specific_compatible_shape, others, self)

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """What the two shapes have in common."""
        return TensorShape.of(join(self._dims, as_shape(other)))

    def concatenate(self, other: Any) -> TensorShape:
        """These dimensions, and then those of `other`."""
        tail = as_shape(other)
        return TensorShape.of(None if self._dims is None or tail is None else self._dims + tail)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return TensorShape.of(None if self._dims is None else self._dims[key])
        return None if self._dims is None else self._dims[key]

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_shape(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> Any:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def as_shape(shape: Any) -> Shape | None:
    """Anything that `TensorShape` accepts, as a tuple."""
    return TensorShape(shape)._dims
