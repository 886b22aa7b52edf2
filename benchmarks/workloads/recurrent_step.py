"""Training steps of an LSTM whose time steps are a plain Python loop."""

import numpy as np
import tensorflow as tf

STEPS, BATCH, LENGTH, INPUTS, UNITS = 20, 32, 30, 16, 64
EXPECTED = {"loss": 0.4072624}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    series = tf.constant(rng.normal(size=(BATCH, LENGTH, INPUTS)), tf.float32)
    shapes = [(INPUTS + UNITS, 4 * UNITS), (4 * UNITS,), (UNITS, 1)]
    start = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    kernel, bias, readout = weights = [tf.Variable(value) for value in start]

    @tf.function(jit_compile=jit)
    def step(series):
        with tf.GradientTape() as tape:
            state = memory = tf.zeros([BATCH, UNITS])
            for t in range(LENGTH):
                gates = tf.concat([series[:, t], state], axis=1) @ kernel + bias
                enter, keep, fresh, show = tf.split(gates, 4, axis=1)
                memory = tf.sigmoid(keep) * memory + tf.sigmoid(enter) * tf.tanh(fresh)
                state = tf.sigmoid(show) * tf.tanh(memory)
            loss = tf.reduce_mean(tf.square(state @ readout - series[:, -2, :1]))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.1 * gradient)
        return loss

    def run():
        for weight, value in zip(weights, start, strict=True):
            weight.assign(value)
        return {"loss": [float(step(series)) for _ in range(STEPS * scale)][-1]}

    return run
