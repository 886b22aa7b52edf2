"""The table from the name of a TensorFlow op to the function that computes it.

An entry takes the op's inputs by position, a list for each list of inputs, and by keyword those
attributes that it has parameters for. It returns the one output, or a tuple with an item for each.
Setting an attribute that it has no parameter for is an error, so that none is silently ignored.

    @entry("LeakyRelu")
    def _leaky_relu(features, *, alpha): ...

    direct(Cumsum=cumsum)  # Where a public op already has that form.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from headrace._src.core.errors import UnimplementedError
from headrace._src.raw_ops.signatures import OpSignature, signature_of

_F = TypeVar("_F", bound=Callable[..., Any])
_FAMILIES = """arithmetic arrays control_flow effects examples features gradients images lists
neural randomness recurrent sequences sparse state text""".split()
# Attributes that are hints, and change no result.
_HINTS = frozenset(
    """use_cudnn_on_gpu use_locking grad_a grad_b grad_x grad_y parallel_iterations config
    config_proto executor_type validate_indices validate_shape sparse_gradient container shared_name
    debug_name allowed_devices use_node_name_sharing a_is_sparse b_is_sparse initial_num_buckets
    max_load_factor""".split()
)


@dataclasses.dataclass
class Entry:
    """`reads` is the input that names a file to read. `touches_files` tells of any other use.

    `only` has the one value that is served of an attribute, where that is not its default.
    """

    name: str
    function: Callable[..., Any]
    reads: str = ""
    touches_files: Callable[[Mapping[str, Any]], bool] = lambda attrs: False
    only: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def signature(self) -> OpSignature:
        return signature_of(self.name)

    @functools.cached_property
    def _taken(self) -> frozenset[str]:
        parameters = list(inspect.signature(self.function).parameters)
        rest = parameters[len(self.signature.inputs) :]
        return frozenset(name for name in rest if name in self.signature.kinds)

    def unsupported(self, attrs: Mapping[str, Any]) -> list[str]:
        """Those of the attributes that ask for something which the entry does not do."""
        signature = self.signature
        served = self._taken | _HINTS | signature.inferred
        served |= {name for output in signature.outputs for name in (output.type, output.number)}
        return [
            name
            for name, value in attrs.items()
            if name not in served
            and self.only.get(name, signature.defaults.get(name, ...)) != value
        ]

    def apply(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Any]:
        """Gives an item for each output. `attrs` has every attribute."""
        for name in self.unsupported(attrs):
            raise UnimplementedError(f"Headrace lacks `{self.name}` with {name}={attrs[name]!r}.")
        result = self.function(*inputs, **{name: attrs[name] for name in self._taken})
        count = len(self.signature.outputs)
        return [result] if count == 1 else result if count else ()


_ENTRIES: dict[str, Entry] = {}


def entry(*names: str, **facts: Any) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        for name in names:
            assert name not in _ENTRIES, f"{name} has two entries"
            _ENTRIES[name] = Entry(name, function, **facts)
        return function

    return register


def direct(**functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        entry(name)(function)


@functools.cache
def entries() -> Mapping[str, Entry]:
    for family in _FAMILIES:
        importlib.import_module(f"{__package__}.{family}")
    return _ENTRIES
