"""`ExtensionType`: an immutable record of tensors and Python values, which staging sees into."""

from __future__ import annotations

import copy
import functools
import inspect
import types
import typing
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from headrace._src.core import dtypes, trees
from headrace._src.core.errors import NotDenseError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import MakeTensor, TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert

KIND = "ExtensionType"
_REQUIRED = inspect.Parameter.empty


class _Field(NamedTuple):
    annotation: Any
    default: Any


def _as_annotated(value: Any, annotation: Any, path: str) -> Any:
    """`value` in the immutable form that a field's annotation asks for."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        exact = [x for x in inner if isinstance(x, type) and isinstance(value, x)]
        for option in (*exact, *inner):
            try:
                return _as_annotated(value, option, path)
            except TypeError:
                continue
    elif origin is tuple and isinstance(value, tuple | list):
        kinds = [inner[0]] * len(value) if inner[-1] is ... else inner
        if len(kinds) == len(value):
            return tuple(_as_annotated(*pair, path) for pair in zip(value, kinds, strict=True))
    elif origin is Mapping and isinstance(value, Mapping):
        return {
            _as_annotated(key, inner[0], path): _as_annotated(item, inner[1], path)
            for key, item in value.items()
        }
    elif annotation is Tensor or isinstance(annotation, TensorSpec):
        try:
            return convert(value).__copy__()
        except (TypeError, ValueError):
            pass
    elif annotation is TensorShape:
        return TensorShape(value)
    elif annotation is dtypes.DType:
        return dtypes.as_dtype(value)
    elif origin is None and isinstance(value, type(None) if annotation is None else annotation):
        return value
    wanted = getattr(annotation, "__name__", annotation) if origin is None else annotation
    raise TypeError(f"{path}: expected {wanted!r}, got {type(value).__name__!r}")


def _is_staged(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | trees.Composite)


def _map_fields(function: Callable[[Any], Any], fields: Any) -> Any:
    return trees.map_leaves(function, dict(fields), composites=False)


class ExtensionTypeSpec(TypeSpec):
    """Describes an ExtensionType: it has the same fields, with a spec for each tensor."""

    _value_type: ClassVar[type[ExtensionType]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(self._value_type._bound(args, kwargs))

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        spec = object.__new__(cls)
        vars(spec).update(fields)
        return spec

    @classmethod
    def from_value(cls, value: ExtensionType) -> Self:
        """The spec that describes `value`."""
        describe = type_spec_from_value
        return cls._of(_map_fields(lambda x: describe(x) if _is_staged(x) else x, value._by_name()))

    def _serialize(self) -> tuple[Any, ...]:
        return tuple(vars(self)[name] for name in self._value_type._declared())

    def _deserialize(self, parts: tuple[Any, ...]) -> Self:
        return self._of(dict(zip(self._value_type._declared(), parts, strict=True)))

    def _to_value(self, make_tensor: MakeTensor) -> ExtensionType:
        def made(leaf: Any) -> Any:
            return leaf._to_value(make_tensor) if isinstance(leaf, TypeSpec) else leaf

        return self._value_type._of(_map_fields(made, vars(self)))

    def __reduce__(self) -> Any:
        return _spec_of, (self._value_type, vars(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{self._value_type.__name__}.Spec({fields})"


def _spec_of(kind: type[ExtensionType], fields: Mapping[str, Any]) -> ExtensionTypeSpec:
    return kind.Spec._of(fields)


def _checking(init: Callable[..., None]) -> Callable[..., None]:
    """Only a constructor may set fields. When the outermost ends, they are converted."""

    @functools.wraps(init)
    def __init__(self: ExtensionType, *args: Any, **kwargs: Any) -> None:
        if "_is_open" in vars(self):
            return init(self, *args, **kwargs)
        vars(self)["_is_open"] = True
        init(self, *args, **kwargs)
        del vars(self)["_is_open"]
        for name, field in self._declared().items():
            value = vars(self).get(name, field.default)
            if value is _REQUIRED:
                raise ValueError(f"Missing required field `{name}` of {type(self).__name__}.")
            vars(self)[name] = _as_annotated(value, field.annotation, name)
        self.__validate__()

    return __init__


class ExtensionType(trees.Composite):
    """Subclass it and annotate the fields, as for a dataclass.

    Functions, branches, loops and datasets take its tensors as tensors. Its other fields are part
    of its type, so another value of one traces again.
    """

    Spec: ClassVar[type[ExtensionTypeSpec]]

    def __init_subclass__(cls) -> None:
        given = vars(cls).get("Spec")
        own = {k: v for k, v in vars(given).items() if k != "__dict__"} if given else {}
        own.pop("__weakref__", None)
        names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.Spec"}
        cls.Spec = type("Spec", (ExtensionTypeSpec,), {**own, **names, "_value_type": cls})
        if "__init__" in vars(cls):
            cls.__init__ = _checking(cls.__init__)  # type: ignore[method-assign]

    @classmethod
    @functools.cache
    def _declared(cls) -> dict[str, _Field]:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
        return {
            name: _Field(hint, getattr(cls, name, _REQUIRED))
            for name, hint in hints.items()
            if typing.get_origin(hint) is not ClassVar
        }

    @classmethod
    def _bound(cls, args: Any, kwargs: Any) -> dict[str, Any]:
        by_place = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, by_place, default=None) for name in cls._declared()]
        given = inspect.Signature(parameters).bind(*args, **kwargs).arguments
        fields = {name: given.get(name, field.default) for name, field in cls._declared().items()}
        if missing := [name for name, value in fields.items() if value is _REQUIRED]:
            raise TypeError(f"{cls.__name__} is missing the required arguments {missing}.")
        return fields

    @_checking
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(self._bound(args, kwargs))

    def __validate__(self) -> None:
        """A subclass checks its fields here, after each construction."""

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        value = object.__new__(cls)
        vars(value).update(fields)
        return value

    def _by_name(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._declared()}

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        leaves, tree = trees.flatten(self._by_name(), composites=False)
        fixed = tuple(() if _is_staged(leaf) else (leaf,) for leaf in leaves)
        return (tree, fixed), tuple(filter(_is_staged, leaves))

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Self:
        (tree, fixed), staged = static, iter(parts)
        return cls._of(tree.build(held[0] if held else next(staged) for held in fixed))

    @property
    def _type_spec(self) -> ExtensionTypeSpec:
        return self.Spec.from_value(self)

    def _as_tensor(self) -> Tensor:
        def is_among(arguments: Any) -> bool:
            return any(leaf is self for leaf in trees.flatten(arguments, composites=False)[0])

        raise NotDenseError(KIND, "one of its fields, or `dispatch_for_api`", is_among)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_open" not in vars(self) or name not in self._declared():
            raise AttributeError(
                f"Cannot mutate attribute `{name}` outside the custom constructor of ExtensionType."
            )
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Cannot mutate attribute `{name}` of an ExtensionType.")

    def __eq__(self, other: object) -> Any:
        (own, tree), (others, other_tree) = trees.flatten(self), trees.flatten(other)
        if tree != other_tree:
            return False
        verdict = convert(True)
        for a, b in zip(own, others, strict=True):
            if a is not None:
                verdict &= _all_equal(a, b)
        return verdict

    def __ne__(self, other: object) -> Any:
        verdict = self == other
        return True if verdict is False else ~verdict

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        return self._of, (self._by_name(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._of(copy.deepcopy(self._by_name(), memo))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._by_name().items())
        return f"{type(self).__name__}({fields})"


def _all_equal(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not b.dtype or a._type.rank != b._type.rank:
        return convert(False)
    verdict, common = convert(True), []
    for x, y in zip(shaping.dims_of(a), shaping.dims_of(b), strict=True):
        verdict &= x == y
        common.append(shaping.clamp(x, 0, y))
    starts = [0] * len(common)
    same = shaping.block(a, starts, common) == shaping.block(b, starts, common)
    return verdict & bind(Reduce, same, axes=tuple(range(len(common))), kind="min")


class BatchableExtensionType(ExtensionType):
    """An ExtensionType whose tensors share a first axis, which datasets batch and slice."""


def as_dict(value: ExtensionType) -> dict[str, Any]:
    """The fields of an ExtensionType, by name."""
    return value._by_name()
