"""Ops that TensorFlow 2 dropped, or whose meaning it changed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.control import branches, loops
from headrace._src.core import dtypes, names
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import callbacks, creation, indexing, reordering
from headrace._src.ops.context import get_logger
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.ops.text import tokens
from headrace._src.raw_ops.calling import raw_op
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.tensor.shaping import dims_of, rank_of


def enable_v2_behavior() -> None:
    """Does nothing, as Headrace has no other behaviour."""


def enable_eager_execution(config: Any = None, device_policy: Any = None) -> None:
    """Does nothing, as ops always run eagerly outside a `tf.function`."""


class name_scope(names.name_scope):
    """As `tf.name_scope`, with `default_name` in place of a `name` that is None."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        super().__init__((default_name or "") if name is None else name)


@public
def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """As `tf.where`, but nothing broadcasts, and a vector of conditions picks whole rows."""
    if x is None or y is None:
        return indexing.where(condition, x, y)
    mask, (x, y) = convert(condition, dtypes.bool_), convert_alike(x, y)
    if rank_of(x) != rank_of(y) or rank_of(mask) not in (0, min(1, rank_of(x)), rank_of(x)):
        raise ShapeError(f"Cannot pick by shape {mask.shape} from {x.shape} and {y.shape}.")
    for other in (mask, y):
        for mine, theirs in zip(dims_of(other), dims_of(x), strict=False):
            check_shape(
                mine == theirs, "Dimensions must be equal, and are {} and {}.", mine, theirs
            )
    padded = [*dims_of(mask), *[1] * (rank_of(x) - rank_of(mask))]
    return indexing.where(shaping.reshape(mask, padded), x, y)


def _alone(result: Any) -> Any:
    return result[0] if type(result) in (list, tuple) and len(result) == 1 else result


@public
def cond(
    pred: TensorLike,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """As `tf.cond`. Unless `strict`, a list of one result becomes that result."""
    result = branches.cond(pred, true_fn or fn1, false_fn or fn2)
    return result if strict else _alone(result)


@public
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    """As `tf.while_loop`. Unless `return_same_structure`, a lone variable is returned bare."""
    options = shape_invariants, parallel_iterations, back_prop, swap_memory, maximum_iterations
    result = loops.while_loop(cond, body, loop_vars, *options)
    return result if return_same_structure else _alone(result)


@public
def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's division: of integers it is rounded down."""
    x, y = convert_alike(x, y)
    return x // y if x.dtype.is_integer else x / y


def _cast_to(dtype: DType) -> Callable[..., Tensor]:
    def to_dtype(x: TensorLike, name: str | None = None) -> Tensor:
        return creation.cast(x, dtype)

    to_dtype.__doc__ = f"Returns `x` as {dtype.name}."
    return public(to_dtype)


to_float, to_double, to_bfloat16 = map(_cast_to, (dtypes.float32, dtypes.float64, dtypes.bfloat16))
to_int32, to_int64 = map(_cast_to, (dtypes.int32, dtypes.int64))
to_complex64, to_complex128 = map(_cast_to, (dtypes.complex64, dtypes.complex128))


@public
def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """`tf.gather`, where all axes of `indices` but the last are batch axes."""
    return indexing.gather(params, indices, batch_dims=rank_of(convert(indices)) - 1)


@public
def py_func(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """`tf.numpy_function`."""
    return callbacks.numpy_function(func, inp, Tout, stateful)


@public
def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: Any = None,
    use_locking: Any = None,
    name: Any = None,
) -> Any:
    """`ref.assign(value)`."""
    return ref.assign(value)


def _in_place(method: str) -> Callable[..., Any]:
    def update(ref: Any, value: TensorLike, use_locking: Any = None, name: Any = None) -> Any:
        return getattr(ref, method)(value)

    update.__doc__ = f"`ref.{method}(value)`."
    return public(update)


def _scattering(method: str) -> Callable[..., Any]:
    def scatter(
        ref: Any,
        indices: TensorLike,
        updates: TensorLike,
        use_locking: Any = None,
        name: Any = None,
    ) -> Any:
        if "_nd_" in method:
            return getattr(ref, method)(indices, updates)
        return getattr(ref, method)(IndexedSlices(convert(updates, ref.dtype), convert(indices)))

    scatter.__doc__ = f"Calls the Variable's `{method}`."
    return public(scatter)


assign_add, assign_sub = map(_in_place, ("assign_add", "assign_sub"))
scatter_update, scatter_add, scatter_sub, scatter_mul, scatter_div, scatter_min, scatter_max = (
    _scattering(f"scatter_{how}") for how in ("update", "add", "sub", "mul", "div", "min", "max")
)
scatter_nd_update, scatter_nd_add, scatter_nd_sub = (
    _scattering(f"scatter_nd_{how}") for how in ("update", "add", "sub")
)


@public
def split_strings(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> Any:
    """As `tf.strings.split`. A scalar is a vector of one, and the result is sparse by default."""
    texts = convert(source if input is None else input)
    pieces = tokens.split(texts if rank_of(texts) else shaping.expand(texts, 0), sep, maxsplit)
    return pieces.to_sparse() if _is_sparse(result_type) else pieces


def _is_sparse(result_type: str) -> bool:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError('`result_type` must be "SparseTensor" or "RaggedTensor".')
    return result_type == "SparseTensor"


@public
def string_split(
    source: TensorLike,
    sep: TensorLike = None,
    skip_empty: bool = True,
    delimiter: TensorLike = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Splits a vector of strings at each of the bytes of `sep`, or by default at spaces."""
    between = next(x for x in (sep, delimiter, " ") if x is not None)
    parts = raw_op("StringSplit")(input=source, delimiter=between, skip_empty=skip_empty)
    pieces = SparseTensor(*parts)
    return pieces if _is_sparse(result_type) else RaggedTensor.from_sparse(pieces)


@public
def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """`tf.sparse.to_dense` of a sparse tensor's parts. One value may serve all the cells."""
    return raw_op("SparseToDense")(
        sparse_indices=sparse_indices,
        output_shape=output_shape,
        sparse_values=sparse_values,
        default_value=default_value,
        validate_indices=validate_indices,
    )


@public
def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The elements of `x` that are not in `y`, and their places."""
    return raw_op("ListDiff")(x=x, y=y, out_idx=index_dtype)


@public
def space_to_batch(
    input: TensorLike,
    paddings: Any,
    block_size: Any = None,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    """As today's op, for images and square blocks."""
    side = block_shape if block_size is None else block_size
    return reordering.space_to_batch(input, [side, side], paddings)


def set_verbosity(v: int | str) -> None:
    """Sets the level of `tf.get_logger()`."""
    get_logger().setLevel(v)
