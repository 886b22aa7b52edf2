"""Functions applied along a tensor's first axis: `map_fn`, `scan`, the folds, `vectorized_map`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.autodiff.vectorizing import CannotVectorize, Rows, vectorized
from headrace._src.containers.extension_types import BatchableExtensionType, ExtensionTypeSpec
from headrace._src.containers.tensor_array import BadIndex, TensorArray
from headrace._src.containers.tensor_list import TensorList, storage_types
from headrace._src.control import regions
from headrace._src.control.loops import while_loop
from headrace._src.core import dtypes, nests, shapes, trees
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.function.decorator import Function
from headrace._src.function.tracing import trace_function
from headrace._src.ir.types import INDEX
from headrace._src.ops.joining import repeated_places
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.ops.versions import sparse_ops
from headrace._src.prims.arithmetic import Maximum, Minimum
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang.conversion import converted, do_not_convert, hook
from headrace._src.pylang.mutation_log import not_carried
from headrace._src.pylang.staged_iterators import row_count
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, staged
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dim_tensor
from headrace._src.tensor.trace import current

# Eagerly, `vectorized_map` compiles branches, loops and effects when there are more rows than this.
_ROWS_WORTH_COMPILING = 64
_COLUMNS = Operand, RaggedTensor, SparseTensor


class _Elements:
    """A nest of tensors that share their first axis. With `broadcasts`, a length of 1 fits any."""

    def __init__(self, elems: Any, broadcasts: bool = False) -> None:
        self._nest, self._broadcasts = elems, broadcasts
        self.columns = [_any_tensor(atom) for atom in nests.flatten(elems)]
        if not self.columns or any(column.shape.rank == 0 for column in self.columns):
            raise ShapeError(
                "`elems` must hold tensors of rank 1 or more. A Python list is taken as a nest: "
                "to map over its numbers, pass `tf.constant(elems)`."
            )
        self._lengths = [_length(column) for column in self.columns]
        self.count = self._lengths[0]
        for length in self._lengths[1:] if broadcasts else ():
            self.count = shaping.to_dim(bind(Maximum, dim_tensor(self.count), dim_tensor(length)))
        for length in self._lengths:
            fits = (length == self.count) | (broadcasts and length == 1)
            check(fits, _uneven, self.count, length)

    def at(self, index: Dim) -> Any:
        rows = []
        for column, length in zip(self.columns, self._lengths, strict=True):
            place = index
            if self._broadcasts and length is not self.count:
                place = bind(Minimum, dim_tensor(index), dim_tensor(length - 1))
            if isinstance(column, SparseTensor):
                rows.append(sparse_ops.layout.row(column, place))
                continue
            is_staged_tensor = isinstance(column, Tensor) and current.trace and column.shape
            rows.append(shaping.row(column, place) if is_staged_tensor else column[place])
        return self.packed(rows)

    def packed(self, rows: Sequence[Any]) -> Any:
        return nests.pack_sequence_as(self._nest, list(rows))

    def as_rows(self) -> list[Rows]:
        found = []
        for column, length in zip(self.columns, self._lengths, strict=True):
            if not isinstance(column, Tensor) or column.shape.rank is None:
                raise CannotVectorize
            if shaping.same_dim(length, self.count):
                found.append(Rows(column, True))
            elif shaping.same_dim(length, 1):
                found.append(Rows(shaping.row(column, 0), False))
            else:
                found.append(
                    Rows(
                        shaping.broadcast(column, [self.count, *shaping.dims_of(column)[1:]]), True
                    )
                )
        return found


def _uneven(count: Any, length: Any) -> ShapeError:
    return ShapeError(f"The tensors in `elems` must have one length, not {count} and {length}.")


def _any_tensor(value: Any, hint: Any = None) -> Any:
    return value if isinstance(value, RaggedTensor | SparseTensor) else convert(value, hint=hint)


def _length(column: Any) -> Dim:
    if isinstance(column, Tensor):
        return row_count(column)
    return column._dims[0] if isinstance(column, SparseTensor) else shaping.to_dim(column.nrows())


def _as_rows(value: Any, signature: Any) -> Any:
    """One result of a mapped function, as a nest of tensors and ragged tensors."""
    if signature is None:
        return nests.map_structure(_any_tensor, value)
    if not nests.is_nested(signature) and isinstance(value, list):
        value = convert(value)

    def as_row(wanted: Any, atom: Any) -> Any:
        dtype = wanted.dtype if isinstance(wanted, TypeSpec) else dtypes.as_dtype(wanted)  # type: ignore[attr-defined]
        row = _any_tensor(atom, dtype)
        if row.dtype is not dtype:
            raise DTypeError(f"`fn` gave {row.dtype.name}, and its signature says {dtype.name}.")
        if isinstance(wanted, TypeSpec) and isinstance(row, Tensor):
            return shaping.fit(row, row._type.with_shape(shapes.as_shape(wanted.shape)))  # type: ignore[attr-defined]
        return row

    return nests.map_structure(as_row, signature, value, check_types=False)


Join = Callable[..., Any]


def _taken_apart(row: Any, spec: Any, count: Dim) -> tuple[list[Tensor], Join]:
    """The tensors to collect for one row, and what makes the result from their collections."""
    if isinstance(row, SparseTensor):
        cells = shaping.dims_tensor(shaping.dims_of(row.values), dtypes.int64)
        return [row.indices, row.values, cells, row.dense_shape[None]], _join_sparse
    if isinstance(row, RaggedTensor) or hasattr(spec, "ragged_rank"):
        length = shaping.expand(dim_tensor(_length(row)), 0)
        if isinstance(row, Tensor):
            return [row, length], _join_ragged
        inner = [cast(lengths, length.dtype) for lengths in row.nested_row_lengths()]
        return [row.flat_values, length, *inner], _join_ragged
    if row._type.shape is None:
        return [row], lambda rows: rows.stack()

    def join(rows: Any) -> Tensor:
        stacked, length = rows.stack(), count if isinstance(count, int) else None
        return shaping.as_shape(stacked, (length, *stacked._type.dims[1:]))

    return [row], join


def _join_ragged(values: Any, *lengths: Any) -> RaggedTensor:
    levels = [level.concat() for level in lengths]
    return RaggedTensor.from_nested_row_lengths(values.concat(), levels, validate=False)


def _join_sparse(*columns: Any) -> SparseTensor:
    indices, values, counts, extents = (column.concat() for column in columns)
    first = shaping.expand(repeated_places(counts), 1)
    largest = bind(Maximum, bind(Reduce, extents, axes=(0,), kind="max"), dim_tensor(0))
    dims = [row_count(counts), *shaping.to_dims(largest)]
    return SparseTensor(shaping.concat([first, indices], 1), values, dims)


def _map_rows(fn: Callable[[Any], Any], elements: _Elements, signature: Any) -> Any:
    if current.trace is None and elements.count == 0:  # Only a trace can tell the results' types.
        return Function(lambda: _map_rows(fn, elements, signature))()
    body = fn if current.trace is None else converted(fn)
    found: dict[str, Any] = {}

    def parts_at(index: Dim) -> list[Tensor]:
        with not_carried(body):
            result = _as_rows(body(elements.at(index)), signature)
        rows = nests.flatten(result)
        # Without a signature, a ragged column says that the result in its place is ragged too.
        columns = elements.columns if len(elements.columns) == len(rows) else [None] * len(rows)
        like = [x if row.shape.rank else None for x, row in zip(columns, rows, strict=True)]
        specs = like if signature is None else nests.flatten(signature)
        groups = [_taken_apart(*pair, elements.count) for pair in zip(rows, specs, strict=True)]
        found["nest"] = nests.map_structure(lambda _: None, result)
        found["joins"] = [(len(parts), join) for parts, join in groups]
        return [part for parts, _ in groups for part in parts]

    collect = _collect_eagerly if current.trace is None else _collect_staged
    columns = iter(collect(parts_at, elements.count))
    results = [join(*itertools.islice(columns, size)) for size, join in found["joins"]]
    return nests.pack_sequence_as(found["nest"], results)


def _collect_eagerly(parts_at: Callable[[Dim], list[Tensor]], count: int) -> Sequence[Any]:
    rows = [parts_at(index) for index in range(count)]
    columns = [TensorArray(part.dtype, count, infer_shape=False) for part in rows[0]]
    for index, parts in enumerate(rows):
        for column, part in zip(columns, parts, strict=True):
            column.write(index, part)
    return columns


def _collect_staged(parts_at: Callable[[Dim], list[Tensor]], count: Dim) -> Sequence[Any]:
    # Tracing it apart tells the types of its results before the loop that carries them is built.
    traced = trace_function(lambda index: parts_at(index), [dim_tensor(0)], "map_fn")
    elements = traced.function.result_types

    def columns_of(tensors: Sequence[Tensor]) -> list[TensorList]:
        remaining = iter(tensors)
        return [
            TensorList(count, element, [next(remaining) for _ in storage_types(element)])
            for element in elements
        ]

    def step(index: Tensor, *storage: Tensor) -> list[Tensor]:
        pairs = zip(columns_of(storage), traced.inline(index), strict=True)
        return [index + 1, *(x for rows, part in pairs for x in rows.write(index, part).storage)]

    start = [tensor for element in elements for tensor in TensorList(count, element).storage]
    types = [INDEX, *(type_ for element in elements for type_ in storage_types(element))]
    final = regions.repeat(lambda index, *_: index < count, step, [dim_tensor(0), *start], types)
    return columns_of(final[1:])


def _holds_records(nest: Any) -> bool:
    kinds = BatchableExtensionType, ExtensionTypeSpec
    return any(isinstance(atom, kinds) for atom in nests.flatten(nest))


def _over_fields(mapper: Callable[..., Any], fn: Any, elems: Any, signature: Any = None) -> Any:
    """`mapper(fn, elems)`, where rows or results are records: it is given their tensors."""

    def opened(nest: Any) -> Any:
        return trees.flatten(nest, is_leaf=lambda x: isinstance(x, _COLUMNS))

    (columns, given), found = opened(elems), []
    is_opened = signature is None or _holds_records(signature)

    @do_not_convert
    def on_tensors(rows: Any) -> Any:
        result = hook(fn)(given.build(rows))
        if is_opened:
            result, tree = opened(result)
            found.append(tree)
        return result

    if not is_opened:
        return mapper(on_tensors, columns, signature)
    results = mapper(on_tensors, columns)
    return found[-1].build(results)


def _finished(result: Any, back_prop: bool) -> Any:
    return result if back_prop else nests.map_structure(stop_gradient, result)


def _require_callable(fn: Any) -> None:
    if not callable(fn):
        raise TypeError(f"`fn` must be callable, and is {fn!r}.")


@public
def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Stacks `fn(row)` for each row of `elems`, a dense, ragged or sparse tensor or a nest.

    The results may have any dtypes and structure. `fn_output_signature` is needed only to make
    rows of different lengths a ragged result, with a `tf.RaggedTensorSpec`.
    """
    _require_callable(fn)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if _holds_records((elems, signature)):
        return _finished(_over_fields(map_fn, fn, elems, signature), back_prop)
    return _finished(_map_rows(fn, _Elements(elems), signature), back_prop)


