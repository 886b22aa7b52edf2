"""Entries for elementwise ops, reductions and linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ops import (
    casting,
    complex_parts,
    creation,
    cumulative,
    elementwise,
    higher_functions,
    indexing,
    joining,
    logic,
    reductions,
    segments,
    shapes,
    special,
)
from headrace._src.ops import transcendental as tr
from headrace._src.ops.linear import decompositions, diagonals, einsum, general, products, solvers
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor

direct(
    Abs=elementwise.abs, ComplexAbs=elementwise.abs, Neg=elementwise.negative,
    Add=elementwise.add, AddV2=elementwise.add, AddN=elementwise.add_n, Sub=elementwise.subtract,
    Mul=elementwise.multiply, RealDiv=elementwise.realdiv, Pow=elementwise.pow,
    FloorDiv=elementwise.floordiv, FloorMod=elementwise.floormod, Mod=elementwise.truncatemod,
    TruncateDiv=elementwise.truncatediv, TruncateMod=elementwise.truncatemod,
    DivNoNan=elementwise.divide_no_nan, MulNoNan=elementwise.multiply_no_nan,
    Xdivy=elementwise.xdivy, Xlogy=tr.xlogy, Xlog1py=tr.xlog1py,
    Maximum=elementwise.maximum, Minimum=elementwise.minimum, ClipByValue=elementwise.clip_by_value,
    Floor=elementwise.floor, Ceil=elementwise.ceil, Round=elementwise.round, Rint=elementwise.rint,
    Sign=elementwise.sign, Sqrt=elementwise.sqrt, Rsqrt=elementwise.rsqrt,
    Square=elementwise.square, SquaredDifference=elementwise.squared_difference,
    Reciprocal=elementwise.reciprocal, Inv=elementwise.reciprocal,
    Exp=tr.exp, Expm1=tr.expm1, Log=tr.log, Log1p=tr.log1p, Sigmoid=tr.sigmoid,
    Sin=tr.sin, Cos=tr.cos, Tan=tr.tan, Asin=tr.asin, Acos=tr.acos, Atan=tr.atan, Atan2=tr.atan2,
    Sinh=tr.sinh, Cosh=tr.cosh, Tanh=tr.tanh, Asinh=tr.asinh, Acosh=tr.acosh, Atanh=tr.atanh,
    Erf=tr.erf, Erfc=tr.erfc, Lgamma=tr.lgamma,
    Digamma=special.digamma, Erfinv=special.erfinv, Ndtri=special.ndtri,
    BesselI0=higher_functions.bessel_i0, BesselI0e=higher_functions.bessel_i0e,
    BesselI1=higher_functions.bessel_i1, BesselI1e=higher_functions.bessel_i1e,
    Igamma=higher_functions.igamma, Igammac=higher_functions.igammac, Zeta=higher_functions.zeta,
    Betainc=higher_functions.betainc, Polygamma=higher_functions.polygamma,
    NextAfter=higher_functions.nextafter,
    Lu=general.lu, MatrixSquareRoot=general.sqrtm, TridiagonalSolve=general.tridiagonal_solve,
    Complex=complex_parts.complex, Real=complex_parts.real, Imag=complex_parts.imag,
    Conj=complex_parts.conj, Angle=complex_parts.angle,
    Less=logic.less, LessEqual=logic.less_equal,
    Greater=logic.greater, GreaterEqual=logic.greater_equal,
    LogicalAnd=logic.logical_and, LogicalOr=logic.logical_or, LogicalNot=logic.logical_not,
    IsNan=logic.is_nan, IsInf=logic.is_inf, IsFinite=logic.is_finite,
    BitwiseAnd=logic.bitwise_and, BitwiseOr=logic.bitwise_or, BitwiseXor=logic.bitwise_xor,
    Invert=logic.invert, LeftShift=logic.left_shift, RightShift=logic.right_shift,
    Bitcast=casting.bitcast,
    ArgMax=reductions.argmax, ArgMin=reductions.argmin,
    Cumsum=cumulative.cumsum, Cumprod=cumulative.cumprod,
    CumulativeLogsumexp=cumulative.cumulative_logsumexp,
    SegmentSum=segments.segment_sum, SegmentProd=segments.segment_prod,
    SegmentMax=segments.segment_max, SegmentMin=segments.segment_min,
    SegmentMean=segments.segment_mean,
    UnsortedSegmentSum=segments.unsorted_segment_sum,
    UnsortedSegmentProd=segments.unsorted_segment_prod,
    UnsortedSegmentMax=segments.unsorted_segment_max,
    UnsortedSegmentMin=segments.unsorted_segment_min,
    MatMul=products.matmul, Cross=products.cross, Cholesky=solvers.cholesky,
    MatrixDeterminant=solvers.det, LogMatrixDeterminant=solvers.slogdet, MatrixInverse=solvers.inv,
    MatrixSolve=solvers.solve, MatrixTriangularSolve=solvers.triangular_solve,
    MatrixSolveLs=solvers.lstsq, Qr=decompositions.qr,
    Diag=diagonals.tensor_diag, DiagPart=diagonals.tensor_diag_part,
    MatrixBandPart=diagonals.band_part,
    MatrixDiag=diagonals.diag, MatrixDiagPart=diagonals.diag_part, MatrixSetDiag=diagonals.set_diag,
)  # fmt: skip

# What gradients that were traced into a saved function consist of.
direct(
    TanhGrad=lambda y, dy: dy * complex_parts.conj(1 - y * y),
    SigmoidGrad=lambda y, dy: dy * complex_parts.conj(y * (1 - y)),
    SqrtGrad=lambda y, dy: 0.5 * dy / complex_parts.conj(y),
    RsqrtGrad=lambda y, dy: -0.5 * dy * complex_parts.conj(y * y * y),
    ReciprocalGrad=lambda y, dy: -dy * complex_parts.conj(y * y),
)


# Functions of `ops/rare_functions.py`, which is not imported until one is needed, as SciPy is slow.
RARE_FUNCTIONS = {
    "BesselJ0": "bessel_j0", "BesselJ1": "bessel_j1", "BesselY0": "bessel_y0",
    "BesselY1": "bessel_y1", "BesselK0": "bessel_k0", "BesselK1": "bessel_k1",
    "BesselK0e": "bessel_k0e", "BesselK1e": "bessel_k1e", "Dawsn": "dawsn", "Expint": "expint",
    "Spence": "spence", "FresnelSin": "fresnel_sin", "FresnelCos": "fresnel_cos",
}  # fmt: skip


def _rare(name: str) -> Callable[[Tensor], Tensor]:
    def apply(x: Tensor) -> Tensor:
        from headrace._src.ops import rare_functions

        return getattr(rare_functions, name)(x)

    return apply


direct(**{op: _rare(name) for op, name in RARE_FUNCTIONS.items()})


@entry("TridiagonalMatMul")
def _tridiagonal_product(above: Tensor, middle: Tensor, below: Tensor, x: Tensor) -> Tensor:
    return general.tridiagonal_matmul(joining.concat([above, middle, below], -2), x)


@entry("Cast")
def _cast(x: Tensor, *, DstT: DType) -> Tensor:
    return creation.cast(x, DstT)


@entry("Div")
def _div(x: Tensor, y: Tensor) -> Tensor:
    return elementwise.truncatediv(x, y) if x.dtype.is_integer else x / y


def _comparison(compare: Callable[..., Tensor], if_incompatible: bool) -> Callable[..., Tensor]:
    def apply(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
        if not incompatible_shape_error and None not in (x.shape.rank, y.shape.rank):
            pairs = zip(x._type.dims[::-1], y._type.dims[::-1], strict=False)
            if any(len({a, b} - {1, None}) > 1 for a, b in pairs):
                return creation.constant(if_incompatible)
        return compare(x, y)

    return apply


direct(Equal=_comparison(logic.equal, False), NotEqual=_comparison(logic.not_equal, True))


@entry("ApproximateEqual")
def _approximate_equal(x: Tensor, y: Tensor, *, tolerance: float) -> Tensor:
    return abs(x - y) < tolerance


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, *, keep_dims: reduce(x, axes, keep_dims)


direct(
    Sum=_reduction(reductions.reduce_sum), Prod=_reduction(reductions.reduce_prod),
    Max=_reduction(reductions.reduce_max), Min=_reduction(reductions.reduce_min),
    All=_reduction(reductions.reduce_all), Any=_reduction(reductions.reduce_any),
    Mean=_reduction(reductions.reduce_mean),
    EuclideanNorm=_reduction(reductions.reduce_euclidean_norm),
)  # fmt: skip


def _of_rows(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Reduces the rows of `data` that `indices` pick."""

    def apply(data: Tensor, indices: Tensor, ids: Tensor, count: Any = None) -> Tensor:
        if count is None:
            count = elementwise.maximum(reductions.reduce_max(ids), -1) + 1
        return reduce(indexing.gather(data, indices), ids, count)

    return apply


