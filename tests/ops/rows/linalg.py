"""Linear algebra."""

import numpy as np
from ops.table import Named, array, row, sample


def doubles(*shape):
    return sample("float64", *shape, low=-1, high=1)


def positive_definite(dtype, *shape):
    root = sample(dtype, *shape, shape[-1], low=-1, high=1)
    wide = root.astype(np.result_type(root, "float64"))
    return (wide @ wide.conj().mT + np.eye(shape[-1])).astype(dtype)


def without_signs(tf, op, *args, **kwargs):
    """The sign of a singular vector or an eigenvector is arbitrary."""
    return [x * x for x in op(*args, **kwargs)]


def linalg(name, *args, **kwargs):
    return row(f"linalg.{name}", *args, **kwargs).with_gradient()


SQUARE, TALL, WIDE, RHS = doubles(2, 3, 3), doubles(2, 4, 3), doubles(3, 5), doubles(2, 3, 2)
SINGULAR = array([[1, 2], [2, 4]], "float32")
COMPLEX = sample("complex128", 3, 3)
ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT")
EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "ij,kj": [(2, 3), (4, 3)],
    "tbu,uc->btc": [(2, 3, 4), (4, 5)],
    "bhqd,bhkd->bhqk": [(2, 2, 3, 4), (2, 2, 5, 4)],
    "...ij,...jk->...ik": [(2, 1, 2, 3), (3, 3, 2)],
    "i,j->ij": [(2,), (3,)],
    "bi,bi->b": [(2, 3), (2, 3)],
    "ij,jk,kl->li": [(4, 2), (2, 5), (5, 1)],
    "ijk->kj": [(2, 3, 4)],
    "iji->j": [(3, 2, 3)],
    "ab, cd -> a": [(2, 3), (4, 2)],
}

