"""The source that reads from a Python generator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.computed import Tensors
from headrace._src.data.engine.stage import Cell, Stage, State, Step
from headrace._src.data.engine.structure import Structure, parts_like
from headrace._src.ir.types import BOOL, PYTHON, TensorType, blank_array, object_scalar
from headrace._src.ops.callbacks import as_op_error
from headrace._src.ops.ragged.creation import constant as ragged_constant
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import to_array
from headrace._src.tensor.trace import suspended

_YES, _NO = np.array(True), np.array(False)


class _END:
    """A class, so that it is still itself in a pickled dataset."""


class _Cursor:
    """One pass. The generator is called when its first element is wanted."""

    def __init__(self, generator: Callable[..., Any], args: list[Any]) -> None:
        self._generator, self._args = generator, args
        self._items: Iterator[Any] | None = None

    def pull(self) -> Any:
        if self._items is None:
            self._items = iter(())  # If the call fails, that is the end.
            self._items = iter(self._generator(*self._args))
        try:
            item = next(self._items, _END)
        except Exception:
            self._items = iter(())
            raise
        if item is _END:
            self._items = iter(())
        return item


class Generator(Stage):
    """Its cell holds a Python object, so its iterators refuse to be saved."""

    runs_user_code = True

    def __init__(self, structure: Structure, generator: Callable[..., Any], args: Tensors) -> None:
        super().__init__(structure)
        self.generator, self.args = generator, args

    def start(self) -> State:
        (cursor,) = host_call(_opener(self.generator), self.args, [TensorType(PYTHON)])
        return State(generator=Cell(cursor))

    def next(self, state: State) -> Step:
        types = [BOOL, *self.structure.types]
        found, *tensors = host_call(_puller(self.structure), [state.generator.get()], types)
        return self.step(found, tensors)


def _opener(generator: Callable[..., Any]) -> Callable[..., list[np.ndarray]]:
    def open_generator(*arrays: np.ndarray) -> list[np.ndarray]:
        return [object_scalar(_Cursor(generator, [array.copy()[()] for array in arrays]))]

    return open_generator


def _puller(structure: Structure) -> Callable[..., list[np.ndarray]]:
    def from_generator(cursor: np.ndarray) -> list[np.ndarray]:
        try:
            item = _END if cursor.item() is None else cursor.item().pull()
        except Exception as error:
            raise as_op_error(error) from error
        if item is _END:
            types = structure.types
            return [_NO, *(blank_array(t.dtype, [d or 0 for d in t.shape or ()]) for t in types)]
        try:
            values = parts_like(structure.spec, item, "The generator's element")
        except (TypeError, ValueError) as error:
            raise DTypeError(str(error)) from None
        arrays = [_YES]
        for part, value in zip(structure.parts, values, strict=True):
            if type(part.spec) is TensorSpec:
                arrays.append(_dense(value, part.types[0]))
            else:
                arrays += _composite(value, part)
        return arrays

    return from_generator


def _mismatch(value: Any, wanted: Any) -> str:
    text = repr(value)
    text = text if len(text) <= 200 else text[:197] + "..."
    return f"The generator yielded an element that does not match {wanted}: {text}"


def _dense(value: Any, type_: TensorType) -> np.ndarray:
    """Always a copy, as a generator may fill one array again and again."""
    dtype = type_.dtype
    try:
        try:
            array = to_array(value, dtype)[0]
        except DTypeError:
            # As in TensorFlow, numbers are cast to the dtype, whatever their own.
            if dtype is dtypes.string or np.asarray(value).dtype.kind not in "biuf":
                raise
            array = to_array(np.asarray(value), dtype)[0]
    except (TypeError, ValueError):
        raise DTypeError(_mismatch(value, f"the dtype {dtype.name}")) from None
    if array.shape != type_.shape and not shapes.are_compatible(array.shape, type_.shape):
        raise ShapeError(
            f"The generator yielded an element of shape {array.shape} where an element of shape "
            f"{shapes.describe(type_.shape)} was expected."
        )
    return array


def _composite(value: Any, part: Structure) -> list[np.ndarray]:
    spec = part.spec
    if isinstance(spec, RaggedTensorSpec) and not spec.ragged_rank:
        return [_dense(value, part.types[0])]
    try:
        with suspended():
            if isinstance(spec, RaggedTensorSpec) and isinstance(value, list | np.ndarray):
                value = ragged_constant(value, spec.dtype, spec.ragged_rank)
            if isinstance(spec, RaggedTensorSpec) and not isinstance(value, Operand):
                value = value.with_row_splits_dtype(spec.row_splits_dtype)
            if spec.is_compatible_with(value):
                tensors: list[Tensor] = part.flatten(spec._conform(value)[0])
                return [tensor._concrete("an element") for tensor in tensors]
    except (AttributeError, TypeError, ValueError):
        pass
    raise DTypeError(_mismatch(value, spec))
