"""Control flow, failures and calls to Python.

The ops with regions have an `interpret` rule in place of an eager one: eager control flow is
Python's own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.errors import InternalError
from headrace._src.core.sites import hide_internal_frames
from headrace._src.ir.interpreter import Arrays, Interpreter
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.primitive import Opaque, Primitive, Rewriter, primitive
from headrace._src.ir.types import BOOL, TensorType, object_scalar
from headrace._src.prims.batching import Batcher
from headrace._src.prims.interfaces import Array, Emitter, Lowering, RegionEmitter, Step
from headrace._src.prims.reductions import ArgReduce

Types = tuple[TensorType, ...]


def _require_fit(where: str, wanted: Sequence[TensorType], found: Sequence[TensorType]) -> None:
    if len(wanted) != len(found) or not all(map(TensorType.accepts, wanted, found)):
        raise InternalError(f"{where} needs {[*map(str, wanted)]}, not {[*map(str, found)]}.")


def _joined(where: str, first: Region, second: Region) -> Types:
    types = tuple(
        a.with_shape(shapes.join(a.shape, b.shape))
        for a, b in zip(first.result_types, second.result_types, strict=True)
    )
    _require_fit(where, types, second.result_types)
    return types


class _Structured(Primitive):
    multiple_results = True
    passes_cotangents_on = True

    def can_lower(self, op: Op) -> bool:
        return True


@primitive
class If(_Structured):
    """The branches yield the same dtypes. A result's shape is what their shapes have in common."""

    regions = ("then", "otherwise")

    def result_type(self, condition: TensorType, *, then: Region, otherwise: Region) -> Types:
        _require_fit("A condition", [BOOL], [condition])
        return _joined("The second branch", then, otherwise)

    def interpret(
        self, interpreter: Interpreter, condition: Any, *, then: Region, otherwise: Region
    ) -> Arrays:
        return interpreter.run(then if condition else otherwise)

    def gradient(self, emit: RegionEmitter, step: Step, *upstream: Any) -> Any:
        return emit.through_branches(step, upstream)

    def lower(self, k: Lowering, condition: Array, *, then: Region, otherwise: Region) -> Any:
        return k.regions.branch(condition, then, otherwise)


@primitive
class Usually(Primitive):
    """A condition that is nearly always true. Machine code then runs straight through it."""

    def result_type(self, condition: TensorType) -> TensorType:
        return condition

    def evaluate(self, xp: Any, condition: Any) -> Any:
        return condition

    def lower(self, k: Lowering, condition: Array) -> Array:
        return condition


@primitive
class While(_Structured):
    """Both regions take the carried values. `condition` yields a bool, `body` the next values."""

    regions = ("condition", "body")

    def result_type(self, *initial: TensorType, condition: Region, body: Region) -> Types:
        carried = tuple(parameter.type for parameter in body.parameters)
        _require_fit("A loop's start", carried, initial)
        _require_fit("A loop's body", carried, body.result_types)
        _require_fit(
            "A loop's test", [parameter.type for parameter in condition.parameters], carried
        )
        _require_fit("A loop's condition", [BOOL], condition.result_types)
        return carried

    def interpret(
        self, interpreter: Interpreter, *initial: Any, condition: Region, body: Region
    ) -> Arrays:
        carried: Arrays = initial
        while interpreter.run(condition, carried)[0]:
            carried = interpreter.run(body, carried)
        return carried

    def gradient(self, emit: RegionEmitter, step: Step, *upstream: Any) -> Any:
        return emit.through_loop(step, upstream)

    def lower(self, k: Lowering, *initial: Array, condition: Region, body: Region) -> Any:
        return k.regions.loop(initial, condition, body)


