"""`tf.linalg`: products, diagonals, norms, solvers and decompositions."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.clipping import global_norm
    from headrace._src.ops.creation import eye
    from headrace._src.ops.linear.decompositions import eigh, eigvalsh, matrix_rank, pinv, qr, svd
    from headrace._src.ops.linear.diagonals import (
        band_part,
        diag,
        diag_part,
        set_diag,
        tensor_diag,
        tensor_diag_part,
        trace,
    )
    from headrace._src.ops.linear.einsum import einsum
    from headrace._src.ops.linear.general import (
        eig,
        eigvals,
        expm,
        lu,
        lu_matrix_inverse,
        lu_reconstruct,
        lu_solve,
        sqrtm,
        tridiagonal_matmul,
        tridiagonal_solve,
    )
    from headrace._src.ops.linear.norms import l2_normalize, norm, normalize
    from headrace._src.ops.linear.operator import LinearOperator
    from headrace._src.ops.linear.operators import (
        LinearOperatorBlockDiag,
        LinearOperatorDiag,
        LinearOperatorFullMatrix,
        LinearOperatorIdentity,
        LinearOperatorKronecker,
        LinearOperatorLowerTriangular,
    )
    from headrace._src.ops.linear.products import (
        adjoint,
        cross,
        matmul,
        matrix_transpose,
        matvec,
        tensordot,
    )
    from headrace._src.ops.linear.solvers import (
        cholesky,
        cholesky_solve,
        det,
        inv,
        logdet,
        lstsq,
        slogdet,
        solve,
        triangular_solve,
    )

_namespaces.equip_module(__name__)
