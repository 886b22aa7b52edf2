"""Objects of another library that stand for a Variable, as Keras's variables do."""

from __future__ import annotations

from typing import Any

from headrace._src.ir.types import TensorType
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert


class VariableWrapper(Operand):
    """Ops read it through `__tf_tensor__`. Tapes and checkpoints use the Variable in `_value`.

    The two may differ: under mixed precision, Keras gives ops a cast of the Variable.
    """

    __slots__ = ()
    _value: Any

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        raise NotImplementedError

    def _as_tensor(self) -> Tensor:
        return convert(self.__tf_tensor__())

    read_value = _as_tensor

    @property
    def _type(self) -> TensorType:
        return self.value._type  # type: ignore[attr-defined]


def unwrapped(value: Any) -> Any:
    """The Variable behind a wrapper. Anything else stands for itself."""
    return value._value if isinstance(value, VariableWrapper) else value
