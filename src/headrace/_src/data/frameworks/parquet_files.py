"""Finds Parquet files, and reads their row groups as arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np

from headrace._src.core import errors
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.structure import Structure, map_parts
from headrace._src.data.files.listing import some_matching_files
from headrace._src.formats import files, gfile
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import suspended

_T = TypeVar("_T")
_MAGIC = b"PAR1"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """`below` is its path within the folder that was named, where `key=value` adds a column."""

    path: str
    below: str = ""

    def partition(self) -> dict[str, str | None]:
        pairs = (part.split("=", 1) for part in self.below.split("/")[:-1] if "=" in part)
        return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _in_folder(top: str) -> Iterator[str]:
    def fail(error: errors.OpError) -> None:
        raise error

    for folder, folders, names in gfile.walk(top, onerror=fail):
        folders[:] = [name for name in folders if not _is_hidden(name) or "=" in name]
        yield from (os.path.join(folder, name) for name in names if not _is_hidden(name))


def _is_hidden(path: str) -> bool:
    return os.path.basename(path).startswith((".", "_"))


def _has_magic(path: str) -> bool:
    with files.op_errors(path), files.opened(path) as file:
        return bool(file.read(len(_MAGIC)) == _MAGIC)


def _named(path: str) -> list[File]:
    if files.is_file(path):
        return [File(path)]
    if gfile.isdir(path):
        inside = sorted(_in_folder(path))
        inside = [x for x in inside if x.endswith(".parquet") or _has_magic(x)] or inside
        if not inside:
            raise errors.InvalidArgumentError(f"No files matched: the folder {path} has none.")
        return [File(name, name[len(path) :]) for name in inside]
    if not any(sign in path for sign in "*?["):
        raise errors.NotFoundError(f"{path}; No such file or directory")
    with suspended():
        matches = [os.fsdecode(name) for name in some_matching_files(path).numpy()]
    shown = [x for x in matches if not _is_hidden(x) or (files.is_file(x) and _has_magic(x))]
    return [file for name in shown or matches for file in _named(name)]


def find(filenames: Any) -> list[File]:
    given = filenames.numpy() if isinstance(filenames, Tensor) else filenames
    items = [given] if isinstance(given, str | bytes | os.PathLike) else given
    found = [file for item in items for file in _named(files.path_of(item))]
    if not found:
        raise ValueError("`ParquetDataset` needs at least one file.")
    return found


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ImportError("Parquet files need pyarrow, which the `arrow` extra has.") from error
    return pyarrow


def _reading(path: str, action: Callable[[Any], _T]) -> _T:
    """What `action` makes of the open file."""
    pyarrow = _pyarrow()
    try:
        with files.opened(path) as file:
            return action(pyarrow.parquet.ParquetFile(file, page_checksum_verification=True))
    except (OSError, pyarrow.ArrowException) as error:
        if isinstance(error, OSError) and error.errno and error.filename:
            raise files.op_error(error, path) from None
        raise errors.DataLossError(f"{path} is not a whole Parquet file: {error}") from None


class Footer(NamedTuple):
    schema: Any
    groups: int
    rows: int

    @classmethod
    def of(cls, file: File) -> Footer:
        return _reading(
            file.path, lambda f: cls(f.schema_arrow, f.metadata.num_row_groups, f.metadata.num_rows)
        )


class Columns:
    """The columns that are read, with the types that they have in the first of `found`."""

    def __init__(
        self, found: Sequence[File], names: Sequence[str] | None, defaults: Mapping[str, Any]
    ) -> None:
        schema, self.defaults = Footer.of(found[0]).schema, dict(defaults)
        partitions = [file.partition() for file in found]
        self.is_integer = {
            key: all(re.fullmatch(r"-?\d{1,18}", each.get(key) or "0") for each in partitions)
            for key in partitions[0]
            if key not in schema.names
        }
        if names is None:  # pandas keeps an index that has no name in a column of this kind.
            names = [name for name in schema.names if not name.startswith("__index_level_")]
            names += self.is_integer
        if isinstance(names, str) or not names:
            raise ValueError(f"`columns` must be a list of one name or more, not {names!r}.")
        self.names = list(dict.fromkeys(names))
        if strays := [x for x in defaults if x not in names and x.split(".")[0] not in names]:
            raise ValueError(f"`defaults` has {strays[0]!r}, which is not among {self.names}.")
        self.types = {field.name: field.type for field in schema if field.name in self.names}
        self.structure = _open_ended(self._tensors(found[0], _no_rows(schema)))

    def require_alike(self, file: File, footer: Footer) -> None:
        self._checked(file, _no_rows(footer.schema))

    def read(self, file: File, group: int) -> list[np.ndarray]:
        """The arrays of a row group."""
        stored = [name for name in self.names if name not in self.is_integer]
        table = _reading(file.path, lambda opened: opened.read_row_group(group, stored))
        with suspended():
            tensors = self.structure.flatten(self._checked(file, table))
            return [x._concrete("a column") for x in tensors]

    def _checked(self, file: File, table: Any) -> Any:
        element = self._tensors(file, self._as_in_the_first(file, table))
        if (structure := _open_ended(element)) != self.structure:
            raise errors.InvalidArgumentError(
                f"The columns of {file.path} are {structure}, and the first file's "
                f"{self.structure}."
            )
        return element

    def _as_in_the_first(self, file: File, table: Any) -> Any:
        """Casts columns of another width or unit of time, and those that have only nulls."""
        pyarrow = _pyarrow()
        for place, field in enumerate(table.schema):
            wanted = self.types.get(field.name, field.type)
            if wanted != field.type and _are_akin(wanted, field.type):
                try:
                    table = table.set_column(place, field.name, table.column(place).cast(wanted))
                except pyarrow.ArrowException as error:
                    raise errors.InvalidArgumentError(
                        f"{file.path}: The column {field.name!r} does not fit the first file's "
                        f"type, {wanted}: {error}"
                    ) from None
        return table

    def _tensors(self, file: File, table: Any) -> Any:
        from headrace._src.data.frameworks.arrow import from_arrow

        pyarrow = _pyarrow()
        for key, text in file.partition().items():
            if key in self.is_integer:
                column = pyarrow.repeat(pyarrow.scalar(text, pyarrow.string()), len(table))
                column = column.cast(pyarrow.int64()) if self.is_integer[key] else column
                table = table.append_column(key, column)
        present = set(table.column_names)
        if missing := [name for name in self.names if name not in present]:
            raise errors.InvalidArgumentError(
                f"{file.path} has no column {missing[0]!r}. It has {table.column_names}."
            )
        try:
            with suspended():
                return from_arrow(table.select(self.names), self.defaults)
        except errors.OpError as error:
            raise type(error)(f"{file.path}: {error}") from None


def _no_rows(schema: Any) -> Any:
    return _pyarrow().Table.from_batches([], schema)


def _are_akin(wanted: Any, found: Any) -> bool:
    """Whether Arrow has one type for both. A cast to a narrower float would round in silence."""
    pyarrow = _pyarrow()
    schemas = [pyarrow.schema([("column", kind)]) for kind in (wanted, found)]
    try:
        common = pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pyarrow.ArrowException:
        return False
    return common == wanted or not re.search("float|double", str(common))


def _open_ended(columns: Any) -> Structure:
    """The structure of such columns, for any number of rows."""

    def spec_of(column: Any) -> Any:
        shape = [None, *column.shape[1:]]
        if isinstance(column, Tensor):
            return TensorSpec(shape, column.dtype)
        return RaggedTensorSpec(shape, column.dtype, column.ragged_rank)

    with suspended():
        return Structure(map_parts(spec_of, columns))
