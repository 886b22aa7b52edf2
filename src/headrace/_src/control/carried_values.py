"""How a Python value crosses the edge of a region: which tensors carry it, and what stays fixed.

A layout describes a set of values. `join` gives one that describes two sets, as the paths of a
branch or the iterations of a loop need.
"""

from __future__ import annotations

import enum
import itertools
import types
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from headrace._src.containers.tensor_list import TensorList, common_element, storage_types
from headrace._src.control import weak_numbers
from headrace._src.control.mixed_values import NumberOrTensor, Text
from headrace._src.control.unset_values import NOTHING, UNBOUND, Perhaps, Unusable
from headrace._src.core import dtypes, shapes, trees
from headrace._src.core.protocols import OwnLayout, StagedSequence
from headrace._src.core.sites import Site
from headrace._src.function import arguments
from headrace._src.function.arguments import abstract_tensor
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import BOOL, INDEX, TensorType
from headrace._src.pylang.ledger import ledger, note_other_classes, other_classes_of
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor import shaping, staged_strings
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

_NUMBERS = frozenset({bool, int, float})
_LONG_TABLE = 512  # Numbers. Shorter lists are carried one by one.
_MAY_BECOME = {"b": "biufc", "i": "iufc", "f": "fc"}


class Subject(NamedTuple):
    """What is being carried, for messages. An `exact` number is never broadcast to a shape."""

    name: str
    site: Site
    exact: bool = False


class Layout:
    def types(self) -> list[TensorType]:
        return []

    def encode(self, value: Any) -> list[Tensor]:
        """The tensors that carry `value`."""
        return [blank(t) for t in self.types()] if value is NOTHING else self._encode(value)

    def _encode(self, value: Any) -> list[Tensor]:
        return []

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        raise NotImplementedError

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        """The join with a layout of any class, if this class knows it."""
        return None


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell two values apart."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a._value is b._value and type(a) is type(b)
    if type(a) is type(b) and type(a) in (int, float, str, bytes, range, np.float64):
        return bool(a == b) if a else repr(a) == repr(b)
    if _home(a) is _home(b):
        return True
    is_list = isinstance(a, StagedSequence) and type(a) is type(b)
    return is_list and a._state is b._state and a._home is b._home


def _home(value: Any) -> Any:
    """The Python list that a staged list stands in for."""
    home = value._home if isinstance(value, StagedSequence) else None
    return value if home is None else home