@public
def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """Like `map_fn`, with each op of `fn` applied to all rows at once, or if it cannot be, in a
    loop. A tensor with a single row is used for every row."""
    _require_callable(fn)
    if _holds_records(elems):
        return _over_fields(vectorized_map, fn, elems)
    elements = _Elements(elems, broadcasts=True)
    if current.trace is not None:
        with contextlib.suppress(CannotVectorize):
            return _vectorized(fn, elements)
        return _map_rows(fn, elements, None)
    # It may be Python that works only eagerly. If not, the error comes again.
    with contextlib.suppress(Exception):
        return _vectorized(fn, elements)
    if elements.count > _ROWS_WORTH_COMPILING:
        return Function(lambda: vectorized_map(fn, elems))()
    return _map_rows(fn, elements, None)


def _vectorized(fn: Callable[[Any], Any], elements: _Elements) -> Any:
    arguments, body = elements.as_rows(), converted(fn)

    def one_row(*rows: Tensor) -> Any:
        return _as_rows(body(elements.packed(rows)), None)

    specs = [TensorSpec(x.row_type.shape, x.tensor.dtype) for x in arguments]
    traced = trace_function(lambda *rows: one_row(*rows), specs, "vectorized_map")
    placeholders = traced.results.build([*map(staged, traced.function.results)])
    if any(isinstance(atom, RaggedTensor | SparseTensor) for atom in nests.flatten(placeholders)):
        raise CannotVectorize
    traced.note_use()
    captures = [Rows(x, False) for x in traced.captures]
    return traced.results.build(vectorized(traced.function, arguments + captures, elements.count))


