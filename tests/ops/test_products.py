"""Matrix products against NumPy, around the sizes of vectors, tiles, blocks and parts."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from window_references import Geometry, assert_near, convolution_case

import headrace as tf

SIZES = [
    0,
    1,
    2,
    3,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    47,
    49,
    64,
    65,
    97,
    130,
    257,
    400,
    1100,
    2100,
    5000,
]


def random_sizes(rng, count, most=2e7):
    found = (rng.choice(SIZES, 3).tolist() for _ in itertools.count())
    small = (sizes for sizes in found if np.prod(np.add(sizes, 8)) < most)
    return itertools.islice(small, count)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flips", list(itertools.product([False, True], repeat=2)), ids=str)
def test_random_sizes(flips, dtype):
    rng, spec = np.random.default_rng(0), tf.TensorSpec([None, None], dtype)
    multiply = tf.function(lambda a, b: tf.matmul(a, b, *flips), input_signature=[spec, spec])
    for rows, inner, columns in random_sizes(rng, 80):
        a, b = (rng.uniform(-1, 1, s).astype(dtype) for s in ((rows, inner), (inner, columns)))
        given = [
            np.array(x.T if flip else x, order="C") for x, flip in zip((a, b), flips, strict=True)
        ]
        tolerance = 30 * np.finfo(dtype).eps
        assert_near([multiply(*given)], [a.astype(float) @ b], tolerance, (rows, inner, columns))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=str)
def test_half_types_round_once(dtype):
    def products(a, b):
        return a @ b, tf.matmul(a, a, transpose_a=True), tf.matmul(b, b, transpose_b=True)

    rng = np.random.default_rng(0)
    multiply = tf.function(products, input_signature=[tf.TensorSpec([None, None], dtype)] * 2)
    for rows, inner, columns in [
        (0, 3, 2),
        (2, 0, 3),
        (1, 1, 1),
        (3, 1, 70),
        (1, 500, 33),
        (300, 401, 270),
    ]:
        a, b = (rng.integers(-4, 5, s).astype(float) for s in ((rows, inner), (inner, columns)))
        found = multiply(tf.cast(a, dtype), tf.cast(b, dtype))
        for result, exact in zip(found, (a @ b, a.T @ a, b @ b.T), strict=True):
            np.testing.assert_array_equal(result.numpy(), exact.astype(dtype.as_numpy_dtype))


@pytest.mark.parametrize(("depth", "count"), [(400, 301), (32, 272)])
def test_a_bias_and_a_relu_are_fused(depth, count):
    def layers(x, filters, weights, bias):
        features = tf.nn.bias_add(tf.nn.conv2d(x, filters, 1, "SAME"), bias)
        return tf.nn.relu(x @ weights + bias), bias + x @ weights[::-1], tf.nn.relu(features)

    rng = np.random.default_rng(0)
    at = Geometry([12, 13], [3, 3], [1, 1], [1, 1], "SAME")
    (x, filters, _), (features, *_) = convolution_case(rng, at, 2, 1, depth, count, np.float32)
    weights, bias = (rng.uniform(-1, 1, s).astype(np.float32) for s in ((depth, count), count))
    wanted = (
        np.maximum(x @ weights + bias, 0),
        bias + x @ weights[::-1],
        np.maximum(features + bias, 0),
    )
    compiled = tf.function(layers)
    assert_near(compiled(x, filters, weights, bias), wanted, 1e-5)
    assert " add(" not in compiled.explain(x, filters, weights, bias)


def recur_and_back(weights, others, inputs):
    with tf.GradientTape() as tape:
        state = inputs[0]
        for x in inputs:
            state = tf.tanh(x[:, :90] @ others + state @ weights)
    return state, *tape.gradient(state, [weights, others])


@pytest.mark.parametrize("batch", [20, None])
def test_a_recurrence_packs_its_weights_and_gathers_their_gradient(batch):
    rng = np.random.default_rng(0)
    weights = [tf.Variable(rng.normal(0, 0.07, (n, 100)).astype("f")) for n in (100, 90)]
    spec = tf.TensorSpec([None, batch, 100])
    compiled = tf.function(lambda x: recur_and_back(*weights, x), input_signature=[spec])
    for steps, rows in [(1, 20), (60, 20), *([] if batch else [(3, 600), (600, 1), (2, 0)])]:
        inputs = tf.constant(rng.normal(0, 0.3, (steps, rows, 100)), tf.float32)
        assert_near(compiled(inputs), [x.numpy() for x in recur_and_back(*weights, inputs)], 2e-5)
    text = compiled.explain(tf.zeros([1, 20, 100]))
    assert text.count("pack_weights(") == 3 and text.count("transpose_a=True") == 4


@pytest.mark.parametrize(("steps", "are_multiplied_ahead"), [(9, True), (2, False)])
def test_the_inputs_of_all_steps_are_multiplied_at_once(steps, are_multiplied_ahead):
    rng = np.random.default_rng(0)
    inputs, first = rng.normal(size=(9, 5, 90)), rng.normal(0, 0.1, (90, 100))
    weights = tf.Variable(first, dtype=tf.float32)

    @tf.function
    def recur(inputs):
        def step(i, state):
            return i + 1, tf.tanh(inputs[i] @ weights + state)

        start = tf.constant(0), tf.zeros([5, 100])
        return tf.while_loop(lambda i, _: i < steps, step, start, maximum_iterations=steps)[1]

    state = 0
    for x in inputs[:steps]:
        state = np.tanh(x @ first + state)
    assert_near([recur(inputs.astype("f"))], [state], 1e-5)
    assert ("float32[9,5,100]" in recur.explain(inputs.astype("f"))) == are_multiplied_ahead


def test_weights_that_a_loop_assigns_are_read_anew():
    weights = tf.Variable(tf.eye(100))

    @tf.function
    def doubling(x, other):
        for _ in tf.range(3):
            x = x @ weights
            other.assign(other * 2)
        return x

    assert np.all(doubling(tf.ones([4, 100]), weights) == 8)


AS_ANOTHER_CPU = """
import hashlib, sys
import numpy as np
import headrace as tf
from headrace._src.kernel.target import Target
from headrace._src.runtime import checked_memory, tiles
from window_references import Geometry, assert_near, convolution_case, convolve_and_back

