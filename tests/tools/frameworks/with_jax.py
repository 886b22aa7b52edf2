import jax
import jax.numpy as jnp
import keras
import numpy as np

import headrace as tf

inputs = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
examples = tf.data.Dataset.from_tensor_slices((inputs, inputs @ np.float32([[2], [-1]])))
batches = examples.shuffle(64, seed=0).batch(16)


def check_dlpack():
    theirs = jnp.arange(1000.0)
    ours = tf.experimental.dlpack.from_dlpack(theirs)
    assert np.from_dlpack(ours).ctypes.data == theirs.unsafe_buffer_pointer()
    assert jnp.from_dlpack(ours)[999] == jnp.asarray(ours)[999] == 999
    doubled = tf.function(lambda x: 2 * x)(ours)
    assert jnp.from_dlpack(doubled).unsafe_buffer_pointer() == np.from_dlpack(doubled).ctypes.data


def check_jax_loop():
    @jax.jit
    def step(weights, x, y):
        return weights - 0.1 * jax.grad(lambda w: jnp.mean((x @ w - y) ** 2))(weights)

    weights = jnp.zeros((2, 1))
    for x, y in batches.repeat(30).as_numpy_iterator():
        weights = step(weights, x, y)
    assert np.allclose(weights, [[2], [-1]], atol=0.01)


def check_keras():
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    unknown_length = batches.filter(lambda x, y: True).as_keras_dataset()
    history = model.fit(
        batches.as_keras_dataset(), validation_data=unknown_length, epochs=20, verbose=0
    ).history
    assert int(model.optimizer.iterations) == 80 and history["val_loss"][-1] < 1e-3
    model.fit(batches.repeat().as_keras_dataset(), epochs=2, steps_per_epoch=3, verbose=0)
    assert int(model.optimizer.iterations) == 86
    features = examples.batch(16).map(lambda x, y: x).as_keras_dataset()
    assert np.allclose(model.predict(features, verbose=0), inputs @ [[2], [-1]], atol=0.1)


def check_class_weight():
    rows = tf.data.Dataset.from_tensor_slices((np.ones([4, 2], "f4"), [0, 1, 0, 1])).batch(2)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
    given = rows.as_keras_dataset()
    found = model.fit(given, validation_data=given, class_weight={0: 1, 1: 9}, epochs=2, verbose=0)
    assert np.allclose(found.history["loss"], 5 * np.log(2))
    assert np.allclose(found.history["val_loss"], np.log(2))


check_dlpack()
check_class_weight()
check_jax_loop()
check_keras()
print("all checked")
