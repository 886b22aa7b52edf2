"""Monte Carlo paths in float64: running sums, exponentials, and a sort for the value at risk."""

import numpy as np
import tensorflow as tf

CALLS, PATHS, DAYS = 10, 10_000, 64
EXPECTED = {"value": 2.30612, "risk": 81.5646}


def prepare(folder, scale, jit):
    shocks = tf.constant(np.random.default_rng(0).normal(size=(PATHS, DAYS)))

    @tf.function(jit_compile=jit)
    def price(shocks, volatility):
        prices = 100 * tf.exp(tf.cumsum(volatility * shocks - volatility**2 / 2, axis=1))
        alive = tf.reduce_max(prices, axis=1) < 130
        payoffs = tf.where(alive, tf.maximum(tf.reduce_mean(prices, axis=1) - 100, 0), 0)
        return tf.reduce_mean(payoffs), tf.sort(prices[:, -1])[PATHS // 20]

    def run():
        levels = np.linspace(0.01, 0.02, CALLS * scale)
        value, risk = np.mean([price(shocks, tf.constant(level)) for level in levels], axis=0)
        return {"value": float(value), "risk": float(risk)}

    return run
