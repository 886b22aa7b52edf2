"""What a graph passes around besides tensors, and how branches and loops carry it as tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.containers.tensor_list import TensorList, common_element, storage_types
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import UnimplementedError
from headrace._src.core.shapes import Shape
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor


class Packed(NamedTuple):
    """Several values as one: an optional, whose `parts` may be None, or a ragged tensor."""

    parts: tuple[Any, ...] | None


class Columns(NamedTuple):
    """A list of items that are not tensors, with a column for each tensor that carries an item."""

    item: Form
    size: Tensor
    columns: Sequence[TensorList]

    @staticmethod
    def of(items: Columns | TensorList, item: Form) -> Columns:
        """`items`, in a form that also holds `item`. A TensorList has had nothing written to it."""
        if isinstance(items, TensorList):
            return Columns(item, items.size, [TensorList(items.size, x) for x in item.types()])
        item = item.joined(items.item)
        if len(item.types()) != len(items.columns):
            raise UnimplementedError("Headrace cannot load a list whose items differ in kind.")
        return Columns(item, items.size, list(map(TensorList.retyped, items.columns, item.types())))

    def grown(self, size: Any) -> Columns:
        columns = [column.grown(size) for column in self.columns]
        return Columns(self.item, TensorList(self.size).grown(size).size, columns)

    def resized(self, size: Any) -> Columns:
        columns = [TensorList(size, x.element, x.storage) for x in self.columns]
        return Columns(self.item, shaping.dim_tensor(size), columns)

    def read(self, index: Any) -> Any:
        return self.item.value(column.read(index) for column in self.columns)

    def write(self, index: Any, value: Any) -> Columns:
        pairs = zip(self.columns, self.item.tensors(value), strict=True)
        return self._replace(columns=[column.write(index, x) for column, x in pairs])


def placeholder(dtype: DType, shape: Shape | None) -> Tensor:
    """A tensor for a path on which it is never used."""
    return shaping.as_shape(shaping.zeros([dim or 0 for dim in shape or ()], dtype), shape)


class _Same:
    """Compares by identity, as `==` on Variables is elementwise."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    __hash__ = None  # type: ignore[assignment]


class Form(NamedTuple):
    """How a value is carried as tensors. `facts` are a type, forms or the value itself."""

    kind: type | None
    facts: Any

    @staticmethod
    def of(value: Any) -> Form:
        if isinstance(value, Tensor):
            return Form(Tensor, value._type)
        if isinstance(value, TensorList):
            return Form(TensorList, value.element)
        if isinstance(value, Columns):
            return Form(Columns, value.item)
        if isinstance(value, Packed):
            return Form(Packed, value.parts and tuple(map(Form.of, value.parts)))
        return Form(None, _Same(value))

    def joined(self, other: Form) -> Form:
        kind, facts = self
        if {kind, other.kind} == {Columns, TensorList}:
            return self if kind is Columns else other
        if kind is not other.kind or (kind is None and facts != other.facts):
            raise UnimplementedError(
                "Headrace cannot load a branch or a loop that chooses among Variables or tables."
            )
        if kind is Packed:
            both = facts and other.facts and tuple(map(Form.joined, facts, other.facts))
            return Form(kind, both or facts or other.facts)
        if kind is Columns:
            return Form(kind, facts.joined(other.facts))
        return self if kind is None else Form(kind, common_element(facts, other.facts))

    def _of_columns(self) -> list[Form]:
        return [Form(TensorList, element) for element in self.facts.types()]

    def types(self) -> list[TensorType]:
        if self.kind is Packed:
            return [type_ for form in self.facts or () for type_ in form.types()]
        if self.kind is Columns:
            return [INDEX, *(type_ for form in self._of_columns() for type_ in form.types())]
        if self.kind is TensorList:
            return [INDEX, *storage_types(self.facts)]
        return [self.facts] if self.kind is Tensor else []

    def tensors(self, value: Any) -> list[Tensor]:
        if self.kind is Packed:
            if value.parts is None:
                return [placeholder(*type_) for type_ in self.types()]
            return tensors_of(self.facts, value.parts)
        if self.kind is Columns:
            return [value.size, *tensors_of(self._of_columns(), Columns.of(value, self.facts)[2])]
        if self.kind is TensorList:
            return [value.size, *value.retyped(self.facts).storage]
        return [value] if self.kind is Tensor else []

    def value(self, tensors: Iterator[Tensor]) -> Any:
        if self.kind is Packed:
            return Packed(self.facts and tuple(form.value(tensors) for form in self.facts))
        if self.kind is Columns:
            size = next(tensors)
            return Columns(self.facts, size, [form.value(tensors) for form in self._of_columns()])
        if self.kind is TensorList:
            size, *storage = (next(tensors) for _ in self.types())
            return TensorList(size, self.facts, storage)
        return next(tensors) if self.kind is Tensor else self.facts.value


def tensors_of(forms: Sequence[Form], values: Sequence[Any]) -> list[Tensor]:
    return [x for form, value in zip(forms, values, strict=True) for x in form.tensors(value)]


def values_of(forms: Sequence[Form], tensors: Sequence[Tensor]) -> list[Any]:
    remaining = iter(tensors)
    return [form.value(remaining) for form in forms]


def joined(forms: Sequence[Form], values: Sequence[Any]) -> list[Form]:
    return [form.joined(Form.of(value)) for form, value in zip(forms, values, strict=True)]


class RaggedRows(NamedTuple):
    """A ragged tensor as a vector, or a list, of its packed rows."""

    rows: Any
    size: Tensor

    def read(self, index: Any) -> Packed:
        return packed(self.rows[index])


def packed(rows: Any) -> Packed:
    """A ragged or dense tensor as its lengths and values, which those of others can follow."""
    if isinstance(rows, Tensor):
        return Packed((rows,))
    return Packed((*rows.nested_row_lengths(), rows.flat_values))
