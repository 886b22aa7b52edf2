"""The structure of a dataset's elements, and the flat list of tensors that stages pass on."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from headrace._src.core import nests, trees
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import TensorSpec, TypeSpec, specs_of, values_of
from headrace._src.function.arguments import abstract_tensor
from headrace._src.ir.types import TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert


def normalized(element: Any) -> Any:
    """Tuples, dicts and dataclasses are structure. A list, like any other value, is a tensor."""
    parts, tree = trees.flatten(element, composites=False, is_leaf=lambda x: isinstance(x, list))
    return tree.build(map(_normalized_part, parts))


def _normalized_part(part: Any) -> Any:
    if part is None or (isinstance(part, trees.Composite) and not isinstance(part, Operand)):
        return part
    if isinstance(part, Mapping):  # Of a class that cannot be made again around other values.
        return normalized(dict(part))
    if type(part).__module__ == "pyarrow.lib":
        from headrace._src.data.frameworks.arrow import from_arrow

        return from_arrow(part)
    try:
        return convert(part).cpu()
    except (TypeError, ValueError):
        if isinstance(part, getattr(sys.modules.get("pandas"), "DataFrame", ())):
            frame: Any = part  # Its columns have no dtype in common.
            return normalized(dict(frame))
        is_structure = isinstance(part, list) and any(
            isinstance(item, Operand | trees.Composite | Mapping) for item in part
        )
        if not is_structure:
            raise
    return tuple(map(normalized, part))


def parts_of(element: Any) -> list[Any]:
    """The tensors and composites (or their specs) of an element. Dicts go in order of key."""
    level = trees.split(element, composites=False)
    if level is None:
        return [] if element is None else [element]
    children = level[1]
    if isinstance(element, Mapping):
        children = [element[key] for key in nests.sorted_keys(element)]
    return [part for child in children for part in parts_of(child)]


def map_parts(function: Any, element: Any) -> Any:
    """Applies `function` to the parts, in the order of `parts_of`."""
    level = trees.split(element, composites=False)
    if level is None:
        return None if element is None else function(element)
    if not isinstance(element, Mapping):
        return trees.join(type(element), level[0], [map_parts(function, x) for x in level[1]])
    mapped = {key: map_parts(function, element[key]) for key in nests.sorted_keys(element)}
    return trees.join(type(element), level[0], [mapped[key] for key in element])


def parts_like(spec: Any, value: Any, what: str, spreads_none: bool = False) -> list[Any]:
    """What `value` has in the place of each part of `spec`, however that is nested itself."""
    if spec is None or isinstance(spec, TypeSpec):
        return [] if spec is None else [value]
    if value is None and spreads_none:
        return [None] * len(parts_of(spec))
    if isinstance(spec, Mapping):
        keys = nests.sorted_keys(spec)
        if not isinstance(value, Mapping) or value.keys() != spec.keys():
            found = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise ValueError(f"{what} must be a dict with the keys {keys}, and has {found}.")
        pairs: Any = ((spec[key], value[key]) for key in keys)
    else:
        level = None if isinstance(value, Mapping) else trees.split(value, composites=False)
        if level is None:
            raise TypeError(f"{what} must be nested like {spec}, and has a {type(value).__name__}.")
        own, given = list(trees.split(spec)[1]), list(level[1])  # type: ignore[index]
        if len(own) != len(given):
            raise ValueError(f"{what} must be nested like {spec}, and has {len(given)} parts.")
        pairs = zip(own, given, strict=True)
    return [part for inner, item in pairs for part in parts_like(inner, item, what, spreads_none)]


def _tensors_of(element: Any) -> list[Tensor]:
    return [leaf for leaf in trees.flatten(parts_of(element))[0] if leaf is not None]


class Structure:
    """Equal for equal specs, whatever the order of their dicts."""

    orders: tuple[Any, ...] = ()  # See `reshuffle_warnings.with_orders`.
    may_be_slow = False  # Whether the dataset was, with which a function is being traced.

    def __init__(self, spec: Any) -> None:
        self.spec = spec
        example = values_of(spec, abstract_tensor)
        tensors = _tensors_of(example)
        self.types: tuple[TensorType, ...] = tuple(tensor._type for tensor in tensors)
        leaves, self._tree = trees.flatten(example)
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        self._places = [None if leaf is None else places[id(leaf)] for leaf in leaves]
        self._is_plain_tuple = type(spec) is tuple and all(isinstance(x, Tensor) for x in example)

    @staticmethod
    def of(element: Any) -> Structure:
        return Structure(specs_of(element))

    def flatten(self, element: Any) -> list[Tensor]:
        """The tensors of an element that has this structure, with exactly its types."""
        pairs = zip(_tensors_of(element), self.types, strict=True)
        return [shaping.as_shape(tensor, type_.shape) for tensor, type_ in pairs]

    @functools.cached_property
    def build(self) -> Callable[[Sequence[Any]], Any]:
        """Makes an element of its flat tensors or arrays."""
        return tuple if self._is_plain_tuple else self._tree.builder(iter(self._places))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "build"}

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """What a user's function is called with: a plain tuple is spread."""
        element = self.build(tensors)
        return element if type(element) is tuple else (element,)

    @functools.cached_property
    def parts(self) -> list[Structure]:
        """The structure of each tensor or composite, whose tensors follow one another."""
        return [Structure(spec) for spec in parts_of(self.spec)]

    def with_parts(self, specs: Iterable[Any]) -> Structure:
        """The same nesting around other specs."""
        each = iter(specs)
        return Structure(map_parts(lambda _: next(each), self.spec))

    def covering(self, other: Structure) -> Structure | None:
        """The narrowest that covers both, if they differ only in dimensions."""
        try:
            wider = common_structure([self, other])
        except TypeError:
            return None
        ranks = [[(x.dtype, x.shape and len(x.shape)) for x in s.types] for s in (self, wider)]
        return wider if ranks[0] == ranks[1] else None

    def split(self, tensors: Sequence[Tensor]) -> list[list[Tensor]]:
        """The tensors of each of `parts`."""
        remaining = iter(tensors)
        return [[next(remaining) for _ in part.types] for part in self.parts]

    @functools.cached_property
    def _key(self) -> Any:
        return _outline(self.spec), self.types

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Structure) and self._key == other._key)

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return repr(self.spec)


