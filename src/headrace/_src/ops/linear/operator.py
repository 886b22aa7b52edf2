"""`LinearOperator`: a batch of matrices that is known by what it does, not by its entries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.containers.module import Module
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.shapes import TensorShape, broadcast
from headrace._src.core.sites import public
from headrace._src.ops.creation import eye
from headrace._src.ops.linear import decompositions, products, solvers
from headrace._src.ops.linear.diagonals import diag_part
from headrace._src.ops.reductions import reduce_max, reduce_min, reduce_sum
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dims_of

Hint = bool | None  # What the user promises about an operator, if anything.


class LinearOperator(Module):
    """Acts as a batch of matrices of `shape`, using whatever structure they have.

    A subclass gives `_shape`, `_matmul`, and if its shape may be unknown `_shape_tensor`. It may
    give `_solve`, `_determinant`, `_log_abs_determinant`, `_to_dense`, `_diag_part`, `_trace` and
    `_eigvals`, which otherwise go by way of the dense matrix. The `is_*` hints are not checked.
    """

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(name=name or type(self).__name__)
        if is_positive_definite:
            if is_non_singular is False:
                raise ValueError("A positive definite operator is never singular.")
            is_non_singular = True
        if is_non_singular or is_self_adjoint:
            if is_square is False:
                raise ValueError("A non-singular or self-adjoint operator is always square.")
            is_square = True
        self._dtype = dtype and dtypes.as_dtype(dtype)
        self._is_non_singular, self._is_self_adjoint = is_non_singular, is_self_adjoint
        self._is_positive_definite, self._is_square = is_positive_definite, is_square
        self._parameters = parameters

    # What a subclass gives.

    def _shape(self) -> TensorShape:
        raise NotImplementedError(f"{type(self).__name__} must define `_shape`.")

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define `_shape_tensor`.")

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define `_matmul`.")

    def _to_dense(self) -> Tensor:
        *batch, _, columns = self._dims()
        return self.matmul(
            shaping.broadcast(eye(columns, dtype=self.dtype), [*batch, columns, columns])
        )

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.solve(self.to_dense(), oriented(rhs, adjoint_arg), adjoint)

    def _determinant(self) -> Tensor:
        return solvers.det(self.to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return solvers.slogdet(self.to_dense())[1]

    def _diag_part(self) -> Tensor:
        return diag_part(self.to_dense())

    def _trace(self) -> Tensor:
        return reduce_sum(self.diag_part(), -1)

    def _eigvals(self) -> Tensor:
        return decompositions.eigvalsh(self.to_dense())

    def _cholesky(self) -> LinearOperator:
        from headrace._src.ops.linear.operators import LinearOperatorLowerTriangular

        return LinearOperatorLowerTriangular(solvers.cholesky(self.to_dense()), True)

    # What it is.

    @property
    def dtype(self) -> DType:
        """The dtype of the matrices."""
        return self._dtype

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that it was made with."""
        return dict(self._parameters or {})

    @property
    def is_non_singular(self) -> Hint:
        """The hint that it has an inverse."""
        return self._is_non_singular

    @property
    def is_self_adjoint(self) -> Hint:
        """The hint that it equals its adjoint."""
        return self._is_self_adjoint

    @property
    def is_positive_definite(self) -> Hint:
        """The hint that its quadratic form has a positive real part."""
        return self._is_positive_definite

    @property
    def is_square(self) -> Hint:
        """Whether it is square, by its shape or else by the hint."""
        sides = self.range_dimension, self.domain_dimension
        return self._is_square if None in sides else sides[0] == sides[1]

    @property
    def shape(self) -> TensorShape:
        """`[*batch_shape, range_dimension, domain_dimension]`."""
        return TensorShape(self._shape())

    @property
    def batch_shape(self) -> TensorShape:
        """The dimensions before those of the matrices."""
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        """The length of `shape`."""
        return self.shape.rank

    @property
    def range_dimension(self) -> int | None:
        """The number of rows."""
        return self.shape[-2]

    @property
    def domain_dimension(self) -> int | None:
        """The number of columns."""
        return self.shape[-1]

    def _dims(self) -> list[Dim]:
        shape = self.shape
        return shaping.to_dims(shape if shape.is_fully_defined() else self._shape_tensor())

    def shape_tensor(self, name: str | None = None) -> Tensor:
        """`shape`, as an int32 vector."""
        return shaping.dims_tensor(self._dims(), dtypes.int32)

    def batch_shape_tensor(self, name: str | None = None) -> Tensor:
        """`batch_shape`, as an int32 vector."""
        return self.shape_tensor()[:-2]

    def tensor_rank_tensor(self, name: str | None = None) -> Tensor:
        """`tensor_rank`, as an int32 scalar."""
        return convert(len(self._dims()))

    def range_dimension_tensor(self, name: str | None = None) -> Tensor:
        """`range_dimension`, as an int32 scalar."""
        return self.shape_tensor()[-2]

    def domain_dimension_tensor(self, name: str | None = None) -> Tensor:
        """`domain_dimension`, as an int32 scalar."""
        return self.shape_tensor()[-1]

    def _hints(self) -> tuple[Hint, Hint, Hint, Hint]:
        return self.is_non_singular, self.is_self_adjoint, self.is_positive_definite, self.is_square

    def _require_square(self, what: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"An operator that is not square has no {what}.")

    def _operand(self, value: TensorLike, side: int, adjoint_arg: bool) -> Tensor:
        x = convert(value, hint=self.dtype)
        if x.dtype is not self.dtype:
            raise DTypeError(f"The operator is {self.dtype.name}, and its argument {x.dtype.name}.")
        rows = dims_of(products.require_matrices(x, self.name))[-1 if adjoint_arg else -2]
        wanted = self._dims()[side]
        check_shape(rows == wanted, "The operator needs {} rows, and got {}.", wanted, rows)
        return x

    # What it does.

    @public
    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """The product with matrices, or with an operator, which gives an operator."""
        if isinstance(x, LinearOperator):
            return _Product(self.H if adjoint else self, x.H if adjoint_arg else x)
        x = self._operand(x, -2 if adjoint else -1, adjoint_arg)
        return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    @public
    def matvec(self, x: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
        """The product with vectors."""
        return self.matmul(convert(x, hint=self.dtype)[..., None], adjoint)[..., 0]

    @public
    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """The `x` with `self @ x = rhs`, for matrices or an operator."""
        self._require_square("exact solution")
        if self.is_non_singular is False:
            raise NotImplementedError("A singular operator has no exact solution.")
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        rhs = self._operand(rhs, -1, adjoint_arg)
        return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    @public
    def solvevec(self, rhs: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
        """`solve` for vectors."""
        return self.solve(convert(rhs, hint=self.dtype)[..., None], adjoint)[..., 0]

    @public
    def determinant(self, name: str | None = None) -> Tensor:
        """The determinant of each matrix."""
        self._require_square("determinant")
        return self._determinant()

    @public
    def log_abs_determinant(self, name: str | None = None) -> Tensor:
        """The logarithm of the magnitude of `determinant`, without overflow."""
        self._require_square("determinant")
        return self._log_abs_determinant()

    @public
    def to_dense(self, name: str | None = None) -> Tensor:
        """The matrices themselves."""
        return self._to_dense()

    @public
    def diag_part(self, name: str | None = None) -> Tensor:
        """The diagonal of each matrix."""
        return self._diag_part()

    @public
    def trace(self, name: str | None = None) -> Tensor:
        """The sum of each diagonal."""
        return self._trace()

    @public
    def add_to_tensor(self, x: TensorLike, name: str | None = None) -> Tensor:
        """`to_dense() + x`."""
        return self.to_dense() + x

    @public
    def eigvals(self, name: str | None = None) -> Tensor:
        """The eigenvalues of a self-adjoint operator, in no set order."""
        if not self.is_self_adjoint:
            raise NotImplementedError("`eigvals` needs the hint `is_self_adjoint=True`.")
        return self._eigvals()

    @public
    def cond(self, name: str | None = None) -> Tensor:
        """The largest singular value over the least."""
        values = decompositions.svd(self.to_dense(), compute_uv=False)
        return reduce_max(values, -1) / reduce_min(values, -1)

    @public
    def __getitem__(self, key: Any) -> LinearOperator:
        """The operator of a part of the batch. It holds those matrices in full."""
        from headrace._src.ops.linear.operators import LinearOperatorFullMatrix

        parts = key if isinstance(key, tuple) else (key,)
        rest = () if any(part is Ellipsis for part in parts) else (...,)
        whole = slice(None)
        return LinearOperatorFullMatrix(
            self.to_dense()[*parts, *rest, whole, whole], *self._hints()
        )

    __iter__ = None  # Or Python would iterate through `__getitem__`.

    def adjoint(self, name: str | None = None) -> LinearOperator:
        """The operator of the conjugate transposes."""
        return self if self.is_self_adjoint else _Adjoint(self)

    @property
    def H(self) -> LinearOperator:
        """The same as `adjoint()`."""
        return self.adjoint()

    def inverse(self, name: str | None = None) -> LinearOperator:
        """The operator of the inverses."""
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError("An operator that is singular, or not square, has no inverse.")
        return _Inverse(self)

    @public
    def cholesky(self, name: str | None = None) -> LinearOperator:
        """The lower triangular operator `l` with `l @ l.H = self`."""
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("`cholesky` needs `is_self_adjoint` and `is_positive_definite`.")
        return self._cholesky()

    @public
    def assert_non_singular(self, name: str | None = None) -> None:
        """Raises if a matrix is singular, to within rounding."""
        conditions, side = self.cond(), self._dims()[-1]
        size = shaping.dim_tensor(shaping.at_least(side, 100), conditions.dtype)
        check(
            conditions * size < 1 / np.finfo(conditions.dtype.numpy).eps,
            "The operator is singular.",
        )

    @public
    def assert_self_adjoint(self, name: str | None = None) -> None:
        """Raises unless each matrix equals its adjoint."""
        dense = self.to_dense()
        check(dense == products.adjoint(dense), "The operator is not self-adjoint.")

    @public
    def assert_positive_definite(self, name: str | None = None) -> None:
        """Raises unless the self-adjoint part of each matrix is positive definite."""
        dense = self.to_dense()
        pivots = abs(diag_part(solvers.cholesky(dense + products.adjoint(dense))))
        check((pivots > 0) & (pivots < math.inf), "The operator is not positive definite.")


def oriented(x: Tensor, adjoint: bool) -> Tensor:
    return products.adjoint(x) if adjoint else x


def common_batch(parts: Sequence[Sequence[Dim]]) -> list[Dim]:
    """The dimensions that these broadcast to."""
    empty = shaping.zeros([0], dtypes.bool_)
    for dims in parts:
        empty = empty & shaping.zeros([*dims, 0], dtypes.bool_)
    return dims_of(empty)[:-1]


def static_batch(operators: Sequence[LinearOperator]) -> list[int | None]:
    return list(broadcast(*(tuple(one.batch_shape) for one in operators)))


class _Adjoint(LinearOperator):
    def __init__(self, operator: LinearOperator) -> None:
        super().__init__(operator.dtype, None, *operator._hints(), name="LinearOperatorAdjoint")
        self.operator = operator

    def _shape(self) -> TensorShape:
        *batch, rows, columns = self.operator.shape
        return TensorShape([*batch, columns, rows])

    def _shape_tensor(self) -> Tensor:
        *batch, rows, columns = self.operator._dims()
        return shaping.dims_tensor([*batch, columns, rows], dtypes.int32)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(x, not adjoint, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(rhs, not adjoint, adjoint_arg)

    def _log_abs_determinant(self) -> Tensor:
        return self.operator.log_abs_determinant()


class _Inverse(LinearOperator):
    def __init__(self, operator: LinearOperator) -> None:
        super().__init__(
            operator.dtype, None, True, *operator._hints()[1:], "LinearOperatorInversion"
        )
        self.operator = operator

    def _shape(self) -> TensorShape:
        return self.operator.shape

    def _shape_tensor(self) -> Tensor:
        return self.operator.shape_tensor()

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(x, adjoint, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(rhs, adjoint, adjoint_arg)

    def _determinant(self) -> Tensor:
        return 1 / self.operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        return -self.operator.log_abs_determinant()


class _Product(LinearOperator):
    def __init__(self, left: LinearOperator, right: LinearOperator) -> None:
        inner = left.domain_dimension, right.range_dimension
        if None not in inner and inner[0] != inner[1]:
            raise ShapeError(f"Cannot multiply operators of shapes {left.shape} and {right.shape}.")
        is_non_singular = (left.is_non_singular and right.is_non_singular) or None
        super().__init__(left.dtype, None, is_non_singular, name="LinearOperatorComposition")
        self.operators = [left, right]

    def _shape(self) -> TensorShape:
        left, right = self.operators
        return TensorShape([*static_batch(self.operators), left.shape[-2], right.shape[-1]])

    def _shape_tensor(self) -> Tensor:
        left, right = (one._dims() for one in self.operators)
        dims = [*common_batch([left[:-2], right[:-2]]), left[-2], right[-1]]
        return shaping.dims_tensor(dims, dtypes.int32)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        first, second = self.operators if adjoint else self.operators[::-1]
        return second.matmul(first.matmul(x, adjoint, adjoint_arg), adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        if not all(one.is_square for one in self.operators):
            return super()._solve(rhs, adjoint, adjoint_arg)
        first, second = self.operators[::-1] if adjoint else self.operators
        return second.solve(first.solve(rhs, adjoint, adjoint_arg), adjoint)
