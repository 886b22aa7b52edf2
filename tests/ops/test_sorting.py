"""Sorting and searching against NumPy, at the sizes where their algorithms change."""

import numpy as np
import pytest

import headrace as tf


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_top_k_is_a_stable_sort_cut_short(function, dtype):
    top_k = function(
        lambda x, k: tf.math.top_k(x, k),
        input_signature=[tf.TensorSpec([None, None], dtype), tf.TensorSpec([], tf.int32)],
    )
    random = np.random.default_rng(0)
    for length in (1, 2, 16, 17, 33, 100, 800, 5000):
        x = random.integers(-length, length, (3, length)).astype(dtype)
        x[0].sort()
        if dtype == "float32":
            x[1, random.random(length) < 0.3] = np.nan
        for k in {0, 1, min(4, length), length // 5, length - 1, length}:
            values, places = top_k(x, k)
            np.testing.assert_array_equal(places, np.argsort(-x, kind="stable")[:, :k])
            np.testing.assert_array_equal(values, np.take_along_axis(x, places.numpy(), 1))


@pytest.mark.parametrize("dtype", ["int64", "float64", "string"])
def test_unique_keeps_the_order_of_appearance(function, dtype):
    numbers = np.random.default_rng(0).integers(-700, 700, 3000) * 2**32
    items = [b"%d" % n for n in numbers] if dtype == "string" else numbers.astype(dtype).tolist()
    values, places, counts = function(tf.unique_with_counts)(tf.constant(items, dtype))
    assert values.numpy().tolist() == list(dict.fromkeys(items))
    assert values.numpy()[places.numpy()].tolist() == items
    np.testing.assert_array_equal(counts, np.bincount(places.numpy()))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(function, side):
    search = function(
        lambda edges, values: tf.searchsorted(edges, values, side),
        input_signature=[tf.TensorSpec([None], tf.int64)] * 2,
    )
    values = np.arange(-1, 21)
    for length in (*range(10), 100):
        edges = np.sort(np.random.default_rng(length).integers(0, 20, length))
        np.testing.assert_array_equal(search(edges, values), edges.searchsorted(values, side))