def _outline(spec: Any) -> Any:
    level = trees.split(spec, composites=False)
    if level is None:
        return spec
    if isinstance(spec, Mapping):
        return frozenset((key, _outline(value)) for key, value in spec.items())
    return type(spec), tuple(map(_outline, level[1]))


def common_structure(structures: Sequence[Structure]) -> Structure:
    """The narrowest that covers them all. They may differ only in static shapes."""
    common = structures[0]
    for other in structures[1:]:
        if other == common:
            continue
        nestings = [_outline(map_parts(lambda _: 0, each.spec)) for each in (common, other)]
        pairs = zip(parts_of(common.spec), parts_of(other.spec), strict=False)
        parts = [_common_spec(*pair) for pair in pairs]
        if nestings[0] != nestings[1] or any(part is None for part in parts):
            raise TypeError(f"Incompatible dataset elements: {common} and {other}.")
        common = common.with_parts(parts)
    return common


def _common_spec(a: TypeSpec, b: TypeSpec) -> TypeSpec | None:
    if isinstance(a, TensorSpec):
        return a.most_specific_common_supertype([b])
    if type(a) is not type(b):
        return None
    facts = []
    for own, other in zip(a._serialize(), b._serialize(), strict=True):
        if not isinstance(own, TensorShape) and own != other:
            return None
        is_shape = isinstance(own, TensorShape)
        facts.append(own.most_specific_compatible_shape(other) if is_shape else own)
    return type(a)(*facts)
