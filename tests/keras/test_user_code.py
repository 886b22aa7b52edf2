"""The user's code may branch and loop on tensors wherever Keras calls it."""

import functools

import numpy as np
import pytest

import headrace as tf

keras = tf.keras


def folded(x):
    if tf.reduce_sum(x) < 0:
        x = -x
    return x


def gap(y_true, y_pred):
    return folded(tf.reduce_mean(y_pred - y_true))


class Halving(keras.layers.Layer):
    def call(self, x):
        while tf.reduce_max(x) > 1:
            x /= 2
        return x


class FoldMixin:
    def call(self, x):
        return folded(x)


class Fold(FoldMixin, keras.layers.Layer):
    pass


class Gap(keras.losses.Loss):
    def call(self, y_true, y_pred):
        return gap(y_true, y_pred)


class Worst(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="worst")
        self.worst = self.add_weight(name="worst", initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        if (error := gap(y_true, y_pred)) > self.worst:
            self.worst.assign(error)

    def result(self):
        return self.worst if self.worst > 0 else -1.0


class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.01 if step < 2 else 0.1


class Positive(keras.constraints.Constraint):
    def __call__(self, weight):
        return folded(weight)


class Penalty(keras.regularizers.Regularizer):
    def __call__(self, weight):
        return folded(tf.reduce_mean(weight))


def test_all_that_fit_calls_gives_the_eager_result(regression, rows):
    def history(**options):
        layers = keras.layers
        dense = layers.Dense(
            3, folded, False, "identity", None, Penalty(), kernel_constraint=Positive()
        )
        model = regression(
            *(Halving(), Fold(), layers.Lambda(folded), layers.Activation(folded), dense),
            optimizer=keras.optimizers.SGD(WarmUp()),
            loss=Gap(),
            metrics=[gap, Worst()],
            **options,
        )
        return model.fit(rows, rows[:, :1], 16, epochs=2, shuffle=False, verbose=0).history

    compiled, eager = history(), history(run_eagerly=True)
    for name in ("loss", "gap", "worst"):
        assert compiled[name] == pytest.approx(eager[name], rel=1e-4)


def test_a_loss_function_and_a_variables_constraint_may_branch(function):
    weight, optimizer = tf.Variable(1.0, constraint=folded), keras.optimizers.SGD(1.0)
    wrapped = keras.metrics.MeanMetricWrapper(gap)
    function(lambda: optimizer.apply([wrapped(tf.ones([1]) * 5, tf.ones([1]))], [weight]))()
    assert weight.numpy() == 3


def test_keras_still_sees_the_users_own_functions(tmp_path):
    class Gate(keras.layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.activation = keras.layers.PReLU()

        def call(self, x, training=False):
            return self.activation(x)

    assert keras.layers.Dense(1, folded).activation is folded
    assert Gate()._call_has_training_arg
    saved, loaded = (keras.Sequential([keras.Input([1]), Gate()]) for _ in range(2))
    saved.set_weights([np.float32([0.5])])
    saved.save_weights(tmp_path / "gate.weights.h5")
    loaded.load_weights(tmp_path / "gate.weights.h5")
    assert loaded(tf.constant([[-2.0]])).numpy() == -1


def test_a_model_is_built_on_first_use_in_a_compiled_loop(rows):
    def train(function):
        layers, optimizer, mean = keras.layers, keras.optimizers.Adam(0.1), keras.metrics.Mean()
        first = layers.Dense(2, kernel_initializer=keras.initializers.GlorotNormal(1))
        model = keras.Sequential([first, layers.BatchNormalization(), layers.Dropout(0.2, seed=1)])

        @function
        def epoch(batches):
            for x in batches:
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((model(x, training=True) - x[:, :2]) ** 2)
                optimizer.apply(
                    tape.gradient(loss, model.trainable_weights), model.trainable_weights
                )
                mean(loss)

        for _ in range(2):
            epoch(tf.data.Dataset.from_tensor_slices(rows).batch(32))
        return float(mean.result()), int(optimizer.iterations)

    assert train(tf.function) == pytest.approx(train(lambda python: python), rel=1e-4)


def test_an_unknown_dimension_may_be_used_as_tensorflow_allows():
    class Trim(keras.layers.Layer):
        def call(self, x):
            return x[: x.shape[0], : x.shape[1] - 1]

    ids = keras.Input([3])
    model = keras.Model(ids, Trim()(ids))
    assert model.output_shape == (None, 2)
    assert model.predict(np.ones([5, 3]), 2, verbose=0).shape == (5, 2)


def test_a_mask_crosses_a_branch_on_a_tensor(function):
    table = keras.initializers.Constant(np.arange(4.0)[:, None])
    embed = keras.layers.Embedding(4, 1, table, mask_zero=True)
    double, mean = keras.layers.Activation(lambda x: 2 * x), keras.layers.GlobalAveragePooling1D()

    @function
    def pooled(ids):
        x = embed(ids)
        if ids[0, 0] > 2:
            x = double(x)
        return mean(x)[0, 0]

    assert [float(pooled(tf.constant([[first, 0, 0]]))) for first in (3, 1)] == [6, 1]


def test_an_error_in_a_layer_quotes_that_layers_line(regression, rows):
    class Peeking(keras.layers.Layer):
        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            return x * x.numpy().max()

    with pytest.raises(TypeError, match="staged tensor") as caught:
        regression(Peeking()).fit(rows, rows[:, 0], verbose=0)
    assert "return x * x.numpy().max()" in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 15
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_loss_scaling_follows_its_scale_though_it_is_built_in_the_trace(function):
    weight = keras.Variable(1.0)
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0), 8.0)

    @function
    def train(slopes):
        for slope in slopes:
            with tf.GradientTape() as tape:
                loss = optimizer.scale_loss(slope * weight)
            optimizer.apply(tape.gradient(loss, [weight]), [weight])

    train(tf.constant([np.inf, 0.25]))
    train(tf.constant([0.25, 0.25]))
    assert (weight.numpy(), optimizer.dynamic_scale.numpy()) == (0.25, 4)


