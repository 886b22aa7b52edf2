"""Times two training programs on an XLA device, beside hand-written JAX on the same device.

    python benchmarks/xla.py                    # XLA's CPU device
    python benchmarks/xla.py --device GPU:0

JAX runs one `lax.scan` over data that is already on the device. Headrace runs the program as a user
writes it. Rounds alternate between the two, and each one's fastest counts. The last column is
Headrace's speed as a multiple of JAX's.
"""

import argparse
import functools
import math
import platform
import time

import jax
import jax.numpy as jnp
import numpy as np

import headrace as tf

RATE = 0.01


def first_weights(rng, widths):
    shapes = zip(widths, widths[1:], strict=False)
    return [(rng.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32) for shape in shapes]


def headrace_step(weights, x, y):
    with tf.GradientTape() as tape:
        for weight in weights[:-1]:
            x = tf.nn.relu(x @ weight)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, x @ weights[-1]))
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(RATE * gradient)
    return loss


def jax_step(weights, x, y):
    def loss_of(weights):
        hidden = x
        for weight in weights[:-1]:
            hidden = jax.nn.relu(hidden @ weight)
        return -jnp.take_along_axis(jax.nn.log_softmax(hidden @ weights[-1]), y[:, None], 1).mean()

    loss, gradients = jax.value_and_grad(loss_of)(weights)
    return [w - RATE * g for w, g in zip(weights, gradients, strict=True)], loss


def dense_step(target, steps=20):
    """A wide network on one batch. Headrace is called once for each step."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(256, 784)).astype(np.float32), rng.integers(0, 10, 256, np.int32)
    start = first_weights(rng, [784, 1024, 1024, 10])
    weights, batch = [tf.Variable(w) for w in start], (tf.constant(x), tf.constant(y))
    step = tf.function(functools.partial(headrace_step, weights), jit_compile=True)

    def with_headrace():
        for _ in range(steps):
            loss = step(*batch)
        return float(loss)

    def scanned(weights, x, y):
        return jax.lax.scan(lambda w, _: jax_step(w, x, y), weights, length=steps)

    return steps, with_headrace, repeating(scanned, target, start, x, y)


def training_loop(target, widths, batch, steps):
    """An epoch over a dataset, in one call. JAX's data is batched and on the device beforehand."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(steps * batch, widths[0])).astype(np.float32)
    y = x[:, : widths[-1]].argmax(axis=1).astype(np.int32)
    start = first_weights(rng, widths)
    weights = [tf.Variable(w) for w in start]
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(batch)

    @tf.function(jit_compile=True)
    def epoch(batches):
        loss = 0.0
        for features, labels in batches:
            loss = headrace_step(weights, features, labels)
        return loss

    def scanned(weights, x, y):
        return jax.lax.scan(lambda w, element: jax_step(w, *element), weights, (x, y))

    preloaded = x.reshape(steps, batch, -1), y.reshape(steps, batch)
    return steps, lambda: float(epoch(batches)), repeating(scanned, target, start, *preloaded)


def repeating(scanned, target, start, *data):
    """Like Headrace's Variables, the weights carry on from one run to the next."""
    weights, data = jax.device_put([w.copy() for w in start], target), jax.device_put(data, target)
    compiled = jax.jit(scanned, donate_argnums=0)

    def run():
        nonlocal weights
        weights, losses = compiled(weights, *data)
        return float(np.asarray(losses)[-1])

    return run


WORKLOADS = {
    "dense_step": dense_step,
    "training_loop": functools.partial(
        training_loop, widths=[784, 256, 128, 10], batch=128, steps=400
    ),
    "training_loop_small": functools.partial(
        training_loop, widths=[20, 64, 64, 5], batch=32, steps=8000
    ),
}


def race(contenders, rounds):
    """Each one's fastest time. The first round compiles, and checks that they agree."""
    ours, theirs = (run() for run in contenders)
    if not math.isclose(ours, theirs, rel_tol=2e-2):
        raise SystemExit(f"The losses differ: Headrace has {ours}, and JAX {theirs}.")
    best = [math.inf] * len(contenders)
    for _ in range(rounds):
        for place, run in enumerate(contenders):
            began = time.perf_counter()
            run()
            best[place] = min(best[place], time.perf_counter() - began)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--device", default="XLA_CPU:0")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    tf.config.set_soft_device_placement(False)
    kind, _, number = options.device.partition(":")
    with tf.device(options.device):
        target = jax.devices(kind.removeprefix("XLA_").lower())[int(number or 0)]
        print(
            f"{options.device} ({target.device_kind}, {platform.machine()}), jax {jax.__version__}"
        )
        print(f"{'microseconds a step':<24}{'Headrace':>12}{'lax.scan':>12}{'speed':>8}")
        for name in options.workloads or WORKLOADS:
            steps, *contenders = WORKLOADS[name](target)
            ours, theirs = (1e6 * seconds / steps for seconds in race(contenders, options.rounds))
            print(f"{name:<24}{ours:>12.1f}{theirs:>12.1f}{theirs / ours:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
