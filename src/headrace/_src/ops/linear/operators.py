"""Linear operators with a structure. One that holds a Variable reads it at each use."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.shapes import TensorShape
from headrace._src.ops.elementwise import conjugate, sqrt
from headrace._src.ops.linear import products, solvers
from headrace._src.ops.linear.diagonals import band_part, diag, diag_part
from headrace._src.ops.linear.operator import (
    Hint,
    LinearOperator,
    common_batch,
    oriented,
    static_batch,
)
from headrace._src.ops.reductions import reduce_prod, reduce_sum
from headrace._src.ops.transcendental import log
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of
from headrace._src.tensor.variable import Variable

_HINTS = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")


def _held(value: TensorLike, rank: int) -> Any:
    x = value if isinstance(value, Variable) else convert(value)
    if x.shape.rank is None or x.shape.rank < rank:
        raise ShapeError(f"This operator needs a rank of {rank} or more, and got shape {x.shape}.")
    return x


class _Structured(LinearOperator):
    """It gives its own `_dims`, and records its arguments."""

    def _start(self, dtype: Any, hints: Sequence[Hint], name: str | None, /, **given: Any) -> None:
        parameters = given | dict(zip(_HINTS, hints, strict=True)) | {"name": name}
        super().__init__(dtype, None, hints[0], hints[1], hints[2], hints[3], name, parameters)

    def _shape_tensor(self) -> Tensor:
        return shaping.dims_tensor(self._dims(), dtypes.int32)


class LinearOperatorFullMatrix(_Structured):
    """Any batch of matrices."""

    def __init__(
        self,
        matrix: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        held = _held(matrix, 2)
        if held.dtype.kind not in "fc":
            raise DTypeError(f"An operator holds floats or complex numbers, not {held.dtype.name}.")
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        self._start(held.dtype, hints, name, matrix=matrix)
        self._matrix = held

    def _shape(self) -> TensorShape:
        return self._matrix.shape

    def _dims(self) -> list[Dim]:
        return dims_of(convert(self._matrix))

    def _to_dense(self) -> Tensor:
        return convert(self._matrix)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self._matrix, x, adjoint_a=adjoint, adjoint_b=adjoint_arg)


class _Triangular(_Structured):
    """Its determinant follows from its diagonal."""

    def _determinant(self) -> Tensor:
        return reduce_prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return reduce_sum(log(abs(self._diag_part())), -1)

    def _eigvals(self) -> Tensor:
        return self._diag_part()


def _square(is_square: Hint) -> bool:
    if is_square is False:
        raise ValueError("This operator is always square.")
    return True


class LinearOperatorLowerTriangular(_Triangular):
    """The lower triangles of square matrices. What is above their diagonals is ignored."""

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        held = _held(tril, 2)
        hints = is_non_singular, is_self_adjoint, is_positive_definite, _square(is_square)
        self._start(held.dtype, hints, name, tril=tril)
        self._tril = held

    @property
    def tril(self) -> Any:
        """The matrices that it was made from."""
        return self._tril

    def _shape(self) -> TensorShape:
        return self._tril.shape

    def _dims(self) -> list[Dim]:
        return dims_of(convert(self._tril))

    def _to_dense(self) -> Tensor:
        return band_part(self._tril, -1, 0)

    def _diag_part(self) -> Tensor:
        return diag_part(self._tril)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self._to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.triangular_solve(self._tril, oriented(rhs, adjoint_arg), adjoint=adjoint)


class _Diagonal(_Triangular):
    def _column(self, adjoint: bool) -> Tensor:
        column = self._diag_part()[..., None]
        return conjugate(column) if adjoint else column

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._column(adjoint) * oriented(x, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return oriented(rhs, adjoint_arg) / self._column(adjoint)

    def _log_abs_determinant(self) -> Tensor:
        return cast(super()._log_abs_determinant(), self.dtype)

    def _to_dense(self) -> Tensor:
        return diag(self._diag_part())

    def _cholesky(self) -> LinearOperator:
        return LinearOperatorDiag(sqrt(self._diag_part()), True, True, True)


class LinearOperatorDiag(_Diagonal):
    """Diagonal matrices, from the last axis of `diag`."""

    def __init__(
        self,
        diag: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        held = _held(diag, 1)
        if not held.dtype.is_complex:
            if is_self_adjoint is False:
                raise ValueError("A real diagonal operator is always self-adjoint.")
            is_self_adjoint = True
        hints = is_non_singular, is_self_adjoint, is_positive_definite, _square(is_square)
        self._start(held.dtype, hints, name, diag=diag)
        self._diag = held

    @property
    def diag(self) -> Any:
        """The diagonals that it was made from."""
        return self._diag

    def _shape(self) -> TensorShape:
        return TensorShape([*self._diag.shape, self._diag.shape[-1]])

    def _dims(self) -> list[Dim]:
        dims = dims_of(self._diag_part())
        return [*dims, dims[-1]]

    def _diag_part(self) -> Tensor:
        return convert(self._diag)


class LinearOperatorIdentity(_Diagonal):
    """Identity matrices. Shapes are always checked, whatever `assert_proper_shapes` says."""

    def __init__(
        self,
        num_rows: TensorLike,
        batch_shape: TensorLike = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        if not all(hints):
            raise ValueError("An identity is non-singular, self-adjoint and positive definite.")
        given = {"num_rows": num_rows, "batch_shape": batch_shape, "dtype": dtype}
        self._start(dtype or dtypes.float32, hints, name, **given)
        batch = [] if batch_shape is None else shaping.to_dims(batch_shape)
        self._sizes = (*batch, *[shaping.to_dim(num_rows)] * 2)
        for dim in self._sizes:
            check_shape(dim >= 0, "A dimension cannot be negative, and is {}.", dim)

    def _shape(self) -> TensorShape:
        return TensorShape(shaping.split_dims(self._sizes)[0])

    def _dims(self) -> list[Dim]:
        return list(self._sizes)

    def _diag_part(self) -> Tensor:
        return shaping.broadcast(convert(1, self.dtype), self._sizes[:-1])


class _Joined(_Structured):
    """Made of other operators, whose sides `_join` combines into its own."""

    _join: Callable[[Sequence[Any]], Any]

    def _hold(self, operators: Sequence[LinearOperator], hints: Sequence[Hint], name: Any) -> None:
        parts = list(operators)
        if not parts:
            raise ValueError("There must be at least one operator.")
        if any(part.dtype is not parts[0].dtype for part in parts):
            raise DTypeError("The operators must all have one dtype.")
        shared = [all(column) for column in zip(*(part._hints() for part in parts), strict=True)]
        if any(is_ and hint is False for is_, hint in zip(shared[:3], hints, strict=False)):
            raise ValueError("A hint cannot be False when it is true of all the operators.")
        hints = [is_ or hint for is_, hint in zip(shared, hints, strict=True)]
        self._start(parts[0].dtype, hints, name, operators=operators)
        self._operators = parts

    @property
    def operators(self) -> list[LinearOperator]:
        """The operators that it was made from."""
        return self._operators

    def _shape(self) -> TensorShape:
        sides = [[part.shape[axis] for part in self._operators] for axis in (-2, -1)]
        joined = [None if None in side else type(self)._join(side) for side in sides]
        return TensorShape([*static_batch(self._operators), *joined])

    def _dims(self) -> list[Dim]:
        parts = [part._dims() for part in self._operators]
        sides = [type(self)._join([dims[axis] for dims in parts]) for axis in (-2, -1)]
        return [*common_batch([dims[:-2] for dims in parts]), *sides]

    def _cholesky(self) -> LinearOperator:
        return type(self)([part.cholesky() for part in self._operators])

    def _act(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        raise NotImplementedError

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._act("matmul", oriented(x, adjoint_arg), adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._act("solve", oriented(rhs, adjoint_arg), adjoint)

    def _repeats(self) -> list[Any]:
        """How often each part's eigenvalues count in the determinant."""
        return [1] * len(self._operators)

    def _determinant(self) -> Tensor:
        pairs = zip(self._operators, self._repeats(), strict=True)
        return functools.reduce(Tensor.__mul__, (part.determinant() ** n for part, n in pairs))

    def _log_abs_determinant(self) -> Tensor:
        pairs = zip(self._operators, self._repeats(), strict=True)
        return convert(sum(cast(part.log_abs_determinant(), self.dtype) * n for part, n in pairs))


