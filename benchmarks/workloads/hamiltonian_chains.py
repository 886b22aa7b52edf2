"""Hamiltonian Monte Carlo for a logistic regression, with several chains side by side."""

import numpy as np
import tensorflow as tf

ROWS, FEATURES, CHAINS, DRAWS, LEAPS, STRIDE = 500, 10, 8, 100, 8, 0.02
EXPECTED = {"size": 0.6394022}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, FEATURES)).astype(np.float32)
    y = (x @ rng.normal(size=FEATURES) + rng.logistic(size=ROWS) > 0).astype(np.float32)
    kicks = rng.normal(size=(DRAWS * scale, CHAINS, FEATURES)).astype(np.float32)
    bars = np.log(rng.random((DRAWS * scale, CHAINS))).astype(np.float32)

    def energy_and_slope(weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            logits = tf.matmul(weights, x, transpose_b=True)
            energy = tf.reduce_sum(tf.nn.softplus(logits) - y * logits, axis=1)
            energy += 0.5 * tf.reduce_sum(weights**2, axis=1)
        return energy, tape.gradient(energy, weights)

    def draw(weights, noise):
        speed, bar = noise
        energy, slope = energy_and_slope(weights)
        before, moved = energy + 0.5 * tf.reduce_sum(speed**2, axis=1), weights
        for _ in tf.range(LEAPS):
            speed -= 0.5 * STRIDE * slope
            moved += STRIDE * speed
            energy, slope = energy_and_slope(moved)
            speed -= 0.5 * STRIDE * slope
        accepted = bar < before - energy - 0.5 * tf.reduce_sum(speed**2, axis=1)
        return tf.where(accepted[:, None], moved, weights)

    draw = tf.function(draw)

    @tf.function(jit_compile=jit)
    def sample(kicks, bars):
        return tf.reduce_mean(tf.abs(tf.scan(draw, (kicks, bars), tf.zeros([CHAINS, FEATURES]))))

    return lambda: {"size": float(sample(kicks, bars))}
