"""The gradients of solvers, decompositions, windows and activations, against finite differences."""

import numpy as np
import pytest
from gradient_checks import check_many, gradient_of

import headrace as tf
from headrace import linalg, nn

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def complex_normal(*shape):
    return normal(*shape) + 1j * normal(*shape)


def gram(x):
    return linalg.matmul(x, x, adjoint_b=True) + tf.eye(3, dtype=x.dtype)


def magnitudes(decompose):
    """The phase of a singular vector or an eigenvector is arbitrary."""
    return lambda x: [tf.abs(part) for part in decompose(x)]


def solvers(draw):
    return {
        "cholesky": (lambda x: linalg.cholesky(gram(x)), draw(2, 3, 3)),
        "lower": (linalg.triangular_solve, draw(3, 3) + 3 * np.eye(3), draw(2, 3, 1)),
        "upper": (
            lambda a, b: linalg.triangular_solve(a, b, False, True),
            draw(2, 2) + 3,
            draw(2, 2),
        ),
        "solve": (linalg.solve, draw(3, 3), draw(3, 2)),
        "det": (linalg.det, draw(2, 2, 2)),
        "slogdet": (lambda x: linalg.slogdet(x)[1], draw(3, 3)),
    }


def decompositions(draw):
    return {
        "tall svd": (magnitudes(linalg.svd), draw(3, 2)),
        "wide svd": (magnitudes(linalg.svd), draw(2, 3)),
        "singular values": (lambda x: linalg.svd(x, compute_uv=False), draw(2, 3)),
        "pinv": (linalg.pinv, draw(3, 2)),
        "tall qr": (magnitudes(linalg.qr), draw(3, 2)),
        "wide qr": (magnitudes(linalg.qr), draw(2, 3)),
        "eigh": (magnitudes(linalg.eigh), draw(3, 3)),
        "eigvalsh": (linalg.eigvalsh, draw(3, 3)),
    }


def general(draw):
    return {
        "eig": (magnitudes(linalg.eig), draw(3, 3)),
        "eigvals": (linalg.eigvals, draw(2, 2)),
        "sqrtm": (squared(linalg.sqrtm), draw(2, 2) + 4 * np.eye(2)),
        "tridiagonal": (linalg.tridiagonal_solve, draw(3, 3) + [[0], [3], [0]], draw(3, 2)),
    }


def squared(f):
    return gradient_of(lambda *inputs: tf.square(f(*inputs)))


GROUPS = {
    "solvers": solvers(normal),
    "complex solvers": solvers(complex_normal),
    "decompositions": decompositions(normal),
    "complex decompositions": decompositions(complex_normal),
    "windows": {
        "conv": (
            lambda x, w: nn.conv2d(x, w, [2, 1], "SAME"),
            normal(1, 4, 3, 2),
            normal(2, 2, 2, 1),
        ),
        "transpose": (
            lambda x, w: nn.conv1d_transpose(x, w, [1, 5, 1], 2),
            normal(1, 3, 2),
            normal(3, 1, 2),
        ),
        "groups": (lambda x, w: nn.conv1d(x, w, 1, "VALID"), normal(1, 3, 4), normal(2, 2, 2)),
        "patches": (
            lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME"),
            normal(1, 2, 3, 1),
        ),
        "max": (lambda x: nn.max_pool2d(x, 2, 1, "SAME"), normal(1, 3, 3, 2)),
        "mean": (lambda x: nn.avg_pool1d(x, 3, 2, "SAME"), normal(2, 4, 1)),
    },
    "general matrices": general(normal),
    "complex general matrices": general(complex_normal),
    "signals and special functions": {
        "fft": (lambda x: tf.signal.ifft(tf.signal.fft(x) ** 2), complex_normal(3)),
        "rfft": (squared(lambda x: tf.signal.irfft(tf.signal.rfft(x) ** 2, [3])), normal(4)),
        "bessel": (squared(tf.math.bessel_i1e), normal(3)),
        "bessel of order 0": (tf.math.bessel_i0e, normal(3)),
        "igamma": (lambda a, x: [tf.math.igamma(a, x), tf.math.igammac(a, x)], [2.5], [1.0, 7.0]),
        "betainc": (lambda x: tf.math.betainc(2, 3, x) + tf.math.zeta(3, x), [0.4]),
        "nextafter": (lambda x: tf.math.nextafter(x, 9), normal(2)),
    },
    "second order": {
        "softmax": (squared(nn.softmax), normal(2, 3)),
        "softplus": (squared(nn.softplus), np.array([-1.0, 0.0, 2.0])),
        "relu": (squared(nn.relu), normal(4)),
        "sparse": (
            squared(lambda x: nn.sparse_softmax_cross_entropy_with_logits([2, 0], x)),
            normal(2, 3),
        ),
        "max": (squared(lambda x: nn.max_pool1d(x, 2, 1, "VALID")), normal(1, 4, 1)),
        "mean": (squared(lambda x: nn.avg_pool1d(x, 3, 2, "SAME")), normal(1, 4, 1)),
        "conv": (
            squared(lambda x, w: nn.conv1d(x, w, 2, "SAME")),
            normal(1, 4, 2),
            normal(3, 1, 2),
        ),
        "solve": (squared(linalg.inv), normal(2, 2) + 3 * np.eye(2)),
    },
}


@pytest.mark.parametrize("group", GROUPS)
def test_rules_match_finite_differences(function, group):
    check_many(function, GROUPS[group], tolerance=1e-5)


@pytest.mark.staged
def test_decompositions_with_unknown_dimensions(function):
    check_many(function, GROUPS["decompositions"], open_shapes=True, tolerance=1e-5)
