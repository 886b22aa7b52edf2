"""Optimizers, schedules, losses and metrics give the numbers that real Keras gave."""

import json

import numpy as np
import pytest
from training import keras_cases

import headrace as tf

RECORDED = json.loads(keras_cases.RECORD.read_text())


def assert_as_recorded(group, results, rtol=1e-5):
    for name, value in results.items():
        expected = np.array(RECORDED[f"{group}/{name}"])
        assert np.shape(value) == expected.shape, name
        np.testing.assert_allclose(value, expected, rtol=rtol, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("name", keras_cases.OPTIMIZERS)
def test_200_steps_track_keras(function, name):
    assert_as_recorded("training", {name: keras_cases.training(tf, function, name)}, rtol=1e-3)


def test_schedules(function):
    assert_as_recorded("schedules", function(lambda: keras_cases.schedules(tf))())


def test_losses(function):
    assert_as_recorded("losses", function(lambda: keras_cases.losses(tf))())


def test_metrics(function):
    assert_as_recorded("metrics", function(keras_cases.metrics(tf))())
