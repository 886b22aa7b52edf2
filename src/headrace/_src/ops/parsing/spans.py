"""Where features lie in a batch of records, and their values as tensors.

One pass finds every wanted key. Each feature is then decoded straight into its tensor.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.shapes import TensorShape
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.ops.parsing.raw import parsed
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.prims import parsing
from headrace._src.runtime.files import examples
from headrace._src.runtime.files.examples import SPAN
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim

Features = Mapping[Any, Any]
_KINDS = {
    dtypes.string: examples.BYTES,
    dtypes.float32: examples.FLOATS,
    dtypes.int64: examples.INTEGERS,
}


@functools.lru_cache(maxsize=64)
def _lookup(keys: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
    encoded = [key.encode() if isinstance(key, str) else bytes(key) for key in keys]
    index = np.array(examples.key_index(encoded), np.int64)
    return Tensor(np.array(encoded, object), dtypes.string), Tensor(index, dtypes.int64)


def _dtype_of(key: Any, dtype: Any) -> DType:
    found = dtypes.as_dtype(dtype)
    if found not in _KINDS:
        raise DTypeError(
            f"Feature {key!r} cannot be {found.name}: records hold int64, float32 and string. "
            "Parse it as one of those, then use `tf.cast`."
        )
    return found


def shape_of(key: Any, shape: Any) -> list[int]:
    known = TensorShape(shape)
    if not known.is_fully_defined():
        raise ValueError(
            f"All dimensions of the shape of feature {key!r} must be known, and it is {known}. "
            "For a length that varies, use FixedLenSequenceFeature or RaggedFeature."
        )
    return [int(dim) for dim in known]


class Fixed(NamedTuple):
    """Features of one form are decoded by one call, so that wide records compile quickly."""

    dtype: DType
    shape: tuple[int, ...]
    has_default: bool = False

    @classmethod
    def of(cls, key: Any, feature: Any) -> Fixed:
        shape = tuple(shape_of(key, feature.shape))
        return cls(_dtype_of(key, feature.dtype), shape, feature.default_value is not None)

    def defaults(self, features: Features) -> Tensor:
        vectors = []
        for key, feature in features.items() if self.has_default else ():
            default = convert(feature.default_value, self.dtype)
            size = math.prod(self.shape)
            if default.shape.num_elements() not in (size, None):
                raise ShapeError(f"The default of {key!r} does not fill its shape, {self.shape}.")
            vectors.append(default)
        if all(type(x._value) is np.ndarray for x in vectors):
            arrays = [np.empty(0, self.dtype.numpy), *(x._value for x in vectors)]
            return Tensor(np.concatenate(arrays, None), self.dtype)
        return shaping.concat([shaping.reshape(x, [size]) for x in vectors])


class Spans(NamedTuple):
    """Where the Feature messages of some keys lie: `size` for each, one for a record or a step."""

    records: Tensor
    keys: tuple[Any, ...]
    spans: Tensor
    size: Dim

    def of(self, key: Any, key_count: int = 1) -> Spans:
        """Those of one key, or of several from it on."""
        if key_count == len(self.keys):
            return self
        first, words = self.keys.index(key), SPAN * self.size
        spans = shaping.block_along(self.spans, 0, words * first, words * key_count)
        return self._replace(keys=self.keys[first : first + key_count], spans=spans)

    def _parsed(
        self, primitive: AnyPrimitive, dtype: DType, length: Dim, about: str, *rest: Any
    ) -> Tensor:
        labels = [f"Feature: {key}{about}" for key in self.keys]
        return parsed(primitive, dtype, length, labels, self.records, self.spans, *rest)

    @noted("fixed_features")
    def fixed(self, form: Fixed, features: Features, leading: Sequence[Dim]) -> list[Tensor]:
        """A tensor for each key."""
        dtype, size, count = form.dtype, math.prod(form.shape), len(self.keys)
        about = f" (data type: {dtype.name}, shape: {list(form.shape)})"
        rest = _KINDS[dtype], size, self.size, form.defaults(features)
        flat = self._parsed(parsing.DecodeFixed, dtype, self.size * (size * count), about, *rest)
        if count == 1:
            return [shaping.reshape(flat, [*leading, *form.shape])]
        stacked = shaping.reshape(flat, [count, *leading, *form.shape])
        return shaping.rows_of(stacked)

    @noted("varying_feature")
    def rows(self, dtype: Any = dtypes.int64) -> RaggedTensor:
        dtype = _dtype_of(self.keys[0], dtype)
        kind, about = _KINDS[dtype], f" (data type: {dtype.name})"
        bounds = self._parsed(parsing.SplitValues, dtypes.int64, self.size + 1, about, kind)
        values = self._parsed(parsing.DecodeValues, dtype, splits.total(bounds), "", kind, bounds)
        return RaggedTensor(values, bounds)

    def steps(self, is_required: bool = False) -> tuple[Spans, Tensor]:
        """Takes each message as a FeatureList. Gives its Features, and their row splits."""
        int64, required = dtypes.int64, convert(is_required)
        bounds = self._parsed(parsing.SplitSteps, int64, self.size + 1, " (a list)", required)
        count = splits.total(bounds)
        spans = self._parsed(parsing.LocateSteps, int64, SPAN * count, "")
        return Spans(self.records, self.keys, spans, count), bounds


def locate(records: Tensor, keys: Iterable[Any], tag: int, message: str) -> Spans:
    distinct = tuple(dict.fromkeys(keys))
    count = shaping.product(shaping.dims_of(records))
    length, table = count * (SPAN * len(distinct)), _lookup(distinct)
    spans = parsed(parsing.LocateFeatures, dtypes.int64, length, message, records, *table, tag)
    return Spans(records, distinct, spans, count)
