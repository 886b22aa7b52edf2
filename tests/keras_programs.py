"""Keras programs that run on Headrace and on TensorFlow, and give numbers to compare.

python tests/keras_programs.py record        # with TensorFlow: writes tests/keras/data
python tests/keras_programs.py read FOLDER   # with TensorFlow: reads what `write_files` wrote
"""

import json
import sys
import tempfile
import warnings
import wave
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "keras" / "data"
ANSWERS = DATA / "answers.json"
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(22, 4)).astype("float32")
LABELS = RANDOM.integers(0, 3, 22)
TOKENS = RANDOM.integers(1, 7, (22, 5)) * (np.arange(5) < RANDOM.integers(2, 6, (22, 1)))
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def seeded(model):
    """The two draw different random numbers, so kernels come from NumPy."""
    draws = np.random.default_rng(1)
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(draws.normal(0, 0.4, weight.shape).astype("float32"))
    return model


def classifier(tf, optimizer="adam", **options):
    layers = tf.keras.layers
    hidden = [layers.Dense(5, "tanh", name="hidden"), layers.BatchNormalization(name="norm")]
    model = tf.keras.Sequential([tf.keras.Input([4]), *hidden, layers.Dense(3, "softmax")])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return seeded(model)


def fitted(model, *data, **options):
    return model.fit(*data, **{"epochs": 2, "shuffle": False, "verbose": 0} | options).history


@program
def two_inputs_and_outputs(tf):
    layers = tf.keras.layers
    inputs = {name: tf.keras.Input([n], name=name) for name, n in [("rows", 4), ("extra", 1)]}
    hidden = layers.Dense(4, "relu", kernel_regularizer="l2", activity_regularizer="l1")
    shared = hidden(layers.concatenate([inputs["rows"], inputs["extra"]]))
    outputs = {"kind": layers.Dense(3, name="kind")(shared), "size": layers.Dense(1)(shared)}
    model = seeded(tf.keras.Model(inputs, outputs))
    model.compile(
        tf.keras.optimizers.RMSprop(0.01, clipnorm=1.0),
        {"kind": tf.keras.losses.SparseCategoricalCrossentropy(True), "size": "huber"},
        loss_weights={"kind": 1.0, "size": 0.5},
        metrics={"kind": ["accuracy"], "size": ["mae"]},
    )
    x, y = {"rows": ROWS, "extra": ROWS[:, :1] ** 2}, {"kind": LABELS, "size": ROWS[:, 1]}
    history = fitted(model, x, y, 8, sample_weight=1.0 + LABELS, validation_split=0.2)
    return history | model.predict(x, batch_size=8, verbose=0)


@program
def own_train_step(tf):
    class Ridge(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = tf.keras.layers.Dense(1, kernel_initializer="ones")
            self.tracker = tf.keras.metrics.Mean("error")

        def call(self, x):
            return self.dense(x)[:, 0]

        def train_step(self, data):
            with tf.GradientTape() as tape:
                error = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
            self.optimizer.apply(tape.gradient(error, self.weights), self.weights)
            self.tracker.update_state(error)
            return {"error": self.tracker.result(), "rows": tf.shape(data[0])[0]}

    model = Ridge()
    model.compile(tf.keras.optimizers.SGD(0.05))
    return fitted(model, tf.data.Dataset.from_tensor_slices((ROWS, ROWS[:, 0])).batch(8))


@program
def masked_recurrence(tf):
    layers = tf.keras.layers
    embedding = layers.Embedding(7, 3, mask_zero=True)
    model = tf.keras.Sequential([tf.keras.Input([5]), embedding, layers.GRU(3, go_backwards=True)])
    seeded(model).compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(True))
    history = fitted(model, TOKENS, LABELS, 11, class_weight={0: 2.0, 1: 1.0, 2: 0.5})
    return history | {"table": embedding.embeddings.numpy()}


@program
def masked_attention_of_any_length(tf):
    layers, ids = tf.keras.layers, tf.keras.Input([None], dtype="int64")
    x = layers.Embedding(7, 4, mask_zero=True)(ids)
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    model = seeded(tf.keras.Model(ids, layers.Dense(7)(x)))
    model.compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    rows = tf.data.Dataset.from_tensor_slices(TOKENS).map(lambda row: row[row > 0])
    return fitted(model, rows.padded_batch(2).map(lambda batch: (batch, batch)))


@program
def mixed_precision(tf):
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        scaled = tf.keras.optimizers.LossScaleOptimizer(tf.keras.optimizers.SGD(0.1), 2.0**18)
        model = classifier(tf, scaled)
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    history = fitted(model, ROWS, LABELS, 11, epochs=4)
    return {"loss": history["loss"], "scale": scaled.dynamic_scale.numpy()}


