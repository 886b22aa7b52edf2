"""The base of every primitive."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.types import TensorType

_P = TypeVar("_P", bound="Primitive")
# A rule's first parameters are fixed; the rest are its primitive's own operands and attributes.
Rule = Callable[..., Any]
FLAT = -1


class Rewriter(Protocol):
    """What a `simplify` rule builds with. The op that it sees has its new operands."""

    def known(self, value: Value) -> np.ndarray | None:
        """The value's array, if it is a constant here."""

    def constant(self, array: np.ndarray) -> Value: ...
    def emit(
        self, primitive: AnyPrimitive, operands: Sequence[Value], attrs: dict[str, Any]
    ) -> list[Value]: ...


class Primitive:
    """An operation with all of its rules. Operands go by position, static facts by keyword.

    - `result_type(*types, **attrs)` gives the result's type (a tuple of them if
      `multiple_results`), or raises if the operands do not fit.
    - `evaluate(xp, *arrays, **attrs)` computes it with the array namespace `xp`. It never
      changes an operand. Without this rule, eager mode calls the compiled lowering.
    - `gradient(emit, step, *upstream)` gives, for the leading operands, a cotangent, a function
      that makes it if it is wanted, or None.
    - `batch(emit, *operands, **attrs)` applies it to many rows at once: see `prims/batching.py`.
    - `lower(k, *values, **attrs)` emits machine code. Without it, the op is a host call.

    `prims/interfaces.py` declares what `emit`, `step` and `k` offer.
    """

    name = ""
    effects = Effect.NONE
    multiple_results = False
    is_stateful = False  # Its `effects` depend on the op, and it is never run while tracing.
    is_note = False  # It only annotates other ops, and is no part of the structural hash.
    regions: tuple[str, ...] = ()  # The attributes that are regions.

    result_type: Rule
    evaluate: Rule | None = None
    gradient: Rule | None = None
    lower: Rule | None = None
    batch: Rule | None = None
    # For one with regions: `interpret(interpreter, *arrays, **attrs)` takes `evaluate`'s place.
    interpret: Rule | None = None
    # For a result of unknown rank: `with_rank(rewriter, op, rank)` gives it again as a value of
    # that rank, or as a vector for FLAT, so that the op which states its shape needs no Python.
    with_rank: Rule | None = None

    # Fusion. An op with a `cost` lowers to a function of the index, and may run inside the loops
    # of its users: 0 is cheap enough to repeat for each. An op that `reads_lazily` takes such
    # functions as operands.
    cost: int | None = None
    reads_lazily = False
    updates_in_place = False  # Its result is its first operand, changed.

    # Its gradient rule takes each upstream as it is: a sum that may be sparse, or None.
    passes_cotangents_on = False

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        """Whether a tape may let go of the floats that this use takes and gives."""
        return False

    def result_types(
        self, types: Sequence[TensorType], attrs: dict[str, Any]
    ) -> tuple[TensorType, ...]:
        result = self.result_type(*types, **attrs)
        return tuple(result) if self.multiple_results else (result,)

    def effects_of(self, op: Op) -> Effect:
        """The effects of one use, apart from those of its regions."""
        return self.effects

    def can_lower(self, op: Op) -> bool:
        """Whether this use has machine code. Values of unknown rank live in Python."""
        for value in op.operands + op.results:
            if value.type.shape is None:
                return False
        return self.lower is not None

    def simplify(self, rewriter: Rewriter, op: Op) -> Sequence[Value] | None:
        """Values that may replace the op's results, or None."""
        return None

    def __reduce__(self) -> Any:
        return _named, (type(self).__module__, self.name)

    def __repr__(self) -> str:
        return self.name


# `@primitive` replaces a class by its instance, and type checkers still see the class.
AnyPrimitive = Primitive | type[Primitive]
_BY_NAME: dict[str, Primitive] = {}


def register(instance: _P, name: str) -> _P:
    assert name not in _BY_NAME, f"two primitives are named {name}"
    instance.name = name
    _BY_NAME[name] = instance
    return instance


def primitive(cls: type[_P]) -> _P:
    """Replaces a class by its one instance, named in snake case."""
    return register(cls(), re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower())


def type_of(primitive: AnyPrimitive, *types: TensorType, **attrs: Any) -> Any:
    """Applies a type rule, which raises if the operands do not fit."""
    return primitive.result_type(*types, **attrs)


def all_primitives() -> list[Primitive]:
    """Those whose modules have been imported."""
    return list(_BY_NAME.values())


def _named(module: str, name: str) -> Primitive:
    __import__(module)
    return _BY_NAME[name]


class Opaque:
    """An attribute that machine code never looks into, such as a callback or a message.

    It is left out of the structural hash, so programs that differ only here share their code.
    """

    def __init__(self, item: Any) -> None:
        self.item = item

    def __repr__(self) -> str:
        return f"<{getattr(self.item, '__name__', type(self.item).__name__)}>"
