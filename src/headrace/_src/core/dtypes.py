"""Element types. Each is a single object, so they compare by identity."""

from __future__ import annotations

import builtins
import functools
from typing import Any

import numpy as np


class DType:
    """The type of a tensor's elements.

    `kind` is `b`ool, signed `i`nt, `u`nsigned int, `f`loat, `c`omplex or `h`andle. A handle
    points to a counted block: a string, or an object such as a Variable or a dataset.
    """

    def __init__(self, name: str, numpy: Any, kind: str, enum: int = 0, size: int = 0) -> None:
        self.name = name
        if numpy is not None:
            self.numpy = np.dtype(numpy)
        self.kind = kind
        self.as_datatype_enum: int = enum
        self.size = size or self.numpy.itemsize
        self.is_bool = kind == "b"
        self.is_integer = kind in "iu"
        self.is_unsigned = kind == "u"
        self.is_floating = kind == "f"
        self.is_complex = kind == "c"
        self.is_handle = kind == "h"
        self.is_numeric = kind in "iufc"
        self.is_half = kind == "f" and self.size <= 2  # 8-bit floats too: all compute in float32.
        self.is_quantized = False

    @functools.cached_property
    def numpy(self) -> np.dtype:
        """Set at once for NumPy's own, as the library of the others takes longer to import."""
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.name))

    @property
    def as_numpy_dtype(self) -> Any:
        """NumPy's scalar type for it."""
        return self.numpy.type

    @property
    def base_dtype(self) -> DType:
        """The dtype itself, as there are no reference dtypes."""
        return self

    @property
    def real_dtype(self) -> DType:
        """The dtype of a complex number's parts. Any other dtype gives itself."""
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def min(self) -> Any:
        """The smallest finite value, which is negative for signed types."""
        return self._limits().min

    @property
    def max(self) -> Any:
        """The largest finite value."""
        return self._limits().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's pixels of this dtype."""
        if not (self.is_integer or self.is_floating or self.is_bool):
            raise ValueError(f"{self!r} does not have defined limits.")
        return (0, self.max) if self.is_integer else (False, True) if self.is_bool else (0, 1)

    def _limits(self) -> Any:
        if self.is_integer:
            return np.iinfo(self.numpy)
        if self.name in _BEYOND_NUMPY:
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)
        if self.is_floating:
            return np.finfo(self.numpy)
        raise TypeError(f"{self!r} has no smallest or largest value.")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether `other` names the same dtype."""
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> Any:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


class _Quantized(DType):
    """Describes the tensors of a quantised model. Libraries list these, but no tensor has one."""

    def __init__(self, plain: DType, enum: int) -> None:
        super().__init__(f"q{plain.name}", None, "q", enum, plain.size)
        self.is_quantized, self._plain = True, plain

    @functools.cached_property
    def numpy(self) -> np.dtype:
        raise TypeError(
            f"Headrace has no tensors of {self!r}. Keep the integers in a {self._plain!r} tensor, "
            "or simulate quantisation with `tf.quantization.fake_quant_with_min_max_vars`."
        )

    def _limits(self) -> Any:
        return self._plain._limits()


bool_ = DType("bool", np.bool_, "b", 10)
int8 = DType("int8", np.int8, "i", 6)
int16 = DType("int16", np.int16, "i", 5)
int32 = DType("int32", np.int32, "i", 3)
int64 = DType("int64", np.int64, "i", 9)
uint8 = DType("uint8", np.uint8, "u", 4)
uint16 = DType("uint16", np.uint16, "u", 17)
uint32 = DType("uint32", np.uint32, "u", 22)
uint64 = DType("uint64", np.uint64, "u", 23)
float16 = DType("float16", np.float16, "f", 19)
bfloat16 = DType("bfloat16", None, "f", 14, size=2)
float8_e5m2 = DType("float8_e5m2", None, "f", 24, size=1)
float8_e4m3fn = DType("float8_e4m3fn", None, "f", 25, size=1)
float32 = DType("float32", np.float32, "f", 1)
float64 = DType("float64", np.float64, "f", 2)
complex64 = DType("complex64", np.complex64, "c", 8)
complex128 = DType("complex128", np.complex128, "c", 18)
string = DType("string", object, "h", 7)
qint8, qint16, qint32 = _Quantized(int8, 11), _Quantized(int16, 15), _Quantized(int32, 13)
quint8, quint16 = _Quantized(uint8, 12), _Quantized(uint16, 16)

ALL = (
    *(bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
    *(float16, bfloat16, float32, float64, complex64, complex128, string),
    *(float8_e5m2, float8_e4m3fn),
)
_BEYOND_NUMPY = {dtype.name: dtype for dtype in (bfloat16, float8_e5m2, float8_e4m3fn)}


class _ByNumpy(dict[np.dtype, DType]):
    def __missing__(self, key: np.dtype) -> DType:
        return self.setdefault(key, _BEYOND_NUMPY[key.name])


BY_NUMPY = _ByNumpy({dtype.numpy: dtype for dtype in ALL if dtype.name not in _BEYOND_NUMPY})
_BY_ALIAS: dict[Any, DType] = {
    **{dtype.name: dtype for dtype in (*ALL, qint8, qint16, qint32, quint8, quint16)},
    **{dtype.as_datatype_enum: dtype for dtype in ALL},
    **{"half": float16, "float": float32, "double": float64},
    **{float: float32, str: string, bytes: string},
}


def as_dtype(type_value: Any) -> DType:
    """The DType that a name, a NumPy dtype or a Python type stands for."""
    if isinstance(type_value, DType):
        return type_value
    try:
        if isinstance(type_value, str | int | type) and type_value in _BY_ALIAS:
            return _BY_ALIAS[type_value]
        if type_value is not None:
            numpy = np.dtype(type_value)
            return string if numpy.kind in "SUT" else BY_NUMPY[numpy.newbyteorder("=")]
    except (TypeError, KeyError):
        pass
    raise TypeError(f"Cannot convert {type_value!r} to a DType.")
