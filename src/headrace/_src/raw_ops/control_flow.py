"""Entries for calls, branches and loops, whose attributes are the functions of a saved graph.

Besides tensors, lists and optionals, these pass on Variables and tables. Those cannot be chosen at
run time: each must be the same object on every path.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.ir.nodes import Region
from headrace._src.ops import shapes
from headrace._src.ops.text.editing import length
from headrace._src.prims.control import If, While
from headrace._src.raw_ops.table import entry
from headrace._src.raw_ops.variants import Form, joined, tensors_of, values_of
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.trace import current

Values = Sequence[Any]


class SavedFunction(Protocol):
    def __call__(self, *inputs: Any) -> Values: ...

    def passes_on(self, place: int) -> bool:
        """Whether its result at `place` is its argument at that place."""


def _finish(region: Region, forms: Sequence[Form], results: Values) -> Region:
    with regions.active_trace().inside(region):
        region.results = list(map(value_of, tensors_of(forms, results)))
    return region


@entry("ToBool")
def _truth(x: Tensor) -> Tensor:
    if x.shape.rank:
        return shapes.size(x) > 0
    x = shaping.as_shape(x, ())
    return length(x) > 0 if x.dtype is dtypes.string else cast(x, dtypes.bool_)


@entry("PartitionedCall", "StatefulPartitionedCall")
def _call(inputs: Values, *, f: SavedFunction) -> Values:
    return f(*inputs)


def _either(test: Tensor, *branches: Callable[[], Values]) -> Values:
    decided = regions.known(test)
    if decided is not None:
        return branches[0 if decided else 1]()
    bodies, results = (Region(), Region()), []
    for body, branch in zip(bodies, branches, strict=True):
        with regions.active_trace().inside(body):
            results.append(branch())
    forms = joined(list(map(Form.of, results[0])), results[1])
    then, otherwise = map(_finish, bodies, [forms] * 2, results)
    return values_of(forms, bind(If, test, then=then, otherwise=otherwise))


@entry("If", "StatelessIf")
def _branch(
    test: Tensor, inputs: Values,
    *, then_branch: SavedFunction, else_branch: SavedFunction, output_shapes: Any,
) -> Values:  # fmt: skip
    return _either(_truth(test), lambda: then_branch(*inputs), lambda: else_branch(*inputs))


@entry("Case", "StatelessCase")
def _case(
    index: Tensor, inputs: Values, *, branches: Sequence[SavedFunction], output_shapes: Any
) -> Values:
    def among(low: int, high: int) -> Values:
        if low == high:
            return branches[low](*inputs)
        middle = (low + high) // 2
        halves = functools.partial(among, low, middle), functools.partial(among, middle + 1, high)
        return _either(place <= middle, *halves)

    # An index that is out of range, on either side, means the last branch.
    place = cast(shaping.as_shape(index, ()), dtypes.uint32)
    return among(0, len(branches) - 1)


@entry("While", "StatelessWhile")
def _loop(
    inputs: Values, *, cond: SavedFunction, body: SavedFunction, output_shapes: Any
) -> Values:
    if current.trace is None:
        while _truth(*cond(*inputs)):
            inputs = body(*inputs)
        return inputs
    # What the body only passes on is used from outside, where more may be known of it.
    places = [place for place in range(len(inputs)) if not body.passes_on(place)]
    start = [inputs[place] for place in places]

    def with_carried(tensors: Sequence[Tensor]) -> list[Any]:
        carried = dict(zip(places, values_of(forms, tensors), strict=True))
        return [carried.get(place, value) for place, value in enumerate(inputs)]

    forms: list[Form] = []
    wider = list(map(Form.of, start))
    region = Region()
    results: Values = []
    is_first = True
    while is_first or wider != forms:
        forms, is_first = wider, False
        region = Region([type_ for form in forms for type_ in form.types()])
        with current.trace.inside(region):
            every = body(*with_carried(list(map(staged, region.parameters))))
        results = [every[place] for place in places]
        wider = joined(forms, results)
    types = [parameter.type for parameter in region.parameters]
    test = regions.traced(lambda *tensors: [_truth(*cond(*with_carried(tensors)))], types)
    region = _finish(region, forms, results)
    return with_carried(bind(While, *tensors_of(forms, start), condition=test, body=region))