bits, widest, block = map(int, sys.argv[1:])
has = Target.has
Target.has = lambda target, name: bits == 512 if name == "avx512f" else has(target, name)
tiles._block_bytes = lambda target: block << 10
tiles.register_bits, tiles._widest = lambda target: bits, lambda target: widest
rng, digest = np.random.default_rng(0), hashlib.sha256()

def check(found, wanted):
    assert_near(found, wanted, 2e-5)
    digest.update(b"".join(x.numpy().tobytes() for x in found))

specs = [tf.TensorSpec([None, None])] * 2
products = lambda a, b: (a @ b, tf.matmul(a, a, True), tf.matmul(b, b, False, True))
multiply = tf.function(products, input_signature=specs)
sizes = [(1, 500, 300), (50, 37, 21), (203, 400, 307), (4200, 130, 45), (1101, 150, 70)]
for rows, inner, columns in sizes:
    a, b = (rng.uniform(-1, 1, s).astype("f") for s in ((rows, inner), (inner, columns)))
    check(multiply(a, b), (a @ b, a.T @ a, b @ b.T))
for stride, *channels in [(1, 1, 100, 150), (2, 2, 5, 21), (2, 53, 1, 1), (1, 1, 32, 48)]:
    at = Geometry([30, 21], [3, 3], [stride] * 2, [1, 1], "SAME")
    given, wanted = convolution_case(rng, at, 4, *channels, np.float32)
    check(tf.function(lambda *given: convolve_and_back(at, *given))(*given), wanted)
assert not any(checked_memory.report()[2:])
print(digest.hexdigest())
"""


def test_neither_threads_nor_tiles_change_a_bit():
    """LLVM takes vectors apart for a CPU with shorter ones, so any can run AVX-512's tiles."""

    def digest(threads, *cpu):
        search = os.pathsep.join(sys.path)
        settings = {"HEADRACE_THREADS": threads, "HEADRACE_CACHE_BYTES": "0", "PYTHONPATH": search}
        settings["HEADRACE_CHECK_MEMORY"] = "1"
        command = [sys.executable, "-c", AS_ANOTHER_CPU, *cpu]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert digest("1", "512", "4", "512") == digest("5", "128", "2", "128")
