"""Training steps of a small convolutional network with batch statistics."""

import numpy as np
import tensorflow as tf

STEPS, BATCH = 5, 64
EXPECTED = {"loss": 2.28289}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    images = tf.constant(rng.normal(size=(BATCH, 28, 28, 1)), tf.float32)
    labels = tf.constant(rng.integers(10, size=BATCH))
    shapes = [(3, 3, 1, 16), (16,), (3, 3, 16, 32), (32,), (7 * 7 * 32, 10)]
    start = [rng.normal(0, np.prod(s[:-1]) ** -0.5, s).astype(np.float32) for s in shapes]
    weights = [tf.Variable(value) for value in start]

    def layer(x, filters, bias):
        x = tf.nn.conv2d(x, filters, 1, "SAME")
        x = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), bias, None, 1e-3)
        return tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")

    @tf.function(jit_compile=jit)
    def step(images, labels):
        with tf.GradientTape() as tape:
            x = layer(layer(images, *weights[:2]), *weights[2:4])
            logits = tf.reshape(x, [BATCH, -1]) @ weights[4]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(1e-3 * gradient)
        return loss

    def run():
        for weight, value in zip(weights, start, strict=True):
            weight.assign(value)
        return {"loss": [float(step(images, labels)) for _ in range(STEPS * scale)][-1]}

    return run
