"""Rules for products, solvers, decompositions and Fourier transforms."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.core.shapes import Shape
from headrace._src.prims import decompositions, fourier, lapack, matmul, solvers
from headrace._src.saved_model.writing.graph import Graph, Output
from headrace._src.saved_model.writing.rules import rule, same
from headrace._src.saved_model.writing.rules.layout import filled

same(
    {
        solvers.Cholesky: "Cholesky",
        lapack.MatrixRoot: "MatrixSquareRoot",
        solvers.Solve: "MatrixSolve",
        solvers.Determinant: "MatrixDeterminant",
        solvers.LogDeterminant: "LogMatrixDeterminant",
    }
)
rule(solvers.TriangularSolve)(
    lambda g, a, b, *, lower: g("MatrixTriangularSolve", a, b, lower=lower)
)
rule(lapack.Lu)(lambda g, x: g("Lu", x, output_idx_type=dtypes.int64))
rule(lapack.TridiagonalSolve)(
    lambda g, bands, x, *, perturb: g("TridiagonalSolve", bands, x, perturb_singular=perturb)
)
rule(decompositions.Qr)(lambda g, x, *, full: g("Qr", x, full_matrices=full))
rule(fourier.Fft)(lambda g, x, *, inverse: g("IFFT" if inverse else "FFT", x))


@rule(matmul.Matmul)
def _matmul(g: Graph, a: Output, b: Output, *, transpose_a: bool, transpose_b: bool) -> Output:
    if a.shape is not None and b.shape is not None and a.rank == b.rank == 2:
        return g("MatMul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    if a.dtype.is_complex:  # The op for batches takes adjoints.
        a, b = (g("Conj", x) if flips else x for x, flips in ((a, transpose_a), (b, transpose_b)))
    return g("BatchMatMulV2", a, b, adj_x=transpose_a, adj_y=transpose_b)


@rule(decompositions.Svd)
def _svd(g: Graph, x: Output, *, vectors: str | None) -> list[Output]:
    values, *bases = g("Svd", x, compute_uv=bool(vectors), full_matrices=vectors == "full")
    return [g.cast(values, x.dtype.real_dtype), *(bases if vectors else ())]


@rule(decompositions.Eigh)
def _eigh(g: Graph, x: Output, *, vectors: bool) -> list[Output]:
    values, basis = g("SelfAdjointEigV2", x, compute_v=vectors)
    return [g.cast(values, x.dtype.real_dtype), *[basis] * vectors]


@rule(lapack.Eig)
def _eig(g: Graph, x: Output, *, vectors: bool) -> list[Output]:
    is_wide = x.dtype.real_dtype is dtypes.float64
    found = g("Eig", x, compute_v=vectors, Tout=dtypes.complex128 if is_wide else dtypes.complex64)
    return found[: 1 + vectors]


@rule(fourier.RealFft)
def _real_fft(g: Graph, x: Output) -> Output:
    result = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64
    return g("RFFT", x, g.vector([g.dim(x, -1)]), Tcomplex=result)


@rule(fourier.InverseRealFft)
def _inverse_real_fft(g: Graph, x: Output, *sizes: Output, shape: Shape) -> Output:
    return g("IRFFT", x, g.vector(filled(shape, sizes)), Treal=x.dtype.real_dtype)