@dataclass(frozen=True, repr=False, eq=False)
class Same(Layout):
    """One value, which needs no carrying."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and same(self.value, other.value)

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return self.value

    def __str__(self) -> str:
        text = repr(self.value)
        return text if len(text) < 40 else f"a {type(self.value).__name__}"


ANYTHING = Same(NOTHING)


@dataclass(frozen=True, repr=False)
class Slot(Layout):
    type: TensorType

    def types(self) -> list[TensorType]:
        return [self.type]

    def _encode(self, value: Any) -> list[Tensor]:
        tensor = convert(
            value.broadcast if type(value) is NumberOrTensor else value, self.type.dtype
        )
        if self.type.shape and weak_numbers.kind_of(value):
            tensor = shaping.broadcast(tensor, [1 if d is None else d for d in self.type.shape])
        return [tensor]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return next(tensors)

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        dtype, shape = self.type
        if isinstance(other, Number) and dtype.kind in _MAY_BECOME[other.kind]:
            return Slot(TensorType(dtype, None)) if subject.exact and shape else self
        if isinstance(other, AnnotatedSlot):
            return other.joined(self, subject)
        if isinstance(other, Slot) and other.type.dtype is dtype:
            return Slot(TensorType(dtype, shapes.join(shape, other.type.shape)))
        return None

    def __str__(self) -> str:
        return f"a tensor of {self.type.dtype.name}"


@dataclass(frozen=True, repr=False)
class AnnotatedSlot(Slot):
    """A tensor with attributes, such as the mask that Keras gives it."""

    attributes: tuple[tuple[str, Layout], ...]

    def types(self) -> list[TensorType]:
        return [self.type, *(type_ for _, part in self.attributes for type_ in part.types())]

    def _encode(self, value: Any) -> list[Tensor]:
        parts = (part.encode(getattr(value, name)) for name, part in self.attributes)
        return [value, *itertools.chain(*parts)]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        tensor = next(tensors)
        vars(tensor).update({name: part.decode(tensors) for name, part in self.attributes})
        return tensor

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        plain = Slot(self.type).joined(
            Slot(other.type) if isinstance(other, Slot) else other, subject
        )
        theirs = dict(getattr(other, "attributes", ()))
        both = {n: join(x, theirs[n], subject) for n, x in self.attributes if n in theirs}
        kept = {name: part for name, part in both.items() if isinstance(part, Slot | Same)}
        if plain and "_keras_mask" in {*dict(self.attributes), *theirs} - kept.keys():
            ledger().tell(
                f"{subject.name} has a Keras mask on some paths only, and loses it here.",
                "Give it a mask on every path, or pass `mask=` to the layers that follow.",
                site=subject.site,
            )
        return (
            AnnotatedSlot(plain.type, (*kept.items(),))
            if isinstance(plain, Slot) and kept
            else plain
        )


def _slot_for(tensor: Tensor) -> Slot:
    attributes = [
        (name, Slot(x._type) if isinstance(x, Tensor) else Same(x))
        for name, x in sorted(vars(tensor).items())
        if x is not None
    ]
    return AnnotatedSlot(tensor._type, (*attributes,)) if attributes else Slot(tensor._type)


class IndexSlot(Slot):
    """Indices that are int32 on some paths and int64 on others."""

    @staticmethod
    def of(*sides: Layout) -> IndexSlot | None:
        slots = [opened(side.value) if isinstance(side, Same) else side for side in sides]
        found = [slot.type for slot in slots if isinstance(slot, Slot)]
        is_mixed = {type_.dtype for type_ in found} == {dtypes.int32, dtypes.int64}
        if len(found) != 2 or not (is_mixed or IndexSlot in map(type, sides)):
            return None
        return IndexSlot(TensorType(dtypes.int64, shapes.join(found[0].shape, found[1].shape)))

    def _encode(self, value: Any) -> list[Tensor]:
        return [cast(value, dtypes.int64)]


class TextSlot(Slot):
    """A Python string."""

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return Text.of(next(tensors))

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        return self if type(other) is TextSlot else super().joined(other, subject)


@dataclass(frozen=True, repr=False)
class Number(Layout):
    """`others` are the narrower classes that it has on some paths."""

    kind: str
    others: frozenset[type] = frozenset()

    def types(self) -> list[TensorType]:
        return [TensorType(weak_numbers.wide_dtype(self.kind))]

    def _encode(self, value: Any) -> list[Tensor]:
        if self.kind == "f":
            weak_numbers.require_exact_float(value)
        return [weak_numbers.wide(value, self.kind)]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return note_other_classes(weak_numbers.weaken(next(tensors)), self.others)

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        if not isinstance(other, Number):
            return None
        kind = weak_numbers.widest(self.kind, other.kind)
        narrower = {weak_numbers.CLASSES[x.kind] for x in (self, other) if x.kind != kind}
        return Number(kind, self.others | other.others | narrower)

    def __str__(self) -> str:
        return {"b": "a Python bool", "i": "a Python int", "f": "a Python float"}[self.kind]


@dataclass(frozen=True, repr=False)
class ContainerLayout(Layout):
    """A container, a composite or a user's object, whose children are carried one by one."""

    kind: type
    static: Any
    children: tuple[Layout, ...]

    def types(self) -> list[TensorType]:
        return [type_ for child in self.children for type_ in child.types()]

    def _encode(self, value: Any) -> list[Tensor]:
        if isinstance(value, Variable):
            value._note_read()  # It may be read under another name, which tapes would not know.
        parts = [value[key] for key in self.static[0]] if self._is_dict else _parts(value)[1]
        pairs = zip(self.children, parts, strict=True)
        return [tensor for child, part in pairs for tensor in child.encode(part)]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        parts = [child.decode(tensors) for child in self.children]
        parts = [None if part is NOTHING else part for part in parts]
        if self.kind is types.SimpleNamespace:
            return self.kind(**dict(zip(self.static, parts, strict=True)))
        return arguments.join(self.kind, self.static, parts)

    @property
    def _is_dict(self) -> bool:
        return issubclass(self.kind, dict) and type(self.static) is not arguments.Extended

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        if not isinstance(other, ContainerLayout):
            return None
        theirs: Sequence[Layout] = other.children
        if self._is_dict and other._is_dict and set(self.static[0]) == set(other.static[0]):
            by_key = dict(zip(other.static[0], theirs, strict=True))
            theirs = [by_key[key] for key in self.static[0]]
        elif {self.kind, other.kind} != {tuple, list}:
            if (self.kind, self.static) != (other.kind, other.static):
                return None
        if len(theirs) != len(self.children):
            if not {self.kind, other.kind} <= {list, tuple}:
                return None
            from headrace._src.pylang.python_lists import ListLayout

            items = ListLayout.of(self.children + other.children, subject)
            return None if isinstance(items.element, Conflict) else items
        indices = self.kind._index_parts if issubclass(self.kind, trees.Composite) else ()
        children = tuple(
            (place in indices and IndexSlot.of(a, b)) or join(a, b, subject)
            for place, (a, b) in enumerate(zip(self.children, theirs, strict=True))
        )
        conflict = next((child for child in children if isinstance(child, Conflict)), None)
        return conflict or ContainerLayout(self.kind, self.static, children)

    def __str__(self) -> str:
        if self._is_dict:
            return f"a dict with the keys {list(self.static[0])}"
        is_sequence = issubclass(self.kind, tuple | list)
        return f"a {self.kind.__name__}" + (f" of {len(self.children)}" if is_sequence else "")


