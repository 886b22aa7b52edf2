"""What the fields of CSV rows mean, for `decode_csv` and for the readers of files."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, sites
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, InvalidArgumentError, ShapeError
from headrace._src.core.sites import Site, public
from headrace._src.prims.scanning import FIELD_DTYPES, DecodeRows
from headrace._src.runtime.files import csv, scans
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted

# Each dtype's kind of column, and which of FIELD_DTYPES carries it.
_KINDS = {
    **{dtypes.int32: (csv.INT32, 0), dtypes.int64: (csv.INT64, 0)},
    **{dtypes.float32: (csv.FLOAT32, 1), dtypes.float64: (csv.FLOAT64, 1)},
    dtypes.string: (csv.STRING, 2),
}
_OTHER_DELIMITERS = b";\t|,"
_LAST_COLUMN = 1 << 24


class CsvError(InvalidArgumentError, ValueError):
    """TensorFlow raises one class or the other, by which of its readers meets the fault."""


class CsvWarning(UserWarning):
    """A table is read as TensorFlow reads it, which is probably not as it was meant."""


def warn(site: Site, place: str, cause: str, advice: str) -> None:
    sites.warn(f"{place}: {cause}", advice, site=site, kind=CsvWarning)


def known_bytes(value: Any, name: str) -> bytes:
    array = convert(value, dtypes.string)._concrete(f"`{name}`")
    return bytes(array[()])


def shown(text: bytes) -> str:
    """Text from a file, for a message."""
    return repr(text[:60].decode(errors="backslashreplace") + ("..." if len(text) > 60 else ""))


@functools.cache
def _row_splitter() -> Callable[..., int]:
    from headrace._src.kernel import jit
    from headrace._src.runtime import bridge  # noqa: F401  (The scanner's module links against it.)

    number, pointer = ctypes.c_int64, ctypes.c_void_p
    signature = ctypes.PYFUNCTYPE(number, pointer, *[number] * 4, pointer, number)
    return signature(jit.address_of(csv.split_row))


class Dialect(NamedTuple):
    delimiter: bytes
    has_quotes: bool
    missing: bytes

    @classmethod
    def of(cls, field_delim: Any, use_quote_delim: Any, na_value: Any) -> Dialect:
        delimiter = known_bytes(field_delim, "field_delim")
        has_quotes = bool(use_quote_delim)
        if len(delimiter) != 1 or delimiter in (b'\r\n"' if has_quotes else b"\r\n"):
            raise CsvError(
                f"`field_delim` must be only 1 char, and no quote or line break: {delimiter!r}."
            )
        return cls(delimiter, has_quotes, known_bytes(na_value, "na_value"))

    def split(self, data: bytes, at: int = 0) -> tuple[list[bytes], int]:
        """The fields of the row at `at`, and where it ends. It forgives misplaced quotes."""
        options, room = (ord(self.delimiter), ord('"') if self.has_quotes else -1), 64
        while True:
            bounds = np.empty((room, 4), np.int64)
            count = _row_splitter()(data, len(data), at, *options, bounds.ctypes.data, room)
            if count <= room:
                break
            room = count
        fields = [
            (data[start:end].replace(b'""', b'"') if is_escaped else data[start:end])
            + data[end + 1 : stop]
            for start, end, stop, is_escaped in bounds[:count].tolist()
        ]
        return fields, int(bounds[count - 1, 2])

    def other_delimiter(self, row: bytes) -> str:
        """Advice, if a row looks as if something else separated its fields."""
        bare = re.sub(rb'"[^"]*"', b"", row)
        likely = max(_OTHER_DELIMITERS.replace(self.delimiter, b""), key=bare.count)
        if not bare.count(likely) or bare.count(likely) < bare.count(self.delimiter) - 1:
            return ""
        return f" If {chr(likely)!r} separates the fields, pass `field_delim={chr(likely)!r}`."


def column_numbers(columns: Any, name: str) -> list[int]:
    numbers = [shaping.to_int(number, f"`{name}`") for number in shaping.to_dims(columns)]
    if any(not 0 <= number < _LAST_COLUMN for number in numbers):
        raise CsvError(f"`{name}` has a negative or vast index: {numbers}.")
    if any(a >= b for a, b in itertools.pairwise(numbers)):
        raise CsvError(f"`{name}` must be strictly increasing indices, and is {numbers}.")
    return numbers


def _default_of(value: Any, place: int) -> tuple[DType, Tensor | None]:
    """A dtype or an empty vector makes the field required."""
    if isinstance(value, DType):
        dtype, default = value, None
    else:
        tensor = convert(value)
        if tensor.shape.as_list() not in ([], [0], [1]):
            raise ShapeError(f"Field {place} can have only 1 default, not shape {tensor.shape}.")
        dtype, default = tensor.dtype, None if tensor.shape == [0] else tensor
    if dtype not in _KINDS:
        names = ", ".join(kind.name for kind in _KINDS)
        raise DTypeError(f"Field {place} cannot be {dtype.name}. A CSV field is one of: {names}.")
    return dtype, default


def _vector(defaults: Sequence[Tensor | None], dtype: DType) -> Tensor:
    blank = b"" if dtype is dtypes.string else 0
    arrays = [np.array(blank, dtype.numpy) if x is None else x._value for x in defaults]
    known = [x if isinstance(x, np.ndarray) else x.concrete for x in arrays]
    if all(array is not None for array in known):
        return Tensor(np.array([array.item() for array in known], dtype.numpy), dtype)
    given = [convert(blank, dtype) if x is None else cast(x, dtype) for x in defaults]
    return shaping.stack([shaping.reshape(x, []) for x in given])


class Schema:
    """Which fields of a row are wanted, and as what. It holds no tensor."""

    def __init__(self, dialect: Dialect, types: dict[int, DType], width: int) -> None:
        """`width` is the number of fields in a row, or 0 if it may have more than are wanted."""
        self.dialect, self.types, self.width = dialect, types, width

    @classmethod
    def of(
        cls, dialect: Dialect, record_defaults: Any, select: Any = None, exclude: Any = None
    ) -> tuple[Schema, list[Tensor]]:
        """Also gives the defaults and columns that the primitives take."""
        pairs = [_default_of(value, place) for place, value in enumerate(record_defaults)]
        chosen = [] if select is None else column_numbers(select, "select_cols")
        excluded = [] if exclude is None else column_numbers(exclude, "exclude_cols")
        if not pairs or (chosen and len(chosen) != len(pairs)):
            raise CsvError("`record_defaults` needs one entry for each column that is selected.")
        if chosen and excluded:
            raise CsvError("Either `select_cols` or `exclude_cols` must be empty.")
        width = 0 if chosen else len(pairs) + len(excluded)
        numbers = chosen or sorted(set(range(width)) - set(excluded))[: len(pairs)]
        if excluded and excluded[-1] >= width:
            width = max([numbers[-1], *(x for x in excluded if x < width)]) + 1
        columns = np.zeros(numbers[-1] + 1, np.int64)
        groups: list[list[Tensor | None]] = [[] for _ in FIELD_DTYPES]
        for number, (dtype, default) in zip(numbers, pairs, strict=True):
            kind, group = _KINDS[dtype]
            required = csv.REQUIRED if default is None else 0
            columns[number] = len(groups[group]) << csv.PLACE_SHIFT | required | kind
            groups[group].append(default)
        types = {number: dtype for number, (dtype, _) in zip(numbers, pairs, strict=True)}
        tensors = [*map(_vector, groups, FIELD_DTYPES), Tensor(columns, dtypes.int64)]
        return cls(dialect, types, width), tensors

    def options(self, checks_text: bool) -> list[Tensor]:
        """The last operands of the primitives."""
        delimiter, has_quotes, missing = self.dialect
        return [convert(x) for x in (missing, ord(delimiter), has_quotes, checks_text)]

    def fields(self, groups: Sequence[Tensor]) -> list[Tensor]:
        """The wanted fields in their order, from the results of the primitives."""
        places = [itertools.count() for _ in groups]
        kinds = {dtype: _KINDS[dtype][1] for dtype in self.types.values()}
        rows = {dtype: shaping.rows_of(cast(groups[g], dtype)) for dtype, g in kinds.items()}
        return [rows[dtype][next(places[kinds[dtype]])] for dtype in self.types.values()]

    def cause(self, status: int, detail: int, row: bytes, width: int, place: str = "") -> str:
        """What is wrong with a row. `place` says which it is, where nothing else does."""
        advice = self.dialect.other_delimiter(row)
        if status == scans.BAD_WIDTH:
            wanted = width or f"at least {max(self.types) + 1}"
            return (
                f"Expect {wanted} fields but have {detail} in record{place}: {shown(row)}.{advice}"
            )
        field = f"Field {detail} in record{place}"
        if status == scans.UNCLOSED:
            return f"{field} opens a quote that is never closed: {shown(row)}."
        if status == scans.BAD_QUOTE:
            return (
                f"{field} has a stray quote or line break: {shown(row)}. Unquoted fields cannot "
                f"have quotes inside, and quoted ones must double them.{advice}"
            )
        if status == scans.MISSING:
            return f"Field {detail} is required but missing in record{place}: {shown(row)}."
        text = self.dialect.split(row)[0][detail]
        return f"{field} is not a valid {self.types[detail].name}: {shown(text)}.{advice}"


@public
@noted("decode_csv")
def decode_csv(
    records: TensorLike,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column of some CSV rows, of the dtype of its entry in `record_defaults`.

    An empty field, or one that is `na_value`, takes that default. An entry that is a dtype or an
    empty vector makes the field required.
    """
    strings = convert(records, dtypes.string)
    dims = shaping.dims_of(strings)
    rows = shaping.flatten(strings) if dims else strings
    dialect = Dialect.of(field_delim, use_quote_delim, na_value)
    schema, layout = Schema.of(dialect, record_defaults, select_cols)
    width = shaping.dim_tensor(schema.width)
    status, row, detail, *groups = bind(DecodeRows, rows, width, *layout, *schema.options(False))

    def error(status: Any, row: Any, detail: Any, rows: np.ndarray) -> Exception:
        text = rows.flat[int(row)]
        return InvalidArgumentError(
            schema.cause(int(status), int(detail), text, schema.width, f" {row}")
        )

    check(status == scans.FOUND, error, status, row, detail, rows)
    fields = schema.fields(groups)
    return fields if len(dims) < 2 else [shaping.reshape(x, dims) for x in fields]
