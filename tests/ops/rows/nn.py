"""Activations, losses and normalization."""

import numpy as np
from ops.table import FLOATS, array, row, sample

X = sample("float32", 3, 5)
EDGES = array([0, -0.0, 6, -100, 100, 1e-4, -1e-4], "float32")
PROBABILITIES = np.abs(X) / np.abs(X).sum(1, keepdims=True)
CLASSES = array([4, 0, 2], "int32")
ACTIVATIONS = (
    "relu relu6 crelu leaky_relu elu selu gelu silu softplus softsign softmax log_softmax".split()
)
SPARSE = "nn.sparse_softmax_cross_entropy_with_logits"
DENSE = "nn.softmax_cross_entropy_with_logits"
SIGMOID = "nn.sigmoid_cross_entropy_with_logits"


def kept_values(tf, op, x, *args, **kwargs):
    """What is the same for every mask."""
    return tf.reduce_max(op(tf.ones([200, 3]) * x, *args, **kwargs), 0)


ROWS = [
    *(row(f"nn.{name}", X).with_gradient() for name in ACTIVATIONS),
    *(row(f"nn.{name}", EDGES).with_gradient() for name in ACTIVATIONS),
    *(
        row(f"nn.{name}", sample(dtype, 2, 3))
        for name in ("relu", "silu", "softplus", "softmax")
        for dtype in FLOATS
    ),
    *(row(f"nn.{name}", sample("float32", 0, 3)) for name in ("relu", "softmax", "log_softmax")),
    row("nn.relu", sample("int32", 4)),
    row("nn.relu", array([np.nan, -np.inf, np.inf], "float32")),
    row("nn.leaky_relu", sample("int32", 4), alpha=0.5),
    row("nn.gelu", X, approximate=True).with_gradient(),
    row("nn.silu", X, beta=1.5).with_gradient(),
    row("nn.softmax", sample("float64", 2, 3, 4), axis=1).with_gradient(),
    row("nn.log_softmax", sample("float64", 2, 3, 4), axis=0).with_gradient(),
    row("nn.softmax", array([[-np.inf, 0, 1000]], "float32")),
    row("nn.softmax", sample("float32", 2, 0)),
    row("nn.softmax", sample("int32", 2)).raises("InvalidArgumentError"),
    row(SPARSE, CLASSES, X).with_gradient(),
    row(SPARSE, array([[1, 0], [2, 2]], "int64"), sample("float64", 2, 2, 3)).with_gradient(),
    row(SPARSE, array(1, "int32"), array([-np.inf, 2], "float32")),
    row(SPARSE, CLASSES, sample("float16", 3, 5)),
    row(SPARSE, CLASSES[:0], X[:0]),
    row(SPARSE, CLASSES + 1, X).raises("InvalidArgumentError"),
    row(SPARSE, CLASSES - 1, X).raises("InvalidArgumentError"),
    row(SPARSE, CLASSES[:2], X).raises("ValueError").static(),
    row(DENSE, PROBABILITIES, X).with_gradient(),
    row(DENSE, PROBABILITIES.T, X.T, axis=0).with_gradient(),
    row(DENSE, np.eye(3, 5, dtype="int32"), 100 * X),
    row(SIGMOID, PROBABILITIES, X).with_gradient(),
    row(SIGMOID, sample("float32", 7, low=0, high=1), EDGES).with_gradient(),
    row(SIGMOID, X[:, :1], X).raises("ValueError").static(),
    row("nn.weighted_cross_entropy_with_logits", PROBABILITIES, X, 2.5).with_gradient(),
    row("nn.log_poisson_loss", np.abs(X), X / 2, compute_full_loss=True),
    row("nn.l2_loss", X).with_gradient(),
    row("nn.in_top_k", CLASSES, X, 2),
    row(
        "nn.in_top_k", array([0, 5, 1], "int64"), array([[1, 1], [1, 2], [np.nan, 2]], "float32"), 1
    ),
    row("nn.bias_add", X, sample("float32", 5)).with_gradient(),
    row("nn.bias_add", sample("int32", 2, 3, 4, 5), sample("int32", 3), "NCHW"),
    row("nn.bias_add", X, sample("float32", 1)).raises("InvalidArgumentError"),
    row("nn.moments", X, [1]).with_gradient(),
    row("nn.moments", sample("float16", 2, 3, 4), [0, -1], keepdims=True),
    row("nn.weighted_moments", X, [0], PROBABILITIES[:, :1]).with_gradient(),
    row("nn.batch_normalization", X, X[0], PROBABILITIES[0], X[1], X[2], 1e-3).with_gradient(),
    row("nn.batch_normalization", X, X[0], PROBABILITIES[0], None, None, 1e-3),
    row("nn.l2_normalize", X, axis=1).with_gradient(),
    row("nn.l2_normalize", 0 * X),
    row("nn.l2_normalize", sample("complex64", 3)),
    row("nn.embedding_lookup", X, array([[2, 0], [2, 1]], "int64")).with_gradient(),
    row("nn.embedding_lookup", X, array([2, 0], "int32"), max_norm=5.0).with_gradient(),
    row("nn.embedding_lookup", [X, X[:2] + 1], array([[4, 1, 3]], "int32")).with_gradient(),
    row("nn.embedding_lookup", X, array([3], "int32")).raises("InvalidArgumentError"),
    row("nn.dropout", array([1, 2, 3], "float32"), 0.25).through(kept_values),
    row("nn.dropout", X, 0.0),
    row("nn.dropout", X, array(1, "float32")),
    row("nn.dropout", X, 1.0).raises("ValueError"),
]
