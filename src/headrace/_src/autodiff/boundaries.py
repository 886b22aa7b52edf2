"""Targets and sources that came out of a staged list, branch or loop."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.autodiff.activity import surely_used
from headrace._src.autodiff.steps import (
    Key,
    Step,
    has_cotangent,
    is_differentiable,
    is_variable,
    key_of,
)
from headrace._src.containers.tensor_list import item_reads
from headrace._src.control.notices import warn_unless
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.core.staging_warnings import warn
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.prims.control import If, While
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert


def _staged_values(tensors: Iterable[Tensor]) -> list[Value]:
    return [x._value for x in tensors if type(x._value) is Value]


def unrecorded_reads(targets: Sequence[Tensor], steps: Sequence[Step]) -> list[Step]:
    """The steps that took targets from staged lists while the tape was closed."""
    seen, found = {step.op for step in steps}, []

    def visit(value: Value) -> None:
        op = value.op
        if op is not None and op in item_reads and op not in seen:
            seen.add(op)
            for operand in op.operands:
                visit(operand)
            if is_differentiable(op.primitive):
                found.append(Step.of(op))

    for value in _staged_values(targets):
        visit(value)
    return found


def _ancestors(values: Iterable[Value], within: Region | None = None) -> set[Value]:
    """The floats that these were computed from, and themselves."""
    found = {value for value in values if has_cotangent(value.type.dtype)}
    unvisited = list(found)
    while unvisited:
        op = unvisited.pop().op
        if op is not None and is_differentiable(op.primitive):
            for value in op.inputs():
                is_inside = within is None or value.region is within
                if is_inside and value not in found and has_cotangent(value.type.dtype):
                    found.add(value)
                    unvisited.append(value)
    return found


def _feeds_others_inside(op: Op, source: Value, useful: set[Value]) -> bool:
    place = op.results.index(source)
    others = [at for at, result in enumerate(op.results) if result in useful and at != place]
    return any(
        region.results[place].region is region
        and region.results[place] in _ancestors([region.results[at] for at in others], region)
        for region in op.regions
        if len(region.results) == len(op.results)
    )


def _is_item_beside(item: Value, useful: set[Value]) -> bool:
    """Whether an item's list was filled by a branch or loop that the targets depend on."""
    op = item.op
    while op is not None and op in item_reads:
        op = op.operands[0].op
    return op is not None and bool(op.regions) and not useful.isdisjoint(op.results)


def require_whole_gradients(targets: Sequence[Tensor], unwatched: Sequence[Tensor]) -> None:
    """Refuses a source whose uses inside a branch or loop would be left out of its gradient."""
    sources = [
        (value, value.op)
        for value in _staged_values(unwatched)
        if value.op
        and value.type.dtype.kind in "fc"
        and (value.op.regions or value.op in item_reads)
    ]
    useful = _ancestors(_staged_values(targets)) if sources else set()
    for source, op in sources:
        if op.regions:
            is_partial = _feeds_others_inside(op, source, useful)
        else:
            is_partial = source not in useful and _is_item_beside(source, useful)
        if is_partial:
            raise _used_inside()


def require_whole_lists(targets: Sequence[Tensor], sources: Any) -> None:
    """Refuses a staged list as a source, if its items may have reached a target by another way."""
    for leaf in trees.flatten(sources, composites=False)[0]:
        if type(leaf) is StagedList:
            useful, own = _ancestors(_staged_values(targets)), _staged_values(leaf._tensors)
            if any(x.op and x.op.regions and useful & {*x.op.results} - {*own} for x in own):
                raise _used_inside()


def _used_inside() -> StagingError:
    return StagingError(
        explained(
            "A gradient's source was made, and also used, inside a staged branch or loop.",
            "A tape from outside cannot see that use. Open the tape inside, or add",
            "watched zeros to the tensor there, and take the gradient by the zeros.",
        )
    )


def warn_of_picked_sources(
    targets: Sequence[Tensor], sources: Sequence[Tensor], steps: Sequence[Step]
) -> None:
    """Eagerly, `a if test else b` is `a` itself, so its gradient has the uses of `a` in it too."""
    for source in _staged_values(sources):
        options = _picked_among(source)
        if not options:
            continue
        useful = {key_of(target._value) for target in targets}
        for step in reversed(steps):
            if step.op is source.op:
                others = useful - {source}
                if not others.isdisjoint(step.result_keys) and is_variable(source.type):
                    useful.update(key_of(x) for x in _used_by_ops(source.op))
            elif not useful.isdisjoint(step.result_keys):
                useful.update(step.keys)
        if not useful.isdisjoint(options):
            warn(
                "A gradient's source was picked by a tensor condition, from values that the "
                "target also uses by their own names.",
                "Those uses are left out of its gradient. Take the gradient by each of the",
                "values, and pick among the gradients.",
            )


def warn_of_zeros(conditions: Sequence[Tensor | None]) -> None:
    """For gradients that are zeros where their conditions fail, and None in an eager run."""
    if unsure := [condition for condition in conditions if condition is not None]:
        warn_unless(
            functools.reduce(operator.and_, unsure),
            "A source was used only by a staged branch or loop that did not run.",
            "Its gradient is zeros here and None eagerly, and an optimizer skips only None.",
            'Pass `unconnected_gradients="zero"`, or take the gradient inside the branch.',
            "In Keras's `fit`, compute both sides and pick one with `tf.where`.",
        )


def warn_of_unused_items(gradients: Sequence[Any], steps: Sequence[Step]) -> None:
    """The items of a staged list that were not read get zeros, which may meet infinite slopes."""
    if any(step.op is not None and step.op in item_reads for step in steps):
        dense = (x for x in gradients if isinstance(x, Tensor) and x._type.rank is not None)
        sums = [bind(Reduce, x, axes=(*range(x._type.rank or 0),), kind="sum") for x in dense]
        warn_unless(
            functools.reduce(operator.and_, (x == x for x in sums), convert(True)),
            "This gradient has a NaN, which may come from an unused item of a staged list.",
            "An eager run would leave that item out. Add only the items that are needed.",
        )


def warn_of_unsure_reads(variables: Iterable[Key], steps: Sequence[Step]) -> None:
    """For the Variables that a tape watches because they were read."""
    used, surely = set[Key](), set[Key]()
    for step in steps:
        used.update(step.keys)
        if "split" in step.attrs:  # The call of a compiled function.
            surely.update(itertools.compress(step.keys, step.attrs["split"].original.uses))
        else:
            surely.update(surely_used(step.op) if step.primitive.regions else step.keys)
    if not (used - surely).isdisjoint(variables):
        warn(
            "These Variables include one that only a staged branch reads, which may not run.",
            "Name the Variables yourself, or `watch` that one before the branch.",
        )


def _picked_among(value: Value) -> set[Key]:
    """The values from outside a branch or loop that it may give as `value`."""
    op = value.op
    if op is None or op.primitive not in (If, While) or not has_cotangent(value.type.dtype):
        return set()
    if op.primitive is While:  # With no iterations, it gives what it started with.
        start = op.operands[op.results.index(value)]
        return {key_of(start)} if start.concrete is None else set()
    found: set[Key] = set()
    for region in op.regions:
        result = region.results[op.results.index(value)]
        found |= _picked_among(result) | (
            {key_of(result)} if result.region is not region else set()
        )
    return found


def _used_by_ops(op: Op) -> list[Value]:
    return [value for inner in op.walk() for value in inner.operands]
