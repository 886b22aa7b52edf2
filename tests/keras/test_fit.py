"""`fit`, `evaluate` and `predict` take many steps in each compiled call, and nobody can tell."""

import _thread
import threading

import numpy as np
import pytest

import headrace as tf
from headrace._src.backends.cpu.program import Program
from headrace._src.keras.fitting.loops import Loop

keras, Dataset = tf.keras, tf.data.Dataset
QUIET = {"verbose": 0, "shuffle": False}


class Shapes(keras.layers.Layer):
    """Notes the shape that each trace sees."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def compute_output_shape(self, shape):
        return shape

    def call(self, x):
        self.seen.add(tuple(x.shape))
        return x


@pytest.fixture
def calls(monkeypatch):
    """How many steps each compiled call was asked for."""
    counts, run = [], Loop.run
    monkeypatch.setattr(Loop, "run", lambda *args: counts.append(args[2]) or run(*args))
    # So that a busy machine does not shorten the calls.
    monkeypatch.setattr("headrace._src.keras.fitting.runner._SECONDS_PER_CALL", 1e4)
    return counts


def test_an_epoch_takes_two_calls_unless_a_callback_has_a_batch_hook(
    regression, rows, calls, tmp_path
):
    model, hooks = regression(), keras.callbacks
    saver = hooks.ModelCheckpoint(tmp_path / "best.keras")
    idle = [hooks.EarlyStopping("loss"), saver, hooks.TensorBoard(tmp_path)]
    model.fit(rows, rows[:, 0], 7, callbacks=idle, verbose=1)
    assert calls == [1, 9]
    saver, note = hooks.ModelCheckpoint(tmp_path / "best.keras", save_freq=99), lambda *_, **__: 0
    for watcher in (saver, hooks.TerminateOnNaN(), hooks.LambdaCallback(on_train_batch_begin=note)):
        calls.clear()
        model.fit(rows, rows[:, 0], 7, callbacks=[watcher], verbose=0)
        assert calls == [1] * 10


@pytest.mark.parametrize("shuffle", [False, True, "batch"])
def test_arrays_come_in_keras_own_order(regression, rows, shuffle):
    class Own(keras.Sequential):
        def make_train_function(self, force=False):
            self.train_function = lambda batches: self.train_step(batches.get_next())

    own = Own([keras.Input([3]), keras.layers.Dense(1, kernel_initializer="ones")])
    own.compile("sgd", "mse")
    ours, theirs = (
        model.fit(rows, rows[:, 0], 32, 2, shuffle=shuffle, verbose=0).history["loss"]
        for model in (regression(), own)
    )
    assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(("size", "shape"), [(7, (7, 3)), (32, (None, 3))])
def test_one_trace_serves_all_batches_and_is_static_if_they_are_even(regression, rows, size, shape):
    shapes = Shapes()
    model = regression(shapes)
    model.fit(rows, rows[:, 0], size, **QUIET)
    model.fit(Dataset.from_tensor_slices((rows, rows[:, 0])).batch(size).prefetch(1), **QUIET)
    assert shapes.seen == {shape}
    assert int(model.optimizer.iterations) == 2 * -(-70 // size)


def test_a_new_dataset_does_not_compile_the_model_again(regression, rows, monkeypatch):
    model, pairs = regression(), Dataset.from_tensor_slices((rows, rows[:, 0]))
    model.evaluate(pairs.batch(32), verbose=0)
    linked, link = [], Program._linkage
    monkeypatch.setattr(
        Program, "_linkage", lambda *a: linked.append(a[0].function.name) or link(*a)
    )
    loss = model.evaluate(pairs.skip(1).map(lambda x, y: (x, y + 1)).batch(16), verbose=0)
    assert loss == pytest.approx(np.mean((rows[1:, 1:].sum(1) - 1) ** 2), rel=1e-5)
    assert "test_step" not in linked


def test_a_model_that_needs_its_batch_size_gets_it(rows):
    model = keras.Sequential([keras.layers.SimpleRNN(1, stateful=True)])
    model.compile("sgd", "mse")
    batch = rows[:4, :, None], rows[:4, 0]
    specs = tf.TensorSpec([None, None, None]), tf.TensorSpec([None])
    model.fit(Dataset.from_generator(lambda: [batch] * 3, output_signature=specs), **QUIET)
    assert int(model.optimizer.iterations) == 3 and model.layers[0].states[0].shape == (4, 1)


def test_batches_of_unknown_rank_train(regression, rows):
    pairs = Dataset.from_tensor_slices((rows, rows[:, 0])).batch(35)
    blurred = pairs.map(lambda x, y: tf.numpy_function(lambda *xy: xy, [x, y], [tf.float32] * 2))
    known, unknown = (regression().fit(data, **QUIET).history for data in (pairs, blurred))
    assert unknown["loss"] == pytest.approx(known["loss"], rel=1e-5)


def test_what_building_does_is_done_once(rows):
    class Counting(keras.Model):
        def build(self, shape):
            self.count = self.add_weight(shape=(), initializer="ones")
            self.count.assign_add(10.0)

        def call(self, x):
            return x[:, 0] * self.count

    model = Counting()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    model.fit(rows, rows[:, 0], 32, **QUIET)
    assert (float(model.count), int(model.optimizer.iterations)) == (11, 3)


def test_predictions_keep_their_order_and_their_shapes(calls):
    class Parts(keras.Model):
        def call(self, x):
            return {"doubled": 2 * x, "total": tf.reduce_sum(x)} if self.has_total else 2 * x

    model, numbers = Parts(), np.arange(46, dtype="float32").reshape(23, 2)
    model.has_total = False
    np.testing.assert_array_equal(model.predict(numbers, 2, verbose=0), 2 * numbers)
    assert calls == [1, 11]
    widths = Dataset.from_tensor_slices([1, 1, 1, 3, 2]).map(lambda n: tf.ones([1, n]))
    assert model.predict(widths, verbose=0).to_list() == [[2], [2], [2], [2, 2, 2], [2, 2]]
    model = Parts()
    model.has_total = True
    totals = model.predict(numbers, 10, verbose=0)["total"]
    assert totals.tolist() == [numbers[start : start + 10].sum() for start in (0, 10, 20)]


def test_prediction_hooks_see_each_batch(regression, rows):
    seen = []

    class Watcher(keras.callbacks.Callback):
        def on_predict_batch_end(self, batch, logs=None):
            seen.append((batch, len(logs["outputs"])))

    regression().predict(rows, 32, verbose=0, callbacks=[Watcher()])
    assert seen == [(0, 32), (1, 32), (2, 6)]


def test_the_progress_bar_counts_batches_of_data_of_unknown_length(regression, rows, capsys):
    pairs = Dataset.from_tensor_slices((rows, rows[:, 0])).batch(7).filter(lambda x, y: True)
    regression().fit(pairs, shuffle=False)
    shown = capsys.readouterr().out
    assert "1/Unknown" in shown and "10/10" in shown


def test_arrays_are_as_they_were_when_fit_was_called(regression, rows):
    class Keeper(keras.layers.Layer):
        def build(self, shape):
            self.last = self.add_weight(shape=(35, 3), trainable=False)

        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            self.last.assign(x)
            return x

    keeper, labels, expected = Keeper(), rows[:, 0].copy(), rows[35:].copy()
    model = regression(keeper, optimizer=keras.optimizers.SGD(0.0))
    model.fit(rows, labels, 35, **QUIET)
    rows += 1
    np.testing.assert_array_equal(keeper.last, expected)
    spoil = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: rows.fill(0))
    first, second = model.fit(rows, labels, 35, 2, callbacks=[spoil], **QUIET).history["loss"]
    assert first == second


def test_ctrl_c_ends_an_endless_epoch(regression, rows):
    model = regression()
    endless = Dataset.from_tensors((rows, rows[:, 0])).repeat()
    model.fit(endless, steps_per_epoch=2, **QUIET)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    start = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: timer.start())
    with pytest.raises(KeyboardInterrupt):
        model.fit(endless, callbacks=[start], **QUIET)
    steps = int(model.optimizer.iterations)
    model.fit(endless, steps_per_epoch=2, **QUIET)
    assert int(model.optimizer.iterations) == steps + 2


def test_a_bad_label_is_called_that_after_the_steps_before_it(regression, rows):
    model = regression(loss="sparse_categorical_crossentropy")
    labels = np.zeros(70, int)
    model.fit(rows, labels, 7, **QUIET)
    labels[30] = 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="label is out of range: 4") as caught:
        model.fit(x=rows, y=labels, batch_size=7, **QUIET)
    assert "model.fit(x=rows" in str(caught.value) and "model.fit(rows" not in str(caught.value)
    assert {str(entry.path) for entry in caught.traceback} == {__file__}
    assert int(model.optimizer.iterations) == 14


def test_an_error_of_keras_own_quotes_the_users_line(regression, rows):
    with pytest.raises(ValueError, match=r"shape.*\(32, 2\)") as caught:
        regression().fit(rows[:, :2], rows[:, 0], verbose=0)
    assert "regression().fit(" in str(caught.value) and len(str(caught.value).splitlines()) <= 15
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


@pytest.mark.parametrize("optimizer", ["rmsprop", "adagrad"])
def test_an_embedding_of_int32_tokens_trains_as_it_does_eagerly(regression, rows, optimizer):
    def losses(**options):
        layers = tf.keras.layers
        table = [layers.Embedding(4, 2, "ones"), layers.Flatten()]
        model = regression(*table, optimizer=optimizer, **options)
        tokens = (rows[:16] > 0).astype("int32")
        return model.fit(tokens, rows[:16, 0], 8, epochs=2, shuffle=False, verbose=0).history[
            "loss"
        ]

    assert losses() == pytest.approx(losses(run_eagerly=True), rel=1e-5)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_an_epochs_results_are_the_metrics_as_they_stand_at_its_end(regression, rows):
    model = regression(optimizer=keras.optimizers.SGD(0.0))
    ones = np.ones([2, 3], "float32"), np.ones([2, 1], "float32")
    once = model.fit((ones for _ in range(2)), epochs=2, steps_per_epoch=2, **QUIET)
    assert once.history["loss"] == [4, 0]
    forget = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: model.reset_metrics()
    )
    assert model.fit(*ones, callbacks=[forget], **QUIET).history["loss"] == [0]


def test_one_trace_serves_data_of_any_length(regression, rows):
    shapes = Shapes()
    model, pairs = regression(shapes), Dataset.from_tensor_slices((rows, rows[:, 0]))
    model.fit(pairs.batch(7).concatenate(pairs.take(3).batch(7)), **QUIET)
    for count in (70, 32, 1):
        model.evaluate(rows[:count], rows[:count, 0], verbose=0)
        model.predict(rows[:count], verbose=0)
    assert shapes.seen == {(None, 3)}


def test_a_model_of_keras_own_parts_is_traced_once_for_any_length(regression, rows, monkeypatch):
    made, make = [], Loop.__init__
    monkeypatch.setattr(Loop, "__init__", lambda *args: made.append(make(*args)))
    model = regression(metrics=["mae", keras.metrics.RootMeanSquaredError()])
    for count in (32, 1, 70):
        model.evaluate(rows[:count], rows[:count, 0], verbose=0)
    assert len(made) == 1


@pytest.mark.parametrize("part", ["Lambda", "Activation", "Layer", "loss", "metric"])
def test_the_users_code_sees_the_size_of_even_batches(regression, rows, part):
    def scaled(x):
        return x if x.shape[0] is None else x * x.shape[0]

    class Scaling(keras.layers.Layer):
        def call(self, x):
            return scaled(x)

    def score(labels, predictions):
        return scaled(predictions)

    expected = 7 * rows.sum(1, keepdims=True)
    if part in ("loss", "metric"):
        model = regression(**({"loss": score} if part == "loss" else {"metrics": [score]}))
        found = model.evaluate(rows, rows[:, :1], 7, verbose=0)
        assert np.ravel(found)[-1] == pytest.approx(expected.mean(), rel=1e-4)
    else:
        model = regression(Scaling() if part == "Layer" else getattr(keras.layers, part)(scaled))
        np.testing.assert_allclose(model.predict(rows[:7], verbose=0), expected[:7], atol=1e-5)
