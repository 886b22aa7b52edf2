"""The Variable: a tensor's worth of mutable state."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from headrace.core import dtypes, shapes
from headrace.core.errors import StagingError
from headrace.core.sites import explained, public
from headrace.core.trees import Composite
from headrace.ir import types
from headrace.ir.types import TensorType
from headrace.prims.cells import Read, Write
from headrace.runtime.handles import Handle
from headrace.tensor import shaping, subscripts
from headrace.tensor.binding import bind
from headrace.tensor.box import Operand, Tensor, TensorLike, shown
from headrace.tensor.conversion import convert, static_value
from headrace.tensor.trace import current


def new_cell(initial: np.ndarray, type_: TensorType) -> Tensor:
    """The handle of a new Variable cell, made at once even while tracing."""
    dtype = types.handle(types.VARIABLE, [type_])
    return Tensor(types.object_scalar(Handle(dtype, [initial.view()])), dtype)


class Variable(Operand, Composite):
    """A value that can be assigned, eagerly and in compiled code, in program order."""

    def __init__(
        self,
        initial_value: TensorLike = None,
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = None,
    ) -> None:
        dtype = None if dtype is None else dtypes.as_dtype(dtype)
        initial = convert(initial_value() if callable(initial_value) else initial_value, dtype)
        known = static_value(initial)
        if known is None:
            raise StagingError(explained("A Variable cannot be made from a staged value."))
        shape = known.shape if shape is None else shapes.as_shape(shape)
        self._handle = new_cell(known, TensorType(initial.dtype, shape))
        self.trainable = True if trainable is None else trainable
        self.name = f"{name or 'Variable'}:0"

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self.trainable, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Variable:
        variable = object.__new__(cls)
        variable._handle, variable.trainable, variable.name = parts[0], static, "Variable:0"
        return variable

    @property
    def _type(self) -> TensorType:
        return types.contents_of(self._handle._dtype)[0]

    _origin: Variable | None = None
    _identity_was_used = False

    def _stand_in(self, handle: Tensor) -> Variable:
        return self._compose(self.trainable, (handle,))

    def _is_staged_in(self, trace: Any) -> bool:
        return False

    def _as_tensor(self) -> Tensor:
        self._note_read()
        return bind(Read, self._handle, field=0)

    def _note_read(self) -> None:
        if current.trace is not None:
            current.trace.variables[id(self)] = self
        for recorder in current.recorders:
            recorder.saw_variable(self)

    read_value = value = _as_tensor

    def _update(self, change: Callable[[Tensor], Tensor]) -> Variable:
        """Replaces the value by `change(value)`, with no other thread's write in between."""

        def step() -> None:
            self._write(change(bind(Read, self._handle, field=0)))

        if current.trace is None:
            self._handle._concrete("a Variable")[()].atomically(step)
        else:
            step()
        return self

    def _write(self, value: Tensor) -> None:
        bind(Write, self._handle, shaping.fit(value, self._type), field=0)

    @public
    def assign(self, value: TensorLike) -> Variable:
        self._write(convert(value, self.dtype))
        return self

    @public
    def assign_add(self, delta: TensorLike) -> Variable:
        delta = convert(delta, self.dtype)
        return self._update(lambda value: value + delta)

    @public
    def assign_sub(self, delta: TensorLike) -> Variable:
        delta = convert(delta, self.dtype)
        return self._update(lambda value: value - delta)

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        value = convert(value, self.dtype)
        self._update(lambda whole: subscripts.with_item(whole, key, value))

    def __repr__(self) -> str:
        facts = f"{self.name!r} shape={self.shape} dtype={self.dtype.name}"
        if current.trace is not None:
            return f"<tf.Variable {facts}>"
        return f"<tf.Variable {facts}, numpy={shown(self._concrete('text'), repr)}>"
