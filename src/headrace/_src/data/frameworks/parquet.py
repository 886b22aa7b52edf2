"""The rows of Parquet files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import errors
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.structure import Structure, map_parts
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.files.listing import some_matching_files
from headrace._src.data.methods.recipe import inner_structure
from headrace._src.data.stages.mapping import FlatMap
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.trace import suspended


class ParquetDataset(Dataset):
    """The rows of Parquet files, each as a dict of its `columns`, or of all. It needs pyarrow.

    `filenames` is a path, a pattern or a folder, or a list of them. The files' footers are read
    now, so the dataset has a length. Their data is read a row group at a time, as it is needed.
    """

    @public
    def __init__(
        self, filenames: Any, columns: Sequence[str] | None = None, name: str | None = None
    ) -> None:
        with suspended():
            groups = _RowGroups(_paths(filenames), columns)

        def read(number: Tensor) -> Dataset:
            tensors = host_call(groups, [number], groups.structure.types)
            return Dataset.from_tensor_slices(groups.structure.build(tensors))

        super().__init__(Parquet(len(groups.places), read, groups.row_count))


class Parquet(FlatMap):
    def __init__(self, group_count: int, read: Callable[[Tensor], Dataset], row_count: int) -> None:
        numbers = Dataset.range(group_count)._stage
        function = Callback(read, numbers.structure)
        super().__init__(inner_structure(function, "read"), numbers, function)
        self.row_count = row_count

    def cardinality(self) -> int:
        return self.row_count


def _paths(filenames: Any) -> list[str]:
    given = filenames.numpy() if isinstance(filenames, Tensor) else filenames
    paths = []
    for item in [given] if isinstance(given, str | bytes | os.PathLike) else given:
        path = os.fsdecode(item)
        if os.path.isfile(path):
            paths.append(path)
        elif os.path.isdir(path) or any(sign in path for sign in "*?["):
            pattern = os.path.join(path, "*.parquet") if os.path.isdir(path) else path
            paths += map(os.fsdecode, some_matching_files(pattern).numpy())
        else:
            raise errors.NotFoundError(f"{path}; No such file or directory")
    if not paths:
        raise ValueError("`ParquetDataset` needs at least one file.")
    return paths


def _reading(path: str, action: Any) -> Any:
    """What `action` makes of the open file."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ImportError("Parquet files need pyarrow, which the `arrow` extra has.") from error
    try:
        with open(path, "rb") as file:
            return action(pyarrow.parquet.ParquetFile(file, page_checksum_verification=True))
    except FileNotFoundError:
        raise errors.NotFoundError(f"{path}; No such file or directory") from None
    except PermissionError:
        raise errors.PermissionDeniedError(f"{path}; Permission denied") from None
    except (OSError, pyarrow.ArrowException) as error:
        raise errors.DataLossError(f"{path} is not a whole Parquet file: {error}") from None


class _RowGroups:
    """Called with the number of a row group, it gives the arrays of that group's columns."""

    __name__ = "read_row_group"

    def __init__(self, paths: Sequence[str], columns: Sequence[str] | None) -> None:
        footers = [_reading(path, lambda f: (f.schema_arrow, f.metadata)) for path in paths]
        self.columns = _chosen(columns, footers[0][0])
        self.structure = self._structure_of(paths[0], footers[0][0])
        self.places: list[tuple[str, int]] = []
        self.row_count = 0
        for path, (schema, metadata) in zip(paths, footers, strict=True):
            self._require_alike(path, self._structure_of(path, schema))
            self.places += [(path, group) for group in range(metadata.num_row_groups)]
            self.row_count += metadata.num_rows

    def _structure_of(self, path: str, schema: Any) -> Structure:
        missing = [name for name in self.columns if name not in schema.names]
        if missing:
            raise errors.InvalidArgumentError(
                f"{path} has no column {missing[0]!r}. It has {schema.names}."
            )
        return _open_ended(self._tensors(path, schema.empty_table()))

    def _require_alike(self, path: str, structure: Structure) -> None:
        if structure != self.structure:
            raise errors.InvalidArgumentError(
                f"The columns of {path} are {structure}, and the first file's {self.structure}."
            )

    def _tensors(self, path: str, table: Any) -> Any:
        from headrace._src.data.frameworks.arrow import from_arrow

        try:
            with suspended():
                return from_arrow(table.select(self.columns))
        except errors.OpError as error:
            raise type(error)(f"{path}: {error}") from None

    def __call__(self, number: np.ndarray) -> list[np.ndarray]:
        path, group = self.places[int(number)]
        table = _reading(path, lambda file: file.read_row_group(group, self.columns))
        element = self._tensors(path, table)
        with suspended():
            self._require_alike(path, _open_ended(element))
            return [x._concrete("a column") for x in self.structure.flatten(element)]


def _chosen(columns: Sequence[str] | None, schema: Any) -> list[str]:
    if columns is None:  # pandas keeps an index that has no name in a column of this kind.
        columns = [name for name in schema.names if not name.startswith("__index_level_")]
    if isinstance(columns, str) or not columns:
        raise ValueError(f"`columns` must be a list of one name or more, not {columns!r}.")
    return list(dict.fromkeys(columns))


def _open_ended(columns: Any) -> Structure:
    """The structure of such columns, for any number of rows."""

    def spec_of(column: Any) -> Any:
        shape = [None, *column.shape[1:]]
        if isinstance(column, Tensor):
            return TensorSpec(shape, column.dtype)
        return RaggedTensorSpec(shape, column.dtype, column.ragged_rank)

    return Structure(map_parts(spec_of, columns))
