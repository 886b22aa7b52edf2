"""Strategies with one replica. The expected values are TensorFlow's on a machine with one CPU."""

import copy
import json
import pickle

import pytest

import headrace as tf

STRATEGIES = {
    "default": tf.distribute.get_strategy,
    "one device": lambda: tf.distribute.OneDeviceStrategy("/cpu:0"),
    "mirrored": tf.distribute.MirroredStrategy,
    "one worker": tf.distribute.MultiWorkerMirroredStrategy,
}


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return STRATEGIES[request.param]()


def where():
    return tf.distribute.has_strategy(), tf.distribute.in_cross_replica_context()


def test_a_custom_loop(strategy, function):
    with strategy.scope():
        weight = tf.Variable(1.0)
    rows = tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0, 4.0]).batch(2)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(weight * x, global_batch_size=4)
        if loss > 1:
            weight.assign_sub(0.1 * tape.gradient(loss, weight))
        return loss

    @function
    def epoch(batches):
        total = 0.0
        for x in batches:
            total += strategy.reduce(tf.distribute.ReduceOp.SUM, strategy.run(step, (x,)), None)
        return total

    assert float(epoch(strategy.experimental_distribute_dataset(rows))) == 2.5
    assert float(weight) == pytest.approx(0.825)


def test_reducing_along_an_axis(strategy):
    values = strategy.run(lambda: tf.constant([[1.0, 2.0], [3.0, 6.0]]))
    assert strategy.reduce("mean", values, axis=0).numpy().tolist() == [2, 4]
    assert strategy.reduce("SUM", values, axis=1).numpy().tolist() == [3, 9]
    assert strategy.gather(values, axis=0).shape == [2, 2]
    assert len(strategy.experimental_local_results(values)) == strategy.num_replicas_in_sync == 1


def test_contexts():
    strategy = tf.distribute.MirroredStrategy()
    assert where() == (False, False)
    with strategy.scope():
        assert where() == (True, True) and tf.distribute.get_replica_context() is None
        assert strategy.run(where) == (True, False)
        merged = strategy.run(lambda: tf.distribute.get_replica_context().merge_call(lambda s: s))
        assert merged is strategy is tf.distribute.get_strategy()
        with pytest.raises(RuntimeError, match="strategy"):
            with tf.distribute.OneDeviceStrategy("/cpu:0").scope():
                pass
    assert where() == (False, False)


def test_the_default_strategy_stays_one_object():
    default = tf.distribute.get_strategy()
    assert copy.deepcopy(default) is default and pickle.loads(pickle.dumps(default)) is default


def test_average_losses(function):
    average = function(tf.nn.compute_average_loss)
    losses = tf.constant([1.0, 2.0, 6.0])
    assert float(average(losses)) == 3
    assert float(average(losses, tf.constant([[3.0], [0.0], [1.0]]), 2)) == 4.5
    assert float(average(losses[:0])) == 0
    assert float(function(tf.nn.scale_regularization_loss)([1.0, 2.0])) == 3


def test_looking_for_a_tpu_fails_as_scripts_expect():
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver
    for look in (resolver, resolver.connect):
        with pytest.raises(ValueError, match="TPU Name"):
            look()
    tf.config.experimental_connect_to_cluster(resolver("local"))
    with pytest.raises(tf.errors.NotFoundError):
        tf.tpu.experimental.initialize_tpu_system(resolver("local"))


def test_reading_a_cluster(monkeypatch):
    def configure(addresses, index):
        task = {"type": "worker", "index": index}
        config = {"cluster": {"worker": addresses}, "task": task}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))

    configure(["localhost:1", "localhost:2"], 1)
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    assert (resolver.task_type, resolver.task_id, resolver.master()) == ("worker", 1, "localhost:2")
    for addresses, index, problem in [
        (["localhost:1", "localhost:2"], 2, "no worker of the cluster"),
        (["localhost:1", "localhost"], 0, "host:port of its own"),
    ]:
        configure(addresses, index)
        with pytest.raises(ValueError, match=problem):
            tf.distribute.MultiWorkerMirroredStrategy()
