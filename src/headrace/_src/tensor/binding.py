"""`bind`, which every op goes through: it runs a primitive, or records it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.backends.cpu.single_ops import program_for, run_kernel
from headrace._src.core import buffers, devices, floats, services, shapes
from headrace._src.core.dtypes import DType
from headrace._src.ir.clone import clone_attrs
from headrace._src.ir.interpreter import as_array, evaluate, out_of_memory
from headrace._src.ir.nodes import Effect, Region, Value
from headrace._src.ir.primitive import AnyPrimitive, Opaque, Primitive
from headrace._src.passes import work
from headrace._src.prims.layout import Constant
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import LARGEST_CONSTANT, Trace, current, escaped

# Type rules cost more than most small ops, so their verdicts are remembered.
_known_calls: dict[Any, tuple[Callable[..., Any], DType]] = {}
# The same for those that are large enough for an accelerator, should there be one.
_large_calls: dict[Any, tuple[Callable[..., Any], DType]] = {}
_REMEMBERED = 20_000


def bind(primitive: AnyPrimitive, *operands: Tensor, **attrs: Any) -> Any:
    """Applies a primitive to tensors. Gives a tensor, or a list if it has `multiple_results`."""
    if TYPE_CHECKING:
        assert isinstance(primitive, Primitive)
    trace = current.trace
    results: Any
    if trace is None:
        if primitive.multiple_results:
            results = _run_several(primitive, operands, attrs)
        elif current.recorders:
            results = [_run_single(primitive, operands, attrs)]
        else:
            return _run_single(primitive, operands, attrs)
    else:
        results = _fold(trace, primitive, operands, attrs)
        if results is None:
            values = [trace.value_of(x._value, x._dtype) for x in operands]
            results = list(map(staged, trace.region.add(primitive, values, attrs, trace.where())))
            for watcher in trace.watchers:
                watcher(trace.region.ops[-1])
    for recorder in current.recorders:
        recorder.record(primitive, operands, results, attrs)
    return results if primitive.multiple_results else results[0]


def plain_array(x: Any) -> np.ndarray | None:
    """The array of an eager tensor, if no trace or tape needs to see what is done with it.

    Ops that are common and cheap then ask NumPy directly, and leave errors to the general path.
    """
    if type(x) is Tensor and current.trace is None and not current.recorders:
        array = x._value
        if type(array) is np.ndarray:
            return array
    return None


def _array_of(staged_value: Value) -> np.ndarray:
    if staged_value.concrete is None:
        raise escaped(staged_value)
    return staged_value.concrete


def _run_single(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> Tensor:
    """`_run_several` for one result, without its type rule where the same call was seen before."""
    arrays = []
    facts = [primitive, *attrs.items()]
    for operand in operands:
        array = operand._value
        if type(array) is not np.ndarray:
            if type(array) is buffers.Buffer:
                return _run_several(primitive, operands, attrs)[0]
            array = _array_of(array)
        arrays.append(array)
        facts += (id(operand._dtype), array.shape)
    key = tuple(facts)
    try:
        known = _known_calls.get(key)
    except TypeError:  # An attribute has no hash.
        return _run_several(primitive, operands, attrs)[0]
    if known is None and key in _large_calls and not devices.for_large_work():
        known = _large_calls[key]
    if known is None:
        (result,) = _run_several(primitive, operands, attrs)
        if Effect.HOST not in primitive.effects and not any(map(_is_object, attrs.values())):
            calls = _large_calls if _is_large(primitive, arrays, [result], attrs) else _known_calls
            if len(calls) > _REMEMBERED:
                calls.clear()
            calls[key] = _rule_for(primitive, operands, attrs), result._dtype
        return result
    rule, dtype = known
    try:
        array = floats.run(rule, *arrays)
    except MemoryError as error:
        raise out_of_memory(primitive, error) from None
    return Tensor(array if type(array) is np.ndarray else as_array(array, dtype), dtype)


def _is_object(attribute: Any) -> bool:
    """A pipeline's table or a callback, which if remembered would keep alive all it holds."""
    return isinstance(attribute, Opaque) or hasattr(attribute, "structural_key")


