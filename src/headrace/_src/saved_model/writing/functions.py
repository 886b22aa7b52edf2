"""Concrete functions as the functions of a graph, and as a model's signatures."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.containers.extension_types import ExtensionTypeSpec
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.function.arguments import Arguments
from headrace._src.function.tracing import Traced, record
from headrace._src.saved_model import structures
from headrace._src.saved_model.loading.functions import LoadedConcreteFunction, LoadedFunction
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace

_Parameter = inspect.Parameter


class FlatTrace(NamedTuple):
    """A function traced over the tensors of `arguments`, which gives those of `results`."""

    name: str
    traced: Traced
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    results: Any
    keywords: list[str]
    parameters: inspect.Signature


def parameters_of(function: Any) -> inspect.Signature:
    is_loaded = isinstance(function, LoadedFunction | LoadedConcreteFunction)
    return function._parameters if is_loaded else function._signature._signature


def concrete_functions(function: Any) -> list[Any]:
    """A function's traces, less those of calls with arguments that a SavedModel cannot describe."""
    if function.input_signature is not None:
        return list(function._list_all_concrete_functions())
    found = []
    for concrete in function._list_all_concrete_functions():
        signature = concrete.structured_input_signature
        try:
            structures.message(signature)
        except structures.UnsupportedValueError:
            # TensorFlow leaves out the others too, but a program may count on these.
            if any(isinstance(x, ExtensionTypeSpec) for x in structures.leaves(signature)):
                what = f"The SavedModel leaves out `{function.__name__}` for an ExtensionType."
                warnings.warn(explained(what, "Pass its fields instead."), stacklevel=1)
        else:
            found.append(concrete)
    return found


def described(name: str, structure: Any) -> dict[str, Any]:
    """The message for the arguments, or for the results, of the function `name`."""
    try:
        return structures.message(structure)
    except structures.UnsupportedValueError as error:
        raise StagingError(
            explained(
                f"`{name}` cannot be put in a SavedModel, as it takes or gives {error}.",
                "Use dense, ragged or sparse tensors and plain values, in lists, tuples and dicts.",
            )
        ) from None


def _keywords(parameters: inspect.Signature, args: Sequence[Any], kwargs: Any) -> list[str]:
    """A name for each tensor: its spec's, or else its parameter's, with a number if it is taken."""
    names = [x.name for x in parameters.parameters.values() if x.kind < _Parameter.VAR_POSITIONAL]
    rest = [x.name for x in parameters.parameters.values() if x.kind == _Parameter.VAR_POSITIONAL]
    names += [f"{(rest or ['args'])[0]}_{place}" for place in range(len(args) - len(names))]
    found: list[str] = []
    for name, value in (*zip(names, args, strict=False), *sorted(kwargs.items())):
        for spec in structures.specs_in(value):
            for part in structures.component_specs(spec):
                stem = unique = part.name or name
                count = 0
                while unique in found:
                    count += 1
                    unique = f"{stem}_{count}"
                found.append(unique)
    return found


def _spec_of(value: Any) -> Any:
    if isinstance(value, Operand):
        value = convert(value)
    return type_spec_from_value(value) if isinstance(value, Tensor | trees.Composite) else value


