"""Normalisation on a device, against NumPy in float64."""

import re

import numpy as np
import pytest

import headrace as tf

FAR_FROM_ZERO = (1000 + np.random.default_rng(0).normal(size=(24, 6))).astype(np.float32)


def normalised_on(device, axis):
    @tf.function
    def normalise(x, scale):
        mean, variance = tf.nn.moments(x, [axis], keepdims=True)
        return (x - mean) * (tf.math.rsqrt(variance + 1e-3) * scale) + scale

    given, x = (tf.constant(FAR_FROM_ZERO), tf.fill([6], 2.0)), np.float64(FAR_FROM_ZERO)
    with device():
        found = normalise(*given)
    centred = x - x.mean(axis, keepdims=True)
    expected = 2 + 2 * centred / np.sqrt(x.var(axis, keepdims=True) + 1e-3)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert device.launches(normalise, *given) == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_it_is_one_launch_with_an_accurate_variance(device, programs, axis):
    normalised_on(device, axis)
    assert programs[0].count("stablehlo.reduce(") == 2


@pytest.mark.parametrize("flag, seen", [("true", 2), ("false", 0)])
def test_means_take_the_form_that_xla_gives_to_cudnn(device, programs, monkeypatch, flag, seen):
    with device():
        tf.ones([3]) + 1  # XLA has now read its flags, and so meets this one in no other test.
    monkeypatch.setenv("XLA_FLAGS", f"--xla_gpu_enable_cudnn_layer_norm={flag}")
    normalised_on(device, 1)
    by_a_constant = r"constant dense<6\.0.*\n.*broadcast_in_dim.*\n.*stablehlo.divide"
    assert len(re.findall(by_a_constant, programs[-1])) == seen
