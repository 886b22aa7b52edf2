"""Simulates a magnet (the Ising model) one spin at a time, in plain loops and item assignments.

It keeps its magnetisation below a temperature of about 2.27, and loses it above.
"""

import time

import headrace as tf

SIDE, MOVES = 32, 1_000_000


@tf.function(jit_compile=True)
def magnetisation(temperature):
    spins = tf.ones([SIDE, SIDE])
    for _ in tf.range(MOVES):
        row, column = tf.unstack(tf.random.uniform([2], maxval=SIDE, dtype=tf.int32))
        around = spins[row - 1, column] + spins[(row + 1) % SIDE, column]
        around += spins[row, column - 1] + spins[row, (column + 1) % SIDE]
        cost = 2 * spins[row, column] * around
        if cost <= 0 or tf.random.uniform([]) < tf.exp(-cost / temperature):
            spins[row, column] = -spins[row, column]
    return abs(tf.reduce_mean(spins))


def main():
    tf.random.set_seed(0)
    magnetisation(tf.constant(1.0))  # The first call compiles.
    temperatures, began = [1.5, 2.0, 2.5, 4.0], time.perf_counter()
    for temperature in temperatures:
        print(f"temperature {temperature}: {float(magnetisation(tf.constant(temperature))):.2f}")
    print(f"moves per second: {len(temperatures) * MOVES / (time.perf_counter() - began):,.0f}")


if __name__ == "__main__":
    main()