@program
def preprocessing_in_a_pipeline(tf):
    layers, texts = tf.keras.layers, ["The weir, the mill!", "a mill race", "race the weir", "the"]
    words, kinds = layers.TextVectorization(output_sequence_length=3), layers.StringLookup()
    counts, scale = layers.TextVectorization(output_mode="tf_idf"), layers.Normalization()
    for layer in (words, counts, kinds):
        layer.adapt(texts)
    scale.adapt(ROWS)
    buckets, hashed = layers.Discretization([-0.5, 0.5]), layers.Hashing(5, output_mode="one_hot")
    numbers = layers.IntegerLookup(vocabulary=[2, 1], output_mode="multi_hot")

    def prepare(text, row, label):
        return {
            **{"words": words(text), "counts": counts(text), "kinds": kinds(text)},
            **{"scaled": scale(row), "buckets": buckets(row), "hashed": hashed(text)},
            "numbers": numbers(label),
        }

    batches = tf.data.Dataset.from_tensor_slices((texts, ROWS[:4], TOKENS[:4])).batch(4)
    return next(batches.map(prepare).as_numpy_iterator())


@program
def datasets_from_folders(tf):
    utils, found = tf.keras.utils, {}
    with tempfile.TemporaryDirectory() as root:
        for number in range(4):
            folder = Path(root, f"kind{number % 2}")
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.txt").write_text("weir " * number)
            pixels = np.arange(48, dtype="uint8").reshape(4, 4, 3) * (number + 1)
            (folder / f"{number}.png").write_bytes(tf.io.encode_png(pixels).numpy())
            with wave.open(str(folder / f"{number}.wav"), "wb") as sound:
                sound.setparams((1, 2, 8000, 0, "NONE", ""))
                sound.writeframes((np.arange(4 + number, dtype="<i2") * 1000).tobytes())
        options = {"shuffle": False, "batch_size": 4, "verbose": False}
        images = utils.image_dataset_from_directory(root, image_size=(2, 2), **options)
        found["images"], found["kinds"] = next(images.as_numpy_iterator())
        texts = utils.text_dataset_from_directory(root, label_mode="categorical", **options)
        text, found["one_hot"] = next(texts.as_numpy_iterator())
        found["lengths"] = list(map(len, text))
        found["sounds"], _ = next(iter(utils.audio_dataset_from_directory(root, **options)))
    windows = utils.timeseries_dataset_from_array(ROWS[:9, 0], LABELS[:9], 3, sequence_stride=2)
    found["windows"], found["targets"] = next(iter(windows))
    return found


@program
def what_callbacks_see(tf):
    """With and without batch hooks, on data that runs out or has no known length."""
    events, found = [], {}

    def note(kind):
        return lambda number, logs: events.append([kind, number, (logs or {}).get("loss", 0)])

    by_epoch = {"on_epoch_begin": note(0), "on_epoch_end": note(1)}
    by_batch = {"on_train_batch_begin": note(2), "on_train_batch_end": note(3)}
    rows = tf.data.Dataset.from_tensor_slices((ROWS, LABELS)).batch(4)
    unknown = rows.filter(lambda x, y: True)
    for span in (1, 4):
        model = classifier(tf, "sgd", steps_per_execution=span)
        for name, (data, steps) in {
            "unknown": ([unknown], None),
            "runs_out": ([rows], 4),
            "unknown_runs_out": ([unknown], 4),
            "endless": ([rows.repeat()], 7),
            "arrays": ([ROWS, LABELS, 4], 5),
        }.items():
            for hooks in (by_epoch, by_epoch | by_batch):
                events.clear()
                callbacks = [tf.keras.callbacks.LambdaCallback(**hooks)]
                with warnings.catch_warnings(record=True) as warned:
                    warnings.simplefilter("always")
                    fitted(model, *data, epochs=3, steps_per_epoch=steps, callbacks=callbacks)
                complaints = sum("ran out of data" in str(each.message) for each in warned)
                last = [4, complaints, int(model.optimizer.iterations)]
                found[f"{name} {span} {len(hooks)}"] = [*events, last]
    return found


def write_files(tf, folder):
    """Saves a half-trained model in each format. Gives the losses of its next epochs."""
    model = classifier(tf)
    fitted(model, ROWS, LABELS, 11)
    model.save(folder / "model.keras")
    model.save_weights(folder / "model.weights.h5")
    tf.train.Checkpoint(model=model).write(str(folder / "checkpoint"))
    return fitted(model, ROWS, LABELS, 11)["loss"]


def read_files(tf, folder):
    """The losses of the next epochs, by format."""
    models = {"keras": tf.keras.models.load_model(folder / "model.keras")}
    models |= {name: classifier(tf) for name in ("h5", "checkpoint")}
    models["h5"].optimizer.build(models["h5"].trainable_weights)
    models["h5"].load_weights(folder / "model.weights.h5")
    status = tf.train.Checkpoint(model=models["checkpoint"]).read(str(folder / "checkpoint"))
    losses = {name: fitted(model, ROWS, LABELS, 11)["loss"] for name, model in models.items()}
    status.assert_consumed()  # The optimizer's slots took their values when `fit` made them.
    return losses


def main(command, folder=DATA):
    import tensorflow as tf

    if command == "read":
        print(json.dumps(read_files(tf, Path(folder))))
        return
    answers = {
        name: {key: np.asarray(value, float).round(7).tolist() for key, value in run(tf).items()}
        for name, run in PROGRAMS.items()
    }
    answers["files"] = write_files(tf, DATA)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in answers.items())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.path.pop(0)  # It has a folder called `keras`.
    main(*sys.argv[1:])
