"""What the classes that stand in for Keras's have in common: configurations and names."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Self

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ops.creation import cast
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Configurable:
    """An object that keeps each argument of its constructor in an attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        """The arguments with which `from_config` makes another like this."""
        return {name: getattr(self, name) for name in self._arguments() if hasattr(self, name)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Makes one from what `get_config` gave."""
        return cls(**config)

    @classmethod
    def _arguments(cls) -> list[str]:
        """The constructor's arguments, with those that it passes on to its base by keyword."""
        names: list[str] = []
        for base in cls.__mro__[:-1]:
            if "__init__" in vars(base):
                _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
                names += [parameter.name for parameter in parameters if parameter.kind in _NAMED]
                if not parameters or parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
                    break
        return list(dict.fromkeys(names))


def dtype_or_float32(dtype: Any) -> DType:
    return dtypes.float32 if dtype is None else dtypes.as_dtype(dtype)


def as_dtype(value: TensorLike, dtype: DType) -> Tensor:
    """`value` in `dtype`, without rounding a Python float to float32 on the way."""
    return cast(convert(value, hint=dtype), dtype)


def serialized(value: Configurable) -> dict[str, Any]:
    """The name of its class and its `get_config()`, as a dict that `deserialize` takes."""
    return {"class_name": type(value).__name__, "config": value.get_config()}


def by_name(members: Iterable[Any]) -> dict[str, Any]:
    return {member.__name__: member for member in members}


def look_up(identifier: Any, known: Mapping[str, Any], kind: str) -> Any:
    """What a name, or a dict from `serialized`, stands for. Anything else stands for itself."""
    if isinstance(identifier, dict):
        return _named(identifier["class_name"], known, kind).from_config(identifier["config"])
    if not isinstance(identifier, str):
        return identifier
    found = _named(identifier, known, kind)
    return found() if isinstance(found, type) else found


def _named(name: str, known: Mapping[str, Any], kind: str) -> Any:
    loosely = {key.lower(): value for key, value in known.items()}
    found = known.get(name) or loosely.get(name.lower().replace("_", ""))
    if found is None:
        raise ValueError(f"Unknown {kind} {name!r}. There are: {', '.join(sorted(known))}.")
    return found
