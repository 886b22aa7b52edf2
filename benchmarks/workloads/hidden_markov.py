"""The forward and Viterbi recursions of a hidden Markov model, over a batch of sequences."""

import numpy as np
import tensorflow as tf

CALLS, BATCH, LENGTH, STATES, SYMBOLS = 10, 16, 200, 12, 30
EXPECTED = {"evidence": -684.2778, "states": 17667.2}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    moves = tf.constant(np.log(rng.dirichlet(np.ones(STATES), STATES)), tf.float32)
    emits = tf.constant(np.log(rng.dirichlet(np.ones(SYMBOLS), STATES)).T, tf.float32)
    texts = rng.integers(SYMBOLS, size=(CALLS * scale, LENGTH, BATCH))

    @tf.function(jit_compile=jit)
    def decode(symbols):
        total = best = tf.gather(emits, symbols[0])
        parents = tf.TensorArray(tf.int64, size=LENGTH - 1)
        for t in tf.range(1, LENGTH):
            seen = tf.gather(emits, symbols[t])
            total = tf.reduce_logsumexp(total[:, :, None] + moves, axis=1) + seen
            paths = best[:, :, None] + moves
            parents = parents.write(t - 1, tf.argmax(paths, axis=1))
            best = tf.reduce_max(paths, axis=1) + seen
        path = tf.scan(
            lambda state, back: tf.gather(back, state, batch_dims=1),
            parents.stack(),
            tf.argmax(best, axis=1),
            reverse=True,
        )
        return tf.reduce_mean(tf.reduce_logsumexp(total, axis=1)), tf.reduce_sum(path)

    def run():
        evidence, states = np.mean([[float(x) for x in decode(text)] for text in texts], axis=0)
        return {"evidence": float(evidence), "states": float(states)}

    return run
