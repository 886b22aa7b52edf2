"""Descriptions of values by dtype and shape: `TypeSpec` and `TensorSpec`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes, trees
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape, TensorShape

MakeTensor = Callable[[DType, Shape | None], Any]


class TypeSpec:
    """Describes a tensor or a Composite, whose `_type_spec` attribute gives its spec.

    A subclass implements `_serialize` and `_to_value`.
    """

    __slots__ = ()

    def _serialize(self) -> tuple[Any, ...]:
        """The arguments of the constructor, with shapes as TensorShapes."""
        raise NotImplementedError

    def _to_value(self, make_tensor: MakeTensor) -> Any:
        """A value of this spec, whose tensors are made by `make_tensor(dtype, shape)`."""
        raise NotImplementedError

    def _conform(self, value: Any) -> tuple[Any, TypeSpec]:
        """A compatible value with the structure of this spec, and the spec with its rank known."""
        return value, self

    @property
    def value_type(self) -> type:
        """The class of the values that it describes."""
        return type(self._to_value(lambda dtype, shape: TensorSpec(shape, dtype)))

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could be described by both."""
        return self._relates(type_spec_from_value(spec_or_value), shapes.are_compatible)

    def is_subtype_of(self, other: TypeSpec) -> bool:
        """Whether `other` describes every value that this spec does."""
        return self._relates(other, lambda own, wider: shapes.join(own, wider) == wider)

    def most_specific_common_supertype(self, others: Any) -> Any:
        """The narrowest spec that covers this one and `others`, if there is one."""
        if not all(self._relates(other, lambda *shapes: True) for other in others):
            return None
        (own, tree), rest = self._facts(), [other._facts()[0] for other in others]
        parts = [
            part.most_specific_common_supertype(alike) if isinstance(part, _JOINED) else part
            for part, *alike in zip(own, *rest, strict=True)
        ]
        return self._deserialize(tree.build(parts))

    def _deserialize(self, parts: tuple[Any, ...]) -> TypeSpec:
        return type(self)(*parts)

    def _relates(self, other: Any, shapes_relate: Callable[[Any, Any], bool]) -> bool:
        if type(other) is not type(self):
            return False
        own_parts, own_tree = self._facts()
        other_parts, other_tree = other._facts()

        def relate(a: Any, b: Any) -> bool:
            if isinstance(a, TypeSpec):
                return a._relates(b, shapes_relate)
            if isinstance(a, TensorShape):
                return shapes_relate(shapes.as_shape(a), shapes.as_shape(b))
            return bool(a == b)

        return own_tree == other_tree and all(map(relate, own_parts, other_parts))

    def _facts(self) -> tuple[tuple[Any, ...], trees.Tree]:
        leaves, tree = trees.flatten(_with_sorted_keys(self._serialize()))
        return tuple(leaves), tree

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TypeSpec) or type(other) is not type(self):
            return False
        return self._facts() == other._facts()

    def __hash__(self) -> int:
        return hash(self._facts())

    def __reduce__(self) -> Any:
        return type(self), self._serialize()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._serialize()))})"


_JOINED = TypeSpec | TensorShape


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, tuple | list):
        return trees.join(type(value), None, list(map(_with_sorted_keys, value)))
    return value


class TensorSpec(TypeSpec):
    """Describes a tensor. A dimension of None, or a shape of None, is left open."""

    __slots__ = ("_dtype", "_name", "_shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape = TensorShape(shape)
        self._dtype = dtypes.as_dtype(dtype)
        self._name = name

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for what is not known while tracing."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._dtype

    @property
    def name(self) -> str | None:
        """The label that it was made with, or None."""
        return self._name

    @property
    def value_type(self) -> type:
        return _tensor_rules["class"]

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        """The spec with the tensor's shape and dtype."""
        if not hasattr(tensor, "_as_tensor"):
            raise ValueError(f"`tensor` should be a tf.Tensor, but got a {type(tensor).__name__}.")
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        """The spec with the shape and dtype of another."""
        return cls(spec.shape, spec.dtype, name or getattr(spec, "name", None))

    def most_specific_common_supertype(self, others: Any) -> TensorSpec | None:
        """The narrowest spec that covers this one and `others`, if there is one."""
        shape, name = self._shape, self._name
        for other in others:
            if not isinstance(other, TensorSpec) or other.dtype is not self._dtype:
                return None
            shape = shape.most_specific_compatible_shape(other.shape)
            name = name if name == other.name else None
        return TensorSpec(shape, self._dtype, name)

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._name

    def _to_value(self, make_tensor: MakeTensor) -> Any:
        return make_tensor(self._dtype, shapes.as_shape(self._shape))

    def _relates(self, other: Any, shapes_relate: Callable[[Any, Any], bool]) -> bool:
        return (
            isinstance(other, TensorSpec)
            and other._dtype is self._dtype
            and shapes_relate(shapes.as_shape(self._shape), shapes.as_shape(other._shape))
        )

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"


_tensor_rules: dict[str, Any] = {}


def register_tensors(tensor_class: type, convert: Callable[[Any], Any]) -> None:
    """Tells this layer, which is below tensors, what they are and how a value becomes one."""
    _tensor_rules.update({"class": tensor_class, "convert": convert})


def type_spec_from_value(value: Any) -> TypeSpec:
    """The spec of a tensor, a Composite, or anything that converts to a tensor."""
    if isinstance(value, TypeSpec):
        return value
    if hasattr(value, "_type_spec"):
        return value._type_spec
    if not isinstance(value, _tensor_rules["class"]) and not isinstance(value, trees.Composite):
        try:
            value = _tensor_rules["convert"](value)
        except (TypeError, ValueError):
            raise TypeError(f"Could not build a TypeSpec for a {type(value).__name__}.") from None
    if not hasattr(value, "_as_tensor"):
        raise TypeError(f"Could not build a TypeSpec for a {type(value).__name__}.")
    return TensorSpec(value.shape, value.dtype)


def values_of(structure: Any, make_tensor: MakeTensor) -> Any:
    """`structure` with a value in the place of each spec."""
    return trees.map_leaves(
        lambda leaf: leaf._to_value(make_tensor) if isinstance(leaf, TypeSpec) else leaf,
        structure,
        composites=False,
    )


def specs_of(structure: Any) -> Any:
    """`structure` with a spec in the place of each value but None."""
    return trees.map_leaves(
        lambda leaf: None if leaf is None else type_spec_from_value(leaf),
        structure,
        composites=False,
    )