class LinearOperatorBlockDiag(_Joined):
    """Operators along a diagonal. It also takes, and then gives, a list with a block for each."""

    _join = staticmethod(sum)

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        self._hold(
            operators, (is_non_singular, is_self_adjoint, is_positive_definite, is_square), name
        )

    def _is_blockwise(self, x: Any) -> bool:
        is_list = isinstance(x, list | tuple) and len(x) == len(self._operators)
        return is_list and all(hasattr(block, "dtype") and len(block.shape) for block in x)

    def _by_block(self, method: str, x: Any, *flags: bool) -> Any:
        if not self._is_blockwise(x):
            return getattr(super(), method)(x, *flags)
        return [
            getattr(part, method)(y, *flags) for part, y in zip(self._operators, x, strict=True)
        ]

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """The product with matrices, their blocks, or an operator."""
        return self._by_block("matmul", x, adjoint, adjoint_arg)

    def matvec(self, x: Any, adjoint: bool = False, name: str | None = None) -> Any:
        """The product with vectors, or their blocks."""
        return self._by_block("matvec", x, adjoint)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """The `x` with `self @ x = rhs`, for matrices, their blocks, or an operator."""
        return self._by_block("solve", rhs, adjoint, adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
        """`solve` for vectors, or their blocks."""
        return self._by_block("solvevec", rhs, adjoint)

    def _act(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        start, blocks = 0, []
        for part in self._operators:
            rows = part._dims()[-2 if adjoint else -1]
            block = shaping.block_along(x, shaping.rank_of(x) - 2, start, rows)
            blocks.append(getattr(part, method)(block, adjoint))
            start = start + rows
        batch = common_batch([dims_of(block)[:-2] for block in blocks])
        blocks = [shaping.broadcast(block, [*batch, *dims_of(block)[-2:]]) for block in blocks]
        return shaping.concat(blocks, len(batch))

    def _eigvals(self) -> Tensor:
        parts = [part._eigvals() for part in self._operators]
        batch = common_batch([dims_of(part)[:-1] for part in parts])
        whole = [shaping.broadcast(part, [*batch, dims_of(part)[-1]]) for part in parts]
        return shaping.concat(whole, len(batch))


class LinearOperatorKronecker(_Joined):
    """The Kronecker product of operators, which it never forms to multiply or to solve."""

    _join = staticmethod(math.prod)

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self._hold(
            operators, (is_non_singular, is_self_adjoint, is_positive_definite, is_square), name
        )

    def _repeats(self) -> list[Any]:
        sides = [part._dims()[-1] for part in self._operators]
        others = [shaping.product(sides[:n] + sides[n + 1 :]) for n in range(len(sides))]
        return [shaping.dim_tensor(count, self.dtype) for count in others]

    def _eigvals(self) -> Tensor:
        if not all(part.is_self_adjoint for part in self._operators):
            return super()._eigvals()

        def outer(a: Tensor, b: Tensor) -> Tensor:
            *batch, rows, columns = dims_of(pairs := a[..., None] * b[..., None, :])
            return shaping.reshape(pairs, [*batch, rows * columns])

        return functools.reduce(outer, (part.eigvals() for part in self._operators))

    def _act(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        """Each factor acts on the first axis of `x[side, side, ..., columns]`, and puts it last."""
        sides = [part._dims()[-2 if adjoint else -1] for part in self._operators]
        columns, done = dims_of(x)[-1], 1
        for number, part in enumerate(self._operators):
            rest = shaping.product([*sides[number + 1 :], columns, done])
            y = getattr(part, method)(
                shaping.reshape(x, [*dims_of(x)[:-2], sides[number], rest]), adjoint
            )
            x, done = products.matrix_transpose(y), done * dims_of(y)[-2]
        return products.matrix_transpose(shaping.reshape(x, [*dims_of(x)[:-2], columns, done]))
