"""Ops on whole files and whole compressed strings. Each is a host call."""

from __future__ import annotations

import os
import sys
from typing import Any

import numpy as np

from headrace._src.core import dtypes, file_origins
from headrace._src.core.errors import DataLossError, DTypeError
from headrace._src.core.sites import public
from headrace._src.formats import files, gfile
from headrace._src.formats.compression import compression_of, inflated
from headrace._src.formats.files import op_errors
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.ops.text.arguments import one_string
from headrace._src.ops.versions import UNARY
from headrace._src.tensor import shaping, staged_strings
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted


def _without_paths(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_without_paths(item) for item in value]
    if isinstance(value, os.PathLike | str):
        filled = staged_strings.filled_in(os.fsdecode(value))
        return os.fsencode(value) if filled is None else filled
    return value


def as_names(value: Any, argument: str) -> Tensor:
    """Strings, Paths, or nested lists or tensors of them, as a vector."""
    names = convert(_without_paths(value), hint=dtypes.string)
    if names.dtype is not dtypes.string:
        raise DTypeError(f"`{argument}` must hold strings or Paths, not {names.dtype.name}.")
    return shaping.flatten(shaping.as_shape(names, ()) if names.shape.rank is None else names)


def _noted_call(name: str, function: Any, operands: list[Any], *types: TensorType) -> list[Tensor]:
    """A host call that a SavedModel can hold. Operands that are not tensors are for its note."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    return noted(name)(lambda *_: host_call(function, tensors, types))(*operands)


def _read(name: np.ndarray) -> list[np.ndarray]:
    content = files.read_bytes(name[()])
    file_origins.note(content, name.item().decode(errors="backslashreplace"))
    return [object_scalar(content)]


@public
def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """All the bytes of a file."""
    path = one_string(_without_paths(filename), "filename")
    return _noted_call("read_file", _read, [path], TensorType(dtypes.string))[0]


def _write(name: np.ndarray, contents: np.ndarray) -> list[np.ndarray]:
    path = files.path_of(name[()])
    gfile.makedirs(os.path.dirname(path))
    with op_errors(path), files.opened(path, "wb") as file:
        file.write(contents.item())
    return []


@public
def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> None:
    """Makes `contents` the bytes of a file, and makes its folder if need be."""
    path = one_string(_without_paths(filename), "filename")
    _noted_call("write_file", _write, [path, one_string(contents, "contents")])


def _match(patterns: np.ndarray) -> list[np.ndarray]:
    return [np.array(sorted(map(os.fsencode, gfile.glob(patterns))), object)]


@public
def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """The sorted paths that match a pattern of `gfile.glob`, or any of several."""
    patterns = as_names(pattern, "pattern")
    return _noted_call("matching_files", _match, [patterns], TensorType(dtypes.string, (None,)))[0]


@public(ragged=UNARY)
def decode_compressed(
    bytes: TensorLike, compression_type: str = "", name: str | None = None
) -> Tensor:
    """Inflates each string, as "GZIP", "ZLIB" or "ZSTD"."""
    strings, compression = convert(bytes, dtypes.string), compression_of(compression_type)

    def inflate_one(data: Any) -> Any:
        with file_origins.naming_the_file(data):
            try:
                return b"".join(inflated([data], compression, sys.maxsize))
            except DataLossError as error:
                raise DataLossError(f"A string cannot be inflated: {error}.") from None

    def inflate(array: np.ndarray) -> list[np.ndarray]:
        whole = list(map(inflate_one, array.flat))
        return [np.array(whole, object).reshape(array.shape)]

    if not compression:
        return strings.__copy__()
    return _noted_call("decompress", inflate, [strings, compression], strings._type)[0]
