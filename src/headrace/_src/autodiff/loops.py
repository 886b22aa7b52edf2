"""The gradient of `while`: a loop over the same iterations, last first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.autodiff import activity
from headrace._src.autodiff.cotangents import Cotangent, either_of
from headrace._src.autodiff.loop_log import LoopLog
from headrace._src.autodiff.outer_values import OuterValue, outer_values
from headrace._src.autodiff.residuals import Residuals
from headrace._src.autodiff.steps import Step, cotangent_type, key_of
from headrace._src.containers import tensor_list
from headrace._src.control import regions
from headrace._src.ir.nodes import Op, Region
from headrace._src.ir.types import BOOL, INDEX, TensorType
from headrace._src.prims.control import While
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank

if TYPE_CHECKING:
    from headrace._src.autodiff.backward import Backward


class _DenseSum:
    """The sum of an outer value's cotangents, which the backward loop adds to in place.

    A flag goes with it that says whether any iteration has added to it.
    """

    def __init__(self, item: OuterValue, body: Region, inner: Backward) -> None:
        self.item = item
        self.parameters = [staged(body.add_parameter(type_)) for type_ in (item.type, BOOL)]
        self.entered: Tensor | None = self.parameters[0]
        inner.add(item.key, self.entered)
        item.set_condition(inner, self.parameters[1])

    def start(self, walk: Backward) -> list[Tensor]:
        total = Cotangent(self.item.sum_so_far(walk)).as_carried(self.item.primal)
        return [total, convert(self.item.condition(walk))]

    def step(self, inner: Backward) -> list[Tensor]:
        total = inner.cotangents[self.item.key].as_carried(self.item.primal)
        return [total, convert(self.item.condition(inner))]

    def finish(self, walk: Backward, total: Tensor, flag: Tensor) -> Tensor:
        """Returns whether there is anything in the sum."""
        self.item.replace_sum(walk, total)
        return flag


class _RowList:
    """The rows that were gathered from a Variable: their number, cotangents and indices."""

    def __init__(self, item: OuterValue, body: Region, inner: Backward) -> None:
        self.item = item
        self.parameters = [staged(body.add_parameter(t)) for t in (INDEX, *item.row_types)]
        self.entered: Tensor | None = None

    def start(self, walk: Backward) -> list[Tensor]:
        return [blank(parameter._type) for parameter in self.parameters]

    def step(self, inner: Backward) -> list[Tensor]:
        used, *buffers = self.parameters
        found = self.item.rows(inner)
        end = used + shaping.dims_of(found[1])[0]
        pairs = zip(buffers, found, strict=True)
        return [
            end,
            *(shaping.with_block(tensor_list.with_room(b, end), x, [used]) for b, x in pairs),
        ]

    def finish(self, walk: Backward, used: Tensor, *buffers: Tensor) -> Tensor:
        before = self.item.condition(walk)
        self.item.add_rows(walk, *(shaping.block(buffer, [0], [used]) for buffer in buffers))
        return (used > 0) | before


def differentiate(
    backward: Backward, step: Step, upstream: Sequence[Cotangent | None]
) -> list[Tensor | None]:
    op: Op = step.op
    forward: Region = op.attrs["body"]
    places = _places_with_cotangents(backward, step, upstream)
    body = Region([INDEX, *(cotangent_type(forward.parameters[place].type) for place in places)])
    left, *carried = map(staged, body.parameters)
    with backward.mirroring(forward, body) as inner:
        sums: list[Any] = [
            (_DenseSum if item.index_dtype is None else _RowList)(item, body, inner)
            for item in outer_values(backward, op, [forward])
        ]
        is_used = either_of([found.condition for found in upstream if found is not None])
        for place, cotangent in zip(places, carried, strict=True):
            inner.add(key_of(forward.results[place]), cotangent, is_used)
        inner.run_region(forward)
        sums = [total for total in sums if total.item.was_reached(inner, total.entered)]
        finals = [left - 1]
        for parameter in (forward.parameters[place] for place in places):
            found = inner.cotangents.get(key_of(parameter), Cotangent())
            finals.append(found.as_carried(staged(parameter)))
        finals += [tensor for total in sums for tensor in total.step(inner)]
        body.results = [value_of(tensor) for tensor in finals]
    body.parameters[1 + len(places) :] = [x._value for total in sums for x in total.parameters]

    log = _provide_residuals(backward, op, body, left)
    start, has_run = [log.count], log.has_run()
    start += [(upstream[place] or Cotangent()).as_carried(step.results[place]) for place in places]
    start += [tensor for total in sums for tensor in total.start(backward)]
    types: list[TensorType] = [parameter.type for parameter in body.parameters]
    condition = regions.traced(lambda left, *_: [left > 0], types)
    results = iter(bind(While, *start, condition=condition, body=body)[1:])
    by_place = {place: next(results) for place in places}
    for total in sums:
        item = total.item
        is_certain = item.condition(backward) is True
        is_certain |= has_run is None and item.condition(inner) is True
        is_reached = total.finish(backward, *(next(results) for _ in total.parameters))
        item.set_condition(backward, None if is_certain else is_reached)
    # After the sums, which replace what was there: one value may be a start and also be summed.
    for place in places:  # If each iteration replaces it, only a run with none uses its start.
        if key_of(forward.parameters[place]) not in inner.cotangents and step.wanted[place]:
            backward.add(step.keys[place], by_place.pop(place), log.count == 0)
        elif upstream[place] is None and has_run is not None and step.wanted[place]:
            backward.add(step.keys[place], by_place.pop(place), has_run)
    return [by_place.get(place) for place in range(len(upstream))]


def _places_with_cotangents(
    backward: Backward, step: Step, upstream: Sequence[Cotangent | None]
) -> list[int]:
    """The carried values that both depend on a source and lead to a target."""
    useful = {key for key, found in zip(step.result_keys, upstream, strict=True) if found}
    activity.spread_backward(step.op, useful, backward.memory.hidden)
    keys = map(key_of, step.op.attrs["body"].parameters[: len(upstream)])
    return [place for place, key in enumerate(keys) if key in useful and key in backward.active]


def _provide_residuals(backward: Backward, op: Op, body: Region, left: Tensor) -> LoopLog:
    forward: Region = op.attrs["body"]
    slots = zip(forward.parameters, forward.results, op.operands, strict=True)
    unchanged = {parameter: start for parameter, result, start in slots if result is parameter}
    plan = Residuals(op, forward, body, backward.enclosing, unchanged)
    if op not in backward.memory.logs:
        backward.memory.logs[op] = LoopLog(op)
    log = backward.memory.logs[op]
    readers = [log.save(value) for value in plan.saved]

    def fetch() -> list[Tensor]:
        iteration = left - 1
        return [read(iteration) for read in readers]

    plan.restore(fetch)
    return log
