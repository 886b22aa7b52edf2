"""Entries for calls, branches and loops, whose attributes are the functions of a saved graph.

Besides tensors, lists and optionals, these pass on Variables and tables. Those cannot be chosen at
run time: each must be the same object on every path.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from headrace._src.containers.tensor_list import TensorList, common_element, storage_types
from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.errors import UnimplementedError
from headrace._src.ir.nodes import Region
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.ops import shapes
from headrace._src.ops.text.editing import length
from headrace._src.prims.control import If, While
from headrace._src.raw_ops.lists import OptionalValue, placeholder
from headrace._src.raw_ops.table import entry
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


class _Form(NamedTuple):
    """How a value is carried as tensors. `facts` are a type, forms or the value itself."""

    kind: type | None
    facts: Any

    @staticmethod
    def of(value: Any) -> _Form:
        if isinstance(value, Tensor):
            return _Form(Tensor, value._type)
        if isinstance(value, TensorList):
            return _Form(TensorList, value.element)
        if isinstance(value, OptionalValue):
            return _Form(OptionalValue, value.parts and tuple(map(_Form.of, value.parts)))
        return _Form(None, _Same(value))

    def joined(self, other: _Form) -> _Form:
        kind, facts = self
        if kind is not other.kind or (kind is None and facts != other.facts):
            raise UnimplementedError(
                "Headrace cannot load a branch or a loop that chooses among Variables or tables."
            )
        if kind is OptionalValue:
            both = facts and other.facts and tuple(map(_Form.joined, facts, other.facts))
            return _Form(kind, both or facts or other.facts)
        return self if kind is None else _Form(kind, common_element(facts, other.facts))

    def types(self) -> list[TensorType]:
        if self.kind is OptionalValue:
            return [type_ for form in self.facts or () for type_ in form.types()]
        if self.kind is TensorList:
            return [INDEX, *storage_types(self.facts)]
        return [self.facts] if self.kind is Tensor else []

    def tensors(self, value: Any) -> list[Tensor]:
        if self.kind is OptionalValue:
            if value.parts is None:
                return [placeholder(*type_) for type_ in self.types()]
            return _tensors(self.facts, value.parts)
        if self.kind is TensorList:
            return [value.size, *value.retyped(self.facts).storage]
        return [value] if self.kind is Tensor else []

    def value(self, tensors: Iterator[Tensor]) -> Any:
        if self.kind is OptionalValue:
            return OptionalValue(self.facts and tuple(form.value(tensors) for form in self.facts))
        if self.kind is TensorList:
            size, *storage = (next(tensors) for _ in self.types())
            return TensorList(size, self.facts, storage)
        return next(tensors) if self.kind is Tensor else self.facts.value


class _Same:
    """Compares by identity, as `==` on Variables is elementwise."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    __hash__ = None  # type: ignore[assignment]


def _tensors(forms: Sequence[_Form], values: Values) -> list[Tensor]:
    return [x for form, value in zip(forms, values, strict=True) for x in form.tensors(value)]


def _values(forms: Sequence[_Form], tensors: Sequence[Tensor]) -> list[Any]:
    remaining = iter(tensors)
    return [form.value(remaining) for form in forms]


def _joined(forms: Sequence[_Form], values: Values) -> list[_Form]:
    return [form.joined(_Form.of(value)) for form, value in zip(forms, values, strict=True)]


def _finish(region: Region, forms: Sequence[_Form], results: Values) -> Region:
    with regions.active_trace().inside(region):
        region.results = list(map(value_of, _tensors(forms, results)))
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
    forms = _joined(list(map(_Form.of, results[0])), results[1])
    then, otherwise = map(_finish, bodies, [forms] * 2, results)
    return _values(forms, bind(If, test, then=then, otherwise=otherwise))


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
        carried = dict(zip(places, _values(forms, tensors), strict=True))
        return [carried.get(place, value) for place, value in enumerate(inputs)]

    forms, wider = [], list(map(_Form.of, start))
    region = Region()
    results: Values = []
    is_first = True
    while is_first or wider != forms:
        forms, is_first = wider, False
        region = Region([type_ for form in forms for type_ in form.types()])
        with current.trace.inside(region):
            every = body(*with_carried(list(map(staged, region.parameters))))
        results = [every[place] for place in places]
        wider = _joined(forms, results)
    types = [parameter.type for parameter in region.parameters]
    test = regions.traced(lambda *tensors: [_truth(*cond(*with_carried(tensors)))], types)
    region = _finish(region, forms, results)
    return with_carried(bind(While, *_tensors(forms, start), condition=test, body=region))
