"""A recommender learns two tables of embeddings with Adam, a batch of ratings at a time."""

import numpy as np
import tensorflow as tf

RATINGS, USERS, ITEMS, WIDTH, BATCH = 51_200, 2_000, 1_000, 32, 256
EXPECTED = {"loss": 1.050786}


def prepare(folder, scale, jit):
    rng = np.random.default_rng(0)
    users, items = rng.integers(USERS, size=RATINGS), rng.integers(ITEMS, size=RATINGS)
    stars = (np.sin(users) * np.cos(items) + 1).astype(np.float32)
    batches = tf.data.Dataset.from_tensor_slices((users, items, stars)).batch(BATCH).repeat(scale)
    tables = [tf.Variable(rng.normal(0, 0.1, (n, WIDTH)), dtype=tf.float32) for n in (USERS, ITEMS)]
    optimizer = tf.keras.optimizers.Adam(0.01)
    optimizer.build(tables)
    start = [(v, v.numpy()) for v in (*tables, *optimizer.variables)]

    @tf.function(jit_compile=jit)
    def step(users, items, stars):
        with tf.GradientTape() as tape:
            guess = tf.reduce_sum(tf.gather(tables[0], users) * tf.gather(tables[1], items), 1)
            loss = tf.reduce_mean(tf.square(guess - stars))
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, tables))
        optimizer.apply_gradients(zip(gradients, tables, strict=True))
        return loss

    def run():
        for variable, value in start:
            variable.assign(value)
        return {"loss": float(np.mean([float(step(*batch)) for batch in batches]))}

    return run
