"""A function as traced for one signature, as its user sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import nests, trees
from headrace._src.core.devices import open_blocks
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec, TypeSpec, specs_of, type_spec_from_value
from headrace._src.function.arguments import (
    Arguments,
    abstract_tensor,
    are_all_tensors,
    is_array,
    join,
    split,
)
from headrace._src.function.signature import Signature, conform
from headrace._src.function.trace_cache import TraceCache, no_gate
from headrace._src.ir.printer import print_function
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


class ConcreteFunction:
    """The result of `get_concrete_function`. Python arguments are fixed, and may be left out."""

    def __init__(
        self, cache: TraceCache, signature: Signature, values: Sequence[Any], owner: Any = None
    ) -> None:
        self.name = cache.name
        self._cache = cache
        self._signature = signature
        self._owner = owner  # The object of a method, kept alive.
        self._specs = [_spec_of(v, name) for v, name in zip(values, signature.names, strict=True)]
        self._example = Arguments(self._specs)
        self._variant = cache.find(self._example, exact=True)
        self._gate = no_gate

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and current.trace is None and not current.recorders and not open_blocks:
            result = self._gate(*args)
            if result is not NotImplemented:
                return result
        try:
            values, traced_for = self._conformed(self._signature.bind_known(args, kwargs))
        except TypeError:
            given = self._from_flat(args, kwargs)
            if given is None:
                raise
            values, traced_for = self._conformed(given)
        variant, arguments = self._cache.find(Arguments(traced_for), exact=True), Arguments(values)
        result = variant.call(arguments)
        if not kwargs and are_all_tensors(args, arguments):
            self._gate = variant.gate
        return result

    def _conformed(self, given: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        values, traced_for = [], []
        for name, spec in zip(self._signature.names, self._specs, strict=True):
            if name not in given and _holds_specs(spec):
                raise TypeError(f"{self.name}() is missing the argument `{name}`.")
            value, example = conform(given.get(name, spec), spec, name)
            values.append(value)
            traced_for.append(example)
        return values, traced_for

    def _from_flat(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """The arguments, if the call gives only their tensors: in order, or by a spec's name."""
        leaves = nests.flatten(self._specs)
        places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, TensorSpec)]
        names = [leaves[place].name for place in places[len(args) :]]
        tensors = [*args, *(kwargs.get(name) for name in names)]
        if len(args) + len(kwargs) != len(places) or not all(
            isinstance(x, Operand) or is_array(x) for x in tensors
        ):
            return None
        for place, tensor in zip(places, tensors, strict=True):
            leaves[place] = tensor
        values = nests.pack_sequence_as(self._specs, leaves)
        return dict(zip(self._signature.names, values, strict=True))

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._signature.unbind(self._specs)
        return tuple(args), kwargs

    @property
    def structured_outputs(self) -> Any:
        """The result, with tensors that have a dtype and a shape but no value."""
        traced = self._variant.traced
        outputs = [abstract_tensor(*type_) for type_ in traced.function.result_types]
        return traced.results.recipe(iter(outputs), self._example)

    @property
    def output_shapes(self) -> Any:
        return trees.map_leaves(lambda x: getattr(x, "shape", None), self.structured_outputs, False)

    @property
    def output_dtypes(self) -> Any:
        return trees.map_leaves(lambda x: getattr(x, "dtype", None), self.structured_outputs, False)

    @property
    def inputs(self) -> list[Tensor]:
        return [abstract_tensor(*p.type) for p in self._variant.traced.function.parameters]

    @property
    def outputs(self) -> list[Tensor]:
        return [abstract_tensor(*type_) for type_ in self._variant.traced.function.result_types]

    @property
    def captured_inputs(self) -> list[Tensor]:
        return list(self._variant.traced.captures)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The captured Variables that the function reads."""
        return tuple(self._variant.traced.variables)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def add_to_graph(self, g: None = None, overwrite: bool = False) -> None:
        """There is nothing to register: any function can call this one, and differentiate it."""

    add_gradient_functions_to_graph = add_to_graph

    def as_text(self) -> str:
        """The IR as it was traced."""
        return print_function(self._variant.traced.function, lines=True)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        pairs = zip(self._signature.names, self._specs, strict=True)
        if not verbose:
            return f"{self.name}({', '.join(self._signature.names)})"
        parameters = ", ".join(f"{name}: {spec!r}" for name, spec in pairs)
        return f"{self.name}({parameters}) -> {specs_of(self.structured_outputs)!r}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature()}>"


def _holds_specs(spec: Any) -> bool:
    return any(isinstance(leaf, TypeSpec) for leaf in trees.flatten(spec, composites=False)[0])


def _spec_of(value: Any, name: str | None) -> Any:
    """`value` with a spec for each tensor and Composite. Python values stay."""
    if isinstance(value, Tensor | TensorSpec) or is_array(value):
        spec = type_spec_from_value(value)
        return TensorSpec.from_spec(spec, getattr(spec, "name", None) or name)
    if isinstance(value, trees.Composite):
        return getattr(value, "_type_spec", value)
    level = split(value)
    if level is None:
        return value
    return join(type(value), level[0], [_spec_of(child, None) for child in level[1]])
