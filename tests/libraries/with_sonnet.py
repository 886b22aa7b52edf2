"""Trains, saves and transforms Sonnet's modules. The expected values come from NumPy."""

import sys

import numpy as np
import sonnet as snt
import tensorflow as tf
from sonnet.src import recurrent

tf.random.set_seed(0)
rng = np.random.default_rng(0)
points = tf.constant(rng.normal(size=(64, 3)), tf.float32)
targets = points @ [[1.0], [-2.0], [0.5]]


class Model(snt.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.layers = snt.BatchNorm(True, True), snt.nets.MLP([16, 1])

    @tf.function
    def __call__(self, x):
        return self.layers(self.norm(x, is_training=True))


model, optimizer = Model(), snt.optimizers.Adam(0.05)


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(points) - targets) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


losses = [float(step()) for _ in range(100)]
assert losses[-1] < losses[0] / 50
assert "model/mlp/linear_0/w" in snt.format_variables(model.variables)

twin = Model()
tf.train.Checkpoint(model=twin).restore(tf.train.Checkpoint(model=model).save(f"{sys.argv[1]}/c"))
np.testing.assert_allclose(twin(points), model(points), 1e-5)

# An LSTM over a sequence is a raw op, and in a function it is traced for each kind of device.
sequence, lstm = tf.constant(rng.normal(size=(5, 2, 3)), tf.float32), snt.UnrolledLSTM(4)
outputs = [run(sequence, lstm.initial_state(2))[0] for run in (lstm, tf.function(lstm))]
hidden = cell = np.zeros((2, 4))
for x in sequence.numpy():
    gates = x @ lstm.input_to_hidden.numpy() + hidden @ lstm.hidden_to_hidden.numpy()
    i, f, g, o = np.split(gates + lstm.b.numpy(), 4, 1)
    cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    hidden = np.tanh(cell) / (1 + np.exp(-o))
parts = lstm.input_to_hidden, lstm.hidden_to_hidden, lstm.b
for_gpus = recurrent._cudnn_unrolled_lstm(sequence, lstm.initial_state(2), *parts)[0]
for found in (*outputs, for_gpus):
    np.testing.assert_allclose(found[-1], hidden, atol=1e-5)

replicator, made = snt.distribute.Replicator(), []
replicator.run(lambda: made.append(tf.Variable(1.0)))
assert made[0].values[0].synchronization is tf.VariableSynchronization.ON_READ

# The functional API puts a class of its own in the place of Variables.
with snt.functional.variables():
    layer = snt.Linear(1, with_bias=False, w_init=snt.initializers.Ones())
pure = snt.functional.transform(lambda x: tf.reduce_sum(layer(x)))
(slope,) = snt.functional.grad(pure.apply)(pure.init(points), points).values()
np.testing.assert_allclose(slope[:, 0], points.numpy().sum(0), 1e-4)


class Hasty(snt.Module):
    def __init__(self):
        self.prepare()
        super().__init__()

    def prepare(self):
        pass


np.testing.assert_raises_regex(AttributeError, "super constructor must be called", Hasty)
