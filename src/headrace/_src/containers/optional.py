"""`tf.experimental.Optional`: a flag, and a value that is blank where the flag is false."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.core import dtypes, trees
from headrace._src.core.sites import public
from headrace._src.core.specs import MakeTensor, TypeSpec, specs_of, values_of
from headrace._src.ir.types import TensorType
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank


class Optional(trees.Composite):
    """A value that may be absent, such as the element after an iterator's last."""

    def __init__(self, present: Tensor, value: Any, element_spec: Any = None) -> None:
        self._present, self._element = present, value
        self._element_spec = element_spec

    @staticmethod
    @public
    def from_value(value: Any) -> Optional:
        """An Optional that holds a tensor, a Composite, or tuples and dicts of them."""
        return Optional(convert(True), _normalized(value))

    @staticmethod
    @public
    def empty(element_spec: Any) -> Optional:
        """An Optional that would hold a value of `element_spec`."""
        value = values_of(element_spec, lambda dtype, shape: blank(TensorType(dtype, shape)))
        return Optional(convert(False), value, element_spec)

    @public
    def has_value(self, name: str | None = None) -> Tensor:
        """A bool scalar."""
        return self._present.__copy__()

    @public
    def get_value(self, name: str | None = None) -> Any:
        """The value. Raises InvalidArgumentError if there is none."""
        check(self._present, "The given optional does not have a value.")
        return trees.map_leaves(_fresh, self._element, composites=False)

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a spec for each part."""
        return specs_of(self._element) if self._element_spec is None else self._element_spec

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self.element_spec)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return None, (self._present, self._element)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Optional:
        return cls(*parts)

    def __repr__(self) -> str:
        return f"<tf.experimental.Optional {self.element_spec!r}>"


def _fresh(leaf: Any) -> Any:
    return leaf.__copy__() if isinstance(leaf, Tensor) else leaf


def _normalized(value: Any) -> Any:
    """As in a dataset's element, a list is a tensor and not a structure."""
    leaves, tree = trees.flatten(value, composites=False, is_leaf=lambda x: isinstance(x, list))
    return tree.build(
        leaf
        if leaf is None or (isinstance(leaf, trees.Composite) and not isinstance(leaf, Operand))
        else _fresh(convert(leaf))
        for leaf in leaves
    )


class OptionalSpec(TypeSpec):
    """Describes an Optional."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        """The spec that describes `value`."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Optional:
        present = make_tensor(dtypes.bool_, ())
        return Optional(present, values_of(self.element_spec, make_tensor), self.element_spec)
