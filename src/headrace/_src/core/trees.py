"""Splits a structure into its leaves and the rest, and puts it together again."""

from __future__ import annotations

import builtins
import collections
import contextlib
import dataclasses
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

MAPPINGS: tuple[Any, ...] = (dict, collections.UserDict)
if hasattr(builtins, "frozendict"):
    MAPPINGS += (builtins.frozendict,)


class Composite:
    """A value that staging sees as a few tensors: a Variable, a dataset, a ragged tensor."""

    __slots__ = ()
    # The places among its parts that become int64 where one path has int32 and another int64.
    _index_parts: ClassVar[tuple[int, ...]] = ()

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        """What is static about the value, and its parts: tensors, structures or None."""
        raise NotImplementedError

    def _open_parts(self) -> tuple[Any, ...]:
        """The parts whose length is data, so that another length needs no new trace."""
        return ()

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class Tree(NamedTuple):
    """A structure without its leaves. It is hashable, and equal for equal structures."""

    kind: type | None
    static: Any = None
    children: tuple[Tree, ...] = ()

    def build(self, leaves: Iterable[Any]) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        return join(self.kind, self.static, [child._build(leaves) for child in self.children])

    def builder(self, places: Iterator[int | None]) -> Callable[[Sequence[Any]], Any]:
        """A quick `build` for many calls. A leaf is the item at the next of `places`, or None."""
        kind, static = self.kind, self.static
        if kind is None:
            place = next(places)
            return (lambda items: None) if place is None else operator.itemgetter(place)
        parts = [child.builder(places) for child in self.children]
        if kind is dict:
            pairs = list(zip(static[0], parts, strict=True))
            return lambda items: {key: part(items) for key, part in pairs}
        if kind is tuple:
            return lambda items: tuple([part(items) for part in parts])
        return lambda items: join(kind, static, [part(items) for part in parts])

    def __repr__(self) -> str:
        if self.kind is None:
            return "*"
        if issubclass(self.kind, Mapping):
            pairs = zip(self.static[0], self.children, strict=True)
            return "{" + ", ".join(f"{key!r}: {child!r}" for key, child in pairs) + "}"
        return f"{self.kind.__name__}({', '.join(map(repr, self.children))})"


LEAF = Tree(None)
_PLAIN = frozenset([bool, int, float, str, bytes, type(None)])


def split(value: Any, composites: bool = True) -> tuple[Any, Iterable[Any]] | None:
    """One level of a structure: its static part and its children. None for a leaf."""
    kind = type(value)
    if kind in _PLAIN:
        return None
    if isinstance(value, (tuple, list)):
        return None, value
    if isinstance(value, Composite):
        return value._decompose() if composites else None
    if isinstance(value, MAPPINGS):
        return (tuple(value), getattr(value, "default_factory", None)), value.values()
    if hasattr(kind, "__tf_flatten__"):
        metadata, components = value.__tf_flatten__()
        return metadata, components
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__attrs_attrs__"):
        names = tuple(name for name in field_names(kind) if hasattr(value, name))
        return names, [getattr(value, name) for name in names]
    return None


def field_names(kind: Any) -> list[str]:
    """Of a dataclass or an `attrs` class."""
    return [f.name for f in getattr(kind, "__attrs_attrs__", None) or _fields(kind)]


def _fields(kind: type) -> Sequence[Any]:
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


def join(kind: Any, static: Any, children: list[Any]) -> Any:
    """The inverse of `split`."""
    if issubclass(kind, tuple):
        return kind(children) if kind is tuple else _subclassed(kind, children)
    if issubclass(kind, list):
        return list(children) if kind is list else _subclassed(kind, children)
    if issubclass(kind, Composite):
        return kind._compose(static, tuple(children))
    if issubclass(kind, MAPPINGS):
        items = dict(zip(static[0], children, strict=True))
        mapping = items if kind is dict else _subclassed(kind, items)
        if isinstance(mapping, collections.defaultdict):
            mapping.default_factory = static[1]
        return mapping
    if hasattr(kind, "__tf_unflatten__"):
        return kind.__tf_unflatten__(static, tuple(children))
    instance = object.__new__(kind)  # `__post_init__` has already had its say on these values.
    for name, child in zip(static, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def _subclassed(kind: Any, items: Any) -> Any:
    """A container of a derived class. A constructor with other parameters is passed over."""
    if hasattr(kind, "_fields"):
        return tuple.__new__(kind, items)
    if not issubclass(kind, collections.defaultdict):
        with contextlib.suppress(TypeError):
            made = kind(items)
            if len(made) == len(items):
                return made
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    bases = (list, collections.OrderedDict, dict, collections.UserDict)
    base: Any = next(base for base in bases if issubclass(kind, base))
    made = kind.__new__(kind)
    base.__init__(made, items)
    return made


def flatten(
    value: Any, composites: bool = True, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], Tree]:
    """The leaves of tuples, lists, dicts (in their own order), records and composites."""
    leaves: list[Any] = []

    def walk(node: Any) -> Tree:
        level = None if is_leaf and is_leaf(node) else split(node, composites)
        if level is None:
            leaves.append(node)
            return LEAF
        return Tree(type(node), level[0], tuple(map(walk, level[1])))

    return leaves, walk(value)


def map_leaves(function: Callable[[Any], Any], value: Any, composites: bool = True) -> Any:
    leaves, tree = flatten(value, composites)
    return tree.build([function(leaf) for leaf in leaves])
