import linecache

import numpy as np
import pytest

import headrace as tf

compare = tf.debugging.compare_with_eager
Dataset = tf.data.Dataset


@pytest.fixture
def mode():
    tf.debugging.enable_eager_comparison()
    yield
    tf.debugging.disable_eager_comparison()


def divergence(function, *args):
    """The line that is blamed, and the message."""
    with pytest.raises(tf.debugging.DivergenceError) as caught:
        compare(function, *args)
    line = linecache.getline(caught.value.file, caught.value.line).strip()
    assert line in str(caught.value)
    return line, str(caught.value)


def training_run():
    tf.random.set_seed(1)
    weights = tf.Variable(tf.ones([3]))
    optimizer = tf.keras.optimizers.Adam(0.1)
    seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    iterator = iter(Dataset.range(50).shuffle(10).batch(3))

    @tf.function
    def step(iterator, history, cells):
        batch = next(iterator)
        seen.insert(batch, seen.lookup(batch) + 1)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(
                tf.exp(weights * tf.random.normal([3])) * tf.cast(batch, "float32")
            )
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        history.append(loss)
        cells[0] += 1
        return {"loss": loss, "weights": weights, "version": 2}

    cells = np.zeros(2)
    losses = [float(step(iterator, [], cells)["loss"]) for _ in range(3)]
    return losses, weights.numpy().tolist(), cells.tolist(), seen.export()[1].numpy().tolist()


def test_the_mode_changes_nothing_that_agrees(request):
    plain = training_run()
    request.getfixturevalue("mode")
    assert training_run() == plain


def test_a_stale_python_value_is_found_in_a_helper_inside_a_loop():
    settings = {"rate": 0.5}

    def decay(x):
        scaled = x * settings["rate"]
        return scaled + 1

    @tf.function
    def run(x):
        two = tf.constant(1.0) * 2
        for _ in tf.range(3):
            x = x * two
            x = decay(x)
        return x

    assert compare(run, tf.constant([4.0, 0.0])).numpy().tolist() == [7, 3]
    settings["rate"] = 0.25
    line, message = divergence(run, tf.constant([4.0, 0.0]))
    assert line == 'scaled = x * settings["rate"]'
    assert "`scaled` is 2.0 eagerly, and 4.0 compiled, at [0] (1 of 2 differ)" in message


def test_a_stale_branch_and_a_write_that_only_the_eager_run_makes():
    class Model(tf.Module):
        is_training = False

        def __init__(self):
            self.calls, self.updates = tf.Variable(0), tf.Variable(0)

        @tf.function
        def __call__(self, x):
            self.calls.assign_add(1)
            if self.is_training:
                self.updates.assign_add(1)
            return x + 1

    model = Model()
    model(tf.constant(1))
    model.is_training = True
    line, message = divergence(model.__call__, tf.constant(1))
    assert line == "self.updates.assign_add(1)" and "is 1 eagerly, and 0 compiled" in message
    assert (int(model.calls), int(model.updates)) == (2, 0)  # What the compiled calls did.


def test_the_mode_raises_and_an_error_in_both_is_that_error(mode):
    generator = np.random.default_rng(0)

    @tf.function
    def noisy(x):
        doubled = 2 * x
        return doubled + generator.normal()

    with pytest.raises(tf.debugging.DivergenceError, match=r"return doubled \+ generator"):
        noisy(tf.constant(1.0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(lambda i: tf.gather([1], i))(tf.constant(4))
    tf.debugging.enable_eager_comparison(tolerance=1e9)
    assert noisy(tf.constant(1.0)).shape == ()


def test_an_error_in_one_run_only():
    limits = [10]

    @tf.function
    def checked(x):
        tf.debugging.assert_less(x, limits[0])
        return x

    checked(tf.constant(5))
    limits[0] = 1
    line, message = divergence(checked, tf.constant(5))
    assert line.startswith("tf.debugging.assert_less") and "compiled one returned" in message


def test_an_iterator_that_cannot_be_rewound_is_not_advanced_twice(mode):
    spec = tf.TensorSpec([], tf.int32)
    iterator = iter(Dataset.from_generator(lambda: range(5), output_signature=spec))
    take = tf.function(lambda iterator: next(iterator))
    with pytest.raises(ValueError, match="cannot be compared"):
        compare(take, iterator)
    with pytest.warns(RuntimeWarning, match="cannot be compared"):
        assert take(iterator) == 0
    assert next(iterator) == 1
