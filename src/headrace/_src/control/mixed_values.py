"""Tensors that stand for what is, eagerly, a Python string or on some paths a Python number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.control import regions, weak_numbers
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor, marked


class Text(Tensor):
    """A Python string that differs between paths. It can be compared, joined and formatted."""

    __slots__ = ()
    _is_text = True

    @classmethod
    def of(cls, tensor: Tensor) -> Text:
        return cls(tensor._value, tensor._dtype)

    @staticmethod
    def refusal() -> StagingError:
        return StagingError(
            explained(
                "The characters of this string depend on a tensor, and Python needs them.",
                "Use the ops of `tf.strings` on it, or use it inside the branch that sets it.",
            )
        )

    def _as_tensor(self) -> Tensor:
        return Tensor(self._value, self._dtype)

    def __format__(self, spec: str) -> str:
        return marked(self, lambda text: format(text, spec))

    def __hash__(self) -> int:  # type: ignore[override]
        raise self.refusal()

    def __getattr__(self, name: str) -> Any:
        raise self.refusal() if hasattr(str, name) and name[0] != "_" else AttributeError(name)


class NumberOrTensor(Tensor):
    """A tensor or, where `is_number` holds, a number that has been broadcast to its shape.

    Arithmetic that would broadcast the number anyway uses it as it is. For anything else it is a
    tensor of unknown rank, which is slow.
    """

    __slots__ = ("is_number",)

    def __init__(self, value: Any, dtype: DType, is_number: Any = False) -> None:
        super().__init__(value, dtype)
        self.is_number = is_number

    @property
    def broadcast(self) -> Tensor:
        return Tensor(self._value, self._dtype)

    def _as_tensor(self) -> Tensor:
        whole = self.broadcast
        if self.is_number is False:
            return whole

        def number() -> list[Tensor]:
            return [shaping.as_shape(shaping.row(shaping.flatten(whole), 0), None)]

        return regions.either(self.is_number, number, lambda: [shaping.as_shape(whole, None)])[0]

    def __copy__(self) -> Tensor:
        return NumberOrTensor(self._value, self._dtype, self.is_number)

    @staticmethod
    def combined(apply: Callable[[Any, Any], Tensor], left: Any, right: Any) -> Tensor | None:
        """An elementwise operator's result, if that needs no tensor of unknown rank."""
        mixed, other = (left, right) if type(left) is NumberOrTensor else (right, left)
        operands = [x.broadcast if type(x) is NumberOrTensor else x for x in (left, right)]
        own = mixed._type.dims
        shape = other._type.shape if isinstance(other, Operand) else None
        if type(other) is NumberOrTensor:
            is_number = mixed.is_number & other.is_number if shape == own else None
        else:
            is_number = mixed.is_number if shape == () or weak_numbers.kind_of(other) else None
        if is_number is not None:
            result = apply(*operands)
            return NumberOrTensor(result._value, result._dtype, is_number)
        if shape is None or len(shape) < len(own) or type(other) is NumberOrTensor:
            return None
        is_covered = all(a in (None, 1, b) for a, b in zip(own[::-1], shape[::-1], strict=False))
        return apply(*operands) if is_covered else None