@dataclass(frozen=True, repr=False)
class RowsLayout(Layout):
    element: TensorType | None

    def types(self) -> list[TensorType]:
        return [INDEX, *storage_types(self.element)]

    def _encode(self, value: TensorList) -> list[Tensor]:
        return [value.size, *value.retyped(self.element).storage]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return TensorList._compose(self.element, tuple(next(tensors) for _ in self.types()))

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        if not isinstance(other, RowsLayout):
            return None
        if self.element and other.element and self.element.dtype is not other.element.dtype:
            return None
        return RowsLayout(common_element(self.element, other.element))

    def __str__(self) -> str:
        return f"a list of {self.element}"


@dataclass(frozen=True, repr=False)
class Optional(Layout):
    """A value, or else `absent`."""

    inner: Layout
    absent: Any
    name: str = field(compare=False)

    def types(self) -> list[TensorType]:
        return [*self.inner.types(), BOOL]

    def _encode(self, value: Any) -> list[Tensor]:
        if isinstance(value, Perhaps) and value.absent is self.absent:
            return [*self.inner.encode(value.value), value.present]
        present = value is not self.absent
        return [*self.inner.encode(value if present else NOTHING), convert(present)]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return Perhaps(self.inner.decode(tensors), next(tensors), self.absent, self.name)


@dataclass(frozen=True, repr=False)
class Conflict(Layout):
    unusable: Unusable = field(compare=False)

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return self.unusable


def _parts(value: Any) -> Any:
    """Like `trees.split`, and also for plain objects. A composite's None is yet to be filled in."""
    level = arguments.split(value) if isinstance(value, list | tuple | dict) else trees.split(value)
    is_plain = is_users_class(type(value)) and hasattr(value, "__dict__") and not is_opaque(value)
    if level is None and is_plain:
        return tuple(vars(value)), list(vars(value).values())
    if level is not None and isinstance(value, trees.Composite):
        return level[0], [NOTHING if part is None else part for part in level[1]]
    return level


def opened(value: Any) -> Layout:
    """The layout of all values like this one at its top level, if it can vary at all."""
    if type(value) is list and value and _home(value[-1]) is value:
        value = value[-1]
    if kind := weak_numbers.kind_of(value):
        return Number(kind, other_classes_of(value))
    if isinstance(value, str | Text):
        return TextSlot(TensorType(dtypes.string))
    if isinstance(value, Tensor):
        return _slot_for(value)
    if isinstance(value, bytes):
        return Slot(TensorType(dtypes.string))
    if isinstance(value, np.ndarray | np.generic):
        return Slot(convert(value)._type)
    if isinstance(value, Perhaps):
        return Optional(Same(value.value), value.absent, value.name)
    if isinstance(value, Unusable):
        return Conflict(value)
    if isinstance(value, TensorList):
        return RowsLayout(value.element)
    if isinstance(value, OwnLayout):
        return value._layout()
    level = _parts(value)
    return (
        Same(value)
        if level is None
        else ContainerLayout(type(value), level[0], tuple(map(Same, level[1])))
    )


def leaving(value: Any, seen: tuple[int, ...] = ()) -> Layout:
    """The layout of a value from a region that has ended, whose own tensors must be carried."""
    if type(value) in (list, tuple) and _NUMBERS.issuperset(map(type, value)):
        return Same(value)
    if isinstance(value, Tensor):
        return opened(value) if _has_ended(value) else Same(value)
    if (
        type(value) is str
        and (marked := staged_strings.filling(value))
        and any(map(_has_ended, marked[0]))
    ):
        return opened(value)
    if id(value) in seen or isinstance(value, int | float | str | bytes | np.ndarray):
        return Same(value)
    layout, seen = opened(value), (*seen, id(value))
    if isinstance(layout, ContainerLayout):
        children = tuple(leaving(child.decode(iter(())), seen) for child in layout.children)
        if not all(isinstance(child, Same) for child in children):
            return ContainerLayout(layout.kind, layout.static, children)
    elif isinstance(layout, Optional):
        return Optional(leaving(value.value, seen), layout.absent, layout.name)
    elif any(isinstance(x, Tensor) and _has_ended(x) for x in trees.flatten(value)[0]):
        return layout
    return Same(value)