def _mapped(function: Callable[[Any], Any], structure: Any) -> Any:
    if isinstance(structure, Mapping):
        return {key: _mapped(function, item) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        items, kind = [_mapped(function, item) for item in structure], type(structure)
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    return function(structure)


def _traced(name: str, specs: Sequence[TensorSpec], body: Callable[..., Any]) -> tuple[Traced, Any]:
    """Traces `body`, and gives the specs of its result too."""
    found = []

    def flat(*tensors: Tensor) -> tuple[Tensor, ...]:
        result = body(*tensors)
        found.append(_mapped(_spec_of, result))
        described(name, found[0])
        pairs = zip(structures.leaves(result), structures.leaves(found[0]), strict=True)
        values = [(x, spec) for x, spec in pairs if isinstance(spec, TypeSpec)]
        return tuple(part for x, spec in values for part in structures.components(x, spec))

    arguments = Arguments(specs)
    return record(Trace(name, arguments.types), flat, arguments, False), found[0]


def _flat_call(concrete: Any) -> tuple[list[TensorSpec], Callable[..., Any]]:
    signature = concrete.structured_input_signature
    specs = structures.specs_in(signature)
    described(concrete.name, signature)

    def call(*tensors: Tensor) -> Any:
        remaining = iter(tensors)
        values = iter([structures.composed(spec, remaining) for spec in specs])
        args, kwargs = structures.filled(signature, values)
        return concrete(*args, **kwargs)

    return [part for spec in specs for part in structures.component_specs(spec)], call


def flat_trace(concrete: Any) -> FlatTrace:
    signature, parameters = concrete.structured_input_signature, parameters_of(concrete)
    traced, results = _traced(concrete.name, *_flat_call(concrete))
    keywords = _keywords(parameters, *signature)
    return FlatTrace(concrete.name, traced, signature, results, keywords, parameters)


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name)
    return name if name[0].isalpha() else f"tensor_{name}"


def named_outputs(result: Any, key: str) -> dict[str, Any]:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if not isinstance(result, Mapping):
        items = result if isinstance(result, list | tuple) else [result]
        result = {f"output_{place}": item for place, item in enumerate(items)}
    for name, value in result.items():
        if not isinstance(name, str) or not isinstance(value, Operand | trees.Composite | TypeSpec):
            raise ValueError(
                f"The signature {key!r} must give a tensor, a list of tensors or a dict from "
                f"strings to tensors, and gives a {type(value).__name__} as {name!r}."
            )
    return dict(result)


def signature_trace(concrete: Any, key: str) -> FlatTrace:
    """A signature takes single tensors by name, and gives a dict."""
    specs, call = _flat_call(concrete)
    names = _keywords(parameters_of(concrete), *concrete.structured_input_signature)
    identifiers = list(map(_identifier, names))
    if len(set(identifiers)) < len(names):
        raise ValueError(f"The inputs of the signature {key!r} need distinct names, not {names}.")
    order = sorted(range(len(names)), key=identifiers.__getitem__)
    named = {identifiers[at]: TensorSpec.from_spec(specs[at], names[at]) for at in order}

    def serve(*tensors: Tensor) -> dict[str, Any]:
        return named_outputs(call(*(tensors[order.index(at)] for at in range(len(order)))), key)

    traced, results = _traced(concrete.name, list(named.values()), serve)
    results = {
        name: TensorSpec.from_spec(spec, name) if isinstance(spec, TensorSpec) else spec
        for name, spec in results.items()
    }
    parameters = inspect.Signature([_Parameter(x, _Parameter.KEYWORD_ONLY) for x in named])
    keywords = [names[at] for at in order]
    name = f"signature_wrapper_{concrete.name}"
    return FlatTrace(name, traced, ((), named), results, keywords, parameters)


def function_spec(parameters: inspect.Signature, input_signature: Any = None) -> dict[str, Any]:
    """The message that describes a function's parameters. A default it cannot hold is None."""

    def named(*kinds: Any) -> list[_Parameter]:
        return [x for x in parameters.parameters.values() if x.kind in kinds]

    def default(parameter: _Parameter) -> Any:
        try:
            structures.message(parameter.default)
        except structures.UnsupportedValueError:
            return None
        return parameter.default

    positional = named(_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
    keyword = named(_Parameter.KEYWORD_ONLY)
    facts = inspect.FullArgSpec(
        [x.name for x in positional],
        next((x.name for x in named(_Parameter.VAR_POSITIONAL)), None),
        next((x.name for x in named(_Parameter.VAR_KEYWORD)), None),
        tuple(default(x) for x in positional if x.default is not x.empty) or None,
        [x.name for x in keyword],
        {x.name: default(x) for x in keyword if x.default is not x.empty} or None,
        {},
    )
    return {
        "fullargspec": structures.message(facts),
        "input_signature": structures.message(input_signature),
    }
