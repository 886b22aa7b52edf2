"""Functions of general matrices, tridiagonal systems, linear operators and Sobol's sequence."""

import numpy as np
from ops.table import Named, array, row, sample

INVALID = "InvalidArgumentError"
SQUARE, RHS = sample("float64", 2, 3, 3, low=-1, high=1), sample("float64", 2, 3, 2)
COMPLEX = sample("complex128", 3, 3, low=-1, high=1)
BANDS = sample("float64", 2, 3, 3, seed=1)
SINGULAR = array([[1, 2], [2, 4]], "float32")
POSITIVE = SQUARE[0] @ SQUARE[0].T + np.eye(3)


def linalg(name, *args, **kwargs):
    return row(f"linalg.{name}", *args, **kwargs)


def in_any_order(tf, op, x):
    """Sums over the eigenvalues, and their vectors, in which neither order nor phase shows."""
    found = op(x)
    values, vectors = (
        found if isinstance(found, tuple) else (found, tf.ones_like(found)[..., None, :])
    )
    sizes = abs(vectors) ** 2 * tf.math.real(values)[..., None, :]
    return tf.reduce_sum(tf.exp(values), -1), tf.reduce_sum(sizes, -1)


def factored(tf, op, matrix, rhs):
    return op(*tf.linalg.lu(matrix), rhs)


def whole(tf, op, x):
    return op(x)


def parts(tf, op, x):
    linalg = tf.linalg
    return op(
        [
            linalg.LinearOperatorDiag(x[0, :2]),
            linalg.LinearOperatorFullMatrix(x[..., :2, :2] + 1),
            linalg.LinearOperatorLowerTriangular(x[1:, 1:]),
        ]
    )


def identity(tf, op, x):
    return op(3, [2], x.dtype)


def subclass(tf, op, x):
    class Reversal(op):
        def _shape(self):
            return tf.TensorShape([3, 3])

        def _matmul(self, y, adjoint=False, adjoint_arg=False):
            y = tf.linalg.adjoint(y) if adjoint_arg else y
            return x[0, 0] * y[..., ::-1, :]

    return Reversal(x.dtype, is_square=True)


def every_method(tf, op, x, make):
    a = make(tf, op, x)
    side = a.domain_dimension_tensor()
    y = tf.cast(tf.reshape(tf.range(2 * side) % 3, [side, 2]), x.dtype) + tf.reshape(x, [-1])[0]
    return [
        *(a.to_dense(), a.diag_part(), a.trace(), a.determinant(), a.log_abs_determinant()),
        *(a.matmul(y), a.matmul(tf.transpose(y), True, True), a.matvec(y[:, 0])),
        *(a.solve(y), a.solve(y, adjoint=True), a.solvevec(y[:, 1])),
        *(a.H.to_dense(), a.inverse().matmul(y), a.inverse().determinant(), (a @ a.H).solve(y)),
        *(a.shape_tensor(), a.batch_shape_tensor(), a.add_to_tensor(a.to_dense() * y[0, 0])),
    ]


def definite(tf, op, x, joined):
    hints = {"is_self_adjoint": True, "is_positive_definite": True}
    linalg = tf.linalg
    given = [
        linalg.LinearOperatorFullMatrix(x, **hints),
        linalg.LinearOperatorDiag(x[0] ** 2, **hints),
    ]
    a = op(given if joined else x, **hints)
    a.assert_positive_definite(), a.assert_self_adjoint(), a.assert_non_singular()
    return a.cholesky().to_dense(), tf.sort(a.eigvals()), a.cond()


def oblong(tf, op, x):
    a = op(
        [tf.linalg.LinearOperatorFullMatrix(m) for m in (x, tf.transpose(x[0])[:1])],
        is_square=False,
    )
    return a.to_dense(), a.H.to_dense()


def blockwise(tf, op, x):
    a = parts(tf, op, x)
    return a.matmul([x[:2], x[1:], x[:2]]), a.solvevec([x[0, :2], x[1, :2], x[2, :2]])


def operator(name, x, make=whole):
    return linalg(f"LinearOperator{name}", x, make).through(every_method).within(1e-9)


def asserted(name, x):
    each = linalg("LinearOperatorFullMatrix", x, name)
    return each.through(
        lambda tf, op, x, name: getattr(op(x, is_self_adjoint=True), name)()
    ).raises(INVALID)


def joined_eigenvalues(tf, op, diagonals):
    return op([tf.linalg.LinearOperatorDiag(diagonals[n]) for n in range(3)]).eigvals()


