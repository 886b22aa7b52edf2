"""One training state that TensorFlow and Headrace can each save and restore.

With a Python that has TensorFlow, `exchange.py save PREFIX` writes it, as was done for `data/adam`,
and `exchange.py restore PREFIX` checks that a checkpoint from `save` here has been understood.
"""

import collections
import sys

import numpy as np

Pair = collections.namedtuple("Pair", "left right")


def build(tf, scale):
    """A checkpoint, and a training step. `scale` tells saved values from blank ones."""
    model = tf.Module()
    model.layers = [{"kernel.0/a": tf.Variable([[1.0 * scale, -2.0 * scale]])}]
    model.pair = Pair(tf.Variable([b"x" * 200 * scale, b""]), tf.Variable(3j * scale))
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    table.insert(tf.constant(["a" * scale]), tf.constant([5], tf.int64))
    optimizer = tf.keras.optimizers.Adam(0.1 * scale)
    weight = model.layers[0]["kernel.0/a"]

    def step():
        optimizer.apply_gradients([(weight * weight, weight)])

    noise = tf.random.Generator.from_state([scale, 0, 7], "philox")
    return tf.train.Checkpoint(model=model, optimizer=optimizer, table=table, noise=noise), step


def save(tf, prefix):
    checkpoint, step = build(tf, 1)
    step()
    return checkpoint.write(prefix)


def restore(tf, prefix):
    expected, step = build(tf, 1)
    step()
    step()
    checkpoint, step = build(tf, 0)
    status = checkpoint.read(prefix)
    step()
    status.assert_consumed()
    for own, other in zip(
        checkpoint.optimizer.variables, expected.optimizer.variables, strict=True
    ):
        np.testing.assert_allclose(own.numpy(), other.numpy(), rtol=1e-5)
    assert checkpoint.model.pair.left.numpy().tolist() == [b"x" * 200, b""]
    assert checkpoint.model.pair.right.numpy() == 3j
    assert checkpoint.table.lookup(tf.constant(["a", ""])).numpy().tolist() == [5, -1]
    assert checkpoint.noise.state.numpy().tolist() == [1, 0, 7]


if __name__ == "__main__":
    import tensorflow

    {"save": save, "restore": restore}[sys.argv[1]](tensorflow, sys.argv[2])