def _rule_for(
    primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> Callable[..., Any]:
    """The function of arrays alone that gives the one result of such a call."""
    if primitive.evaluate is None:
        run = program_for(primitive, [x._type for x in operands], attrs).run
        return lambda *arrays: run(arrays)[0]
    if hasattr(primitive, "ufunc") and not operands[0]._dtype.is_half:
        return getattr(np, primitive.ufunc)
    return functools.partial(primitive.evaluate, np, **attrs)


def _run_several(
    primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> list[Tensor]:
    arrays = [_array_of(x._value) if type(x._value) is Value else x._value for x in operands]
    given = [x._type for x in operands]
    types = primitive.result_types(given, attrs)
    results: Any = None
    if services.accelerators.loaded is not None or devices.may_have_accelerators():
        results = _run_on_device(primitive, given, arrays, attrs, types)
        arrays = arrays if results is not None else [*map(buffers.on_host, arrays)]
    if results is None and primitive.evaluate is None:
        results = run_kernel(primitive, given, arrays, attrs)
    elif results is None:
        results = evaluate(primitive, arrays, attrs, types)
    return [Tensor(array, type_.dtype) for array, type_ in zip(results, types, strict=True)]


def _is_large(primitive: Primitive, operands: Any, results: Any, attrs: dict[str, Any]) -> bool:
    before, after = ([x.shape for x in each] for each in (operands, results))
    return work.of_eager_op(primitive, before, after, attrs).pays


def _run_on_device(
    primitive: Primitive, given: Any, arrays: Any, attrs: dict[str, Any], types: Any
) -> Sequence[Any] | None:
    """An op runs where its operands are, and a large product on an accelerator in any case."""
    if devices.scope.device in (devices.HOST, devices.FEED):
        return None
    device = buffers.device_of(arrays)
    if device is None and _is_large(primitive, given, types, attrs) and devices.for_large_work():
        device = services.accelerators().device_named(devices.for_large_work())
    return None if device is None else device.launch(primitive, given, arrays, attrs)


def _fold(
    trace: Trace, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> list[Tensor] | None:
    """Runs a small pure op on literals at once, so that shapes and axes are known while tracing."""
    if primitive.evaluate is None or primitive.effects & ~Effect.RAISES or primitive.is_stateful:
        return None
    if not all(trace.is_literal(operand._value) for operand in operands):
        return None
    for type_ in primitive.result_types([x._type for x in operands], attrs):
        size = shapes.static_size(type_.shape)
        if size is None or size > LARGEST_CONSTANT:
            return None
    try:
        results = _run_several(primitive, operands, attrs)
    except Exception:
        return None  # It raises when, and if, the program gets here.
    for result in results:
        trace.mark_literal(result._value)
    if any(x._dtype.kind in "fc" for x in operands) and results:
        boxes = ([Tensor(x._value, x._dtype) for x in tensors] for tensors in (operands, results))
        trace.folds.append((primitive, next(boxes), next(boxes), attrs))
    return results


def replay(
    region: Region, arguments: Sequence[Tensor], outer: dict[Value, Tensor] | None = None
) -> list[Tensor]:
    """Binds a region's ops again in the current trace, in sight of its tapes.

    `outer` replaces values from outside the region. Arguments have their parameters' types.
    """
    trace = current.trace
    assert trace is not None
    known = dict(outer or {})
    known.update(zip(region.parameters, arguments, strict=True))

    def tensor_of(value: Value) -> Tensor:
        return known[value] if value in known else staged(value)

    before = trace.site
    try:
        for op in region.ops:
            if op.primitive is Constant:
                trace.mark_literal(op.attrs["value"])
                known[op.results[0]] = Tensor(op.attrs["value"], op.results[0].type.dtype)
                continue
            trace.site = op.site if op.site.line else before
            free = {v: tensor_of(v) for inner in op.regions for v in inner.free_values()}
            attrs = clone_attrs(
                op, {v: trace.value_of(x._value, x._dtype) for v, x in free.items()}
            )
            results = bind(op.primitive, *map(tensor_of, op.operands), **attrs)
            results = results if op.primitive.multiple_results else [results]
            known.update(zip(op.results, results, strict=True))
    finally:
        trace.site = before
    return [tensor_of(value) for value in region.results]


def value_of(tensor: Tensor) -> Value:
    """The IR value of a tensor in the current trace."""
    assert current.trace is not None
    return current.trace.value_of(tensor._value, tensor._dtype)
