"""The rows of Parquet files."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.sites import explained, public
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine import examples
from headrace._src.data.engine.stage import UNKNOWN, Stage, argument
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.frameworks.parquet_files import Columns, File, Footer, find
from headrace._src.data.methods.recipe import inner_structure
from headrace._src.data.stages.mapping import FlatMap
from headrace._src.formats.file_ops import as_names
from headrace._src.ir.types import TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert, static_value

_GROUPS = [TensorType(dtype, (None,)) for dtype in (dtypes.string, dtypes.string, dtypes.int64)]


class ParquetDataset(Dataset):
    """The rows of Parquet files, each as a dict of its `columns`, or of all. It needs pyarrow.

    `filenames` is a path, a pattern or a folder, or a list of them. The files' footers are read
    now, so the dataset has a length. Their data is read a row group at a time, as it is needed.
    `defaults` gives, by column, the value that stands in for a null.

    Staged `filenames` are opened when they are read. Their columns are those of the file `like`,
    or else, in `interleave` and `flat_map`, those of the first file.
    """

    @public
    def __init__(
        self,
        filenames: Any,
        columns: Sequence[str] | None = None,
        name: str | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
        like: Any = None,
    ) -> None:
        names, options = as_names(filenames, "filenames"), repr((columns, defaults))
        known = static_value(names)
        found = None if known is None else find(known)
        if model := (found if like is None else find(like)):
            chosen = Columns(model, columns, defaults or {})
            examples.remember(options, chosen)
        else:
            why = "`ParquetDataset` cannot see the columns of a file whose name is staged."
            fix = "Pass `like=`, the path of a file that has the same columns."
            chosen = examples.recall(options, explained(why, fix))
        super().__init__(_of_known(found, chosen) if found else _of_staged(names, chosen))


class Parquet(FlatMap):
    """`groups` are vectors of each row group's path, the part that partitions, and its number."""

    def __init__(self, groups: list[Tensor], columns: Columns, row_count: int = UNKNOWN) -> None:
        def read(place: Tensor) -> Dataset:
            group = [shaping.row(argument(vector, [None]), place) for vector in groups]
            reader = functools.partial(_read_row_group, columns)
            tensors = host_call(reader, group, columns.structure.types)
            return Dataset.from_tensor_slices(columns.structure.build(tensors))

        places = Dataset.range(shaping.dims_of(groups[0])[0])._stage
        function = Callback(read, places.structure)
        super().__init__(inner_structure(function, "read"), places, function)
        self.row_count = row_count

    def cardinality(self) -> int:
        return self.row_count


def _read_row_group(columns: Columns, *group: np.ndarray) -> list[np.ndarray]:
    path, below, number = (x.item() for x in group)
    return columns.read(File(os.fsdecode(path), os.fsdecode(below)), number)


def _row_groups(found: Sequence[File], columns: Columns) -> tuple[list[np.ndarray], int]:
    """Vectors of `_GROUPS`, and the number of rows."""
    groups, rows = [], 0
    for file in found:
        footer = Footer.of(file)
        columns.require_alike(file, footer)
        groups += [(*map(os.fsencode, file), number) for number in range(footer.groups)]
        rows += footer.rows
    kinds = enumerate(type_.dtype.numpy for type_ in _GROUPS)
    return [np.array([group[place] for group in groups], kind) for place, kind in kinds], rows


def _of_known(found: Sequence[File], columns: Columns) -> Stage:
    arrays, rows = _row_groups(found, columns)
    vectors = [convert(x, type_.dtype) for x, type_ in zip(arrays, _GROUPS, strict=True)]
    return Parquet(vectors, columns, rows)


def _of_staged(names: Tensor, columns: Columns) -> Stage:
    def list_row_groups(paths: np.ndarray) -> list[np.ndarray]:
        return _row_groups(find(paths), columns)[0]

    vectors = host_call(list_row_groups, [names], _GROUPS)
    return Parquet(vectors, columns)