@primitive
class Try(_Structured):
    """Runs `body`, and if anything at all is raised, `handler` on that exception (a PYTHON scalar).

    The handler raises again what it does not want, such as a KeyboardInterrupt.
    """

    regions = ("body", "handler")

    def result_type(self, *, body: Region, handler: Region) -> Types:
        return _joined("A handler", body, handler)

    def interpret(self, interpreter: Interpreter, *, body: Region, handler: Region) -> Arrays:
        try:
            return interpreter.run(body)
        except BaseException as error:
            # Our frames would hold this array, and the collector cannot see through an array.
            hide_internal_frames(error)
            caught = object_scalar(error)
        return interpreter.run(handler, [caught])

    def gradient(self, emit: RegionEmitter, step: Step, *upstream: Any) -> Any:
        return emit.through_branches(step, upstream)

    def lower(self, k: Lowering, *, body: Region, handler: Region) -> Any:
        return k.regions.guard(body, handler)


@primitive
class Call(_Structured):
    """Calls a function that cannot be inlined, as it is recursive. Its results have `types`."""

    effects = Effect.ANY

    def result_type(self, *arguments: TensorType, callee: Function, types: Types) -> Types:
        return types

    def interpret(
        self, interpreter: Interpreter, *arguments: Any, callee: Function, types: Types
    ) -> Arrays:
        return interpreter.call(callee, arguments)

    def gradient(self, emit: RegionEmitter, step: Step, *upstream: Any) -> Any:
        return emit.through_recursion(step, upstream)

    def lower(self, k: Lowering, *arguments: Array, callee: Function, types: Types) -> Any:
        return k.calls.recurse(callee, arguments)


@primitive
class Check(Primitive):
    """Unless `ok`, raises `error.item(*details)`, which gets the details as arrays."""

    effects = Effect.RAISES
    multiple_results = True

    def result_type(self, ok: TensorType, *details: TensorType, error: Opaque) -> Types:
        _require_fit("A check", [BOOL], [ok])
        return ()

    def evaluate(self, xp: Any, ok: Any, *details: Any, error: Opaque) -> None:
        if not ok:
            raise error.item(*details)

    def batch(self, emit: Batcher, ok: Any, *details: Any, error: Opaque) -> Any:
        def padded(x: Any, filler: Any) -> Any:
            return emit.concat(
                [emit.stacked(x), emit.broadcast(filler, [1, *emit.dims(x)[emit.varies(x) :]])]
            )

        # The first row that fails is reported. One more row, which passes, serves an empty batch.
        passes = padded(ok, emit.constant(True, ok.dtype))
        first = emit(ArgReduce, passes, axis=0, kind="min")
        rows = [passes, *(padded(x, emit.zeros([], x.dtype)) for x in details)]
        return emit(self, *(x[first] for x in rows), error=error)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        return [] if rewriter.known(op.operands[0]) else None

    def can_lower(self, op: Op) -> bool:
        return True

    def lower(self, k: Lowering, ok: Array, *details: Array, error: Opaque) -> Any:
        return k.calls.raise_unless(ok, details)


@primitive
class Notice(Primitive):
    """Calls `tell.item()`, which warns the first time, so machine code calls it only once.

    It changes no value, so exports omit it, and warn at once.
    """

    effects = Effect.RAISES | Effect.READS  # It reads the filters, which can make it an error.
    multiple_results = True

    def result_type(self, *, tell: Opaque) -> Types:
        return ()

    def evaluate(self, xp: Any, *, tell: Opaque) -> Any:
        tell.item()
        return ()

    def lower(self, k: Lowering, *, tell: Opaque) -> Any:
        return k.calls.host_once()


class _HostCall(Primitive):
    """Calls `function.item(*arrays)`, which returns a sequence of arrays of `types`.

    The arrays that it gets are shared: it copies any that it changes or hands to a user.
    """

    effects = Effect.ANY
    multiple_results = True

    def result_type(self, *operands: TensorType, function: Opaque, types: Types) -> Types:
        return types

    def evaluate(self, xp: Any, *operands: Any, function: Opaque, types: Types) -> Any:
        return function.item(*operands)


@primitive
class HostCall(_HostCall):
    """No gradient goes through it."""


@primitive
class PyFunction(_HostCall):
    """A host call whose function, from `autodiff.callbacks`, can record itself on a tape."""

    passes_cotangents_on = True

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> Any:
        return step.op.attrs["function"].item.gradient(step, upstream)
