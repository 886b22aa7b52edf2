"""Finds attention and its gradient among a launch's plain ops, as those are translated.

Shapes and small constants are exact by then. A product with a softmax's weights is replaced by
`attend`, and the gradient's products by its pull-back. XLA drops the ops that this leaves unused.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from headrace._src.backends.xla import rules
from headrace._src.backends.xla.attention import Weighting, attend
from headrace._src.core import dtypes
from headrace._src.ir import interpreter
from headrace._src.ir.nodes import Op, Value
from headrace._src.passes.editing import maker, number_in, users_in
from headrace._src.prims.arithmetic import Add, And, Divide, Multiply, Select, Subtract
from headrace._src.prims.conversion import Cast
from headrace._src.prims.layout import AsShape, Broadcast, Dimension, Reshape, Transpose
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.reductions import Reduce, SumTo
from headrace._src.prims.transcendental import Exp

# For each type that jax's op computes in full, the score from which a key counts as hidden.
_HIDES = {dtypes.float32: -1e9, dtypes.bfloat16: -1e4, dtypes.float16: -1e4}
_VIEWS = (AsShape, Broadcast, Reshape, SumTo)
_BEFORE_PRODUCTS = (*_VIEWS, Cast, Transpose, Multiply, Divide, Subtract, Select, Reduce)
_MOST_BIASES, _DEEPEST_MASK = 3, 24


class _Matrix(NamedTuple):
    """A value, with its last two axes swapped if it `is_flipped`."""

    value: Value
    is_flipped: bool = False

    def flipped(self, flips: bool = True) -> _Matrix:
        return _Matrix(self.value, self.is_flipped != flips)


class _Scaled(NamedTuple):
    """`where(mask == shows, scale * source + biases, fill)`. Each bias comes with its factor."""

    source: _Matrix
    scale: float = 1.0
    biases: tuple[tuple[_Matrix, float], ...] = ()
    mask: _Matrix | None = None
    shows: bool = True
    fill: float = 0.0
    narrowest: dtypes.DType = dtypes.float32  # Of the types that all this is rounded to.


class _Found(NamedTuple):
    scores: _Scaled
    operands: tuple[_Matrix, _Matrix, _Matrix]  # The queries, keys and values.
    shape: tuple[int, ...]  # Of the result.
    pull_back: Callable[[Any], Any]


def _largest(dtype: dtypes.DType) -> float:
    return float(jnp.finfo(dtype.numpy).max)


class AttentionFinder:
    """Serves one region. `get` gives a translated value, or None if the launch lacks it."""

    def __init__(self, get: Callable[[Value], Any], platform: str) -> None:
        self._get, self._platform = get, platform
        self._users = functools.cache(users_in)
        self._found: dict[Value, _Found] = {}  # By their weights.
        self._gradients: dict[tuple[Value, _Matrix], Any] = {}

    def product(self, op: Op) -> Any:
        """The result of a matrix product that ends attention or its gradient, or else None."""
        result = op.results[0]
        if result.type.dtype not in _HIDES or len(result.shape) < 3:
            return None
        left, right = self._factors(op)
        if (found := self._ending(left, right, result)) is not None:
            return found
        found = self._ending(right.flipped(), left.flipped(), result)
        return None if found is None else found.swapaxes(-1, -2)

    def _ending(self, left: _Matrix, right: _Matrix, result: Value) -> Any:
        weights = self._viewed(left, casts=True)
        if weights.is_flipped and weights.value in self._found:
            return self._gradient(weights.value, right, result, 2)
        if not weights.is_flipped and (scores := self._softmax_input(weights.value)):
            return self._forward(weights.value, scores, right)
        pulls = self._scaled(_Scaled(left))
        through = self._softmax_gradient_input(pulls.source.value)
        if through is None:
            return None
        upstream, values = self._product_of(self._viewed(_Matrix(through[1]), casts=True))
        found, is_flipped = self._found[through[0]], pulls.source.is_flipped
        mask = pulls.mask and pulls.mask.flipped(is_flipped)
        if (
            upstream is None
            or (values.flipped(), right) != (found.operands[2], found.operands[not is_flipped])
            or (mask, pulls.shows, pulls.fill) != (found.scores.mask, found.scores.shows, 0)
        ):
            return None
        gradient = self._gradient(through[0], upstream, result, is_flipped)
        return None if gradient is None else gradient * (pulls.scale / found.scores.scale)

    def _forward(self, weights: Value, given: Value, values: _Matrix) -> Any:
        scores = self._scores(_Scaled(_Matrix(given)))
        if scores is None or weights in self._found or not self._only_feeds_products(weights):
            return None
        queries, keys = self._product_of(scores.source)
        operands, shape = (queries, keys.flipped(), values), self._get(weights).shape
        query, key, value = arrays = list(map(self._array, operands))
        if (
            len({x.dtype for x in arrays}) > 1
            or (query.shape[-2], key.shape[-2]) != shape[-2:]
            or key.shape[-2:] != value.shape[-2:]
            or not all(x.size for x in arrays)
            or not 0 < scores.scale < math.inf
            or len(shape) < 3
            or np.broadcast_shapes(shape[:-2], value.shape[:-2]) != shape[:-2]
            or (scores.mask and not scores.fill <= _HIDES[values.value.type.dtype])
        ):
            return None
        query, key, value = (jnp.broadcast_to(x, (*shape[:-2], *x.shape[-2:])) for x in arrays)
        how = self._weighting(scores, shape[-2:])
        result, pull_back = attend(self._platform, query, key, value, how)
        self._found[weights] = _Found(scores, operands, result.shape, pull_back)
        return result

    def _gradient(self, weights: Value, upstream: _Matrix, result: Value, place: int) -> Any:
        found, array = self._found[weights], self._array(upstream)
        dtype = found.operands[0].value.type.dtype
        is_alike = upstream.value.type.dtype is dtype is result.type.dtype
        if not is_alike or array.shape != found.shape:
            return None
        key = weights, upstream
        if key not in self._gradients:
            self._gradients[key] = found.pull_back(array)
        return self._gradients[key][place]

    def _only_feeds_products(self, weights: Value) -> bool:
        """Otherwise the weights are needed anyway, and would be computed twice."""
        users, pending, seen = self._users(weights.region), [weights], set[Op]()
        while pending:
            for user in users[pending.pop()]:
                if user is None or user.primitive not in (Matmul, Dimension, *_BEFORE_PRODUCTS):
                    return False
                if user.primitive in _BEFORE_PRODUCTS and user not in seen:
                    seen.add(user)
                    pending += user.results
        return True

    def _maker(self, value: Value, *primitives: Any) -> Op | None:
        op = maker(value, *primitives)
        return op if op and all(self._get(x) is not None for x in op.operands) else None

    def _array(self, matrix: _Matrix) -> Any:
        array = jnp.atleast_2d(self._get(matrix.value))
        return array.swapaxes(-1, -2) if matrix.is_flipped else array

    def _number(self, value: Value) -> float | None:
        array = self._get(value)
        return float(array.item()) if type(array) is np.ndarray and array.size == 1 else None

    def _viewed(self, matrix: _Matrix, casts: bool = False) -> _Matrix:
        """The same numbers, from before the ops that change nothing or only flip them."""
        while op := self._maker(matrix.value, *_VIEWS, Transpose, Cast):
            x, rank = op.operands[0], len(matrix.value.shape)
            if op.primitive is Transpose:
                if op.attrs["axes"] != (*range(rank - 2), rank - 1, rank - 2):
                    break
            elif self._get(x).shape != self._get(matrix.value).shape:
                break
            elif op.primitive is Cast and not (casts and x.type.dtype in _HIDES):
                break
            matrix = _Matrix(x, matrix.is_flipped != (op.primitive is Transpose))
        return matrix

    def _factors(self, op: Op) -> tuple[_Matrix, _Matrix]:
        a, b = op.operands
        left, right = _Matrix(a, op.attrs["transpose_a"]), _Matrix(b, op.attrs["transpose_b"])
        return self._viewed(left), self._viewed(right)

    def _product_of(self, matrix: _Matrix) -> tuple[Any, Any]:
        op = self._maker(matrix.value, Matmul)
        if op is None:
            return None, None
        left, right = self._factors(op)
        return (right.flipped(), left.flipped()) if matrix.is_flipped else (left, right)

    def _scaled(self, outer: _Scaled) -> _Scaled:
        """Takes in the casts, the factors and the mask that its source was made with."""
        source = self._viewed(outer.source)
        narrowest = min(outer.narrowest, source.value.type.dtype, key=_largest)
        outer = outer._replace(source=source, narrowest=narrowest)
        cast = self._maker(source.value, Cast)
        if cast and cast.operands[0].type.dtype in _HIDES:
            return self._scaled(outer._replace(source=source._replace(value=cast.operands[0])))
        op = self._maker(source.value, Multiply, Divide, Select)
        for place, x in enumerate(op.operands[-2:] if op else ()):
            assert op is not None
            number = self._number(op.operands[-1 - place])
            if number is None or self._get(x).shape != self._get(source.value).shape:
                continue
            inner = outer._replace(source=source._replace(value=x))
            if op.primitive is Multiply:
                return self._scaled(inner._replace(scale=outer.scale * number))
            if op.primitive is Divide and not place and number:
                return self._scaled(inner._replace(scale=outer.scale / number))
            if op.primitive is Select and outer.mask is None and not outer.biases:
                mask, fill = source._replace(value=op.operands[0]), outer.scale * number
                fill = fill * math.inf if abs(fill) > _largest(narrowest) else fill
                return self._scaled(inner._replace(mask=mask, shows=not place, fill=fill))
        return outer

    def _scores(self, outer: _Scaled) -> _Scaled | None:
        """Takes in the biases too, as far back as a product."""
        outer = self._scaled(outer)
        source = outer.source
        if self._maker(source.value, Matmul):
            return outer
        op = self._maker(source.value, Add)
        if op is None or len(outer.biases) == _MOST_BIASES:
            return None
        # A huge bias can sink a score to the mask's fill, and a half type rounds the score away.
        if outer.mask or outer.narrowest.is_half:
            return None
        for x, bias in (op.operands, op.operands[::-1]):
            biases = (*outer.biases, (source._replace(value=bias), outer.scale))
            inner = outer._replace(source=source._replace(value=x), biases=biases)
            if found := self._scores(inner):
                return found
        return None

    def _row_reduction_input(self, value: Value, kind: str) -> Value | None:
        """`x`, if the value is `reduce(x, -1, keepdims=True)`."""
        view = self._maker(value, Reshape)
        op = view and self._maker(view.operands[0], Reduce)
        if op is None or op.attrs["kind"] != kind:
            return None
        rows = self._get(op.operands[0]).shape[:-1]
        is_by_row = op.attrs["axes"] == (len(rows),) and self._get(value).shape == (*rows, 1)
        return op.operands[0] if is_by_row else None

    def _softmax_input(self, weights: Value) -> Value | None:
        product = self._maker(weights, Multiply)
        powers = product and self._maker(product.operands[0], Exp)
        inverse = product and self._maker(product.operands[1], Divide)
        shifted = powers and self._maker(powers.operands[0], Subtract)
        if not (powers and inverse and shifted) or number_in(inverse.operands[0]) != 1:
            return None
        scores, largest = shifted.operands
        is_summed = self._row_reduction_input(inverse.operands[1], "sum") is powers.results[0]
        return scores if is_summed and self._row_reduction_input(largest, "max") is scores else None

    def _softmax_gradient_input(self, value: Value) -> tuple[Value, Value] | None:
        """Found weights `w`, and `u`, if the value is `(u - sum(u * w)) * w`."""
        product = self._maker(value, Multiply)
        centred = product and self._maker(product.operands[0], Subtract)
        if not (product and centred) or product.operands[1] not in self._found:
            return None
        weights, (upstream, total) = product.operands[1], centred.operands
        terms = self._row_reduction_input(total, "sum")
        weighted = terms and self._maker(terms, Multiply)
        return (
            (weights, upstream) if weighted and weighted.operands == [upstream, weights] else None
        )

    def _weighting(self, scores: _Scaled, lengths: tuple[int, ...]) -> Weighting:
        biases = [self._array(bias).astype(np.float32) * factor for bias, factor in scores.biases]
        masks, is_causal = [], False
        for part in self._conjuncts(scores.mask, scores.shows) if scores.mask else ():
            mask, known = self._array(part) == scores.shows, self._known(part.value, lengths)
            if known is not None:
                known = np.atleast_2d(known == scores.shows)
                known = known.swapaxes(-1, -2) if part.is_flipped else known
            if (
                known is not None
                and (known == np.tri(lengths[0], lengths[1], dtype=np.bool_)).all()
            ):
                is_causal = True
            elif known is None or not known.all():
                masks.append(mask)
        return Weighting(scores.scale, biases, masks, is_causal, scores.fill)

    def _conjuncts(self, mask: _Matrix, shows: bool) -> list[_Matrix]:
        """A mask's smallest parts, since cuDNN would read all of one that is broadcast."""
        op = self._maker(mask.value, Broadcast, *[And] * shows)
        if op is None:
            return [mask]
        parts = op.operands if op.primitive is And else op.operands[:1]
        return [each for x in parts for each in self._conjuncts(mask._replace(value=x), shows)]

    def _known(self, mask: Value, lengths: tuple[int, ...]) -> Any:
        """Its array, if it follows from constants that are no larger than one head's scores."""

        @functools.cache
        def computed(value: Value, depth: int) -> Any:
            array, op = self._get(value), value.op
            if array is None or array.size > math.prod(lengths) or depth > _DEEPEST_MASK:
                return None
            if type(array) is np.ndarray:
                return array
            if op is None or op.primitive.multiple_results or not rules.has_rule(op.primitive):
                return None
            operands = [computed(x, depth + 1) for x in op.operands]
            if any(x is None for x in operands):
                return None
            types = [value.type.with_shape(array.shape)]
            return interpreter.evaluate(op.primitive, operands, op.attrs, types)[0]

        return computed(mask, 0)
