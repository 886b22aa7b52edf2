import copy

import numpy as np
import pytest

import headrace as tf
from headrace._src.keras.fallback import api as keras

optimizers = keras.optimizers


def descend(optimizer, weight):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weight * weight)
    optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])


def test_slots_are_made_inside_a_compiled_loop():
    def run(function):
        weight, optimizer = tf.Variable([1.0, -2.0]), optimizers.Adam(0.1)

        @function
        def train(steps):
            for _ in tf.range(steps):
                descend(optimizer, weight)

        train(tf.constant(3))
        train(tf.constant(4))
        assert optimizer.iterations.numpy() == 7
        assert len(optimizer.variables) == 4
        return weight.numpy()

    np.testing.assert_allclose(run(tf.function), run(lambda f: f), rtol=1e-5)


def test_variables_and_optimizer_can_be_arguments(function):
    step = function(descend)
    for _ in range(2):
        weight, optimizer = tf.Variable(1.0), optimizers.SGD(0.25, momentum=0.5)
        step(optimizer, weight)
        descend(optimizer, weight)
        assert weight.numpy() == 0.0


def test_learning_rate_changes_between_calls(function):
    weight, optimizer = tf.Variable(0.0), optimizers.SGD(1.0)
    step = function(lambda: optimizer.apply([1.0], [weight]))
    step()
    optimizer.learning_rate = 0.5
    step()
    optimizer.learning_rate.assign(0.25)
    step()
    assert weight.numpy() == -1.75


def test_scheduled_learning_rate_cannot_be_set():
    optimizer = optimizers.SGD(optimizers.schedules.ExponentialDecay(1.0, 1, 0.5))
    optimizer.apply([1.0], [tf.Variable(0.0)])
    assert optimizer.learning_rate.numpy() == 0.5
    with pytest.raises(TypeError, match="schedule"):
        optimizer.learning_rate = 0.1


@pytest.mark.parametrize(
    ("make", "from_keras"),
    [
        (optimizers.Adam, [0.77594024, 0.83299565, 0.9255873]),
        (optimizers.Adagrad, [0.86715776, 0.90055096, 0.9046537]),
        (optimizers.RMSprop, [0.57573605, 0.6837722, 0.6837724]),
    ],
)
def test_repeated_rows_are_squared_one_by_one(function, make, from_keras):
    weight, optimizer = tf.Variable([1.0, 1.0, 1.0]), make(0.1)

    @function
    def steps():
        optimizer.apply([tf.IndexedSlices([1.0, 2.0, 3.0], [0, 0, 1], [3])], [weight])
        optimizer.apply([tf.IndexedSlices([1.0], [2], [3])], [weight])

    steps()
    np.testing.assert_allclose(weight.numpy(), from_keras, rtol=1e-5)


def test_schedule_and_constraint_may_branch_on_tensors(function):
    class WarmUp(optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1.0 if step < 2 else 10.0

    weight = tf.Variable(0.0, constraint=lambda w: w if w > -20 else w * 0)
    optimizer = optimizers.SGD(WarmUp())
    step = function(lambda: (optimizer.apply([tf.constant(1.0)], [weight]), weight + 0)[1])
    assert [float(step()) for _ in range(4)] == [-1, -2, -12, 0]


def test_exponential_moving_average(function):
    weight, ema = tf.Variable(1.0), tf.train.ExponentialMovingAverage(0.5)
    ema.apply([weight])

    @function
    def climb(steps):
        for _ in tf.range(steps):
            weight.assign_add(2.0)
            ema.apply([weight])

    climb(tf.constant(2))
    assert ema.average(weight).numpy() == 3.5 and ema.average(tf.Variable(0.0)) is None


@pytest.mark.parametrize("name", ["sgd", "adam", "rmsprop", "adagrad"])
def test_sparse_gradient_acts_as_its_dense_form(function, name):
    sparse, dense = (tf.Variable(tf.ones([4, 2])) for _ in range(2))
    optimizer = optimizers.get(name)

    @function
    def step(rows):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(sparse, rows) ** 2)
        gradient = tape.gradient(loss, sparse)
        assert isinstance(gradient, tf.IndexedSlices)
        optimizer.apply([gradient, tf.convert_to_tensor(gradient)], [sparse, dense])

    step(tf.constant([2, 0]))
    step(tf.constant([1, 2]))
    np.testing.assert_allclose(sparse.numpy(), dense.numpy(), rtol=1e-6)
    assert (sparse.numpy()[:3] < 1).all() and (sparse.numpy()[3] == 1).all()


