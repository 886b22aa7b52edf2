"""The rows of an element of any structure: for `unbatch` and `from_tensor_slices`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import trees
from headrace._src.core.errors import ShapeError
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.computed import Tensors, blank_cell
from headrace._src.data.engine.stage import UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.methods.recipe import DatasetSpec
from headrace._src.data.stages.counting import if_finite
from headrace._src.data.stages.sources import Indexed
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.rows import row_range
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse.tensor import SparseTensorSpec
from headrace._src.prims.layout import ShapeOf
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.shaping import Dim


def _unequal_lengths(first: Any, other: Any) -> Exception:
    return ShapeError(f"Dimensions {first} and {other} are not compatible: rows must pair up.")


def _open(type_: TensorType) -> TensorType:
    return type_ if type_.shape is None else type_.with_shape((None, *type_.dims[1:]))


class _Dense:
    """Takes one part apart. `prepare` gives its length, and the tensors that `row` needs."""

    def __init__(self, part: Structure) -> None:
        self.spec, self.types = part.spec, [*map(_open, part.types)]

    def row_spec(self) -> Any:
        if isinstance(self.spec, DatasetSpec):
            return DatasetSpec(self.spec.element_spec, self.spec.shape[1:])
        return TensorSpec(self.spec.shape[1:], self.spec.dtype)

    def prepare(self, tensors: Tensors) -> tuple[Dim, Tensors]:
        if self.types[0].shape is not None:
            return splits.length(tensors[0]), tensors
        shape = bind(ShapeOf, tensors[0])
        check(splits.length(shape) > 0, "Cannot unbatch an element that is a scalar.")
        return shaping.row(shape, 0), tensors

    def row(self, held: Tensors, place: Tensor) -> Tensors:
        if self.types[0].shape is not None:
            return [shaping.row(held[0], place)]
        return host_call(lambda x, at: [x[int(at), ...]], [held[0], place], self.types)


def _span(bounds: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    start = shaping.row(bounds, place)
    return start, shaping.row(bounds, place + 1) - start


class _Ragged(_Dense):
    def row_spec(self) -> Any:
        shape, dtype, depth, index_dtype = self.spec._serialize()
        return RaggedTensorSpec(shape[1:], dtype, depth - 1, index_dtype)

    def prepare(self, tensors: Tensors) -> tuple[Dim, Tensors]:
        return splits.length(tensors[-1]) - 1, tensors

    def row(self, held: Tensors, place: Tensor) -> Tensors:
        values: Any = held[0]
        for bounds in held[1:-1]:
            values = RaggedTensor(values, bounds)
        return trees.flatten(row_range(values, *_span(held[-1], place)))[0]


class _Sparse(_Dense):
    def __init__(self, part: Structure) -> None:
        super().__init__(part)
        self.types = [*part.types[:2], *part.types[3:], INDEX.with_shape([None])]

    def row_spec(self) -> Any:
        return SparseTensorSpec(self.spec.shape[1:], self.spec.dtype)

    def prepare(self, tensors: Tensors) -> tuple[Dim, Tensors]:
        indices, values, first, *axes = tensors
        length, ids = shaping.dims_of(first)[1], indices[:, 0]
        check(ids[1:] >= ids[:-1], "A SparseTensor's rows are out of order. Use `sparse.reorder`.")
        return length, [indices, values, *axes, splits.from_row_ids(ids, length)]

    def row(self, held: Tensors, place: Tensor) -> Tensors:
        indices, values, *axes, bounds = held
        start, count = _span(bounds, place)
        cells = shaping.block(indices, [start, 1], [count, len(axes)])
        return [cells, shaping.block(values, [start], [count]), *axes]


def _splitter(part: Structure) -> _Dense:
    spec = part.spec
    if not isinstance(spec, TensorSpec | RaggedTensorSpec | SparseTensorSpec | DatasetSpec):
        raise TypeError(f"{spec} has no rows.")
    if spec.shape.rank == 0:
        raise ValueError(f"Only tensors of rank 1 or more have rows, and this is a {spec}.")
    if isinstance(spec, SparseTensorSpec):
        return _Sparse(part)
    return _Ragged(part) if len(part.types) > 1 else _Dense(part)


class Unstacker:
    """Gives elements of `structure` as rows of `row_structure`."""

    def __init__(self, structure: Structure) -> None:
        if not structure.parts:
            raise ValueError("An element with no tensors has no rows.")
        self._structure = structure
        self._splitters = list(map(_splitter, structure.parts))
        self.row_structure = structure.with_parts(each.row_spec() for each in self._splitters)
        self.types = [type_ for splitter in self._splitters for type_ in splitter.types]
        known = {part.spec.shape[0] for part in structure.parts} - {None}
        if len(known) > 1:
            raise _unequal_lengths(*sorted(known)[:2])
        self.static_length: int | None = known.pop() if known else None

    def prepare(self, tensors: Tensors) -> tuple[Dim, list[Tensor]]:
        """The number of rows, and tensors of `types` to take them from."""
        pairs = zip(self._splitters, self._structure.split(tensors), strict=True)
        (first, *others), held = zip(*(each.prepare(own) for each, own in pairs), strict=True)
        for length in others:
            check(length == first, _unequal_lengths, first, length)
        return first, [tensor for own in held for tensor in own]

    def row(self, held: Tensors, place: Tensor) -> list[Tensor]:
        remaining = iter(held)
        rows = [each.row([next(remaining) for _ in each.types], place) for each in self._splitters]
        return [tensor for own in rows for tensor in own]


class Slices(Indexed):
    def __init__(self, unstacker: Unstacker, count: Dim, held: Tensors) -> None:
        super().__init__(unstacker.row_structure, count)
        self.unstacker, self.held = unstacker, held

    def at(self, position: Tensor) -> Tensors:
        pairs = zip(self.held, self.unstacker.types, strict=True)
        held = [x if type_.shape is None else argument(x, type_.dims) for x, type_ in pairs]
        return self.unstacker.row(held, position)


class Unbatch(Stage):
    def __init__(self, source: Stage) -> None:
        self.unstacker = Unstacker(source.structure)
        super().__init__(self.unstacker.row_structure, source)

    def cardinality(self) -> Dim:
        count, length = self.source.cardinality(), self.unstacker.static_length
        return if_finite(count, count * length) if length else UNKNOWN

    def start(self) -> State:
        batch = list(map(blank_cell, self.unstacker.types))
        return State(upstream=self.source.started(), batch=batch, rows=Cell(0), position=Cell(0))

    def next(self, state: State) -> Step:
        looking = state.position.get() >= state.rows.get()
        while looking:
            given = state.upstream.next()
            if given.found:
                self._hold(state, given.tensors)
            looking = given.found & (state.rows.get() == 0)
        if state.position.get() < state.rows.get():
            place = state.position.add(1)
            step = self.element(self.unstacker.row([cell.get() for cell in state.batch], place))
        else:
            step = self.end()
        return step

    def _hold(self, state: State, tensors: Tensors) -> None:
        rows, held = self.unstacker.prepare(tensors)
        for cell, tensor in zip(state.batch, held, strict=True):
            cell.set(tensor)
        state.rows.set(rows)
        state.position.set(0)
