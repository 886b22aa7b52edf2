"""One of a few Python objects, such as functions, layers or enum members, chosen at run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from headrace._src.control import branches, carried_values
from headrace._src.control.carried_values import Layout, Same, Subject
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import OwnLayout, StagedTruth
from headrace._src.core.sites import explained
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert


def dispatch(index: Tensor, count: int, case: Callable[[int], Any], first: int = 0) -> Any:
    """`case(index)`, for an index in `range(first, first + count)`."""
    if count == 1:
        return case(first)
    half = count // 2
    return branches.choose(
        index < first + half,
        lambda: dispatch(index, half, case, first),
        lambda: dispatch(index, count - half, case, first + half),
    )


class Choice(Composite, OwnLayout, StagedTruth):
    """`options[index]`. Whatever is done with it is staged for each option."""

    def __init__(self, options: Sequence[Any], index: Tensor) -> None:
        self._options, self._index = tuple(options), index

    def _each(self, use: Callable[[Any], Any]) -> Any:
        return dispatch(self._index, len(self._options), lambda at: use(self._options[at]))

    def _layout(self) -> Layout:
        return ChoiceLayout(tuple(map(Same, self._options)))

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return _Options(self._options), (self._index,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Any:
        (index,) = parts
        is_known = isinstance(index, Tensor) and not isinstance(index._value, Value)
        return static.options[int(index)] if is_known else cls(static.options, index)

    def _truth(self) -> Any:
        return branches.truth(self._each(bool))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from headrace._src.pylang.callees import callee

        return self._each(lambda option: callee(option)(*args, **kwargs))

    def _bound_to(self, owner: Any) -> Choice:
        """As an attribute of a class, it binds the functions among its options."""
        bound = (
            x.__get__(owner, type(owner)) if hasattr(type(x), "__get__") else x
            for x in self._options
        )
        return Choice(list(bound), self._index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__name__":
            raise AttributeError(name)
        return self._each(lambda option: getattr(option, name))

    def __format__(self, spec: str) -> str:
        return format(self._each(lambda option: format(option, spec)))

    def __str__(self) -> str:
        return format(self._each(str))

    def _refuse(self, *args: Any) -> Any:
        raise StagingError(
            explained(
                "A tensor has picked this object, and Python needs to know which one it is.",
                "It can be called, compared, indexed and asked for attributes. Do anything else",
                "inside the branch that picks it.",
            )
        )

    __hash__ = __len__ = __iter__ = __enter__ = __exit__ = __lt__ = __gt__ = _refuse
    __le__ = __ge__ = __int__ = __float__ = __index__ = _refuse

    def __eq__(self, other: object) -> Any:
        return self._each(lambda option: option == other)

    def __ne__(self, other: object) -> Any:
        return self._each(lambda option: option != other)


@dataclass(frozen=True, eq=False)
class _Options:
    options: tuple[Any, ...]


@dataclass(frozen=True)
class ChoiceLayout(Layout):
    options: tuple[Same, ...]

    def types(self) -> list[TensorType]:
        return [INDEX]

    def _encode(self, value: Any) -> list[Tensor]:
        if not isinstance(value, Choice):
            return [shaping.dim_tensor(self.options.index(Same(value)))]
        places = [self.options.index(Same(option)) for option in value._options]
        if places == list(range(len(places))):
            return [value._index]
        return [shaping.row(convert(places, INDEX.dtype), value._index)]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return Choice([option.value for option in self.options], next(tensors))

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        theirs = other.options if isinstance(other, ChoiceLayout) else (other,)
        if not all(
            isinstance(option, Same) and carried_values.is_opaque(option.value) for option in theirs
        ):
            return None
        new = [option for option in theirs if option not in self.options]
        return ChoiceLayout((*self.options, *new))  # type: ignore[arg-type]

    def __str__(self) -> str:
        return str(self.options[0])
