"""The class that shapes were once made of."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from headrace._src.core.shapes import TensorShape


def dimension_value(dimension: Any) -> int | None:
    """A dimension as an int, or None if it is unknown."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    """`shape[index]` as a `Dimension`, which is unknown if the rank is."""
    return Dimension(None if shape.rank is None else shape[index])


def _if_known(apply: Callable[[int, int], Any], wrap: Callable[[Any], Any]) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        try:
            theirs = Dimension(other).value
        except (TypeError, ValueError):
            return NotImplemented
        return wrap(None if self.value is None or theirs is None else apply(self.value, theirs))

    return method


def _arithmetic(apply: Callable[[int, int], int]) -> tuple[Any, Any]:
    """An operator's method, and its reflection."""

    def wrap(value: int | None) -> Dimension:
        return Dimension(value)

    return _if_known(apply, wrap), _if_known(lambda a, b: apply(b, a), wrap)


def _comparison(apply: Callable[[int, int], bool]) -> Any:
    return _if_known(apply, lambda answer: answer)


class Dimension:
    """A size, or None. Arithmetic on an unknown one is unknown, and a comparison gives None."""

    def __init__(self, value: Any) -> None:
        value = dimension_value(value)
        self.value: int | None = None if value is None else operator.index(value)
        if self.value is not None and self.value < 0:
            raise ValueError(f"A dimension may not be negative, and is {value}.")

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the two may be equal."""
        return (self == Dimension(other)) is not False

    def merge_with(self, other: Any) -> Dimension:
        """Whichever of two compatible dimensions is known."""
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible.")
        return Dimension(other if self.value is None else self)

    def __index__(self) -> int:
        return operator.index(self.value)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)
