"""A SavedModel's functions as users call them."""

from __future__ import annotations

import functools
import inspect
import keyword
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import trees
from headrace._src.core.errors import DataLossError, StagingError, UnimplementedError
from headrace._src.core.sites import explained, public
from headrace._src.core.specs import TensorSpec, TypeSpec, values_of
from headrace._src.function.arguments import abstract_tensor
from headrace._src.function.decorator import Function
from headrace._src.function.signature import Signature, SignatureError, conform
from headrace._src.saved_model import structures
from headrace._src.saved_model.loading.library import GraphFunction
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import from_array
from headrace._src.tensor.variable import Variable

_Parameter = inspect.Parameter
_ARRAYS = frozenset([Tensor, np.ndarray])


def read_parameters(message: Any) -> inspect.Signature:
    """The parameters that a FunctionSpec describes. A default that cannot be read is left out."""
    fields = {pair.key: pair.value for pair in message.fullargspec.named_tuple_value.values}
    if not fields:
        return inspect.signature(lambda *args, **kwargs: None)

    def default(value: Any) -> Any:
        try:
            return structures.read(value)
        except structures.UnsupportedValueError:
            return None

    names, rest, others, keywords = (
        structures.read(fields[key]) for key in ("args", "varargs", "varkw", "kwonlyargs")
    )
    listed = [*fields["defaults"].tuple_value.values, *fields["defaults"].list_value.values]
    saved = dict(zip(names[::-1], listed[::-1], strict=False))
    saved |= dict(fields["kwonlydefaults"].dict_value.fields)
    defaults = {name: default(value) for name, value in saved.items()}
    is_method = message.is_method or list(names[:1]) == ["self"]
    kinds: list[Any] = [(name, _Parameter.POSITIONAL_OR_KEYWORD) for name in names[is_method:]]
    kinds += [(rest, _Parameter.VAR_POSITIONAL)] * bool(rest)
    kinds += [(name, _Parameter.KEYWORD_ONLY) for name in keywords or ()]
    kinds += [(others, _Parameter.VAR_KEYWORD)] * bool(others)
    return inspect.Signature(
        [_Parameter(x, kind, default=defaults.get(x, _Parameter.empty)) for x, kind in kinds]
    )


def _with_parameters(function: Callable[..., Any], name: str, parameters: inspect.Signature) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call.__name__ = call.__qualname__ = name
    call.__signature__ = parameters  # type: ignore[attr-defined]
    return call


