"""Leapfrog steps of a few hundred bodies under gravity, in one loop."""

import numpy as np
import tensorflow as tf

BODIES, STEPS, DT = 256, 100, 1e-3
EXPECTED = {"energy": 0.0003495787}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    start = tf.constant(rng.normal(size=(BODIES, 3)), tf.float32)
    masses = tf.constant(rng.uniform(0.5, 1.5, BODIES) / BODIES, tf.float32)

    def pull(places):
        gaps = places[None] - places[:, None]
        squares = tf.reduce_sum(gaps * gaps, axis=-1) + 0.01
        weights = masses * tf.math.rsqrt(squares) / squares
        return tf.reduce_sum(gaps * weights[..., None], axis=1)

    @tf.function(jit_compile=jit)
    def simulate(places, steps):
        speeds = tf.zeros_like(places)
        for _ in tf.range(steps):
            speeds += DT * pull(places)
            places += DT * speeds
        return tf.reduce_sum(masses * tf.reduce_sum(speeds**2, axis=1))

    return lambda: {"energy": float(simulate(start, tf.constant(STEPS * scale)))}