def test_weight_decay_spares_the_excluded_and_constraints_hold(function):
    plain, listed, named = tf.Variable(1.0), tf.Variable(1.0), tf.Variable(1.0, name="bias")
    bounded = tf.Variable(1.0, dtype=tf.float64, constraint=lambda x: tf.maximum(x, 0.875))
    variables = [plain, listed, named, bounded]
    optimizer = optimizers.SGD(0.5, weight_decay=0.5)
    optimizer.exclude_from_weight_decay([listed], ["bi.s"])
    function(lambda: optimizer.apply([0.0] * 4, variables))()
    assert [variable.numpy() for variable in variables] == [0.75, 1.0, 1.0, 0.875]


def test_subclass_with_its_own_slots(function):
    class Lagging(optimizers.Optimizer):
        def build(self, variables):
            super().build(variables)
            self.last = [self.add_variable_from_reference(v, "last") for v in variables]

        def update_step(self, gradient, variable, learning_rate):
            last = self.last[self._get_variable_index(variable)]
            self.assign_sub(variable, learning_rate * last)
            self.assign(last, gradient)

    weight, optimizer = tf.Variable(1.0), Lagging(0.25)
    step = function(lambda: descend(optimizer, weight))
    assert [(step(), weight.numpy())[1] for _ in range(3)] == [1.0, 0.5, 0.0]


def test_config_makes_an_equal_optimizer():
    schedule = optimizers.schedules.CosineDecay(0.1, 10, warmup_target=0.5, warmup_steps=2)
    config = optimizers.AdamW(schedule, beta_1=0.5, clipnorm=2.0).get_config()
    assert (config["beta_1"], config["clipnorm"], config["weight_decay"]) == (0.5, 2.0, 0.004)
    assert config["learning_rate"]["config"]["warmup_target"] == 0.5
    assert optimizers.AdamW.from_config(config).get_config() == config


def test_missing_gradient_warns_and_is_skipped():
    used, unused = tf.Variable(1.0), tf.Variable(1.0, name="unused")
    with pytest.warns(UserWarning, match="unused"):
        optimizers.SGD(1.0).apply([1.0, None], [used, unused])
    assert (used.numpy(), unused.numpy()) == (0.0, 1.0)


def test_faulty_update_changes_nothing():
    first, second, optimizer = tf.Variable(1.0), tf.Variable([1.0]), optimizers.Adam()
    optimizer.build([first, second])
    for pairs, error, text in [
        ([(1.0, first), ([1.0, 2.0], second)], ValueError, "does not fit"),
        ([(1.0, first), (1.0, tf.Variable(0.0))], ValueError, "Unknown variable"),
        ([(None, first)], ValueError, "No gradients"),
        ([], ValueError, "No gradients"),
        ([(first, tf.constant(1.0))], TypeError, "in that order"),
    ]:
        with pytest.raises(error, match=text):
            optimizer.apply_gradients(pairs)
    assert (first.numpy(), optimizer.iterations.numpy()) == (1.0, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1},
        {"momentum": 2.0},
        {"clipnorm": 1.0, "clipvalue": 1.0},
        {"gradient_accumulation_steps": 1},
    ],
)
def test_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        optimizers.SGD(**options)


@pytest.mark.parametrize("nested", [False, True])
def test_optimizer_and_metric_made_by_a_function_are_new_in_each_call(function, nested):
    step = function(descend) if nested else descend

    @function
    def fit(rate):
        weight, total = tf.Variable(1.0), keras.metrics.Sum()
        optimizer = optimizers.SGD(rate, momentum=0.5)
        for _ in tf.range(3):
            step(optimizer, weight)
            total.update_state(weight)
        return total.result()

    assert [fit(tf.constant(0.25)).numpy() for _ in range(3)] == [0.25] * 3


def test_copy_of_an_optimizer_trains_the_copy_of_its_variables():
    weight, optimizer = tf.Variable(1.0), optimizers.SGD(0.25, momentum=0.5)
    descend(optimizer, weight)
    twin_optimizer, twin = copy.deepcopy((optimizer, weight))
    descend(twin_optimizer, twin)
    assert (weight.numpy(), twin.numpy()) == (0.5, 0.0)
