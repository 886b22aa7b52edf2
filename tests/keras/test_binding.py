"""Keras loads on first use and runs on Headrace, and its objects fit in wherever ours do."""

import importlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf
from headrace._src.keras import private

keras = tf.keras
PLAIN_IMPORT = """
import importlib.util, sys
import headrace as tf
assert not {"keras", "tensorflow"} & sys.modules.keys()
probe = compile("found = importlib.util.find_spec('tensorflow')", "site-packages/lib.py", "exec")
exec(probe)
assert found is None
import keras
assert not {"jax", "scipy.signal", "IPython"} & sys.modules.keys()
assert len(keras.src.utils.audio_dataset_utils.signal.resample([1.0, 2.0], 4)) == 4
assert sys.modules["tensorflow"] is tf and tf.__version__.startswith("0.")
assert tf.is_tensor(keras.ops.ones([1])) and tf.keras.layers.Dense is keras.layers.Dense
from tensorflow.keras import layers
from headrace.keras.optimizers.schedules import CosineDecay
import tensorflow.keras.backend as K
assert layers is tf.keras.layers and K.sum(tf.ones([2])) == 2
assert CosineDecay is tf.optimizers.schedules.CosineDecay and "python" not in dir(tf)
tf.compat.install()
assert tf.__version__.startswith("2.22.")
"""
IMPORT_FROM_TENSORFLOW = """
import headrace as tf
from tensorflow.nn import relu
assert relu is tf.nn.relu and tf.__version__.startswith("2.22.")
"""
OTHER_BACKEND = """
import sys, headrace as tf
weight = tf.Variable(1.0)
tf.keras.optimizers.SGD(0.25).apply([2.0], [weight])
assert weight.numpy() == 0.5 and "tensorflow" not in sys.modules
from headrace.keras.losses import MeanSquaredError
assert MeanSquaredError is tf.losses.MeanSquaredError and not hasattr(tf.keras, "layers")
import keras
assert keras.backend.backend() == "jax"
"""


@pytest.mark.skipif(
    any(os.path.isdir(os.path.join(folder, "tensorflow")) for folder in sys.path),
    reason="TensorFlow itself is installed",
)
@pytest.mark.parametrize(
    ("program", "backend"),
    [(PLAIN_IMPORT, "tensorflow"), (IMPORT_FROM_TENSORFLOW, "tensorflow"), (OTHER_BACKEND, "jax")],
    ids=["import keras", "from tensorflow", "another backend"],
)
def test_in_a_fresh_process(program, backend, tmp_path):
    environment = os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def private_name(path):
    module, _, name = f"tensorflow.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def test_every_private_name_imports_and_no_other():
    assert all(callable(private_name(path)) for path in private.NAMES)
    with pytest.raises(ImportError, match="private code"):
        importlib.import_module("tensorflow.python.framework.ops")


def test_private_ops(function):
    update = function(keras.ops.slice_update)
    assert update(tf.zeros([3]), tf.constant([7]), tf.ones([2])).numpy().tolist() == [0, 1, 1]
    sparse = tf.sparse.from_dense([[0.0, 2.0], [3.0, 0.0]])
    product = tf.sparse.to_dense(function(keras.ops.matmul)(sparse, sparse))
    assert product.numpy().tolist() == [[6, 0], [0, 6]]
    registry = importlib.import_module("tensorflow.python.framework.type_spec_registry")
    spec = tf.TensorSpec([None, 2], tf.int32)
    assert registry.lookup(registry.get_name(type(spec)))._deserialize(spec._serialize()) == spec


def test_only_keras_can_make_a_placeholder():
    with pytest.raises(RuntimeError, match="no sessions"):
        tf.compat.v1.placeholder(tf.float32)


def test_a_keras_variable_is_a_variable_to_ops_tapes_and_functions(function):
    @function
    def step(weight):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.stack([weight, tf.ones([2]) * weight]) ** 2)
        weight.assign_sub(tape.gradient(loss, weight) / 8)

    weights = keras.Variable([2.0, 4.0]), keras.Variable([6.0, 8.0])
    for weight in (*weights, weights[0]):
        step(weight)
    assert [weight.numpy().tolist() for weight in weights] == [[0.5, 1], [3, 4]]
    average = tf.train.ExponentialMovingAverage(0.5)
    average.apply(weights)
    assert tf.is_tensor(weight) and average.average(weights[1]).numpy().tolist() == [3, 4]


def test_any_object_may_convert_itself(function):
    class Two:
        def __tf_tensor__(self, dtype=None, name=None):
            return tf.constant(2, dtype or tf.float32)

    assert function(lambda x: tf.square(Two()) + x * Two())(tf.constant(1.0)).numpy() == 6


def test_ragged_tensors_are_known_to_keras_and_still_pickle():
    ragged = pickle.loads(pickle.dumps(tf.ragged.constant([[1.0], [2.0, 3.0]])))
    model = keras.Sequential([keras.layers.Lambda(lambda x: tf.reduce_sum(x, axis=1))])
    np.testing.assert_array_equal(model.predict(ragged, verbose=0), [1, 5])


def test_an_eager_optimizer_gets_compiled_and_still_follows_its_settings(monkeypatch):
    monkeypatch.setattr("headrace._src.keras.hot_updates._CALLS_UNTIL_HOT", 2)
    weight, optimizer = tf.Variable(0.0), keras.optimizers.SGD(1.0, clipvalue=4.0)
    traced, update = [], keras.optimizers.SGD.update_step
    monkeypatch.setattr(
        keras.optimizers.SGD,
        "update_step",
        lambda *args: traced.append(tf.inside_function()) or update(*args),
    )

    def moves(count):
        weight.assign(0.0)
        for _ in range(count):
            optimizer.apply([tf.constant(8.0)], [weight])
        return -float(weight)

    assert moves(6) == 24 and traced == [False, False, True]
    optimizer.learning_rate = 0.5
    assert moves(1) == 2 and len(traced) == 3
    optimizer.clipvalue = 1.0
    assert moves(1) == 0.5 and int(optimizer.iterations) == 8


def test_the_sum_of_a_sparse_tensor_is_a_sparse_scalar(function):
    total = function(keras.ops.sum)(tf.sparse.from_dense([[1.0, 0.0], [2.0, 3.0]]))
    assert total.indices.shape == (1, 0) and total.shape == ()
    assert function(tf.sparse.to_dense)(total).numpy() == 6
