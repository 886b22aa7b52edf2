"""`save` and `load`, as pipelines around the stages of chunks."""

from __future__ import annotations

import functools
import os
import time
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import (
    DTypeError,
    NotFoundError,
    OpError,
    UnimplementedError,
)
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec
from headrace._src.data.disk.chunk_files import SUFFIX, ChunkReader, Writer
from headrace._src.data.disk.outlines import outline_of, spec_from, unnamed
from headrace._src.data.disk.stages import FILE, ReadChunks, WriteChunks, file_in, resource
from headrace._src.data.disk.vectors import NUMBERS
from headrace._src.data.engine.computed import Computed, Tensors
from headrace._src.data.engine.structure import Structure, common_structure
from headrace._src.data.methods.recipe import dataset_of, require_dataset
from headrace._src.data.stages.sifting import AssertCardinality
from headrace._src.data.stages.sources import Rows
from headrace._src.formats.files import is_file, make_folders, op_errors, path_of
from headrace._src.function.decorator import function
from headrace._src.ir.types import INDEX, TensorType, object_scalar
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert, static_value
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.subscripts import masked
from headrace._src.tensor.trace import current

SAVED = "dataset" + SUFFIX
TEXT = TensorType(dtypes.string)
NUMBER = Structure(TensorSpec([], dtypes.int64))
_LEVELS = {None: 0, "": 0, "NONE": 0, "AUTO": 0, "SNAPPY": 1, "GZIP": 6, "ZLIB": 6}
_SHARD_WINDOW = 512  # The most elements that are held for each shard while saving.
_POLL_SECONDS = 0.1


def as_path(path: Any) -> Tensor:
    text = os.fsencode(path) if isinstance(path, str | os.PathLike) else path
    return shaping.as_shape(convert(text, dtypes.string), ()).__copy__()


def path_in(path: np.ndarray) -> str:
    return path_of(path.item())


def path_array(path: str) -> np.ndarray:
    return object_scalar(os.fsencode(path))


def int64s(value: Any) -> np.ndarray:
    return np.array(value, np.int64)


def level_of(compression: Any) -> int:
    if compression not in _LEVELS:
        raise ValueError(f"`compression` must be one of {[*_LEVELS]}, and is {compression!r}.")
    return _LEVELS[compression]


def _open_writer(spec: Any, level: int, folder: np.ndarray) -> list[np.ndarray]:
    with op_errors(f"Could not make the folder {path_in(folder)}"):
        make_folders(path_in(folder))
    return [resource(Writer(os.path.join(path_in(folder), SAVED), lambda: {"spec": spec}, level))]


def _finish(writer: np.ndarray) -> list[np.ndarray]:
    file_in(writer).finish()
    return []


def save(dataset: Any, folder: Tensor, level: int, shard_func: Any) -> None:
    opener = functools.partial(_open_writer, outline_of(dataset.element_spec), level)

    def write() -> None:
        (writer,) = host_call(opener, [folder], [FILE])

        def written(shard: Any, part: Any) -> Any:
            return dataset_of(WriteChunks(part._stage, writer, shard, finishes=False))

        if shard_func is None:
            passing = written(0, dataset)
        else:
            passing = dataset.group_by_window(shard_func, written, _SHARD_WINDOW)
        passing.reduce(0, lambda nothing, element: nothing)
        host_call(_finish, [writer])

    (write if current.trace is not None else function(write, autograph=False))()


def _open_saved(folder: str, waits: bool) -> ChunkReader:
    path = os.path.join(folder, SAVED)
    while waits and not is_file(path):
        time.sleep(_POLL_SECONDS)
    if is_file(path):
        return ChunkReader(path)
    if is_file(os.path.join(folder, "snapshot.metadata")):
        raise UnimplementedError(
            f"{folder} was saved by TensorFlow, whose format for datasets Headrace does not read. "
            "Have TensorFlow write the elements as TFRecord files."
        )
    raise NotFoundError(f"There is no saved dataset in {folder}, or its `save` did not finish.")


def _stored_structure(reader: ChunkReader) -> Structure:
    try:
        return Structure(spec_from(reader.outline["spec"]))
    except (LookupError, RecursionError, TypeError, ValueError):
        raise reader.damaged("its element spec is not valid", 0) from None


def _is_alike(a: Structure, b: Structure) -> bool:
    try:
        common_structure([Structure(unnamed(a.spec)), Structure(unnamed(b.spec))])
    except TypeError:
        return False
    return all(x.is_compatible_with(y) for x, y in zip(*(_specs(s) for s in (a, b)), strict=True))


def _specs(structure: Structure) -> list[Any]:
    return [part.spec for part in structure.parts]


def _describe(structure: Structure, waits: bool, folder: np.ndarray) -> list[np.ndarray]:
    """The path, the identity, the number of elements, each chunk's shard, and the shards."""
    reader = _open_saved(path_in(folder), waits)
    stored = _stored_structure(reader)
    if stored.types != structure.types or not _is_alike(stored, structure):
        raise DTypeError(f"{reader.path} has elements of {stored}, not of {structure}.")
    shards = int64s([chunk.shard for chunk in reader.chunks])
    count = sum(chunk.elements for chunk in reader.chunks)
    return [
        path_array(reader.path),
        int64s(reader.identity),
        int64s(count),
        shards,
        np.unique(shards),
    ]


def _structures(folder: Tensor, element_spec: Any, waits: bool) -> tuple[Structure, Structure]:
    """That of the file, if it can be seen now, and the one that is asked for."""
    known, wanted = static_value(folder), element_spec and Structure(element_spec)
    if known is None and element_spec is None:
        raise ValueError(explained("`load` needs an `element_spec` when its path is staged."))
    if known is not None:
        try:
            stored = _stored_structure(_open_saved(path_in(known), waits and not wanted))
            if not wanted or _is_alike(stored, wanted):
                return stored, wanted or stored
        except OpError:
            if not wanted:
                raise
    return wanted, wanted


def load(folder: Tensor, element_spec: Any, reader_func: Any, waits: bool = False) -> Any:
    stored, wanted = _structures(folder, element_spec, waits)
    describe = functools.partial(_describe, stored, waits)
    path, identity, count, shard_of, shards = host_call(
        describe, [folder], [TEXT, INDEX, INDEX, NUMBERS, NUMBERS]
    )
    numbers, total = shaping.iota(shaping.dims_of(shard_of)[0]), shaping.to_dim(count)

    def reading(chunks: Tensor, *known: Any) -> Any:
        file: Tensors = blank(FILE), path, identity
        stage = ReadChunks(stored, Rows(NUMBER, [chunks]), file, *known)
        return dataset_of(stage if wanted is stored else Computed(wanted, stage))

    if reader_func is None and shards.shape[0] in (0, 1):
        return reading(numbers, total)
    each = dataset_of(Rows(NUMBER, [shards])).map(lambda n: reading(masked(numbers, shard_of == n)))
    if reader_func is not None:
        return require_dataset(reader_func(each), "The result of `reader_func`")
    mixed = each.interleave(lambda shard: shard, shaping.at_least(shaping.dims_of(shards)[0], 1))
    return dataset_of(AssertCardinality(mixed._stage, total))
