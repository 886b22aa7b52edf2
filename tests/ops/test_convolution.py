"""Convolution and pooling against NumPy, over seeded random geometries."""

import functools
import itertools
import os
import tracemalloc

import numpy as np
import pytest
from window_references import (
    Geometry,
    assert_near,
    convolution_and_gradients,
    convolution_case,
    convolve_and_back,
    pool_and_back,
    pooling_case,
    random_geometry,
)

import headrace as tf


def with_open_shapes(function, arrays):
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays]
    return tf.function(function, input_signature=specs)


@pytest.mark.parametrize("seed", range(40))
def test_eager_convolution(seed):
    rng = np.random.default_rng(seed)
    at = random_geometry(rng, 1 + seed % 3, 8)
    given, wanted = convolution_case(rng, at, 2, *rng.integers(1, 4, 3).tolist(), np.float32)
    assert_near(convolve_and_back(at, *map(tf.constant, given)), wanted, 1e-5, at)


@pytest.mark.parametrize("seed", range(3))
def test_compiled_convolution_with_open_shapes(seed):
    rng = np.random.default_rng(seed)
    at = random_geometry(rng, 1 + seed, 8)
    given, wanted = convolution_case(rng, at, 2, *rng.integers(1, 4, 3).tolist(), np.float32)
    run = with_open_shapes(functools.partial(convolve_and_back, at), given)
    assert_near(run(*given), wanted, 1e-5, at)


@pytest.mark.parametrize("kind", ["MAX", "AVG"])
@pytest.mark.parametrize("seed", range(20))
def test_pooling(seed, kind):
    rng, case = np.random.default_rng(seed), None
    while case is None:
        at = random_geometry(rng, 1 + seed % 3, 8, explicit=False)
        case = pooling_case(rng, at, kind, 2, int(rng.choice([3, 16, 37])))
    given, wanted = case
    run = functools.partial(pool_and_back, at, kind)
    assert_near(run(*map(tf.constant, given)), wanted, 1e-5, at)
    if seed < (12 if kind == "MAX" else 3):
        assert_near(with_open_shapes(run, given)(*given), wanted, 1e-5, at)


@pytest.mark.parametrize(("window", "batch"), [(2, 4), (3, None)])
def test_a_relu_before_a_max_pool_masks_the_pooled_gradient(window, batch):
    rng = np.random.default_rng(0)
    at = Geometry([33, 32], [window] * 2, [2, 2], [1, 1], "SAME")
    (x, up), (_, spread) = pooling_case(rng, at, "MAX", 4, 16)

    @tf.function(input_signature=[tf.TensorSpec([batch, *each.shape[1:]]) for each in (x, up)])
    def gradients(x, up):
        bias = tf.fill([16], -2.0)
        with tf.GradientTape() as tape:
            tape.watch([x, bias])
            y = tf.nn.max_pool2d(tf.nn.relu(tf.nn.bias_add(x, bias)), window, 2, "SAME")
        return y, *tape.gradient(y, [x, bias], up)

    wanted = spread * (x > 2)
    assert_near(gradients(x, up)[1:], [wanted, wanted.sum((0, 1, 2))], 1e-5)
    text = gradients.explain(x, up)
    assert text.count("max_pool_gradient(") == 1 and "33,32,16] = select(" not in text

    x[rng.random(x.shape) < 0.2] = np.nan
    eager = gradients.python_function(tf.constant(x), tf.constant(up))
    for a, b in zip(gradients(x, up), eager, strict=True):
        np.testing.assert_allclose(a, b, 0, 1e-4)


@pytest.mark.parametrize("channels", [1, 16])
def test_a_nan_is_the_largest_of_its_window(channels):
    at = Geometry([9], [3], [3], [1], "VALID")
    x = np.float32([np.nan, 1, 2, 1, np.nan, 2, 2, np.nan, np.nan])[None, :, None] * np.ones(
        channels, "f"
    )
    run = functools.partial(pool_and_back, at, "MAX")
    for y, spread in (
        each(tf.constant(x), tf.ones([1, 3, channels])) for each in (run, tf.function(run))
    ):
        assert np.isnan(y).all() and spread.numpy()[0, :, -1].tolist() == [
            1,
            0,
            0,
            0,
            1,
            0,
            0,
            0,
            1,
        ]


def compiled_with_filters_known(at, given):
    x, w, up = given
    specs = [[*[None] * (x.ndim - 1), x.shape[-1]], w.shape, [*[None] * (x.ndim - 1), up.shape[-1]]]
    run = functools.partial(convolve_and_back, at)
    return tf.function(run, input_signature=[*map(tf.TensorSpec, specs)])