COMPILED = [
    linalg("eig", SQUARE).through(in_any_order).with_gradient().within(1e-9),
    linalg("lu_solve", SQUARE, RHS).through(factored),
    linalg("expm", SQUARE * [[[0.1]], [[5]]]).with_gradient().within(1e-9),
    linalg("sqrtm", SQUARE + 3 * np.eye(3)).with_gradient(),
    linalg("tridiagonal_solve", BANDS, RHS).with_gradient(),
    linalg("LinearOperatorKronecker", RHS).through(oblong),
    linalg("LinearOperatorBlockDiag", SQUARE[0]).through(
        lambda tf, op, x: parts(tf, op, x).inverse().to_dense()
    ),
    row("math.sobol_sample", array(40, "int32"), 5, 1000),
    linalg("lu_reconstruct", SQUARE, array([[1, 2, 0], [2, 1, 0]], "int32")).with_gradient(),
    linalg("lu_matrix_inverse", SQUARE, array([[1, 2, 0], [2, 1, 0]], "int32")).with_gradient(),
    linalg("tridiagonal_matmul", BANDS, RHS).with_gradient(),
]
EAGER = [
    *(
        linalg(name, x).through(in_any_order).with_gradient().within(1e-9)
        for name in ("eig", "eigvals")
        for x in (COMPLEX, POSITIVE)
    ),
    linalg("eig", SINGULAR[:0, :0]),
    linalg("eigvals", RHS).raises(INVALID),
    *(linalg("lu", x) for x in (SQUARE, SINGULAR + 1)),
    linalg("lu", SQUARE[0], Named("int64")),
    linalg("lu", SINGULAR).raises(INVALID),
    linalg("lu_solve", SQUARE[0] + 2, array([2, 0, 1], "int32"), RHS).with_gradient(),
    *(linalg("expm", x) for x in (COMPLEX, SINGULAR / 4, SINGULAR * np.inf, 0 * SINGULAR)),
    *(linalg("sqrtm", x) for x in (COMPLEX, -SINGULAR - 1, array([[0, -4], [4, 0]], "float32"))),
    linalg("tridiagonal_solve", SQUARE, RHS[..., 0], "matrix"),
    linalg("tridiagonal_solve", (BANDS[:, 0, 1:], BANDS[:, 1], BANDS[:, 2, 1:]), RHS, "sequence"),
    linalg("tridiagonal_solve", COMPLEX, COMPLEX[:2], transpose_rhs=True, conjugate_rhs=True),
    linalg("tridiagonal_solve", BANDS[..., :1], RHS[:, :1], partial_pivoting=False),
    linalg("tridiagonal_solve", BANDS * [[[1]], [[0]]], RHS),
    linalg("tridiagonal_solve", BANDS, RHS[:, :2]).raises("ValueError"),
    *(
        each
        for name in ("FullMatrix", "LowerTriangular", "Diag")
        for each in (operator(name, SQUARE).with_gradient(), operator(name, COMPLEX))
    ),
    *(operator(name, SQUARE[0], parts).with_gradient() for name in ("BlockDiag", "Kronecker")),
    operator("Identity", SQUARE, identity).with_gradient(),
    operator("", POSITIVE, subclass).with_gradient(),
    *(
        linalg(f"LinearOperator{name}", POSITIVE, name != "FullMatrix").through(definite)
        for name in ("FullMatrix", "BlockDiag", "Kronecker")
    ),
    *(
        linalg(f"LinearOperator{name}", RHS).through(oblong).with_gradient()
        for name in ("BlockDiag", "Kronecker")
    ),
    linalg("LinearOperatorBlockDiag", SQUARE[0]).through(blockwise),
    asserted("assert_non_singular", SINGULAR),
    asserted("assert_self_adjoint", SQUARE),
    asserted("assert_positive_definite", -POSITIVE),
    row("math.sobol_sample", 3, 9, dtype=Named("float64")),
    row("math.sobol_sample", 0, 9).raises(INVALID),
    linalg("eigvals", COMPLEX),
    linalg("LinearOperatorDiag", RHS).through(lambda tf, op, x: op(x)[1, :2].to_dense()),
    *(
        linalg(f"LinearOperator{kind}", RHS[0]).through(joined_eigenvalues)
        for kind in ("BlockDiag", "Kronecker")
    ),
    # TensorFlow's own gradients of these two lack a conjugate.
    linalg("sqrtm", COMPLEX).with_numeric_gradient().within(1e-6),
    linalg("tridiagonal_solve", COMPLEX, COMPLEX[0]).with_numeric_gradient().within(1e-6),
]
ROWS = [*COMPILED, *(each.eager() for each in EAGER)]
