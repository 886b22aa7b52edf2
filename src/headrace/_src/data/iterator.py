"""Iterators. Eagerly or staged, advancing one runs compiled code."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from headrace._src.containers.optional import Optional
from headrace._src.core import trees
from headrace._src.core.errors import EndOfSequence, OutOfRangeError, StagingError
from headrace._src.core.protocols import Relaxable, StagedIterator
from headrace._src.core.sites import explained, hide_internal_frames, public
from headrace._src.core.specs import MakeTensor, TypeSpec
from headrace._src.data.engine.structure import Structure, map_parts
from headrace._src.ir import types
from headrace._src.prims.pipelines import Next, table_of
from headrace._src.pylang.staged_iterators import note_pull
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.trace import current

_END = "End of sequence"


class _Saveable:
    """An iterator whose place can be saved, by itself or in a checkpoint."""

    def _cells(self) -> Any:
        raise NotImplementedError

    @public
    def get_state(self) -> bytes:
        """All that decides the remaining elements, as bytes that another process can take too."""
        _require_eager("get_state")
        return self._save_state(for_checkpoint=False)

    @public
    def set_state(self, state: bytes) -> None:
        """Goes to where `get_state` was called, on an iterator of a dataset that was built alike.

        A state that is damaged, or is another pipeline's, is refused and changes nothing.
        """
        _require_eager("set_state")
        self._prepare_restore(state.numpy() if isinstance(state, Tensor) else state)()

    def _save_state(self, for_checkpoint: bool = True) -> bytes:
        from headrace._src.data.iterator_state import states

        return states.save_iterator(self._cells(), for_checkpoint)

    def _prepare_restore(self, state: Any) -> Callable[[], None]:
        from headrace._src.data.iterator_state import states

        return states.prepare_iterator(self._cells(), state)


def _require_eager(method: str) -> None:
    if current.trace is not None:
        raise StagingError(
            explained(
                f"`{method}` cannot be staged: it would run once, while the function is traced.",
                "Call it between calls of the function, or inside `tf.py_function`.",
            )
        )


class Iterator(_Saveable, trees.Composite, StagedIterator, Relaxable):
    """A position in a dataset. Python and compiled functions can take turns advancing it."""

    def __init__(self, structure: Structure, handle: Tensor) -> None:
        self._structure = structure
        self._handle = handle
        self._puller: Any = None

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a spec for each part."""
        return self._structure.spec

    @property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self.element_spec)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Iterator:
        return Iterator(static, parts[0])

    def _relaxed(self, structure: Structure) -> Any:
        from headrace._src.data.methods.recipe import dataset_of
        from headrace._src.data.stages.sources import Relaxed

        return iter(dataset_of(Relaxed(structure, self._handle)))

    def _cells(self) -> Any:
        return self._handle._concrete("a saved state")[()]

    def _pull(self) -> tuple[Tensor, Any]:
        found, *tensors = bind(Next, self._handle)
        return found, self._structure.build(tensors)

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        """The next element. At the end, it raises StopIteration."""
        try:
            if current.trace is not None:
                note_pull(self)
                found, element = self._pull()
                check(found, lambda: EndOfSequence(_END))
                return element
            if self._puller is None:
                self._puller = table_of(self._handle._concrete("an iterator").item()).puller(Tensor)
            tensors = self._puller(self._handle._value)
        except Exception as error:
            hide_internal_frames(error)
            raise
        if tensors is None:
            raise StopIteration
        return self._structure.build(tensors)

    next = __next__

    @public
    def get_next(self) -> Any:
        """The next element. Raises OutOfRangeError at the end."""
        if current.trace is not None:
            note_pull(self)
        found, element = self._pull()
        check(found, lambda: OutOfRangeError(_END))
        return element

    @public
    def get_next_as_optional(self) -> Optional:
        """The next element, or an empty Optional at the end."""
        return Optional(*self._pull(), self.element_spec)

    def __repr__(self) -> str:
        return f"<Iterator element_spec={self.element_spec!r}>"


class NumpyIterator(_Saveable):
    """Gives elements as NumPy arrays, which are the caller's to keep and to change."""

    def __init__(self, iterator: Iterator) -> None:
        self._iterator = iterator
        self._handle = iterator._handle._value
        if any(types.role_of(type_.dtype) for type_ in iterator._structure.types):
            raise TypeError(f"`as_numpy_iterator` cannot give elements of {iterator.element_spec}.")
        self._is_dense = len(iterator._structure.parts) == len(iterator._structure.types)
        self._puller = table_of(self._handle[()]).puller(None if self._is_dense else Tensor)

    def _cells(self) -> Any:
        return self._handle[()]

    @public
    def save(self) -> bytes:
        """TensorFlow's name for `get_state`."""
        return self.get_state()

    @public
    def restore(self, state: bytes) -> None:
        """TensorFlow's name for `set_state`."""
        self.set_state(state)

    def __iter__(self) -> NumpyIterator:
        return self

    def __next__(self) -> Any:
        """The next element. At the end, it raises StopIteration."""
        try:
            arrays = self._puller(self._handle)
        except Exception as error:
            hide_internal_frames(error)
            raise
        if arrays is None:
            raise StopIteration
        element = self._iterator._structure.build(arrays)
        return element if self._is_dense else map_parts(_as_numpy, element)

    next = __next__

    def __repr__(self) -> str:
        return f"<NumpyIterator element_spec={self._iterator.element_spec!r}>"


def _as_numpy(part: Any) -> Any:
    if hasattr(part, "numpy"):
        return part.numpy()
    from headrace._src.ops.sparse.layout import to_dense

    return to_dense(part, validate_indices=False).numpy()  # As in TensorFlow.


class IteratorSpec(TypeSpec):
    """Describes an iterator."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Iterator) -> IteratorSpec:
        """The spec that describes `value`."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Iterator:
        structure = Structure(self.element_spec)
        return Iterator(structure, make_tensor(types.handle(types.ITERATOR, structure.types), ()))
