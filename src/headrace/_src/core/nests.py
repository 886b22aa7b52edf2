"""`tf.nest`. Unlike `trees`, it orders a dict by its sorted keys, as TensorFlow does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from headrace._src.core import trees
from headrace._src.core.protocols import StagedSequence

Level = tuple[Sequence[Any], Sequence[Any]]


def sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError("nest only supports dicts with sortable keys.") from None


def _attribute_names(value: Any) -> Sequence[str] | None:
    """The fields of an instance of an `attrs` class."""
    attributes = getattr(type(value), "__attrs_attrs__", None)
    return None if attributes is None else [attribute.name for attribute in attributes]


def level_of(value: Any, expand_composites: bool = False) -> Level | None:
    """The keys and children of one level of a nest. None for an atom."""
    if isinstance(value, Mapping):
        keys = sorted_keys(value)
        return keys, [value[key] for key in keys]
    if isinstance(value, trees.Composite):
        if not expand_composites or getattr(value, "_is_atom", False):
            return None
        parts = [part for part in trees.flatten(value)[0] if part is not None]
        return range(len(parts)), parts
    if isinstance(value, Sequence | MappingView) and not isinstance(value, str | bytes | bytearray):
        children = list(value)  # type: ignore[arg-type]
        return getattr(value, "_fields", range(len(children))), children
    if hasattr(type(value), "__tf_flatten__"):
        components = value.__tf_flatten__()[1]
        return range(len(components)), components
    names = _attribute_names(value)
    return None if names is None else (names, [getattr(value, name) for name in names])


def _rebuilt(like: Any, keys: Sequence[Any], children: list[Any]) -> Any:
    kind = type(like)
    if isinstance(like, Mapping):
        by_key = dict(zip(keys, children, strict=True))
        values = [by_key[key] for key in like]
        if isinstance(like, dict):
            return trees.join(kind, (tuple(like), getattr(like, "default_factory", None)), values)
        return kind(dict(zip(like, values, strict=True)))
    if isinstance(like, trees.Composite):
        parts, tree = trees.flatten(like)
        remaining = iter(children)
        return tree.build([None if part is None else next(remaining) for part in parts])
    if isinstance(like, range | MappingView):
        return children
    if hasattr(kind, "__tf_unflatten__"):
        return kind.__tf_unflatten__(like.__tf_flatten__()[0], tuple(children))
    has_fields = hasattr(like, "_fields") or _attribute_names(like) is not None
    return kind(*children) if has_fields else kind(children)


def is_nested(seq: Any) -> bool:
    """Whether a value is a sequence other than a string, a mapping, or an `attrs` object."""
    return isinstance(seq, Mapping) or level_of(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The atoms of a nest. A dict, even an ordered one, gives its values by sorted key."""
    level = level_of(structure, expand_composites)
    if level is None:
        return [structure]
    return [atom for child in level[1] for atom in flatten(child, expand_composites)]


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A nest like `structure`, whose atoms are those of `flat_sequence`."""
    if not isinstance(flat_sequence, Sequence) or isinstance(flat_sequence, str | bytes):
        raise TypeError(
            f"`flat_sequence` must be a sequence, not a {type(flat_sequence).__name__}."
        )
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"Could not pack sequence. Structure had {count} atoms, but flat_sequence had "
            f"{len(flat_sequence)} items."
        )
    return _packed(structure, iter(flat_sequence), expand_composites)


def _packed(like: Any, atoms: Iterator[Any], expand_composites: bool) -> Any:
    level = level_of(like, expand_composites)
    if level is None:
        return next(atoms)
    return _rebuilt(like, level[0], [_packed(x, atoms, expand_composites) for x in level[1]])


def _are_alike(a: Any, b: Any) -> bool:
    if hasattr(a, "_fields") and hasattr(b, "_fields"):
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    return type(a) is type(b) or any(
        isinstance(a, kind) and isinstance(b, kind) for kind in (Mapping, list)
    )


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if the nests differ in shape or keys, and TypeError if in container."""

    def differ(kind: type[Exception], how: str) -> Exception:
        first, second = (map_structure(lambda _: ..., nest) for nest in (nest1, nest2))
        shapes = f"First structure: {first}\nSecond structure: {second}".replace("Ellipsis", "*")
        return kind(f"The two structures don't have the same nested structure: {how}.\n{shapes}")

    def compare(a: Any, b: Any) -> None:
        one, other = level_of(a, expand_composites), level_of(b, expand_composites)
        names = f"a {type(a).__name__} and a {type(b).__name__}"
        if one is None or other is None:
            if one is not other:
                raise differ(ValueError, f"only one is nested of {names}")
            return
        if check_types and not _are_alike(a, b):
            raise differ(TypeError, f"they have {names} in one place")
        if len(one[1]) != len(other[1]):
            raise differ(ValueError, f"they have {len(one[1])} and {len(other[1])} elements")
        if check_types and list(one[0]) != list(other[0]):
            raise differ(ValueError, f"they have the keys {one[0]} and {other[0]}")
        for pair in zip(one[1], other[1], strict=True):
            compare(*pair)

    compare(nest1, nest2)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """A nest of `func(*atoms)`, for the atoms at each place of nests of one structure."""
    if not callable(func):
        raise TypeError(f"`func` must be callable, and is {func!r}.")
    if not structure:
        raise ValueError("`map_structure` needs at least one structure.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = zip(*(flatten(nest, expand_composites) for nest in structure), strict=True)
    return _packed(structure[0], iter([_applied(func, x) for x in columns]), expand_composites)


def _applied(func: Callable[..., Any], atoms: tuple[Any, ...]) -> Any:
    """A list whose length is staged counts as an atom, but `func` is for its items."""
    if not isinstance(atoms[0], StagedSequence):
        return func(*atoms)
    return atoms[0]._mapped(func, *atoms[1:], through=map_structure)
