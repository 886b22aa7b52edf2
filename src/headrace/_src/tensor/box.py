"""The Tensor: a box around an immutable value.

Its operators and indexing are attached by `operators`, which is built on `bind`.
"""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.core import devices, lookalikes, shapes
from headrace._src.core.buffers import Buffer, on_host
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import NoArrayError, NoValueError, StagingError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import explained
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import TensorType, role_of
from headrace._src.tensor.trace import current, escaped

TensorLike = Any
_blank = object.__new__
_mark_numbers = itertools.count(1)


class Operand:
    """What Tensor and Variable share: whatever reads a tensor's value."""

    __slots__ = ()
    __array_priority__ = 100  # So that `array + tensor` is our operator, not NumPy's.
    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:

        def __add__(self, other: Any) -> Tensor: ...
        def __lt__(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __eq__(self, other: Any) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: Any) -> Tensor: ...  # type: ignore[override]

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __add__
        __xor__ = __rxor__ = __add__
        __le__ = __gt__ = __ge__ = __lt__
        __abs__ = __invert__ = __pos__ = __neg__

    def _as_tensor(self) -> Tensor:
        raise NotImplementedError

    @property
    def _type(self) -> TensorType:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._type.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for what is not known while tracing."""
        return TensorShape.of(self._type.shape)

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    @property
    def ndim(self) -> int | None:
        """The rank, or None if it is not known while tracing."""
        return self.shape.rank

    @property
    def device(self) -> str:
        """The name of the device that holds the value."""
        value = self._as_tensor()._value
        return devices.full_name(value.device.name if type(value) is Buffer else devices.HOST)

    @property
    def backing_device(self) -> str:
        """The same as `device`."""
        return self.device

    def cpu(self) -> Tensor:
        """The value as a tensor in the host's memory."""
        tensor = self._as_tensor().__copy__()
        tensor._value = on_host(tensor._value)
        return tensor

    def _concrete(self, use: str) -> np.ndarray:
        """The value, which the caller must not change or give away."""
        value = self._as_tensor()._value
        if type(value) is np.ndarray:
            return value
        if value.concrete is not None:
            return value.concrete
        if current.trace is None or not current.trace.can_see(value):
            raise escaped(value)
        raise _no_value_yet(use)

    def _stored(self, use: str) -> np.ndarray | Buffer:
        """As `_concrete`, but a value that is on a device stays there."""
        tensor = self._as_tensor()
        return tensor._value if type(tensor._value) is Buffer else tensor._concrete(use)

    def numpy(self) -> Any:
        """A copy of the value: an array, or for rank 0 a NumPy scalar or bytes."""
        array = self._concrete("a NumPy value")
        return array.copy() if array.ndim else array[()]

    _numpy = numpy  # For `tfds.as_numpy`.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor cannot become an array without a copy, except by DLPack.")
        return np.array(self._concrete("a NumPy array"), dtype, order="C")

    def __dlpack__(self, **request: Any) -> Any:
        from headrace._src.tensor.dlpack import export

        return export(self, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.

    def _item(self, use: str) -> Any:
        array = self._concrete(use)
        if array.size != 1:
            kind = ValueError if use == "a bool" else TypeError
            raise kind(f"A tensor of shape {array.shape} is ambiguous as {use}.")
        return array.item()

    def __bool__(self) -> bool:
        return bool(self._item("a bool"))

    def __int__(self) -> int:
        return int(self._item("an int"))

    def __float__(self) -> float:
        return float(self._item("a float"))

    def __complex__(self) -> complex:
        return complex(self._item("a complex number"))

    def __index__(self) -> int:
        return operator.index(self._concrete("a Python index"))

    def __len__(self) -> int:
        dims = self._type.dims
        if not dims:
            raise TypeError("A scalar tensor has no `len()`, and cannot be iterated.")
        if dims[0] is None:
            raise _no_value_yet("a Python sequence")
        return dims[0]

    def __iter__(self) -> Iterator[Tensor]:
        whole = self._as_tensor()
        return (whole[row] for row in range(len(whole)))

    def __format__(self, spec: str) -> str:
        tensor = self._as_tensor()
        if isinstance(tensor._value, Value):
            return marked(tensor, lambda value: format(value, spec))
        return format(on_host(tensor._value)[()], spec)

    def ref(self) -> Reference:
        """A hashable stand-in, for use as a key."""
        return Reference(self)

    def experimental_ref(self) -> Reference:
        """The older name of `ref`."""
        return self.ref()


def _no_value_yet(use: str) -> StagingError:
    advice = [
        "It has no value until the compiled function runs. Use a `tf.` op on it, return it,",
        "or call Python with `tf.py_function`.",
    ]
    if use in ("a bool", "a Python sequence"):
        advice += [
            "`if`, `while` and `for` are staged only in functions whose source Python can find.",
            "Define this one in a file, or write `tf.cond` or `tf.while_loop`.",
        ]
    kind = {"a NumPy value": NoValueError, "a NumPy array": NoArrayError}.get(use, StagingError)
    return kind(explained(f"A staged tensor cannot be used as {use}.", *advice))


class Reference:
    def __init__(self, target: Operand) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __lt__(self, other: Reference) -> bool:
        """Any fixed order will do, so that a dict with such keys is a structure."""
        return id(self._target) < id(other._target)


class Tensor(Operand, lookalikes.Tensor):
    """An array of one dtype. It holds a NumPy array, a device's buffer, or an IR value."""

    # Programs may set attributes on a tensor, as Keras does with its mask.
    __slots__ = ("__dict__", "__weakref__", "_dtype", "_value")

    # A subclass that stands for a Python number sets this, and takes the dtype that it meets.
    _is_weak = False
    _is_text = False  # Whether it stands for a Python string.

    if TYPE_CHECKING:

        def __setitem__(self, key: Any, value: Any) -> None: ...

    def __init__(self, value: Any, dtype: DType) -> None:
        self._value = value
        self._dtype = dtype

    def _as_tensor(self) -> Tensor:
        return self

    @property
    def _type(self) -> TensorType:
        return TensorType(self._dtype, self._value.shape)

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for what is not known while tracing."""
        shape = _blank(TensorShape)
        shape._dims = self._value.shape
        return shape

    def set_shape(self, shape: Any) -> None:
        """States more of the static shape. Compiled code checks it."""
        from headrace._src.tensor.shaping import as_shape

        merged = shapes.merge(self._value.shape, shapes.as_shape(shape))
        self._value = as_shape(self, merged)._value

    def numpy(self) -> Any:
        """A copy of the value: an array, or for rank 0 a NumPy scalar or bytes."""
        array = self._value
        if type(array) is not np.ndarray or self._is_weak:
            return super().numpy()
        return array.copy() if array.ndim else array[()]

    def __reduce__(self) -> Any:
        return Tensor, (self._concrete("a pickle"), self._dtype)

    def __copy__(self) -> Tensor:
        return type(self)(self._value, self._dtype)

    def __deepcopy__(self, memo: Any) -> Tensor:
        if role_of(self._dtype) and current.trace is None:  # It refers to cells, which may change.
            return Tensor(copy.deepcopy(self._concrete("a copy"), memo), self._dtype)
        return self.__copy__()

    def __repr__(self) -> str:
        if isinstance(self._value, Value):
            return marked(self, repr)
        facts = f"shape={self.shape}, dtype={self._dtype.name}"
        return f"<tf.Tensor: {facts}, numpy={shown(self._value, repr)}>"

    def __str__(self) -> str:
        if isinstance(self._value, Value):
            return marked(self, str)
        return f"tf.Tensor({shown(self._value, str)}, shape={self.shape}, dtype={self._dtype.name})"


def marked(tensor: Tensor, show: Callable[[Any], str]) -> str:
    """What stands in a Python string for `show(tensor)`, for `staged_strings` to fill in."""
    opening = f"<tf.Tensor: shape={tensor.shape}, dtype={tensor._dtype.name}, staged"
    if current.trace is None:
        return f"{opening}>"
    number = next(_mark_numbers)
    current.trace.marks[number] = tensor.__copy__(), show
    return f"{opening} #{number}>"


def shown(value: np.ndarray | Buffer, show: Any) -> str:
    array = on_host(value)
    text = show(array) if array.ndim else str(array[()])
    return f"\n{text}" if "\n" in text else text


def staged(value: Value) -> Tensor:
    """The tensor that stands for an IR value."""
    return Tensor(value, value.type.dtype)