def _accumulate(
    fn: Callable[[Any, Any], Any], elems: Any, initializer: Any, reverse: bool, keeps_all: bool
) -> Any:
    _require_callable(fn)
    body = fn if current.trace is None else converted(fn)
    elements = _Elements(elems)
    count, start = elements.count, 0

    def place(step: Dim) -> Dim:
        return count - 1 - step if reverse else step

    if initializer is None:
        check(count > 0, lambda: BadIndex("With no elements, an `initializer` is needed."))
        initializer, start = elements.at(place(0)), 1
    initial = [x if hasattr(x, "_decompose") else convert(x) for x in nests.flatten(initializer)]
    kept = [TensorArray(x.dtype, count, infer_shape=False) for x in initial if keeps_all]

    def keep(step: Dim, atoms: Sequence[Any]) -> None:
        for array, atom in zip(kept, atoms, strict=False):
            array.write(place(step), atom)

    def advance(step: Dim, atoms: Sequence[Any]) -> tuple[Dim, list[Any]]:
        result = body(nests.pack_sequence_as(initializer, atoms), elements.at(place(step)))
        nests.assert_same_structure(initializer, result, check_types=False)
        pairs = zip(nests.flatten(result), initial, strict=True)
        atoms = [_like(x, like) if type(like) is Tensor else x for x, like in pairs]
        keep(step, atoms)
        return step + 1, atoms

    if start:
        keep(0, initial)
    if current.trace is None:
        final = initial
        for step in range(start, count):
            final = advance(step, final)[1]
    else:
        final = while_loop(lambda step, _: step < count, advance, (dim_tensor(start), initial))[1]
    if keeps_all:
        final = [_stacked(array, count, like) for array, like in zip(kept, initial, strict=True)]
    return nests.pack_sequence_as(initializer, final)


def _like(value: Any, initial: Tensor) -> Tensor:
    """A new total. One of unknown rank, such as a callback gives, has the rank of the first."""
    total, wanted = convert(value, hint=initial.dtype), initial._type.shape
    if total._type.shape is None and wanted is not None:
        return shaping.as_shape(total, (None,) * len(wanted))
    return total


def _stacked(array: TensorArray, count: Dim, like: Any) -> Tensor:
    if isinstance(count, int) and count == 0:
        return shaping.zeros([0, *shaping.dims_of(convert(like))], like.dtype)
    stacked = array.stack()
    return shaping.as_shape(stacked, (shaping.split_dims([count])[0] + stacked._type.dims[1:]))


@public
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stacks each value of `total = fn(total, row)`. With no `initializer`, a row starts it."""
    return _finished(_accumulate(fn, elems, initializer, reverse, keeps_all=True), back_prop)


@public
def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `total = fn(total, row)`, from the first row on."""
    return _finished(_accumulate(fn, elems, initializer, False, keeps_all=False), back_prop)


@public
def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `total = fn(total, row)`, from the last row back."""
    return _finished(_accumulate(fn, elems, initializer, True, keeps_all=False), back_prop)