# Groups, and the channels and filters of each: around the sizes of vectors, tiles and blocks.
CHANNELS = [(1, 3, 16), (1, 16, 37), (1, 100, 9), (2, 13, 20), (1, 5, 140), (37, 1, 1), (64, 1, 1)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_CONVOLUTIONS", 28))))
def test_kernels(seed):
    rng, channels = np.random.default_rng(seed), CHANNELS[seed % len(CHANNELS)]
    rank, compiled = (2, 1, 2, 3)[seed % 4], None
    at = random_geometry(rng, rank, (0, 3000, 50, 12)[rank])
    for batch in (3, 0, 1):
        given, wanted = convolution_case(rng, at, batch, *channels, np.float32)
        compiled = compiled or compiled_with_filters_known(at, given)
        assert_near(compiled(*given), wanted, 1e-5, (at, batch, channels))
        smaller = at._replace(space=rng.integers(1, 6, rank).tolist())
        at = smaller if min(smaller.counts()) > 0 else at


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "channels", [(1, 3, 9), (2, 13, 5), (21, 1, 1), (1, 16, 16), (1, 19, 2)], ids=str
)
def test_padding_times_an_infinity_is_nan(channels):
    rng = np.random.default_rng(0)
    wide = Geometry([5, 6], [3, 2], [2, 1], [1, 2], [[0, 0], [4, 0], [1, 3], [0, 0]])
    for at in (Geometry([12, 13], [3, 3], [1, 1], [1, 1], "SAME"), wide):
        given, _ = convolution_case(rng, at, 2, *channels, np.float32)
        compiled = compiled_with_filters_known(at, given)
        for place, corner, value in itertools.product(range(3), (0, -1), (np.inf, np.nan)):
            spoilt = [each.copy() for each in given]
            spoilt[place].flat[corner] = value
            wanted = convolution_and_gradients(at, *spoilt)
            for found in (compiled(*spoilt), convolve_and_back(at, *map(tf.constant, spoilt))):
                for a, b in zip(found, wanted, strict=True):
                    np.testing.assert_allclose(a, b, 0, 1e-3)


def test_a_wide_convolution_of_one_cell_with_a_stride():
    at = Geometry([9, 8], [1, 1], [3, 2], [1, 1], [[0, 0], [1, 2], [0, 1], [0, 0]])
    given, wanted = convolution_case(np.random.default_rng(0), at, 3, 1, 130, 20, np.float32)
    assert_near(compiled_with_filters_known(at, given)(*given), wanted, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_very_few_filters_in_all_or_for_each_channel(seed):
    rng, rank = np.random.default_rng(seed), (2, 1, 2, 3)[seed % 4]
    at = random_geometry(rng, rank, 14)
    at = at._replace(strides=[1] * rank) if seed < 5 else at
    channels = (1, 19, 1 + seed % 3) if seed < 5 else (9, 1, seed - 3)
    given, wanted = convolution_case(rng, at, 2, *channels, np.float32)
    assert_near(convolve_and_back(at, *map(tf.constant, given)), wanted, 1e-5, at)
    assert_near(compiled_with_filters_known(at, given)(*given), wanted, 1e-5, at)


@pytest.mark.parametrize(
    ("channels", "filters", "padding"),
    [
        (16, 48, "SAME"),
        (80, 16, "VALID"),
        (32, 144, [[0, 0], [3, 0], [2, 4], [0, 0]]),
        (512, 16, [[0, 0], [0, 7], [9, 1], [0, 0]]),
    ],
)
def test_winograd(channels, filters, padding):
    rng, compiled = np.random.default_rng(0), None
    for batch, *space in [(3, 23, 18), (40, 6, 7), (1, 3, 3), (0, 4, 4), (1, 4, 150), (2, 20, 21)]:
        at = Geometry(space, [3, 3], [1, 1], [1, 1], padding)
        given, wanted = convolution_case(rng, at, batch, 1, channels, filters, np.float32)
        compiled = compiled or compiled_with_filters_known(at, given)
        found = compiled(*given)
        assert_near(found[:1], wanted[:1], 2e-6, (at, batch))
        assert_near(found[1:], wanted[1:], 5e-6, (at, batch))

    given[0][:, 5:8, 7:10] = 0
    (top, _), (left, _) = at.margins()
    assert not compiled(*given)[0].numpy()[:, 5 + top, 7 + left].any()  # A blank window.

    x, w, up = (np.ones_like(each) for each in given)
    x[0, 9, 9, 0] = up[1, 8, 12, 0] = np.inf
    found, eager = compiled(x, w, up), convolve_and_back(at, *map(tf.constant, (x, w, up)))
    for a, b in zip(found, eager, strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_large_eager_convolution_holds_no_patches():
    at = Geometry([64, 64], [5, 5], [1, 1], [1, 1], "SAME")
    given, wanted = convolution_case(np.random.default_rng(0), at, 6, 1, 8, 8, np.float32)
    tensors = [tf.constant(x) for x in given]
    assert_near(convolve_and_back(at, *tensors), wanted, 1e-5)
    tracemalloc.start()
    convolve_and_back(at, *tensors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * given[0].nbytes
