"""Programs whose results real Keras has recorded in `data/keras.json`. Each is handed `tf`.

To record them again, run this file with a Python that has TensorFlow.
"""

import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).parent / "data" / "keras.json"
STEPS, KEPT_EVERY = 200, 10


def warm_up(schedules):
    return schedules.CosineDecay(0.0, 150, alpha=0.1, warmup_target=0.05, warmup_steps=20)


OPTIMIZERS = {
    "sgd": lambda o: o.SGD(0.05),
    "momentum": lambda o: o.SGD(0.02, momentum=0.9, clipnorm=0.3),
    "nesterov": lambda o: o.SGD(0.02, momentum=0.8, nesterov=True, weight_decay=0.1),
    "adam": lambda o: o.Adam(0.01),
    "amsgrad": lambda o: o.Adam(0.02, 0.8, 0.9, amsgrad=True, global_clipnorm=0.5),
    "adamw": lambda o: o.AdamW(warm_up(o.schedules), weight_decay=0.2),
    "rmsprop": lambda o: o.RMSprop(0.001, clipvalue=0.1),
    "centered": lambda o: o.RMSprop(0.001, momentum=0.5, centered=True, epsilon=1e-4),
    "adagrad": lambda o: o.Adagrad(o.schedules.ExponentialDecay(0.2, 50, 0.5)),
    "averaged": lambda o: o.SGD(
        0.1, use_ema=True, ema_momentum=0.7, ema_overwrite_frequency=7, loss_scale_factor=2.0
    ),
    "accumulated": lambda o: o.Adam(
        o.schedules.ExponentialDecay(0.02, 40, 0.5), gradient_accumulation_steps=3
    ),
}


def training(tf, function, name):
    """The loss at every tenth step of fitting a small network, then its last layer."""
    rng = np.random.default_rng(0)
    x, y = tf.constant(rng.normal(size=(16, 3)), tf.float32), tf.constant(rng.random(16), "float32")
    weights = [tf.Variable(rng.normal(size=shape), dtype=tf.float32) for shape in [(3, 4), (4,)]]
    optimizer = OPTIMIZERS[name](tf.keras.optimizers)

    @function
    def step():
        with tf.GradientTape() as tape:
            guess = tf.reduce_sum(tf.tanh(x @ weights[0]) * weights[1], 1)
            loss = tf.reduce_mean(tf.square(guess - y))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    losses = [float(step()) for _ in range(STEPS)]
    return [*losses[::KEPT_EVERY], *weights[1].numpy().tolist(), int(optimizer.iterations.numpy())]


def schedules(tf):
    s = tf.keras.optimizers.schedules
    made = {
        "exponential": s.ExponentialDecay(0.1, 7, 0.5),
        "stairs": s.ExponentialDecay(0.1, 7, 0.5, staircase=True),
        "inverse": s.InverseTimeDecay(0.1, 7, 0.5),
        "piecewise": s.PiecewiseConstantDecay([7, 20], [1.0, 0.5, 0.1]),
        "polynomial": s.PolynomialDecay(0.1, 20, power=2.0),
        "cycle": s.PolynomialDecay(0.1, 20, 0.01, cycle=True),
        "cosine": s.CosineDecay(0.1, 30, alpha=0.2),
        "warm_up": warm_up(s),
        "restarts": s.CosineDecayRestarts(0.1, 6, m_mul=0.5, alpha=0.1),
        "even_restarts": s.CosineDecayRestarts(0.1, 8, t_mul=1.0),
    }
    steps = [tf.constant(step, tf.int64) for step in (0, 7, 20, 21, 400)]
    return {name: tf.stack([rate(step) for step in steps]) for name, rate in made.items()}


def samples(tf):
    rng = np.random.default_rng(1)
    logits, shares = rng.normal(size=(6, 3)) * 2, rng.dirichlet(np.ones(3), 6)
    labels = np.array([0, 2, 1, 1, 2, 0])
    floats = logits, shares, np.eye(3)[labels], rng.random(6) + 0.5
    return tf.constant(labels), *(tf.constant(array, tf.float32) for array in floats)


