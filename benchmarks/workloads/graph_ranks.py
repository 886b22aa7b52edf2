"""PageRank over a list of edges: a gather and a segment sum, repeated."""

import numpy as np
import tensorflow as tf

NODES, EDGES, ROUNDS = 10_000, 100_000, 50
EXPECTED = {"top": 0.002192476}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    tails, heads = (tf.constant(rng.integers(NODES, size=EDGES), tf.int32) for _ in range(2))

    @tf.function(jit_compile=jit)
    def rank(tails, heads, rounds):
        degrees = tf.maximum(tf.math.unsorted_segment_sum(tf.ones([EDGES]), tails, NODES), 1.0)
        ranks = tf.fill([NODES], 1 / NODES)
        for _ in tf.range(rounds):
            flows = tf.gather(ranks / degrees, tails)
            ranks = 0.15 / NODES + 0.85 * tf.math.unsorted_segment_sum(flows, heads, NODES)
        return tf.reduce_sum(tf.math.top_k(ranks, 10).values)

    return lambda: {"top": float(rank(tails, heads, tf.constant(ROUNDS * scale)))}
