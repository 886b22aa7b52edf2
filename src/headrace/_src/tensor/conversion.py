"""TensorFlow's rules for turning Python and NumPy values into tensors."""

from __future__ import annotations

import bisect
import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError
from headrace._src.core.floats import QUIET
from headrace._src.core.shapes import MAX_RANK, TensorShape
from headrace._src.prims.conversion import Cast
from headrace._src.prims.stacking import Unstack
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Operand, Tensor, TensorLike, staged
from headrace._src.tensor.trace import current

_INT32 = range(-(2**31), 2**31)
# What a Python value of each kind may become.
_MAY_BECOME = {"b": "biufc", "i": "iufc", "f": "fc", "c": "c", "h": "h"}
_DEFAULTS = {
    **{"b": dtypes.bool_, "i": dtypes.int32, "f": dtypes.float32},
    **{"c": dtypes.complex128, "h": dtypes.string},
}
_PACKED = {dtypes.int32: "i", dtypes.int64: "q", dtypes.float32: "f", dtypes.float64: "d"}
_SEQUENCES = (list, tuple)
_NESTED, _NUMBERS, _ALL_TEXT = set(_SEQUENCES), {int, float}, ({str}, {bytes})
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_KINDS = {bool: "b", int: "i", float: "f", complex: "c", str: "h", bytes: "h"}
_converters: list[tuple[int, tuple[type, ...], Callable[..., Any]]] = []


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Lets ops take a `base_type`, as `conversion_func(value, dtype=, name=, as_ref=)` gives it.

    That may return NotImplemented. The lowest `priority` is tried first.
    """
    kinds = base_type if isinstance(base_type, tuple) else (base_type,)
    for kind in kinds:
        if not isinstance(kind, type) or issubclass(kind, int | float | np.generic | np.ndarray):
            raise TypeError(f"No conversion can be registered for {kind!r}.")
    if not callable(conversion_func):
        raise TypeError(f"`conversion_func` must be callable, and is {conversion_func!r}.")
    bisect.insort(_converters, (priority, kinds, conversion_func), key=lambda entry: entry[0])
    for kind in kinds:
        if issubclass(kind, Operand) and not kind.__module__.startswith("headrace."):
            kind._as_tensor = _read_as_registered  # type: ignore[method-assign]


def _registered_tensor(value: Any, dtype: DType | None) -> Tensor | None:
    for _, kinds, converter in _converters:
        if isinstance(value, kinds):
            result = converter(value, dtype=dtype, name=None, as_ref=False)
            if result is not NotImplemented:
                return convert(result, dtype)
    return None


def _read_as_registered(self: Any) -> Tensor:
    """For a subclass of Variable that keeps its value in a way of its own."""
    found = _registered_tensor(self, None)
    if found is None:
        raise DTypeError(f"No registered function converts this {type(self).__name__}.")
    return found


def _makes_its_own_tensor(value: Any) -> bool:
    is_registered = any(isinstance(value, kinds) for _, kinds, _ in _converters)
    return is_registered or hasattr(value, "_as_tensor") or hasattr(value, "__tf_tensor__")


def from_array(array: np.ndarray, dtype: DType) -> Tensor:
    """A tensor that takes over `array`, which nobody may change afterwards."""
    if current.trace is not None:
        current.trace.mark_literal(array)
    return Tensor(array, dtype)


def convert(value: TensorLike, dtype: DType | None = None, hint: DType | None = None) -> Tensor:
    """`value` as a tensor, of `dtype` if given, else of `hint` where the value allows."""
    if type(value) is not Tensor:
        if type(value) is float and (dtype or hint or dtypes.float32) is dtypes.float32:
            if abs(value) <= _FLOAT32_MAX:
                return from_array(np.array(value, dtypes.float32.numpy), dtypes.float32)
        elif type(value) is int and (dtype or hint or dtypes.int32) is dtypes.int32:
            if value in _INT32:
                return from_array(np.array(value, dtypes.int32.numpy), dtypes.int32)
        if not hasattr(value, "_as_tensor"):
            if hasattr(value, "__tf_tensor__"):
                return convert(value.__tf_tensor__(dtype=dtype, name=None), dtype)
            if _converters and (found := _registered_tensor(value, dtype)) is not None:
                return found
            if current.trace is not None and current.trace.marks:
                value = _with_texts_filled_in(value)
                if type(value) is Tensor:
                    return convert(value, dtype)
            if isinstance(value, _SEQUENCES):
                simple = _from_simple_list(value, dtype, hint)
                if simple is not None:
                    return from_array(*simple)
                if _holds_tensors(value):
                    return _pack(value, dtype, hint)
            return from_array(*to_array(value, dtype, hint))
        value = value._as_tensor()
        if value._is_weak:
            return _strengthen(value, dtype, hint)
    if dtype is not None and value._dtype is not dtype:
        raise DTypeError(
            f"Expected a tensor of dtype {dtype.name}, and got one of {value._dtype.name}. "
            "Convert it with `tf.cast`."
        )
    return value


def _with_texts_filled_in(value: Any, depth: int = 0) -> Any:
    from headrace._src.tensor.staged_strings import filled_in

    if type(value) in _SEQUENCES and depth <= MAX_RANK:
        return [_with_texts_filled_in(item, depth + 1) for item in value]
    filled = filled_in(value) if type(value) is str else None
    return value if filled is None else filled


def optional_dtype(dtype: Any) -> DType | None:
    """A `dtype` argument that may be left out."""
    return None if dtype is None else dtypes.as_dtype(dtype)


def is_typed(value: TensorLike) -> bool:
    """Whether a value has a dtype of its own that others must follow."""
    return hasattr(value, "_as_tensor") and not getattr(value, "_is_weak", False)


def convert_alike(*values: TensorLike, hint: DType | None = None) -> list[Tensor]:
    """Converts values that an op needs in one dtype: that of the first tensor among them."""
    if len(values) == 2 and type(values[0]) is type(values[1]) is Tensor:
        return [*values]
    for value in values:
        if type(value) is Tensor or is_typed(value):
            # A Keras Variable's dtype is a string. What has none fails to convert, and says why.
            dtype = dtypes.as_dtype(getattr(value, "dtype", None) or convert(value).dtype)
            break
    else:
        leader = next((v for v in values if isinstance(v, np.ndarray | np.generic)), None)
        leader = next((v for v in values if _holds_tensors(v)), leader)
        found = [convert(v, hint=hint).dtype for v in (values if leader is None else [leader])]
        dtype = max(found, key=lambda dtype: ("biufch".index(dtype.kind), dtype.size))
    return [x if type(x) is Tensor else convert(x, None if is_typed(x) else dtype) for x in values]


def _chosen_dtype(kind: str, dtype: DType | None, hint: DType | None, value: Any) -> DType | None:
    if dtype is not None and dtype.kind not in _MAY_BECOME[kind]:
        raise DTypeError(f"Cannot convert {_brief(value)} to a tensor of dtype {dtype.name}.")
    return dtype or (hint if hint is not None and hint.kind in _MAY_BECOME[kind] else None)


def _strengthen(number: Tensor, dtype: DType | None, hint: DType | None) -> Tensor:
    kind = number._dtype.kind
    dtype = _chosen_dtype(kind, dtype, hint, number) or _DEFAULTS[kind]
    plain = Tensor(number._value, number._dtype)
    return plain if dtype is plain._dtype else bind(Cast, plain, dtype=dtype)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _holds_tensors(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, list | tuple) or depth > MAX_RANK:
        return False
    if all(kind in _KINDS for kind in set(map(type, value))):
        return False
    return any(_makes_its_own_tensor(item) or _holds_tensors(item, depth + 1) for item in value)


def _first_dtype(value: Any) -> DType | None:
    if isinstance(value, list | tuple):
        return next(filter(None, map(_first_dtype, value)), None)
    return dtypes.as_dtype(value.dtype) if is_typed(value) else None


def _vector_parted_into(items: Sequence[Any]) -> Tensor | None:
    """The staged vector whose elements these Python numbers are, which saves an op for each."""
    first = next((x._value for x in items if getattr(x, "_is_weak", False)), None)
    maker = getattr(first, "op", None)
    if maker is None or maker.primitive is not Unstack or len(maker.results) != len(items):
        return None
    for item, row in zip(items, maker.results, strict=True):
        if getattr(item, "_is_weak", False):
            is_row = item._value is row
        else:  # A larger int would widen the tensor.
            is_number = type(item) is float or (type(item) is int and item in _INT32)
            is_row = (
                is_number and row.concrete is not None and repr(row.concrete.item()) == repr(item)
            )
        if not is_row:
            return None
    return staged(maker.operands[0])


def _pack(items: Sequence[Any], dtype: DType | None, hint: DType | None) -> Tensor:
    from headrace._src.tensor.shaping import stack

    if (vector := _vector_parted_into(items)) is not None:
        return _strengthen(vector, dtype, hint)
    own = _first_dtype(items)
    if dtype is not None and own is not None and dtype is not own:
        # As in TensorFlow, a list of tensors takes the dtype that is asked for.
        items = [cast(convert(x), dtype) if is_typed(x) else x for x in items]
    dtype = dtype or own
    return stack([convert(x, dtype) for x in items] if dtype else convert_alike(*items, hint=hint))


@functools.lru_cache(maxsize=256)
def _packer(count: int, dtype: DType) -> Callable[..., None]:
    return struct.Struct(f"={count}{_PACKED[dtype]}").pack_into


def _from_simple_list(
    value: Any, dtype: DType | None, hint: DType | None
) -> tuple[np.ndarray, DType] | None:
    """The quick way, for rectangular lists of Python numbers, or of strings of one class."""
    shape = [len(value)]
    classes = set(map(type, value))
    while classes and classes <= _NESTED:
        if len(set(map(len, value))) > 1 or len(shape) == MAX_RANK:
            return None
        shape.append(len(value[0]))
        value = list(itertools.chain.from_iterable(value))
        classes = set(map(type, value))
    if classes in _ALL_TEXT and dtype in (None, dtypes.string):
        encoded = map(str.encode, value) if str in classes else value
        return np.fromiter(encoded, object, len(value)).reshape(shape), dtypes.string
    if not classes or not classes <= _NUMBERS:
        return None
    kind = "f" if float in classes else "i"
    dtype = ((dtype or hint) and _chosen_dtype(kind, dtype, hint, value)) or _DEFAULTS[kind]
    if dtype not in _PACKED:
        return None
    array = np.empty(shape, dtype.numpy)
    try:
        _packer(len(value), dtype)(array, 0, *value)
    except (struct.error, OverflowError):
        return None  # The general way widens or wraps what is out of range.
    return array, dtype


def to_array(
    value: Any, dtype: DType | None = None, hint: DType | None = None
) -> tuple[np.ndarray, DType]:
    """A fresh array of the dtype that TensorFlow would choose."""
    kind = _KINDS.get(type(value))
    if type(value) is np.ndarray and value.dtype in dtypes.BY_NUMPY and not value.dtype.hasobject:
        return _from_numpy(value, dtype, hint)
    if kind is not None and kind != "h":
        dtype = _chosen_dtype(kind, dtype, hint, value)
        if dtype is None:
            dtype = dtypes.int64 if kind == "i" and value not in _INT32 else _DEFAULTS[kind]
        return _numbers(value, dtype), dtype
    if isinstance(value, TensorShape):
        value = value.as_list()
        hint = hint or dtypes.int32
    if isinstance(value, Operand):
        value = value.__array__()
    if hasattr(value, "__array__") and not isinstance(value, str | bytes):
        array = np.asarray(value)
        if array.dtype.kind not in "OSUT":
            return _from_numpy(array, dtype, hint)
        return _from_objects(array.astype(object), dtype, hint, dtypes.string)
    if isinstance(value, _SEQUENCES) and isinstance(_first_leaf(value), np.ndarray):
        array = _rectangular(value, None)
        if dtype is None and hint is None and array.dtype.kind in "iu":
            hint = _integer_dtype(array)  # In a list, TensorFlow sees only that they are integers.
        return to_array(array, dtype, hint)
    return _from_objects(_rectangular(value, object), dtype, hint, dtypes.float32)


def _integer_dtype(items: np.ndarray) -> DType:
    low, high = (int(items.min()), int(items.max())) if items.size else (0, 0)
    if low in _INT32 and high in _INT32:
        return dtypes.int32
    return dtypes.uint64 if high >= 2**63 and items.dtype == np.uint64 else dtypes.int64


def _first_leaf(value: Any) -> Any:
    for _ in range(MAX_RANK):
        if isinstance(value, list | tuple) and value:
            value = value[0]
    return value


def _rectangular(value: Any, dtype: Any) -> np.ndarray:
    try:
        array = np.array(value, dtype)
    except ValueError:
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.") from None
    if array.ndim > MAX_RANK:
        raise ValueError(f"A tensor can have at most {MAX_RANK} dimensions.")
    return array


def _numbers(value: Any, dtype: DType) -> np.ndarray:
    try:
        return QUIET.copy().run(np.array, value, dtype.numpy, order="C")
    except OverflowError:
        pass
    try:  # TensorFlow wraps an integer that fits in 64 bits.
        return np.array(value, np.int64).astype(dtype.numpy)
    except OverflowError:
        raise ValueError(f"{_brief(value)} is out of range for {dtype.name}.") from None


def _from_numpy(
    array: np.ndarray, dtype: DType | None, hint: DType | None
) -> tuple[np.ndarray, DType]:
    own = dtypes.BY_NUMPY.get(array.dtype) or dtypes.as_dtype(array.dtype)
    if dtype is None:
        fits = hint is not None and hint.kind in _MAY_BECOME[own.kind.replace("u", "i")]
        dtype = hint if hint is not None and fits else own
    if dtype.is_handle and array.size:
        raise DTypeError(f"Cannot convert an array of {own.name} to a tensor of {dtype.name}.")
    if own.is_complex and not dtype.is_complex:
        array = array.real
    return _numbers(array, dtype), dtype


def _from_objects(
    items: np.ndarray, dtype: DType | None, hint: DType | None, if_empty: DType
) -> tuple[np.ndarray, DType]:
    if not items.size:
        dtype = dtype or hint or if_empty
        return np.empty(items.shape, dtype.numpy), dtype
    classes = set(map(type, items.flat))
    if np.ndarray in classes and all(np.ndim(item) == 0 for item in items.flat):
        scalars = [item[()] if type(item) is np.ndarray else item for item in items.flat]
        items = np.array(scalars, object).reshape(items.shape)
        classes = set(map(type, scalars))
    kinds = {_kind_of(cls, items) for cls in classes}
    kind, first = max(kinds, key="bifch".index), items.flat[0]
    starts_with_bool = isinstance(first, bool | np.bool_)
    if len(kinds) > 1 and (kind == "h" or (starts_with_bool and dtype is None)):
        raise ValueError("Can't convert Python sequence with mixed types to Tensor.")
    chosen = _chosen_dtype(kind, dtype, hint, items.tolist() if items.size < 9 else items)
    if kind == "h":
        encoded = np.empty(items.size, object)
        encoded[:] = [x.encode() if isinstance(x, str) else bytes(x) for x in items.flat]
        return encoded.reshape(items.shape), dtypes.string
    if chosen is None:
        if kind == "i":
            chosen = _integer_dtype(items)
        elif isinstance(first, np.generic) and _kind_of(type(first), items) == kind:
            chosen = dtypes.as_dtype(first.dtype)
        else:
            chosen = _DEFAULTS[kind]
    return _numbers(items.tolist(), chosen), chosen


def _kind_of(cls: type, items: np.ndarray) -> str:
    for base, kind in _KINDS.items():
        if issubclass(cls, base):
            return kind
    if issubclass(cls, np.generic):
        return dtypes.as_dtype(cls).kind.replace("u", "i")
    if issubclass(cls, bytearray):
        return "h"
    if issubclass(cls, list | tuple | np.ndarray):
        raise ValueError("Can't convert non-rectangular Python sequence to Tensor.")
    culprit = next(item for item in items.flat if type(item) is cls)
    raise DTypeError(f"Cannot convert {_brief(culprit)}, a {cls.__name__}, to a tensor.")


def cast(x: Tensor, dtype: DType) -> Tensor:
    """`x` itself if it has the dtype."""
    if x._is_weak:
        x = Tensor(x._value, x._dtype)
    if x._dtype is dtype:
        return x
    array = plain_array(x)
    if array is not None and x._dtype.kind in "biu" and dtype.kind in "biuf" and not dtype.is_half:
        return Tensor(array.astype(dtype.numpy), dtype)
    return bind(Cast, x, dtype=dtype)


def static_value(value: TensorLike) -> np.ndarray | None:
    """The array behind a value, if it is known now. The caller must not change it."""
    if not isinstance(value, Tensor) and isinstance(value, Operand):
        return value._as_tensor()._value if current.trace is None else None
    held = convert(value)._value
    return held if type(held) is np.ndarray else held.concrete


def as_truths(value: TensorLike) -> TensorLike:
    """An argument that must be of bools. As in TensorFlow, NumPy's numbers are cast to fit."""
    is_numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf"
    return value.astype(bool) if is_numeric else value
