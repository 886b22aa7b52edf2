"""Two chemicals spread over a grid that wraps around: a stencil made of rolls and slices."""

import numpy as np
import tensorflow as tf

SIDE, STEPS = 128, 500
EXPECTED = {"u": 0.9442455}


def by_rolls(x):
    return sum(tf.roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * x


def by_slices(x):
    x = tf.pad(x, [[1, 1], [1, 1]])
    return x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1]


def prepare(folder, scale, jit):
    seeds = np.zeros((SIDE, SIDE), np.float32)
    seeds[:] = 0.01
    seeds[40:60, 50:70] = 0.5

    @tf.function(jit_compile=jit)
    def simulate(v, steps):
        u = 1 - v
        for _ in tf.range(steps):
            rate = u * v * v
            u += 0.16 * by_rolls(u) - rate + 0.035 * (1 - u)
            v += 0.08 * by_slices(v) + rate - 0.095 * v
        return tf.reduce_mean(u)

    return lambda: {"u": float(simulate(seeds, tf.constant(STEPS * scale)))}
