"""The hash tables. Functions and datasets capture them, and threads may share them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.lookup import storage
from headrace._src.ops.lookup.initializers import KeyValueTensorInitializer
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.elementwise import map_flat
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.ops.text.editing import to_hash_bucket_fast
from headrace._src.ops.text.numerals import as_string
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, static_value
from headrace._src.tensor.trace import suspended


class LookupInterface:
    """What all tables share."""

    def __init__(self, key_dtype: Any, value_dtype: Any, name: str) -> None:
        self.key_dtype: DType = dtypes.as_dtype(key_dtype)
        self.value_dtype: DType = dtypes.as_dtype(value_dtype)
        self.name = name
        if self.key_dtype not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise DTypeError(f"Keys are int32, int64 or string, not {self.key_dtype.name}.")

    def _find(self, keys: Tensor) -> Tensor:
        raise NotImplementedError

    @public
    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key of a dense, ragged or sparse tensor."""
        if isinstance(keys, SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        return map_flat(lambda flat: self._find(convert(flat, self.key_dtype)), keys)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    __iter__ = None  # Or Python would look up 0, 1, 2 and so on, without end.


class _HashTable(LookupInterface):
    _cells: Tensor
    _default: Tensor

    def _find(self, keys: Tensor) -> Tensor:
        return storage.find(self._cells, keys, self._default)

    @public
    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        return storage.size(self._cells)

    @public
    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All keys, and their values."""
        keys, values = storage.entries(self._cells)
        return cast(keys, self.key_dtype), values


class StaticHashTable(_HashTable):
    """A table that never changes. A missing key gives `default_value`."""

    @public
    def __init__(
        self,
        initializer: Any,
        default_value: TensorLike,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, name or "hash_table")
        self._default = convert(default_value, self.value_dtype).__copy__()
        if self._default.shape.rank:
            raise ShapeError(f"`default_value` must be a scalar, not {self._default.shape}.")
        entries = initializer._entries()
        if any(static_value(part) is None for part in entries):
            self._cells = storage.new_constant(*entries)
            return
        with suspended():  # Once, and not on each call of the function that is being traced.
            self._cells = storage.new_constant(*entries)

    @property
    def default_value(self) -> Tensor:
        """What a lookup gives for a missing key."""
        return self._default.__copy__()


class StaticVocabularyTable(LookupInterface):
    """Maps keys to int64 ids. A missing key is hashed to one of `num_oov_buckets` more ids."""

    @public
    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError("`num_oov_buckets` must be positive. For none, use StaticHashTable.")
        stored = dtypes.string if initializer is None else initializer.key_dtype
        super().__init__(lookup_key_dtype or stored, dtypes.int64, name or "vocabulary_table")
        self._buckets = num_oov_buckets
        if initializer is None:
            initializer = KeyValueTensorInitializer([], [], self.key_dtype, dtypes.int64)
        elif stored is dtypes.int32 or stored.is_integer != self.key_dtype.is_integer:
            raise DTypeError(f"Keys of {stored.name} do not fit lookups of {self.key_dtype.name}.")
        if initializer.value_dtype is not dtypes.int64:
            raise DTypeError(f"The ids must be int64, not {initializer.value_dtype.name}.")
        self._known = StaticHashTable(initializer, -1)

    def _find(self, keys: Tensor) -> Tensor:
        ids = self._known._find(cast(keys, self._known.key_dtype))
        buckets = to_hash_bucket_fast(as_string(keys), self._buckets)
        return splits.select(ids != -1, ids, buckets + self._known.size())

    @public
    def size(self, name: str | None = None) -> Tensor:
        """The number of ids, those of the buckets included."""
        return self._known.size() + self._buckets


class MutableHashTable(_HashTable):
    """A table that changes in program order. Each value has the shape of `default_value`."""

    _is_made_while_tracing = True

    @public
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, name)
        self._is_saved = checkpoint
        self._default = convert(default_value, self.value_dtype).__copy__()
        with suspended():
            no_values = shaping.zeros([0, *self._default.shape], self.value_dtype)
            self._cells = storage.new_mutable(shaping.zeros([0], self.key_dtype), no_values)

    @public
    def lookup(  # type: ignore[override]
        self, keys: Any, dynamic_default_values: TensorLike = None, name: str | None = None
    ) -> Any:
        """The value of each key. A missing one gets its own default, if those are given."""
        if dynamic_default_values is None:
            return super().lookup(keys)
        default = convert(dynamic_default_values, self.value_dtype)
        return storage.find(self._cells, convert(keys, self.key_dtype), default)

    @public
    def insert(self, keys: TensorLike, values: TensorLike, name: str | None = None) -> None:
        """Sets the value of each key. Of two for one key, the later stays."""
        keys, values = convert(keys, self.key_dtype), convert(values, self.value_dtype)
        cell = self._default.shape.as_list()
        if not values.shape.is_compatible_with(keys.shape.concatenate(cell)):
            raise ShapeError(f"Values of shape {values.shape} do not fit keys of {keys.shape}.")
        for wanted, found in zip(shaping.dims_of(keys), shaping.dims_of(values), strict=False):
            check(wanted == found, "There are {} values for {} keys.", found, wanted)
        flat = shaping.flatten(keys)
        storage.insert(self._cells, flat, shaping.reshape(values, [splits.length(flat), *cell]))

    @public
    def remove(self, keys: TensorLike, name: str | None = None) -> None:
        """Drops those of the keys that are there."""
        storage.remove(self._cells, shaping.flatten(convert(keys, self.key_dtype)))


class DenseHashTable(MutableHashTable):
    """A mutable table that refuses two keys, which TensorFlow's needs for its own use."""

    @public
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        empty_key: TensorLike,
        deleted_key: TensorLike,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)
        self._reserved = [convert(key, self.key_dtype) for key in (empty_key, deleted_key)]
        if any(key.shape.rank for key in self._reserved):
            raise ShapeError("`empty_key` and `deleted_key` must be scalars, as every key is one.")
        check(self._reserved[0] != self._reserved[1], "Empty and deleted keys cannot be equal.")

    def _allowed(self, keys: TensorLike) -> Tensor:
        keys = convert(keys, self.key_dtype)
        for reserved, kind in zip(self._reserved, ("empty", "deleted"), strict=True):
            check(keys != reserved, f"Using the {kind}_key as a table key is not allowed.")
        return keys

    def _find(self, keys: Tensor) -> Tensor:
        return super()._find(self._allowed(keys))

    @public
    def insert(self, keys: TensorLike, values: TensorLike, name: str | None = None) -> None:
        """Sets the value of each key. Of two for one key, the later stays."""
        super().insert(self._allowed(keys), values)

    @public
    def remove(self, keys: TensorLike, name: str | None = None) -> None:
        """Drops those of the keys that are there."""
        super().remove(self._allowed(keys))

    insert_or_assign, erase = insert, remove