ROWS = [
    *(linalg("matmul", SQUARE, SQUARE + 1, a, b) for a in (False, True) for b in (False, True)),
    linalg("matmul", TALL, WIDE),
    linalg("matmul", TALL, WIDE.T, transpose_b=True),
    linalg("matmul", WIDE.T, RHS),
    *(
        row("linalg.matmul", sample(d, 2, 3), sample(d, 3, 4))
        for d in ("int32", "float16", "float32")
    ),
    row("linalg.matmul", COMPLEX, COMPLEX + 1, adjoint_a=True, adjoint_b=True),
    row(
        "linalg.matmul",
        sample("int8", 1, 2, 9),
        sample("int8", 1, 9, 2),
        output_type=Named("int32"),
    ),
    row("linalg.matmul", doubles(2, 0), doubles(0, 3)),
    row("linalg.matmul", WIDE, WIDE).raises("InvalidArgumentError"),
    linalg("matvec", WIDE, doubles(5)),
    linalg("matvec", WIDE, doubles(2, 3), transpose_a=True),
    linalg("matvec", TALL, doubles(2, 3)),
    linalg("matrix_transpose", TALL),
    row("linalg.adjoint", COMPLEX),
    linalg("cross", doubles(2, 3), doubles(2, 3) ** 2),
    *(linalg("tensordot", TALL, WIDE, axes) for axes in (0, 1, [[-1], [0]], [2, 0])),
    linalg("tensordot", TALL, RHS, [[2, 0], [1, 2]]),
    *(linalg("einsum", text, *(doubles(*s) for s in shapes)) for text, shapes in EQUATIONS.items()),
    row("linalg.einsum", "ij,jk->ik", WIDE, WIDE).raises("InvalidArgumentError"),
    row("linalg.einsum", "ijk->i", WIDE).raises("InvalidArgumentError"),
    linalg("diag", WIDE),
    linalg("diag", WIDE, k=-1, padding_value=7),
    row("linalg.diag", sample("int32", 2), k=1, num_cols=5),
    row("linalg.diag", doubles(0)),
    *(linalg("diag", SQUARE, k=(-1, 1), align=align) for align in ALIGNMENTS),
    *(linalg("diag_part", WIDE, k=k) for k in (0, 3, -1)),
    *(linalg("diag_part", TALL, k=(-3, 1), align=align) for align in ALIGNMENTS),
    row("linalg.diag_part", WIDE, k=5).raises("InvalidArgumentError"),
    linalg("set_diag", TALL, doubles(2, 3)),
    linalg("set_diag", WIDE, doubles(3, 3), k=(1, 3)),
    row("linalg.set_diag", WIDE, doubles(4)).raises("InvalidArgumentError"),
    *(linalg("band_part", TALL, *band) for band in ((-1, 0), (0, -1), (1, 0))),
    row("linalg.band_part", sample("bool", 3, 3), array(1, "int64"), array(-1, "int64")),
    linalg("trace", SQUARE),
    row("linalg.tensor_diag", doubles(2, 3)),
    row("linalg.tensor_diag_part", doubles(2, 3, 2, 3)),
    *(linalg("norm", TALL, order, 1) for order in ("euclidean", 1, 3, np.inf)),
    *(linalg("norm", TALL, order, (2, 1), True) for order in ("fro", 1, 2, np.inf)),
    linalg("norm", 0 * WIDE),
    row("linalg.norm", COMPLEX),
    row("linalg.norm", WIDE, -1).raises("ValueError"),
    linalg("normalize", WIDE, axis=0),
    linalg("cholesky", positive_definite("float64", 2, 4)),
    *(row("linalg.cholesky", positive_definite(d, 3)) for d in ("float32", "complex64")),
    row("linalg.cholesky", positive_definite("float64", 0, 2)),
    row("linalg.cholesky", positive_definite("float64", 100)),
    row("linalg.cholesky", np.stack([SINGULAR - 2, SINGULAR + 1])).differs(
        "Above the diagonal of a matrix that is not positive definite, it leaves memory unset.",
        array([[[np.nan, 0], [np.nan, np.nan]], np.linalg.cholesky(SINGULAR + 1)], "float32"),
    ),
    row("linalg.cholesky", WIDE).raises("InvalidArgumentError"),
    *(
        linalg("triangular_solve", SQUARE + 2, RHS, lower, adjoint)
        for lower in (False, True)
        for adjoint in (False, True)
    ),
    linalg("triangular_solve", SQUARE[0] + 2, RHS),
    row("linalg.triangular_solve", positive_definite("float64", 40), doubles(40, 9)),
    row("linalg.triangular_solve", array([[0, 0], [1, 1]], "float32"), SINGULAR),
    linalg("cholesky_solve", SQUARE + 2, RHS),
    *(linalg("solve", SQUARE, RHS, adjoint) for adjoint in (False, True)),
    row("linalg.solve", doubles(20, 20), doubles(20, 11)).within(1e-9),
    row("linalg.solve", COMPLEX, COMPLEX.T, adjoint=True),
    row("linalg.solve", doubles(0, 0), doubles(0, 2)),
    row("linalg.solve", SINGULAR, SINGULAR).raises("InvalidArgumentError"),
    row("linalg.solve", SQUARE, TALL).raises("InvalidArgumentError"),
    *(linalg(name, SQUARE) for name in ("inv", "det")),
    row("linalg.inv", array([[0, 2], [3, 1]], "float32"), adjoint=True),
    row("linalg.inv", SINGULAR).raises("InvalidArgumentError"),
    row("linalg.inv", SINGULAR * np.float32("nan")).raises("InvalidArgumentError"),
    *(
        row(f"linalg.{name}", x)
        for name in ("det", "slogdet")
        for x in (SINGULAR, COMPLEX, doubles(0, 0), doubles(3, 6, 6))
    ),
    linalg("logdet", positive_definite("float64", 3)),
    linalg("lstsq", TALL, doubles(2, 4, 2), 0.1),
    linalg("lstsq", WIDE, RHS[0]),
    row("linalg.lstsq", WIDE, RHS[0], fast=False),
    *(linalg("svd", x).through(without_signs) for x in (TALL, WIDE)),
    linalg("svd", WIDE, compute_uv=False),
    linalg("svd", SQUARE, full_matrices=True).through(without_signs),
    row("linalg.svd", SINGULAR * np.float32("nan")),
    *(linalg("qr", x).through(without_signs).static() for x in (TALL, WIDE)),
    row("linalg.qr", TALL, full_matrices=True),
    linalg("eigh", SQUARE).through(without_signs),
    linalg("eigvalsh", SQUARE),
    row("linalg.eigvalsh", COMPLEX),
    linalg("pinv", TALL),
    row("linalg.pinv", SINGULAR),
    row("linalg.matrix_rank", SINGULAR),
]