class SavedTrace:
    """One trace of a function. `captures()` gives the objects that it takes after its arguments."""

    def __init__(self, graph: GraphFunction, message: Any, captures: Callable[[], list[Any]]):
        self.graph = graph
        self.captures = captures
        self.name = graph.name.removeprefix("__inference_").rpartition("_")[0] or graph.name
        self.arguments: Any = structures.read(message.canonicalized_input_signature)
        self.results = structures.read(message.output_signature)
        args, kwargs = self.arguments
        if not isinstance(args, tuple | list) or not isinstance(kwargs, dict):
            raise DataLossError(f"the arguments of `{self.name}` are not described")
        self.specs = structures.specs_in(self.arguments)
        count = sum(len(structures.component_specs(spec)) for spec in self.specs)
        if count + len(message.bound_inputs) != len(graph.arguments):
            raise DataLossError(f"`{self.name}` does not take what its description says")
        # Whether a call of just its tensors, by position, is a complete one.
        self.is_plain = not kwargs and all(isinstance(arg, TensorSpec) for arg in args)

    def apply(self, *values: Any) -> Any:
        """Runs or records its ops one by one, on a value for each of `specs`."""
        pairs = zip(values, self.specs, strict=True)
        tensors = [x for value, spec in pairs for x in structures.components(value, spec)]
        outputs = iter(self.graph(*tensors, *map(as_operand, self.captures())))
        results = (structures.composed(x, outputs) for x in structures.specs_in(self.results))
        return structures.filled(self.results, results)

    @functools.cached_property
    def compiled(self) -> Function:
        given = [getattr(spec, "name", None) or "" for spec in self.specs]
        is_usable = len(set(given)) == len(given) and all(map(_is_name, given))
        names = given if is_usable else [f"input_{place}" for place in range(len(given))]
        parameters = [_Parameter(name, _Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        apply = _with_parameters(self.apply, self.name, inspect.Signature(parameters))
        return Function(apply, self.specs, autograph=False)

    @functools.cached_property
    def for_any_shapes(self) -> Function:
        """Traced again for the shapes of each call, whatever `specs` say."""
        return Function(self.apply, autograph=False)

    def values_for(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """A value for each of `specs`. It raises if the call is not one that was traced."""
        wanted, named = self.arguments
        if len(args) != len(wanted) or kwargs.keys() != named.keys():
            raise StagingError(explained(f"`{self.name}` takes {self.describe_arguments()}."))
        labels = [getattr(x, "name", None) or f"#{place + 1}" for place, x in enumerate(wanted)]
        found = (
            [conform(*each)[0] for each in zip(args, wanted, labels, strict=True)],
            {key: conform(kwargs[key], spec, key)[0] for key, spec in named.items()},
        )
        pairs = zip(structures.leaves(found), structures.leaves(self.arguments), strict=True)
        return [value for value, spec in pairs if isinstance(spec, TypeSpec)]

    def describe_arguments(self) -> str:
        args, kwargs = self.arguments
        return f"({', '.join([*map(repr, args), *(f'{k}={v!r}' for k, v in kwargs.items())])})"

    @property
    def variables(self) -> tuple[Variable, ...]:
        found = {id(x): x for x in self.captures() if isinstance(x, Variable)}
        return tuple(found.values())


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def as_operand(capture: Any) -> Any:
    """A saved constant is a literal, so that shapes and axes made of it are known while tracing."""
    tensor = getattr(capture, "asset_path", capture)
    return from_array(tensor._value, tensor.dtype) if isinstance(tensor, Tensor) else tensor


def _fit_but_for_batch(tensors: Sequence[Any], specs: Sequence[Any]) -> bool:
    return all(
        spec.shape.rank == len(x.shape)
        and (not spec.shape.rank or spec.shape[1:].is_compatible_with(x.shape[1:]))
        and spec.dtype == x.dtype
        for x, spec in zip(tensors, specs, strict=True)
    )


class LoadedConcreteFunction:
    """A signature, or another function of one trace. It takes its tensors by name."""

    def __init__(
        self,
        trace: SavedTrace,
        parameters: inspect.Signature,
        keywords: Sequence[str] = (),
        takes_any_batch: bool = False,
    ) -> None:
        self._takes_any_batch = takes_any_batch
        self._trace = trace
        self._parameters = parameters
        is_flat = all(isinstance(spec, TensorSpec) for spec in trace.specs)
        self._keywords = list(keywords) if is_flat and len(keywords) == len(trace.specs) else None
        self.name = self.__name__ = trace.name

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        names, trace = self._keywords, self._trace
        if names is not None and len(args) + len(kwargs) == len(names):
            tensors = [*args, *map(kwargs.get, names[len(args) :])]
            if _ARRAYS.issuperset(map(type, tensors)):
                try:
                    return trace.compiled(*tensors)
                except SignatureError:
                    if not (self._takes_any_batch and _fit_but_for_batch(tensors, trace.specs)):
                        raise
                return trace.for_any_shapes(*tensors)
        wanted, named = trace.arguments
        if not wanted and names is not None and len(named) == len(names):
            renamed = dict(zip(names, sorted(named), strict=True))
            given = dict(zip(names, args, strict=False)) | kwargs
            if len(given) == len(args) + len(kwargs):
                args, kwargs = (), {renamed.get(key, key): x for key, x in given.items()}
        # Python values were fixed by the trace, and may be left out.
        args, kwargs = list(args), dict(kwargs)  # type: ignore[assignment]
        for name, spec in list(zip(self._parameters.parameters, wanted, strict=False))[len(args) :]:
            if name not in kwargs and structures.specs_in(spec):
                raise TypeError(f"{self.name}() is missing the argument `{name}`.")
            args = (*args, kwargs.pop(name, spec))
        fixed = {key: spec for key, spec in named.items() if not structures.specs_in(spec)}
        return trace.compiled(*trace.values_for(args, fixed | kwargs))

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return tuple(self._trace.arguments[0]), dict(self._trace.arguments[1])

    @property
    def structured_outputs(self) -> Any:
        """The result, with a spec for each tensor."""
        return self._trace.results

    @property
    def output_shapes(self) -> Any:
        return trees.map_leaves(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return trees.map_leaves(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @property
    def inputs(self) -> list[Tensor]:
        return _stand_ins(self._trace.arguments)

    @property
    def outputs(self) -> list[Tensor]:
        return _stand_ins(self._trace.results)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The Variables that it uses."""
        return self._trace.variables

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        text = self.name + self._trace.describe_arguments()
        return f"{text} -> {self._trace.results!r}" if verbose else text

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature()}>"


def _stand_ins(structure: Any) -> list[Tensor]:
    parts = [x for spec in structures.specs_in(structure) for x in structures.component_specs(spec)]
    return values_of(parts, abstract_tensor)


def _generality(trace: SavedTrace) -> tuple[int, int]:
    """A Python value also fits a tensor's spec, and a known dimension an unknown one."""
    shapes = [getattr(spec, "shape", None) for spec in trace.specs]
    return len(shapes), sum(
        99 if x.rank is None else list(x).count(None) for x in shapes if x is not None
    )


class LoadedFunction:
    """A `tf.function` without its Python: it takes the arguments that it was traced for."""

    def __init__(self, traces: Sequence[SavedTrace], message: Any, lost: Sequence[str]) -> None:
        self._traces = sorted(traces, key=_generality)
        self._lost = lost  # What the traces that could not be read take or give.
        self._parameters = read_parameters(message)
        self.__name__ = traces[0].name if traces else "function"
        self._call = _with_parameters(self._dispatch, self.__name__, self._parameters)
        self._signature = Signature(self._call)
        self._only = traces[0] if len(traces) == 1 and traces[0].is_plain else None
        self.concrete_functions = [LoadedConcreteFunction(x, self._parameters) for x in traces]
        has_signature = message.input_signature.WhichOneof("kind") not in (None, "none_value")
        self.input_signature = (
            structures.read(message.input_signature) if has_signature and traces else None
        )

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        only = self._only
        if only is not None and not kwargs and len(args) == len(only.specs):
            return only.compiled(*args)
        return self._dispatch(*args, **kwargs)

    def _dispatch(self, *args: Any, **kwargs: Any) -> Any:
        given = self._signature.unbind(self._signature.bind(args, kwargs))
        for trace in self._traces:
            try:
                values = trace.values_for(*given)
            except StagingError:
                if len(self._traces) == 1 and self.input_signature is not None:
                    raise
            else:
                return trace.compiled(*values)
        if self._lost and not self._traces:
            raise UnimplementedError(f"Headrace cannot call a saved function with {self._lost[0]}.")
        if not self._traces:
            what = f"`{self.__name__}` was saved with no trace: there are zero restored functions."
            fix = "Give it an `input_signature`, or call it before saving."
            raise StagingError(explained(what, fix))
        raise StagingError(
            explained(
                f"Could not find a matching trace of the saved function `{self.__name__}`.",
                "It takes only what it was traced for before it was saved:",
                *(f"  {trace.describe_arguments()}" for trace in self._traces),
            )
        )

    def _list_all_concrete_functions(self) -> list[LoadedConcreteFunction]:
        return self.concrete_functions

    def _trackable_children(self, save_type: str = "checkpoint") -> dict[str, Any]:
        return {f"trace_{at}": x for at, x in enumerate(self.concrete_functions)}

    @functools.cached_property
    def _retraced(self) -> Function:
        return Function(self._call, autograph=False)

    @public
    def get_concrete_function(self, *args: Any, **kwargs: Any) -> Any:
        """The function for these arguments, which one of its traces must take."""
        if not args and not kwargs and len(self.concrete_functions) == 1:
            return self.concrete_functions[0]
        return self._retraced.get_concrete_function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<saved tf.function {self.__name__}>"
