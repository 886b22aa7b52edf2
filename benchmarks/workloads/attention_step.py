"""Training steps of one transformer block."""

import numpy as np
import tensorflow as tf

STEPS, BATCH, LENGTH, WIDTH, HEADS, WORDS = 10, 16, 64, 64, 4, 100
EXPECTED = {"loss": 4.123636}


def normalised(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    tokens = tf.constant(rng.integers(WORDS, size=(BATCH, LENGTH + 1)))
    shapes = [(WORDS, WIDTH), (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 256), (256, WIDTH)]
    weights = [tf.Variable(rng.normal(0, 0.1, s), dtype=tf.float32) for s in shapes]
    embedding, mixer, merger, widen, narrow = weights
    optimizer = tf.keras.optimizers.Adam(1e-3)
    optimizer.build(weights)
    start = [(v, v.numpy()) for v in (*weights, *optimizer.variables)]
    future = tf.constant(np.triu(np.full((LENGTH, LENGTH), -1e9, np.float32), 1))

    def heads(x):
        return tf.transpose(tf.reshape(x, [BATCH, LENGTH, HEADS, -1]), [0, 2, 1, 3])

    @tf.function(jit_compile=jit)
    def step(tokens):
        with tf.GradientTape() as tape:
            x = tf.gather(embedding, tokens[:, :-1])
            queries, keys, values = map(heads, tf.split(normalised(x) @ mixer, 3, axis=-1))
            shares = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / 4 + future)
            x += tf.reshape(tf.transpose(shares @ values, [0, 2, 1, 3]), x.shape) @ merger
            x += tf.nn.gelu(normalised(x) @ widen) @ narrow
            logits = tf.matmul(x, embedding, transpose_b=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens[:, 1:], logits)
            loss = tf.reduce_mean(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    def run():
        for variable, value in start:
            variable.assign(value)
        return {"loss": [float(step(tokens)) for _ in range(STEPS * scale)][-1]}

    return run