entry("SparseSegmentSum", "SparseSegmentSumWithNumSegments")(
    _of_rows(segments.unsorted_segment_sum)
)
entry("SparseSegmentMean", "SparseSegmentMeanWithNumSegments")(
    _of_rows(segments.unsorted_segment_mean)
)
entry("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments")(
    _of_rows(segments.unsorted_segment_sqrt_n)
)


@entry("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_matmul(
    x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Tensor:
    if Tout is not None:
        x, y = creation.cast(x, Tout), creation.cast(y, Tout)
    return products.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


@entry("SparseMatMul")
def _float_matmul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    a, b = creation.cast(a, dtypes.float32), creation.cast(b, dtypes.float32)
    return products.matmul(a, b, transpose_a, transpose_b)


@entry("Einsum")
def _einsum(inputs: Sequence[Tensor], *, equation: str) -> Tensor:
    return einsum.einsum(equation, *inputs)


@entry("Svd")
def _svd(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> Any:
    found = decompositions.svd(x, full_matrices, compute_uv)
    unset = shaping.zeros([0], x.dtype)
    s, u, v = found if compute_uv else (found, unset, unset)
    return creation.cast(s, x.dtype), u, v


@entry("SelfAdjointEigV2")
def _eigh(x: Tensor, *, compute_v: bool) -> Any:
    if compute_v:
        return decompositions.eigh(x)
    return decompositions.eigvalsh(x), shaping.zeros([0], x.dtype)


@entry("Eig")
def _eig(x: Tensor, *, compute_v: bool, Tout: DType) -> Any:
    return general.eig(x) if compute_v else (general.eigvals(x), shaping.zeros([0], Tout))


def _band(k: Tensor) -> Any:
    offsets = [shaping.to_int(x, "`k`") for x in shaping.elements_of(shapes.reshape(k, [-1]))]
    return offsets[0] if len(offsets) == 1 else tuple(offsets)


@entry("MatrixDiagV2", "MatrixDiagV3")
def _diag(
    x: Tensor, k: Tensor, rows: Tensor, columns: Tensor, padding: Tensor, align: str = "LEFT_LEFT"
) -> Tensor:
    size = {"num_rows": shaping.to_dim(rows), "num_cols": shaping.to_dim(columns)}
    return diagonals.diag(x, k=_band(k), padding_value=padding, align=align, **size)


@entry("MatrixDiagPartV2", "MatrixDiagPartV3")
def _diag_part(x: Tensor, k: Tensor, padding: Tensor, align: str = "LEFT_LEFT") -> Tensor:
    return diagonals.diag_part(x, k=_band(k), padding_value=padding, align=align)


@entry("MatrixSetDiagV2", "MatrixSetDiagV3")
def _set_diag(x: Tensor, diagonal: Tensor, k: Tensor, align: str = "LEFT_LEFT") -> Tensor:
    return diagonals.set_diag(x, diagonal, k=_band(k), align=align)
