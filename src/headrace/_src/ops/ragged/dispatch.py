"""What the dense ops do with ragged and sparse tensors.

A dense op finds out by failing to convert its argument, so dense calls pay nothing. The
`NotDenseError` then asks this module for another version of the op.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, trees
from headrace._src.ops.ragged import arrays, derived, reductions
from headrace._src.ops.ragged.elementwise import elementwise
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor import shaping
from headrace._src.tensor.conversion import cast, convert

Op = Callable[..., Any]
_OWN_OPS = ("headrace._src.ops.ragged", "headrace._src.ops.sparse", "headrace._src.ops.text")

_KEEPING_ZEROS = "abs cast erf identity negative sign sqrt square tanh"
_UNARY = f"""{_KEEPING_ZEROS} acos acosh angle asin asinh atan atanh ceil check_numerics conj cos
    cosh dropout elu erfc exp expm1 floor gelu imag invert is_finite is_inf is_nan leaky_relu lgamma
    log log1p log_sigmoid logical_not one_hot ones_like real reciprocal reciprocal_no_nan relu relu6
    rint round rsqrt saturate_cast selu sigmoid silu sin sinh softplus softsign stop_gradient tan
    zeros_like digamma erfcinv erfinv ndtri"""
_BINARY = """add atan2 bitwise_and bitwise_or bitwise_xor complex divide divide_no_nan equal
    floordiv floormod greater greater_equal left_shift less less_equal logical_and logical_or
    logical_xor maximum minimum multiply multiply_no_nan not_equal pow realdiv right_shift
    scalar_mul squared_difference subtract truediv truncatediv truncatemod xdivy xlog1py xlogy"""
# How many of an op's first parameters are broadcast together.
_ELEMENTWISE = {
    **dict.fromkeys(_UNARY.split(), 1),
    **dict.fromkeys(_BINARY.split(), 2),
    "clip_by_value": 3,
}


def _add_n(inputs: Any, name: str | None = None) -> Any:
    return elementwise(lambda first, *rest: sum(rest, first), list(inputs))


_RAGGED: dict[str, Op] = {
    **{name: getattr(arrays, name) for name in ("concat", "expand_dims", "gather", "rank")},
    **{name: getattr(arrays, name) for name in ("reverse", "size", "squeeze", "stack", "tile")},
    **{name: op for name, op in vars(reductions).items() if name.startswith("reduce_")},
    "add_n": _add_n,
    "boolean_mask": arrays.flattening_mask,
    "shape": arrays.RaggedShape,
    "softmax": reductions.softmax,
    "where": arrays.where,
}
_SEGMENT_KINDS = ("sum", "prod", "min", "max", "mean", "sqrt_n")
_DERIVED: dict[str, Op] = {
    **{f"unsorted_segment_{kind}": derived.unsorted_segments for kind in _SEGMENT_KINDS},
    "bincount": derived.bincount,
    "cumsum": derived.cumsum,
    "embedding_lookup": derived.embedding_lookup,
    "gather_nd": derived.gather_nd,
    "split": derived.split,
}


def _sparse_shape(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Any:
    return cast(input.dense_shape, dtypes.as_dtype(out_type or dtypes.int32))


def _sparse_size(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Any:
    dtype = dtypes.as_dtype(out_type or dtypes.int32)
    return shaping.dim_tensor(shaping.product(input._dims), dtype)


_SPARSE: dict[str, Op] = {
    "rank": lambda input, name=None: convert(len(input._dims)),
    "shape": _sparse_shape,
    "size": _sparse_size,
}


def _dense_name(op: Op, arguments: Any, kind: type) -> str:
    """The name of `op`, if it is a dense op and was itself given a value of this kind."""
    is_dense = not op.__module__.startswith(_OWN_OPS)
    leaves, _ = trees.flatten(arguments, composites=False)
    return op.__qualname__ if is_dense and any(_is_or_lists(x, kind) for x in leaves) else ""


def _is_or_lists(value: Any, kind: type) -> bool:
    if isinstance(value, StagedList):
        return getattr(value._layout().element, "kind", None) is kind
    return isinstance(value, kind)


def _broadcasting(op: Op, count: int, *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(op).bind(*args, **kwargs)
    rest = bound.args[count:]
    return elementwise(lambda *flat: op(*flat, *rest, **bound.kwargs), bound.args[:count])


def ragged_version(op: Op, arguments: Any) -> Op | None:
    name = _dense_name(op, arguments, RaggedTensor)
    if name in _ELEMENTWISE:
        return functools.partial(_broadcasting, op, _ELEMENTWISE[name])
    if name in _DERIVED:
        return functools.partial(_DERIVED[name], op)
    return _RAGGED.get(name)


def sparse_version(op: Op, arguments: Any) -> Op | None:
    name = _dense_name(op, arguments, SparseTensor)
    if name in _KEEPING_ZEROS.split():
        return functools.partial(layout.map_values, op)
    return _SPARSE.get(name)
