"""Python's operators on ragged tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.ragged import rows
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.tensor import RaggedTensor

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")


def _unary(apply: Callable[..., Any]) -> Callable[..., Any]:
    return public(lambda x: map_flat(apply, x))


def _binary(apply: Callable[..., Any], swapped: bool = False) -> Callable[..., Any]:
    return public(lambda x, y: elementwise(apply, (y, x) if swapped else (x, y)))


def _comparison(apply: Callable[..., Any], if_unlike: bool) -> Callable[..., Any]:
    """Answers for operands whose shapes do not fit, as TensorFlow does."""

    def compare(x: RaggedTensor, y: Any) -> Any:
        try:
            return if_unlike if y is None else elementwise(apply, (x, y))
        except InvalidArgumentError:
            return if_unlike

    return public(compare)


def _named(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")


_METHODS = {
    **{name: _unary(_named(name)) for name in ("neg", "pos", "abs", "invert")},
    **{name: _binary(_named(name)) for name in (*_ARITHMETIC, "lt", "le", "gt", "ge")},
    **{f"r{name}": _binary(_named(name), swapped=True) for name in _ARITHMETIC},
    "eq": _comparison(operator.eq, False),
    "ne": _comparison(operator.ne, True),
    "getitem": public(rows.get_item),
    "hash": None,
}
for _name, _method in _METHODS.items():
    setattr(RaggedTensor, f"__{_name}__", _method)
