"""Private training: `tf.vectorized_map` gives each example its own gradient, to be clipped."""

import numpy as np
import tensorflow as tf

STEPS = 200
EXPECTED = {"loss": 1.192075}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(128, 32))
    x, y = tf.constant(points, tf.float32), tf.constant(points[:, :10].argmax(1))
    shapes = [(32, 64), (64,), (64, 10), (10,)]
    start = [tf.constant(rng.normal(size=s) / np.sqrt(s[0]), tf.float32) for s in shapes]
    weights = [tf.Variable(w) for w in start]

    def loss_and_gradients(example):
        features, label = example
        with tf.GradientTape() as tape:
            hidden = tf.tanh(features[None] @ weights[0] + weights[1])
            logits = hidden @ weights[2] + weights[3]
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(label[None], logits)[0]
        gradients = tape.gradient(loss, weights)
        # TensorFlow would run `tf.clip_by_global_norm` in a loop over the examples.
        length = tf.sqrt(tf.add_n([tf.reduce_sum(g * g) for g in gradients]))
        return loss, [g / tf.maximum(length, 1.0) for g in gradients]

    @tf.function(jit_compile=jit)
    def step(x, y):
        losses, gradients = tf.vectorized_map(loss_and_gradients, (x, y))
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign_sub(0.1 * tf.reduce_mean(gradient, 0))
        return tf.reduce_mean(losses)

    def run():
        for weight, value in zip(weights, start, strict=True):
            weight.assign(value)
        for _ in range(STEPS * scale):
            loss = step(x, y)
        return {"loss": float(loss)}

    return run