def test_what_a_step_does_on_its_first_call_is_done_once(rows):
    class Kicked(keras.Sequential):
        is_new = True

        def train_step(self, data):
            if self.is_new:
                self.weights[1].assign_add([1.0])
                self.is_new = False
            return super().train_step(data)

    model = Kicked([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.0), "mse")
    model.fit(rows, rows[:, 0], 32, verbose=0)
    assert (model.weights[1].numpy(), int(model.optimizer.iterations)) == ([1], 3)


class Folder:
    factor = 1.0

    def __call__(self, x):
        return folded(x)

    def gap(self, y_true, y_pred, times=1.0):
        return times * gap(y_true, y_pred)


def test_methods_partials_and_callable_objects_may_branch(function):
    folder, ones = Folder(), tf.ones([1, 1])
    dense = keras.layers.Dense(1, folder, kernel_initializer="ones")
    method = keras.metrics.MeanMetricWrapper(folder.gap)
    partial = keras.metrics.MeanMetricWrapper(functools.partial(folder.gap, times=2.0))

    @function
    def results(x):
        return dense(x)[0, 0] * dense.activation.factor, method(ones, x), partial(ones, x)

    assert [float(x) for x in results(-3 * ones)] == [3, 4, 8]


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda x: keras.ops.map(folded, x), [1, 2]),
        (lambda x: keras.ops.fori_loop(0, 3, lambda i, x: folded(x) - 1, x), [-2, 1]),
        (lambda x: keras.ops.while_loop(lambda x: x[0] > 0, folded, x), [-1, 2]),
        (lambda x: keras.ops.scan(lambda a, b: (folded(a + b),) * 2, x[0], x)[1], [2, 0]),
        (lambda x: keras.ops.switch(1, [tf.abs, folded], x), [-1, 2]),
    ],
)
def test_functions_given_to_keras_ops_may_branch(function, use, expected):
    assert function(use)(tf.constant([1.0, -2.0])).numpy().tolist() == expected


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model, x: model(x[:, :2]),
        lambda model, x: model.train_on_batch(x[:, :2], x),
        lambda model, x: keras.losses.SparseCategoricalCrossentropy()([7], x[:1]),
        lambda model, x: keras.metrics.MeanSquaredError().update_state(x[:, :2], x),
    ],
)
def test_an_error_outside_fit_shows_only_the_users_frames(regression, rows, mistake):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)) as caught:
        mistake(regression(), tf.constant(rows))
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_a_plain_function_may_branch_as_a_regularizer_or_a_constraint(regression, rows):
    minus, penalty = keras.initializers.Constant(-1.0), lambda w: folded(tf.reduce_sum(w))
    dense = keras.layers.Dense(1, None, False, minus, None, penalty, kernel_constraint=folded)
    model = regression(dense, optimizer=keras.optimizers.SGD(0.0))
    assert model.fit(0 * rows, 0 * rows[:, 0], 70, verbose=0).history["loss"] == [3]
    assert dense.kernel.numpy().tolist() == [[1]] * 3


def test_a_resumed_run_drops_out_what_one_that_never_stopped_does(tmp_path):
    def start():
        model = tf.keras.Sequential([tf.keras.Input([64]), tf.keras.layers.Dropout(0.5)])
        return tf.train.Checkpoint(model=model, rows=tf.data.Dataset.range(2)), model

    checkpoint, model = start()
    first, path = model(tf.ones([1, 64]), training=True), checkpoint.save(tmp_path / "run")
    second = model(tf.ones([1, 64]), training=True)
    checkpoint, model = start()
    checkpoint.restore(path).assert_consumed()
    assert tf.reduce_all(model(tf.ones([1, 64]), training=True) == second)
    assert tf.reduce_any(first != second)


def test_call_may_be_a_compiled_method(regression, rows):
    class Shift(keras.layers.Layer):
        @tf.function
        def call(self, x, training=False):
            return x + 1 if training else x

    model = regression(Shift(), optimizer=keras.optimizers.SGD(0.0))
    assert model.fit(0 * rows, 0 * rows[:, 0], verbose=0).history["loss"] == [9]
    assert model(0 * rows).numpy().max() == model.predict(0 * rows, verbose=0).max() == 0


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([None, 3])]])
def test_the_trace_that_finds_a_models_shapes_is_not_the_one_that_trains_it(rows, signature):
    def weights(decorate):
        class Normalized(keras.Model):
            def __init__(self):
                super().__init__()
                self.norm = keras.layers.BatchNormalization()

            @decorate
            def call(self, x):
                return self.norm(x, training=True)

        model = Normalized()
        model.compile("sgd", "mse")
        model.fit(rows, rows + 1, 35, shuffle=False, verbose=0)
        return np.stack(model.get_weights())

    compiled = weights(tf.function(input_signature=signature))
    np.testing.assert_allclose(compiled, weights(lambda plain: plain), rtol=1e-4)


def test_training_may_be_a_tensor(function):
    norm = keras.layers.BatchNormalization(momentum=0.5, epsilon=0.0)
    model = keras.Sequential([keras.Input([1]), norm, keras.layers.Dropout(0.999, seed=1)])
    call, x = function(lambda x, flag: model(x, training=flag)), tf.constant([[1.0], [3.0]])
    assert call(x, tf.constant(True)).numpy().tolist() == [[0], [0]]
    assert call(x, tf.constant(False)).numpy().tolist() == [[0], [2]]
    assert norm.moving_mean.numpy() == 1
