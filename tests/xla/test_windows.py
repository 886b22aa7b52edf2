"""Convolution and pooling on a device, against NumPy."""

import functools

import numpy as np
import pytest
from window_references import (
    assert_near,
    convolution_case,
    convolve_and_back,
    pool_and_back,
    pooling_case,
    random_geometry,
)

import headrace as tf


def run_whole(device, function, given):
    tensors, compiled = [tf.constant(x) for x in given], tf.function(function)
    with device():
        results = compiled(*tensors)
    assert device.launches(compiled, *tensors)
    assert "host: `" not in device.split(compiled, *tensors)
    return results


@pytest.mark.parametrize("seed", range(6))
def test_convolution(device, seed):
    rng = np.random.default_rng(seed)
    at = random_geometry(rng, 1 + seed % 3, 8)
    given, wanted = convolution_case(rng, at, 2, *rng.integers(1, 4, 3).tolist(), np.float32)
    found = run_whole(device, functools.partial(convolve_and_back, at), given)
    assert_near(found, wanted, 2e-3, at)  # A GPU may multiply in TensorFloat-32.


@pytest.mark.parametrize("kind", ["MAX", "AVG"])
@pytest.mark.parametrize("seed", range(4))
def test_pooling(device, seed, kind):
    rng, case = np.random.default_rng(seed), None
    while case is None:
        at = random_geometry(rng, 1 + seed % 3, 8, explicit=False)
        case = pooling_case(rng, at, kind, 2, 3)
    found = run_whole(device, functools.partial(pool_and_back, at, kind), case[0])
    assert_near(found, case[1], 1e-5, at)
