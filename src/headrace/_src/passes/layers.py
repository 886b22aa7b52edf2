"""Fuses a bias, a ReLU or a transposition into the large product or convolution before it."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Effect, Function, Op, Value
from headrace._src.passes.editing import Builder, is_row, maker, rewrite, users_in
from headrace._src.passes.recomputing import SMALLEST
from headrace._src.prims.arithmetic import Add
from headrace._src.prims.convolution import Convolution, is_depthwise
from headrace._src.prims.layers import ConvolutionLayer, DenseLayer
from headrace._src.prims.layout import Transpose
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.special import Relu

_FEWEST_COLUMNS = 16
_FARTHEST = 8  # Ops from the product to the last that is fused.


def dense_attrs(op: Op) -> dict[str, Any] | None:
    """Those of a `DenseLayer` that does the same, if the op is a product with static weights."""
    if op.primitive is DenseLayer:
        return op.attrs
    if op.primitive is not Matmul or op.attrs["transpose_a"] or not op.primitive.can_lower(op):
        return None
    weights, is_transposed = op.operands[1].type, op.attrs["transpose_b"]
    if (
        weights.dtype is not dtypes.float32
        or weights.rank != 2
        or not shapes.static_size(weights.shape)
    ):
        return None
    shape: Any = weights.dims[::-1] if is_transposed else weights.dims
    layout = "transposed" if is_transposed else "plain"
    return (
        {"shape": shape, "layout": layout, "rectifies": False}
        if shape[1] >= _FEWEST_COLUMNS
        else None
    )


def _takes_a_bias(op: Op) -> bool:
    if op.primitive not in (Matmul, Convolution) or typical_size(op.results[0].shape) < SMALLEST:
        return False
    if op.primitive is Matmul:
        return dense_attrs(op) is not None
    return not is_depthwise(op.operands[0].shape[-1], op.operands[1].shape)


def fuse_biases(function: Function) -> bool:
    """Changes the function, and returns whether it did."""
    products = [op for op in function.walk() if _takes_a_bias(op)]
    if not products:
        return False
    users, chains = users_in(function), dict[Op, list[Op]]()

    def follower(op: Op, primitive: Any) -> Op | None:
        (result,) = op.results
        user = users[result][0] if len(users[result]) == 1 else None
        if user is None or user.primitive is not primitive or user.results[0].type != result.type:
            return None
        start = result.region.ops.index(op)
        for between in result.region.ops[start + 1 : start + _FARTHEST]:
            if between is user:
                return user
            if between.effects & (Effect.WRITES | Effect.HOST):
                break
        return None

    for product in products:
        add, columns = follower(product, Add), product.results[0].shape[-1:]
        if (
            add
            and None not in columns
            and any(is_row(v, columns) for v in add.operands if v.op is not product)
        ):
            relu = follower(add, Relu)
            chains[relu or add] = [product, add, *([relu] if relu else [])]
    dropped = {op for chain in chains.values() for op in chain[:-1]}

    def replace(_: Builder, op: Op) -> list[Value] | None:
        if op not in chains:
            return op.results if op in dropped else None
        product, add, *relu = chains[op]
        (bias,) = (value for value in add.operands if value.op is not product)
        attrs = (dense_attrs(product) or product.attrs) | {"rectifies": bool(relu)}
        layer = DenseLayer if product.primitive is Matmul else ConvolutionLayer
        return [Builder(op.results[0].region, product)(layer, *product.operands, bias, **attrs)]

    return bool(chains) and rewrite(function, replace)


def _is_flipped_product(op: Op) -> bool:
    product = op.primitive is Transpose and maker(op.operands[0], Matmul)
    if not product or typical_size(op.results[0].shape) < SMALLEST:
        return False
    rank = len(op.attrs["axes"])
    return bool(op.attrs["axes"] == (*range(rank - 2), rank - 1, rank - 2))


def fuse_transposes(function: Function) -> bool:
    """The transpose of a product is the product of the transposes, the other way round."""
    flips = [op for op in function.walk() if _is_flipped_product(op)]
    users = users_in(function) if flips else {}
    flips = [op for op in flips if users[op.operands[0]] == [op]]
    for flip in flips:
        product = flip.operands[0].op
        assert product is not None
        first, second = product.attrs["transpose_a"], product.attrs["transpose_b"]
        product.operands.reverse()
        product.attrs = {"transpose_a": not second, "transpose_b": not first}
        product.results[0].type = flip.results[0].type
    return bool(flips) and rewrite(function, lambda _, op: op.operands if op in flips else None)
