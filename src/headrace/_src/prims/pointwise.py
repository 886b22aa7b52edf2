"""The family of primitives that work on each element alone, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, register
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step

NUMBERS = "iufc"
REALS = "iuf"
INEXACT = "fc"


def broadcast_shape(*types: TensorType) -> shapes.Shape | None:
    found: list[Any] = [type_.shape for type_ in types if type_.shape != ()]
    if not found:
        return ()
    if None in found:
        return None
    return found[0] if found.count(found[0]) == len(found) else shapes.broadcast(*found)


def flushed(x: Any) -> Any:
    """An array with zeros for its subnormal numbers, for a library function that reads bits."""
    return x if x.dtype.kind in "biuc" else x * x.dtype.type(1)


def is_zero(x: Any) -> Any:
    """Of kernel lanes. LLVM may turn `x == 0` into a test of bits, which subnormals would fail."""
    if x.type.kind != "f":
        return x == 0
    from headrace._src.kernel.types import Kind

    exponent = 0xFF << 23 if x.type.bits == 32 else 0x7FF << 52
    return (x.bitcast(Kind("u", x.type.bits)) & exponent) == 0


def _others(step: Step, operand: Any) -> list[shapes.Shape | None]:
    """The shapes that an operand was broadcast against."""
    return [other._value.shape for other in step.operands if other._value is not operand._value]


class Pointwise(Primitive):
    """Subclasses give `result_dtype`, `evaluate`, `lanes` and `derivatives`.

    `lanes(k, *values)` computes on kernel scalars or vectors, in which half types are float32.
    `derivatives(emit, g, result, *operands)` gives each operand's cotangent, still broadcast, or
    a function that makes it, or None.
    """

    cost = 1
    reads_lazily = True
    lanes: Any = None
    derivatives: Any = None
    result_dtype: Any
    native_kinds = "biufch"
    ufunc: str  # The name of its array function, if it has one.
    # NumPy and machine code give the same bits, so a pass may compute it ahead.
    is_exact = True

    def result_type(self, *types: TensorType, **attrs: Any) -> TensorType:
        return TensorType(self.result_dtype(*types, **attrs), broadcast_shape(*types))

    def effects_of(self, op: Op) -> Effect:
        shaped = {value for value in op.operands if value.type.shape != ()}
        return dims.raises_unless_static(op) if len(shaped) > 1 else Effect.NONE

    def batch(self, emit: Batcher, *operands: Any, **attrs: Any) -> Any:
        rank = max(map(emit.row_rank, operands))
        return emit(self, *(emit.aligned(x, rank) for x in operands), **attrs)

    def can_lower(self, op: Op) -> bool:
        return super().can_lower(op) and op.operands[-1].type.dtype.kind in self.native_kinds

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        if self.derivatives is None:
            return [None] * len(step.operands)
        found = self.derivatives(emit, upstream, step.results[0], *step.operands, **step.attrs)
        return [
            emit.sum_to(part() if callable(part) else part, operand, _others(step, operand))
            if wanted and part is not None
            else None
            for part, operand, wanted in zip(found, step.operands, step.wanted, strict=True)
        ]

    def lower(self, k: Lowering, *operands: Array, **attrs: Any) -> Array:
        result = dims.broadcast(k, *(operand.dims for operand in operands))
        spread = [k.broadcast(operand, result) for operand in operands]
        dtype = k.result_dtype

        def element(index: Any) -> Any:
            values = [operand.at(index) for operand in spread]
            return k.rounded(self.lanes(k, *values, **attrs), dtype)

        formula = k.lazy(result, element, spread, aligned=True)
        if result and not self.is_exact:
            formula.costly |= {element}
        return formula


class _Uniform(Pointwise):
    """Takes operands of one dtype."""

    kinds = ""
    gives: DType | None = None

    def result_dtype(self, *types: TensorType) -> DType:
        dtype = same_dtype(self.name, *types)
        types[0].require(self.kinds, self.name)
        return self.gives or dtype


def pointwise(
    name: str,
    kinds: str,
    evaluate: str | Callable[..., Any] | None,
    lanes: Callable[..., Any],
    derivatives: Callable[..., Any] | None = None,
    *,
    native: str | None = None,
    compares: bool = False,
    exact: bool = True,
) -> Pointwise:
    """Defines a primitive. `evaluate` may name an array function; `native` kinds have `lanes`."""
    result = _Uniform()
    result.kinds, result.lanes, result.derivatives = kinds, lanes, derivatives
    result.native_kinds = kinds.replace("c", "") if native is None else native
    result.gives = dtypes.bool_ if compares else None
    result.is_exact = exact
    if isinstance(evaluate, str):
        result.ufunc = evaluate

        def by_name(xp: Any, *arrays: Any) -> Any:
            if (compares or not exact) and dtypes.BY_NUMPY[arrays[0].dtype] is dtypes.bfloat16:
                arrays = tuple(map(flushed, arrays))  # Its functions read bits.
            return getattr(xp, evaluate)(*arrays)

        result.evaluate = by_name
    else:
        result.evaluate = evaluate
    return register(result, name)
