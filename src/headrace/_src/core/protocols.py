"""How a class takes part in staged Python, without the staging code knowing that class.

A class inherits from those that it supports. Tensors are `Any` here, as they live a layer above.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class StagedTruth:
    __slots__ = ()

    def _truth(self) -> Any:
        """What `if self:` tests: a Python bool, or a bool scalar."""
        raise NotImplementedError


class StagedLength:
    __slots__ = ()

    def _staged_len(self) -> Any:
        """What `len(self)` gives while tracing: an integer scalar."""
        raise NotImplementedError


class StagedIterator:
    __slots__ = ()

    def __next__(self) -> Any:
        raise NotImplementedError

    def _pull(self) -> tuple[Any, Any]:
        """Advances. Gives a bool scalar, and the item, which means nothing if that is false."""
        raise NotImplementedError


class StagedProducer:
    """An iterable that cannot be paused while tracing, such as a generator: it runs the loop."""

    __slots__ = ()

    def _push(self, consume: Any, scope: Any, exits: Any) -> None:
        """Calls `consume` with each item. The arguments are those of `iteration.for_each`."""
        raise NotImplementedError


class Relaxable:
    """A dataset or an iterator, whose elements' shapes `reduce_retracing` may leave open."""

    __slots__ = ()
    _structure: Any

    def _relaxed(self, structure: Any) -> Any:
        """What gives the same elements, as those of a wider structure."""
        raise NotImplementedError


class OwnLayout:
    __slots__ = ()

    def _layout(self) -> Any:
        """The `carried_values.Layout` by which it crosses the edge of a branch or loop."""
        raise NotImplementedError


class StagedSequence(StagedTruth, StagedLength, OwnLayout):
    """A list whose length is only known at run time."""

    __slots__ = ()
    _home: list[Any] | None  # The Python list that it stands in for, if any.
    _state: Any  # Its contents. A change replaces this object.

    def _row_classes(self) -> set[type]:
        """The classes of its items, and of their parts."""
        raise NotImplementedError

    def _snapshot(self) -> Any:
        """A list with its present contents, for staging's own use."""
        raise NotImplementedError

    def _mapped(self, function: Callable[..., Any], *others: Any, through: Any = None) -> Any:
        """`function` of each item and those beside it, called `through` another if given."""
        raise NotImplementedError
