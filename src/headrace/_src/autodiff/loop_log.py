"""What a forward loop writes down, each iteration, for its backward loop."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from headrace._src.autodiff import residuals
from headrace._src.containers import tensor_list
from headrace._src.control import regions
from headrace._src.core import dtypes, shapes
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import BOX, INDEX, PYTHON, TensorType, handle, object_scalar
from headrace._src.prims import dims
from headrace._src.prims.arithmetic import Add, Less, Maximum, Minimum
from headrace._src.prims.cells import NewCells, Read
from headrace._src.prims.control import If
from headrace._src.prims.conversion import Cast
from headrace._src.prims.layout import Room
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import dim_tensor

_LARGEST_COPY = 32  # Elements of a Variable. A larger one is saved by reference.


class LoopLog:
    """Gives a `while` op more carried values: a count of iterations, and a list for each residual.

    The lists are plain tensors, so the gradient of a gradient goes through them like any other.
    """

    def __init__(self, op: Op) -> None:
        self._op = op
        self._body: Region = op.attrs["body"]
        self._lists: dict[Value, tensor_list.TensorList] = {}
        with residuals.before(op):
            self._expected = _expected_iterations(op)
            self._iteration = self._carry([dim_tensor(0)], [INDEX])[0]
        with residuals.inserting(self._body, len(self._body.ops)):
            (self.count,) = self._yield([self._iteration + 1])

    def has_run(self) -> Tensor | None:
        """The condition that there was an iteration, or None if every run has one."""
        expected = None if self._expected is None else regions.known(self._expected)
        return None if expected else self.count > 0

    def _carry(self, start: Sequence[Tensor], types: Sequence[TensorType]) -> list[Tensor]:
        self._op.operands += map(value_of, start)
        for type_ in types:
            self._op.attrs["condition"].add_parameter(type_)
        return [staged(self._body.add_parameter(type_)) for type_ in types]

    def _yield(self, finals: Sequence[Tensor]) -> list[Tensor]:
        parameters = self._body.parameters[len(self._body.results) :]
        self._body.results += map(value_of, finals)
        return [staged(residuals.add_result(self._op, value.type)) for value in parameters]

    def save(self, value: Value) -> Callable[[Tensor], Tensor]:
        """Returns what reads the value as it was in some iteration, after the loop."""
        packing = _packing_of(value)
        if value not in self._lists:
            self._lists[value] = self._new_list(value, packing)
        return lambda index: packing.unpack(self._lists[value].read(index))

    def _first_storage(self, element: TensorType) -> list[Tensor]:
        if self._expected is None:
            return tensor_list.TensorList(0, element).storage
        if element.dtype.is_handle or (shapes.static_size(element.shape) or 0) <= _LARGEST_COPY:
            return tensor_list.TensorList(self._expected, element).storage
        # Only the rows that an iteration wrote are read, so they need not be cleared.
        shape, sizes = dims.split([shaping.to_dim(self._expected), *element.dims])
        return [bind(Room, *sizes, shape=shape, dtype=element.dtype)]

    def _new_list(self, value: Value, packing: _Packing) -> tensor_list.TensorList:
        element = packing.element
        with residuals.before(self._op):
            storage = self._carry(self._first_storage(element), tensor_list.storage_types(element))
        with residuals.after(value):
            item = packing.pack(staged(value))
            rows = tensor_list.TensorList(self._iteration, element, storage)
            rows = rows.append(item) if self._expected is None else rows.write(rows.size, item)
            return tensor_list.TensorList(self.count, element, self._yield(rows.storage))


class _Packing(NamedTuple):
    """How a value becomes an element of a list, and comes back."""

    element: TensorType
    pack: Callable[[Tensor], Tensor] = lambda x: x
    unpack: Callable[[Tensor], Tensor] = lambda x: x


def _packing_of(value: Value) -> _Packing:
    if value.shape is None:  # It lives in Python, and is saved as a Python object.
        element = TensorType(PYTHON)
        return _Packing(
            element,
            lambda x: host_call(lambda array: [object_scalar(array)], [x], [element])[0],
            lambda item: host_call(lambda box: [box[()]], [item], [value.type])[0],
        )
    is_small = (shapes.static_size(value.shape) or math.inf) <= _LARGEST_COPY
    if is_small or value.op is None or not residuals.reads_outer_variable(value.op):
        return _Packing(value.type)
    # Iterations between which a Variable is not assigned share its buffer.
    dtype, variable = handle(BOX, [value.type]), staged(value.op.operands[0])
    return _Packing(
        TensorType(dtype),
        lambda x: bind(NewCells, x, dtype=dtype),
        lambda box: residuals.standing_for(bind(Read, box, field=0), variable),
    )


def _expected_iterations(op: Op) -> Tensor | None:
    """How often the loop will run, if all that it tests are counts up by one to fixed limits."""
    counts = [_steps_until(op, test) for test in _conjuncts(op.attrs["condition"].results[0])]
    known = [count for count in counts if count is not None]
    if len(known) < len(counts):
        return None
    fewest = functools.reduce(lambda a, b: bind(Minimum, a, b), known)
    return bind(Maximum, fewest, dim_tensor(0))


def _conjuncts(test: Value) -> list[Value]:
    """`a and b` is a branch, such as `maximum_iterations` makes."""
    op = test.op
    if op is None or op.primitive is not If or len(op.results) > 1:
        return [test]
    (then,), (otherwise,) = (region.results for region in op.regions)
    if otherwise.op is None or otherwise.concrete is None or otherwise.concrete:
        return [test]
    return [*_conjuncts(op.operands[0]), *_conjuncts(then)]


def _steps_until(op: Op, passes: Value) -> Tensor | None:
    (condition, body), test = op.regions, passes.op
    if test is None or test.primitive is not Less or test.operands[0] not in condition.parameters:
        return None
    place, limit = condition.parameters.index(test.operands[0]), test.operands[1]
    if limit.op and limit.op.primitive is Cast and limit.type == INDEX:
        limit = limit.op.operands[0]
    step = body.results[place].op
    is_fixed = limit.region is not condition and limit.op not in condition.walk()
    if not is_fixed or not limit.type.dtype.is_integer or step is None:
        return None
    if step.primitive is not Add or step.operands[0] is not body.parameters[place]:
        return None
    stride = step.operands[1]
    if stride.op is None or stride.concrete is None or stride.concrete.tolist() != 1:
        return None
    first, last = (cast(_known(value), dtypes.int64) for value in (op.operands[place], limit))
    return last - first


def _known(value: Value) -> Tensor:
    """A constant as its array, so that arithmetic on it is done while tracing."""
    is_constant = value.op is not None and value.concrete is not None
    tensor = Tensor(value.concrete, value.type.dtype) if is_constant else staged(value)
    return shaping.as_shape(tensor, ())
