"""The types of the kernel subset, and the annotations that name them."""

from __future__ import annotations

import functools
import sys
import typing
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

_T = TypeVar("_T")


class Kind(NamedTuple):
    """`kind` is `b`ool, `i`nt, `u`nsigned, `f`loat, `c`omplex or `p`ointer (to `target`)."""

    kind: str
    bits: int
    lanes: int = 1
    target: Any = None

    def wide(self, lanes: int) -> Kind:
        return self if lanes == self.lanes else Kind(self.kind, self.bits, lanes, self.target)

    @property
    def size(self) -> int:
        """Bytes of one lane in memory."""
        return max(self.bits // 8, 1)


BOOL = Kind("b", 1)
BYTE = Kind("u", 8)
INT = Kind("i", 64)
FLOAT = Kind("f", 64)


@functools.cache
def pointer_to(target: Any) -> Kind:
    return Kind("p", 64, 1, target)


POINTER = pointer_to(BYTE)

# Integers of these types widen to `int` when loaded or returned, and narrow when stored or passed.
U8 = Annotated[int, BYTE]
U16 = Annotated[int, Kind("u", 16)]
U32 = Annotated[int, Kind("u", 32)]
I8 = Annotated[int, Kind("i", 8)]
I16 = Annotated[int, Kind("i", 16)]
I32 = Annotated[int, Kind("i", 32)]
# These two keep their type. On U64, `>>`, `//`, `%` and comparisons are unsigned.
U64 = Annotated[int, Kind("u", 64)]
F32 = Annotated[float, Kind("f", 32)]


class Ptr(Generic[_T]):
    """A pointer. Adding an int moves it by that many elements. It is false when null."""

    def __getitem__(self, index: int) -> _T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: _T) -> None:
        raise NotImplementedError

    def __add__(self, count: int) -> Ptr[_T]:
        raise NotImplementedError

    __sub__ = __add__


Bytes = Ptr[U8]
Text = Annotated[bytes, POINTER]  # A parameter that is given a literal.


class Struct:
    """Subclass it with annotated fields. A variable of the subclass points to such a struct."""

    def __add__(self, count: int) -> Self:
        """The struct so many places on in an array of them."""
        raise NotImplementedError


def kind_of(annotation: Any) -> Kind:
    if isinstance(annotation, Kind):
        return annotation
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return kind_of(arguments[1])
    if origin is Ptr:
        return pointer_to(kind_of(arguments[0]))
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return pointer_to(annotation)  # type: ignore[arg-type]  # A class is hashable.
    return {bool: BOOL, int: INT, float: FLOAT}[annotation]


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """An annotation of our own source, which `from __future__` has left as text."""
    return eval(annotation, namespace) if isinstance(annotation, str) else annotation


@functools.cache
def fields_of(struct: type) -> dict[str, tuple[int, Kind]]:
    """Each field's offset and type, laid out as C would."""
    fields, offset = {}, 0
    for name, annotation in struct.__annotations__.items():
        kind = kind_of(resolve(annotation, vars(sys.modules[struct.__module__])))
        offset += -offset % kind.size
        fields[name] = (offset, kind)
        offset += kind.size
    return fields


def size_of(struct: type) -> int:
    end = max(offset + kind.size for offset, kind in fields_of(struct).values())
    return end + -end % 8
