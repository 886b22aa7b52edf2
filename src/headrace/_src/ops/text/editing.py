"""String ops that give one result for each string."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import TensorType
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.reductions import reduce_all
from headrace._src.ops.text.arguments import as_int64, as_strings, one_of
from headrace._src.prims import strings
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted

_UNITS = ("BYTE", "UTF8_CHAR")


def map_on_host(function: Callable[[Any], bytes], x: Tensor) -> Tensor:
    """The string that a Python function makes of each element."""

    def apply(array: np.ndarray) -> list[np.ndarray]:
        return [np.fromiter(map(function, array.flat), object, array.size).reshape(array.shape)]

    return host_call(apply, [x], [TensorType(dtypes.string, x._type.shape)])[0]


def _each(primitive: Primitive, x: Any, *facts: TensorLike) -> Any:
    return map_flat(lambda flat: bind(primitive, flat, *map(convert, facts)), as_strings(x))


@public
def length(input: TensorLike, unit: str = "BYTE", name: str | None = None) -> Any:
    """The number of bytes, or with "UTF8_CHAR" of characters, in each string."""
    in_bytes = one_of("unit", unit, *_UNITS) == "BYTE"
    return _each(strings.CountBytes if in_bytes else strings.CountCharacters, input)


def _change_case(x: Any, encoding: str, first: str, change: Callable[[str], str]) -> Any:
    if not one_of("encoding", encoding, "", "utf-8"):
        return _each(strings.FlipCase, x, ord(first))

    def changed(text: bytes) -> bytes:
        return change(text.decode(errors="replace")).encode()

    @noted("change_unicode_case")
    def change_flat(flat: Tensor, first: str) -> Tensor:
        is_ascii = bind(strings.CountCharacters, flat) == bind(strings.CountBytes, flat)
        return regions.either(
            reduce_all(is_ascii),
            lambda: [_each(strings.FlipCase, flat, ord(first))],
            lambda: [map_on_host(changed, flat)],
        )[0]

    return map_flat(lambda flat: change_flat(flat, first), as_strings(x))


@public
def lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Any:
    """Lower case: of ASCII letters, or with `encoding="utf-8"` of all."""
    return _change_case(input, encoding, "A", str.lower)


@public
def upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Any:
    """Upper case: of ASCII letters, or with `encoding="utf-8"` of all."""
    return _change_case(input, encoding, "a", str.upper)


@public
def strip(input: TensorLike, name: str | None = None) -> Any:
    """Drops ASCII white space from both ends."""
    return _each(strings.Strip, input)


@public
def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, unit: str = "BYTE", name: str | None = None
) -> Any:
    """Up to `len` units from `pos` on, which counts from the end if negative."""
    in_characters = convert(one_of("unit", unit, *_UNITS) == "UTF8_CHAR")

    def cut(texts: TensorLike, starts: TensorLike, sizes: TensorLike) -> Tensor:
        operands = as_strings(texts), as_int64(starts), as_int64(sizes)
        return bind(strings.Substring, *operands, in_characters)

    return elementwise(cut, [input, pos, len])


@noted("hash_bucket")
def _bucket_flat(flat: Tensor, hasher: Primitive, count: int, key: Sequence[TensorLike]) -> Tensor:
    return cast(_each(hasher, flat, *key) % count, dtypes.int64)


def _bucket(hasher: Primitive, x: Any, num_buckets: int, *key: TensorLike) -> Any:
    count = operator.index(num_buckets)
    if count < 1:
        raise InvalidArgumentError(f"`num_buckets` must be at least 1, and is {count}.")
    return map_flat(lambda flat: _bucket_flat(flat, hasher, count, key), as_strings(x))


@public
def to_hash_bucket_fast(input: TensorLike, num_buckets: int, name: str | None = None) -> Any:
    """FarmHash's Fingerprint64 of each string, modulo `num_buckets`."""
    return _bucket(strings.HashFast, input, num_buckets)


@public
def to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Any:
    """SipHash-2-4 of each string under `key`, two integers, modulo `num_buckets`."""
    halves = [np.uint64(operator.index(half) % 2**64) for half in key]
    if len(halves) != 2:
        raise InvalidArgumentError(f"`key` must have 2 elements, and has {len(halves)}.")
    return _bucket(strings.HashStrong, input, num_buckets, *halves)


@public
def to_hash_bucket(input: TensorLike, num_buckets: int, name: str | None = None) -> Any:
    """TensorFlow's older hash of each string, modulo `num_buckets`."""
    return _bucket(strings.HashMurmur, input, num_buckets)
