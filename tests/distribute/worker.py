"""One worker of `test_workers.py`: `worker.py FOLDER [STEP HOW]`, where worker 1 ends at STEP."""

import json
import os
import signal
import sys

import numpy as np

import headrace as tf

folder, *ending = sys.argv[1:]
strategy = tf.distribute.MultiWorkerMirroredStrategy()
context = tf.distribute.get_replica_context
index = strategy.cluster_resolver.task_id or 0
rng = np.random.default_rng(0)
x, y = rng.normal(size=(45, 3)).astype(np.float32), rng.normal(size=45).astype(np.float32)
with strategy.scope():
    weight = tf.Variable(tf.fill([3], 1.0 + index))  # The first worker's value counts.
    steps = tf.Variable(0, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)
    seen = tf.Variable(
        0,
        aggregation=tf.VariableAggregation.SUM,
        synchronization=tf.VariableSynchronization.ON_READ,
    )
batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(8)
iterator = iter(strategy.experimental_distribute_dataset(batches))


def step(x, y):
    with tf.GradientTape() as tape:
        errors = tf.square(tf.linalg.matvec(x, weight) - y)
        loss = tf.nn.compute_average_loss(errors, global_batch_size=8)
    gradient = context().all_reduce("SUM", tape.gradient(loss, weight))
    weight.assign_sub(0.1 * gradient)
    steps.assign_add(1)
    seen.assign_add(tf.shape(x)[0])
    return loss


@tf.function
def train(batch):
    return strategy.reduce("SUM", strategy.run(step, batch), None)


checkpoint = tf.train.Checkpoint(weight=weight, steps=steps, seen=seen, iterator=iterator)
checkpoint.restore(tf.train.latest_checkpoint(f"{folder}/{index}"))
manager, first = tf.train.CheckpointManager(checkpoint, f"{folder}/{index}", 1), int(steps)
for batch in iterator:
    if ending and index == 1 and int(steps) == int(ending[0]):
        os.kill(os.getpid(), signal.SIGKILL) if ending[1] == "killed" else sys.exit(3)
    loss = strategy.reduce("SUM", strategy.run(step, batch), None) if steps == 4 else train(batch)
    manager.save()

uneven = strategy.distribute_datasets_from_function(
    lambda input_: tf.data.Dataset.range(1 + 2 * input_.input_pipeline_id).batch(1)
)
gathered = [strategy.gather(batch, 0).numpy().tolist() for batch in uneven]
own = tf.constant([1.0 + index])
total = tf.function(lambda: strategy.run(lambda: context().all_reduce("SUM", own)))()
facts = {"total": float(total[0]), "first": first, "seen": int(seen), "gathered": gathered}
print(json.dumps([facts, [float(loss), *weight.numpy().tolist()]]))