def _has_ended(tensor: Tensor) -> bool:
    value, trace = tensor._value, current.trace
    return isinstance(value, Value) and not (trace and trace.can_see(value))


def varying(value: Any, containers: tuple[type, ...] = (tuple,)) -> Layout:
    """A first guess for a value that a loop assigns: its tensors and numbers will change."""
    if isinstance(value, Tensor) or weak_numbers.kind_of(value):
        return opened(value)
    layout = opened(value) if isinstance(value, containers) else None
    if not isinstance(layout, ContainerLayout):
        return Same(value)
    children = tuple(varying(part, containers) for part in _parts(value)[1])
    return ContainerLayout(layout.kind, layout.static, children)


def join(a: Layout, b: Layout, subject: Subject) -> Layout:
    if a == ANYTHING or b == ANYTHING:
        return b if a == ANYTHING else a
    if isinstance(a, Same) and a == b:
        return a
    first, second = _as_tables(a, b) or (_opened_against(a, b), _opened_against(b, a))
    for layout in (first, second):
        if isinstance(layout, Conflict):
            return layout
    for absent in (UNBOUND, None):
        inner = [_without(layout, absent) for layout in (first, second)]
        if inner != [None, None]:
            value = join(inner[0] or a, inner[1] or b, subject)
            return value if isinstance(value, Conflict) else Optional(value, absent, subject.name)
    if isinstance(first, Same) and isinstance(second, Same):
        if _are_equal(first.value, second.value):
            return first
    joined = first.joined(second, subject) or second.joined(first, subject)
    if joined is None and isinstance(first, Same) and is_opaque(first.value):
        from headrace._src.control.picked_objects import ChoiceLayout

        joined = ChoiceLayout((first,)).joined(second, subject)
    return joined or Conflict(Unusable(subject.name, f"either {first} or {second}", subject.site))


def _are_equal(a: Any, b: Any) -> bool:
    """Python takes `{1}` and `{1.0}` for equal, though their members make different tensors."""
    if type(a) is not type(b) or (a == b) is not True:
        return False
    is_set = isinstance(a, set | frozenset)
    return not is_set or {(type(x), x) for x in a} == {(type(x), x) for x in b}


def _as_tables(a: Layout, b: Layout) -> tuple[Layout, Layout] | None:
    """Both as vectors, if they are long lists of numbers."""
    lists = [x.value for x in (a, b) if isinstance(x, Same) and type(x.value) in (list, tuple)]
    if not lists or min(map(len, lists)) < _LONG_TABLE:
        return None
    from headrace._src.pylang.python_lists import TableLayout

    first, second = (TableLayout.of(x.value) if isinstance(x, Same) else x for x in (a, b))
    is_tables = isinstance(first, TableLayout) and isinstance(second, TableLayout)
    return (first, second) if first and second and is_tables else None


def join_all(each: Iterable[Layout], subject: Subject) -> Layout:
    joined: Layout = ANYTHING
    for layout in each:
        joined = join(joined, layout, subject)
    return joined


def is_opaque(value: Any) -> bool:
    """Whether a value is only ever called, compared or asked for attributes."""
    return isinstance(value, enum.Enum) or (
        callable(value) and not isinstance(value, trees.Composite)
    )


def _without(layout: Layout, absent: Any) -> Layout | None:
    """What a layout describes besides `absent`, or None if it never is that."""
    if isinstance(layout, Optional) and layout.absent is absent:
        return layout.inner
    return ANYTHING if isinstance(layout, Same) and layout.value is absent else None


def _opened_against(layout: Layout, other: Layout) -> Layout:
    """Opens a layout. Next to a tensor, a Variable is read and an array or a list is converted."""
    if isinstance(other, Same) and (
        isinstance(other.value, Tensor) or weak_numbers.kind_of(other.value)
    ):
        other = opened(other.value)
    value = layout.value if isinstance(layout, Same) else None
    if isinstance(other, Slot | Number):
        if isinstance(value, Operand) and not isinstance(value, Tensor):
            return Slot(value._type)
        if isinstance(layout, ContainerLayout) and issubclass(layout.kind, Operand):
            return Slot(layout.decode(abstract_tensor(*t) for t in layout.types())._type)
    if isinstance(other, Slot) and isinstance(value, np.ndarray | np.generic | list):
        try:
            return opened(
                value if weak_numbers.kind_of(value) else convert(value, hint=other.type.dtype)
            )
        except (TypeError, ValueError):
            pass
    return opened(value) if isinstance(layout, Same) else layout
