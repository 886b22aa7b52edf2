"""A Python function's parameters, and the `input_signature` that constrains them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import shapes, trees
from headrace._src.core.errors import InvalidArgumentError, StagingError
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.function.arguments import Arguments
from headrace._src.tensor import shaping
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable

_Parameter = inspect.Parameter
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


class SignatureError(StagingError, InvalidArgumentError):
    """An argument does not fit. TensorFlow's class for that depends on how the call is made."""


def signature_of(fn: Callable[..., Any], unwraps: bool = True) -> inspect.Signature:
    """Evaluates no deferred annotation, as it may name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, follow_wrapped=unwraps, annotation_format=Format.STRING)
    return inspect.signature(fn, follow_wrapped=unwraps)


class Signature:
    """Turns each way of writing a call into one list: a value for each parameter."""

    def __init__(self, fn: Callable[..., Any], unwraps: bool = False) -> None:
        try:
            # A decorator may take other arguments than the function that it wraps, so the
            # inner parameters are used only where specs must be matched to them.
            self._signature = signature_of(fn, unwraps)
        except (TypeError, ValueError):
            self._signature = _ANYTHING
        self._parameters = list(self._signature.parameters.values())
        self.names = [parameter.name for parameter in self._parameters]
        kinds = {parameter.kind for parameter in self._parameters}
        self._is_simple = kinds <= {_Parameter.POSITIONAL_OR_KEYWORD}
        self.positional_count = sum(p.kind < _Parameter.VAR_POSITIONAL for p in self._parameters)
        self._defaults = {p.name: p.default for p in self._parameters if p.default is not p.empty}

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        if self._is_simple and len(args) <= len(self.names):
            if not kwargs and len(args) == len(self.names):
                return args
            rest, known = self.names[len(args) :], self._defaults | kwargs
            if all(name in known for name in rest) and all(name in rest for name in kwargs):
                return [*args, *(known[name] for name in rest)]
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())

    def bind_known(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The values that a call gives, by name. It may leave any out."""
        return dict(self._signature.bind_partial(*args, **kwargs).arguments)

    def unbind(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The inverse of `bind`."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for parameter, value in zip(self._parameters, values, strict=True):
            if parameter.kind is _Parameter.VAR_POSITIONAL:
                args += value
            elif parameter.kind is _Parameter.VAR_KEYWORD:
                kwargs |= value
            elif parameter.kind is _Parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(value)
        return args, kwargs


def checked_input_signature(specs: Any) -> tuple[Any, ...] | None:
    if specs is None:
        return None
    if not isinstance(specs, list | tuple):
        raise TypeError(f"`input_signature` must be a tuple or a list, not {specs!r}.")
    for leaf in trees.flatten(specs, composites=False)[0]:
        if not isinstance(leaf, TypeSpec):
            raise TypeError(f"`input_signature` must hold only TensorSpecs, and has {leaf!r}.")
    return tuple(specs)


def conform(value: Any, spec: Any, name: str) -> tuple[Any, Any]:
    """`value` converted to fit `spec`, and the spec to trace for, in which every rank is known.

    `spec` is a structure of specs and of Python values, which `value` must have too.
    """
    if isinstance(spec, TensorSpec):
        return _conform_tensor(value, spec, name)
    if isinstance(spec, TypeSpec):
        if not hasattr(value, "_type_spec") and not isinstance(value, TypeSpec):
            raise _mismatch(name, spec, f"a {type(value).__name__}")
        if not spec.is_compatible_with(value):
            raise _mismatch(name, spec, type_spec_from_value(value))
        if not isinstance(value, TypeSpec):
            value, spec = spec._conform(value)
        return value, spec if _is_laid_out_as(value, spec) else value
    if isinstance(spec, Variable) and isinstance(value, Variable) and value._type == spec._type:
        return value, value
    level = trees.split(spec, composites=False)
    if level is None:
        if value is not spec and (hasattr(value, "shape") or value != spec):
            raise _mismatch(name, repr(spec), repr(value))
        return spec, spec
    static, specs = level[0], list(level[1])
    if isinstance(spec, dict):
        fits = isinstance(value, dict) and value.keys() == spec.keys()
        children = [value[key] for key in spec] if fits else []
    else:
        found = None if isinstance(value, dict) else trees.split(value, composites=False)
        children = list(found[1]) if found else []
        fits = found is not None and len(children) == len(specs)
    if not fits:
        raise _mismatch(name, f"the structure {trees.flatten(spec)[1]}", trees.flatten(value)[1])
    pairs = [conform(child, part, name) for child, part in zip(children, specs, strict=True)]
    values, traced_for = ([pair[side] for pair in pairs] for side in (0, 1))
    return trees.join(type(spec), static, values), trees.join(type(spec), static, traced_for)


def _is_laid_out_as(value: Any, spec: TypeSpec) -> bool:
    """Whether a trace for `spec` can take this Composite, which may know more, or less."""
    given, wanted = Arguments([value]), Arguments([spec])
    return given.structure == wanted.structure and all(
        type_.shape is not None and type_.accepts(found)
        for type_, found in zip(wanted.types, given.types, strict=True)
    )


def _conform_tensor(value: Any, spec: TensorSpec, name: str) -> tuple[Any, Any]:
    if not isinstance(value, TypeSpec):
        try:
            value = convert(value, None if hasattr(value, "_as_tensor") else spec.dtype, spec.dtype)
        except (TypeError, ValueError):
            raise _mismatch(
                name, spec, f"a {type(value).__name__} that is no such tensor"
            ) from None
    if not spec.is_compatible_with(value):
        raise _mismatch(name, spec, type_spec_from_value(value))
    shape = shapes.as_shape(spec.shape)
    if shape is None and value.shape.rank is not None:
        return value, TensorSpec([None] * value.shape.rank, spec.dtype)
    if not isinstance(value, TypeSpec):
        value = shaping.fit(value, value._type.with_shape(shape))
    return value, spec


def _mismatch(name: str, wanted: Any, found: Any) -> StagingError:
    return SignatureError(
        explained(
            f"Argument `{name}` does not match the function's signature.",
            f"Expected: {wanted}",
            f"Got:      {found}",
        )
    )