def losses(tf):
    k = tf.keras.losses
    labels, logits, shares, hot, weights = samples(tf)
    Sparse = k.SparseCategoricalCrossentropy
    plain = ["MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "Huber"]
    plain += ["MeanSquaredLogarithmicError", "LogCosh", "Hinge", "SquaredHinge", "KLDivergence"]
    plain += ["Poisson", "CosineSimilarity", "BinaryCrossentropy", "CategoricalCrossentropy"]
    return {
        **{name: getattr(k, name)()(hot, shares) for name in plain},
        **{
            f"reduction_{way}": k.Huber(0.5, reduction=way)(hot, logits, weights)
            for way in ("sum", "none", "mean", "mean_with_sample_weight")
        },
        "scalar_weight": k.MeanSquaredError()(hot, logits, 2.0),
        "column_weight": k.MeanSquaredError()(hot, logits, weights[:, None]),
        "column": k.MeanSquaredError(reduction=None)(weights, logits[:, :1]),
        "vector": k.MeanAbsoluteError(reduction="sum")(weights, logits[:, 0]),
        "integers": k.MSE(labels, labels * 2),
        "binary_logits": k.binary_crossentropy(hot, logits, True, 0.2, axis=0),
        "binary_extremes": k.binary_crossentropy(hot, 1 - hot),
        "binary_column": k.BinaryCrossentropy(True)(hot[:, 0], logits[:, :1]),
        "categorical_logits": k.categorical_crossentropy(hot, logits, True, 0.1),
        "categorical_unscaled": k.categorical_crossentropy(hot, shares * 3, axis=0),
        "sparse": Sparse()(labels, shares, weights),
        "sparse_logits": Sparse(True)(labels[:, None], logits),
        "sparse_float_labels": Sparse(True)(tf.cast(labels, tf.float32), logits),
        "sparse_smooth": Sparse(True, label_smoothing=0.2)(labels, logits),
        "sparse_smooth_shares": Sparse(label_smoothing=0.2)(labels, shares),
        "ignored": Sparse(True, ignore_class=-1)(labels - 1, logits),
        "ignored_weighted": Sparse(True, ignore_class=2)(labels, logits, weights),
        "ignored_each": Sparse(True, ignore_class=2, reduction="none")(labels, logits),
        "sequence": Sparse(True)(tf.reshape(labels, [2, 3]), tf.reshape(logits, [2, 3, 3])),
    }


def metrics(tf):
    k = tf.keras.metrics
    labels, logits, shares, hot, weights = samples(tf)
    cases = {
        "mean": (k.Mean(), logits),
        "sum": (k.Sum(), logits),
        "accuracy": (k.Accuracy(), labels, labels % 2),
        "binary": (k.BinaryAccuracy(threshold=0.3), hot, shares),
        "binary_vector": (k.BinaryAccuracy(), hot[:, 0], shares[:, 0]),
        "binary_column": (k.BinaryAccuracy(), hot[:, 0], shares[:, :1]),
        "categorical": (k.CategoricalAccuracy(), hot, logits),
        "sparse": (k.SparseCategoricalAccuracy(), labels, logits),
        "sparse_column": (k.SparseCategoricalAccuracy(), labels[:, None], shares),
        "top_k": (k.TopKCategoricalAccuracy(2), hot, logits),
        "sparse_top_k": (k.SparseTopKCategoricalAccuracy(2), labels, shares),
        "squared": (k.MeanSquaredError(), hot, logits),
        "absolute": (k.MeanAbsoluteError(), hot, logits),
        "root": (k.RootMeanSquaredError(), weights, logits[:, 0]),
        "binary_entropy": (k.BinaryCrossentropy(from_logits=True), hot, logits),
        "entropy": (k.CategoricalCrossentropy(), hot, shares),
        "sparse_entropy": (k.SparseCategoricalCrossentropy(from_logits=True), labels, logits),
        "precision": (k.Precision([0.1, 0.3]), hot[:, 1], shares[:, 1]),
        "recall": (k.Recall(0.2, class_id=0), hot, shares),
        "auc": (k.AUC(20, from_logits=True), hot[:, 0], logits[:, 0]),
    }

    def run():
        results = {}
        for name, (metric, *arguments) in cases.items():
            metric.update_state(*arguments)
            metric.reset_state()
            metric.update_state(*(argument[:4] for argument in arguments))
            metric.update_state(*arguments, sample_weight=weights)
            results[name] = metric.result()
        return results

    return run


def record(tf):
    results = {"schedules": schedules(tf), "losses": losses(tf), "metrics": metrics(tf)()}
    results["training"] = {name: training(tf, lambda step: step, name) for name in OPTIMIZERS}
    lines = [
        f' "{group}/{name}": {json.dumps(np.round(np.array(value, float), 8).tolist())}'
        for group, values in results.items()
        for name, value in values.items()
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    import tensorflow

    record(tensorflow)
