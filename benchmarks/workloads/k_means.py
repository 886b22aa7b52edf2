"""Lloyd's iterations: distances by broadcasting, the nearest centre, and segment means."""

import numpy as np
import tensorflow as tf

POINTS, FEATURES, CENTRES, ROUNDS = 20_000, 8, 12, 10
EXPECTED = {"error": 24.50121}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    homes = rng.normal(0, 4, (CENTRES, FEATURES))
    rows = homes[rng.integers(CENTRES, size=POINTS)] + rng.normal(size=(POINTS, FEATURES))
    points = tf.constant(rows, tf.float32)

    @tf.function(jit_compile=jit)
    def fit(points, rounds):
        centres, error = points[:CENTRES], 0.0
        for _ in tf.range(rounds):
            distances = tf.reduce_sum(tf.square(points[:, None] - centres), axis=-1)
            nearest = tf.argmin(distances, axis=1)
            error = tf.reduce_mean(tf.reduce_min(distances, axis=1))
            totals = tf.math.unsorted_segment_sum(points, nearest, CENTRES)
            counts = tf.math.unsorted_segment_sum(tf.ones([POINTS, 1]), nearest, CENTRES)
            centres = totals / tf.maximum(counts, 1.0)
        return error

    return lambda: {"error": float(fit(points, tf.constant(ROUNDS * scale)))}
