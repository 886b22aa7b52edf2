"""Iterators. Eagerly or staged, advancing one runs compiled code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace.core import trees
from headrace.core.errors import EndOfSequence, OutOfRangeError
from headrace.core.sites import hide_internal_frames, public
from headrace.core.specs import MakeTensor, TypeSpec
from headrace.data.structure import Structure
from headrace.ir import types
from headrace.prims.pipelines import Next, table_of
from headrace.staging.optional import Optional
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor
from headrace.tensor.checks import check
from headrace.tensor.trace import current

_END = "End of sequence"


class Iterator(trees.Composite):
    """A position in a dataset. Python and compiled functions can take turns advancing it."""

    def __init__(self, structure: Structure, handle: Tensor) -> None:
        self._structure = structure
        self._handle = handle
        self._puller: Any = None

    @property
    def element_spec(self) -> Any:
        return self._structure.spec

    @property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self.element_spec)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Iterator:
        return Iterator(static, parts[0])

    def _pull(self) -> tuple[Tensor, Any]:
        found, *tensors = bind(Next, self._handle)
        return found, self._structure.build(tensors)

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        try:
            if current.trace is not None:
                found, element = self._pull()
                check(found, lambda: EndOfSequence(_END))
                return element
            if self._puller is None:
                self._puller = table_of(self._handle._concrete("an iterator").item()).puller(Tensor)
            tensors = self._puller(self._handle._value)
            if tensors is None:
                raise StopIteration
        except Exception as error:
            hide_internal_frames(error)
            raise
        return self._structure.build(tensors)

    next = __next__

    @public
    def get_next(self) -> Any:
        """The next element. Raises OutOfRangeError at the end."""
        found, element = self._pull()
        check(found, lambda: OutOfRangeError(_END))
        return element

    @public
    def get_next_as_optional(self) -> Optional:
        """The next element, or an empty Optional at the end."""
        return Optional(*self._pull(), self.element_spec)

    def __repr__(self) -> str:
        return f"<Iterator element_spec={self.element_spec!r}>"


class NumpyIterator:
    """Gives elements as NumPy arrays, which are the caller's to keep and to change."""

    def __init__(self, iterator: Iterator) -> None:
        self._iterator = iterator
        self._handle = iterator._handle._value
        self._puller = table_of(self._handle[()]).puller()

    def __iter__(self) -> NumpyIterator:
        return self

    def __next__(self) -> Any:
        try:
            arrays = self._puller(self._handle)
            if arrays is None:
                raise StopIteration
        except Exception as error:
            hide_internal_frames(error)
            raise
        return self._iterator._structure.build(arrays)

    next = __next__


class IteratorSpec(TypeSpec):
    """Describes an iterator."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Iterator) -> IteratorSpec:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Iterator:
        structure = Structure(self.element_spec)
        return Iterator(structure, make_tensor(types.handle(types.ITERATOR, structure.types), ()))
