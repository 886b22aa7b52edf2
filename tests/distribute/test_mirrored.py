"""Four replicas. The expected values are TensorFlow's with four logical CPUs, or NumPy's."""

import copy
import pickle

import numpy as np
import pytest

import headrace as tf

pytest.importorskip("jax")
Dataset = tf.data.Dataset
Aggregation, ON_READ = tf.VariableAggregation, tf.VariableSynchronization.ON_READ
context = tf.distribute.get_replica_context


@pytest.fixture
def strategy():
    return tf.distribute.MirroredStrategy([f"XLA_CPU:{number}" for number in range(4)])


def local(strategy, value):
    return [np.asarray(part).tolist() for part in strategy.experimental_local_results(value)]


def number(dtype=tf.float32):
    return tf.cast(context().replica_id_in_sync_group, dtype)


def test_batches_are_cut_as_tensorflow_cuts_them(strategy):
    def pieces(dataset):
        return [local(strategy, batch) for batch in dataset]

    cut = strategy.experimental_distribute_dataset(Dataset.range(13).batch(6))
    assert isinstance(cut, tf.distribute.DistributedDataset)
    assert isinstance(iter(cut), tf.distribute.DistributedIterator)
    assert pieces(cut)[1:] == [[[6, 7], [8, 9], [10, 11], []], [[12], [], [], []]]
    dealt = strategy.distribute_datasets_from_function(
        lambda input_: Dataset.range(11).batch(input_.get_per_replica_batch_size(8))
    )
    assert pieces(dealt) == [[[0, 1], [2, 3], [4, 5], [6, 7]], [[8, 9], [10], [], []]]
    rows = Dataset.from_tensors({"words": tf.ragged.constant([[1], [2, 3], [], [4]])})
    (batch,) = strategy.experimental_distribute_dataset(rows)
    assert [part.to_list() for part in batch["words"].values] == [[[1]], [[2, 3]], [[]], [[4]]]
    with pytest.raises(ValueError, match="`batch` first"):
        strategy.experimental_distribute_dataset(Dataset.range(4))


def test_values_of_replicas(strategy, function):
    given = strategy.experimental_distribute_values_from_function(
        lambda value: tf.fill([2], float(value.replica_id_in_sync_group))
    )

    def step(x):
        merged = context().merge_call(lambda s, v: s.reduce("SUM", v, None), [number(tf.int32)])
        return {
            "own": x + number(),
            "mean": context().all_reduce("MEAN", x),
            "all": context().all_gather(x[None, :1], axis=1),
            "merged": merged,
        }

    @function
    def run(given):
        found = strategy.run(step, [given])
        own = found["own"]
        totals = [strategy.reduce("SUM", own, None), strategy.reduce("MEAN", own, 0)]
        return found, [*totals, strategy.gather(own, 0)]

    found, totals = run(given)
    assert isinstance(found["own"], tf.distribute.DistributedValues)
    assert local(strategy, found["own"]) == [[0, 0], [2, 2], [4, 4], [6, 6]]
    assert local(strategy, found["mean"]) == [[1.5, 1.5]] * 4
    assert local(strategy, found["all"]) == [[[0, 1, 2, 3]]] * 4
    assert local(strategy, found["merged"]) == [6] * 4
    assert [x.numpy().tolist() for x in totals] == [[12, 12], 3, [0, 0, 2, 2, 4, 4, 6, 6]]
    with pytest.raises(ValueError, match="strategy.reduce"):
        tf.reduce_sum(given)


def test_a_step_is_one_program_over_sharded_arguments(strategy, monkeypatch):
    import jax

    texts, compile_ = [], jax.stages.Lowered.compile
    noting = lambda lowered, *rest: texts.append(lowered.as_text()) or compile_(lowered, *rest)  # noqa: E731
    monkeypatch.setattr(jax.stages.Lowered, "compile", noting)
    step = tf.function(lambda x, rows: (context().all_reduce("SUM", x), rows + 1))
    numbers = strategy.run(lambda: number(tf.int64) * 2**40)
    empty = strategy.run(lambda: tf.zeros([0, 2]))
    for factor in (6, 24):
        numbers, empty = strategy.run(step, [numbers, empty])
        assert local(strategy, numbers) == [factor * 2**40] * 4
    (text,) = texts
    assert "all_reduce" in text and "tensor<4xi64>" in text and empty.values[3].shape == [0, 2]


def test_gradients_go_through_exchanges(strategy, function):
    def step():
        x = number() + 1
        with tf.GradientTape() as tape:
            tape.watch(x)
            gathered = tf.reduce_sum(context().all_gather(x[None], 0))
            y = (context().all_reduce("MEAN", x * x) + gathered) * x
        return tape.gradient(y, x)

    assert local(strategy, strategy.run(function(step))) == [32.5, 37.5, 42.5, 47.5]


def test_aggregation_and_synchronization(strategy, function):
    kinds = [Aggregation.NONE, Aggregation.SUM, Aggregation.MEAN, Aggregation.ONLY_FIRST_REPLICA]
    with strategy.scope():
        on_write = [tf.Variable(8.0, aggregation=kind) for kind in kinds]
        on_read = [tf.Variable(8.0, aggregation=x, synchronization=ON_READ) for x in kinds[1:]]
    variables = on_write + on_read
    step = function(lambda: [v.assign_add(number() + 1) for v in variables])
    strategy.run(step)
    apart = [9, 10, 11, 12]
    wanted = [apart, [18] * 4, [10.5] * 4, [9] * 4, apart, apart, apart]
    assert [local(strategy, v) for v in variables] == wanted
    assert [float(v) for v in variables] == [9, 18, 10.5, 9, 42, 10.5, 9]
    on_write[0].assign(9.0)
    on_read[0].assign(20.0)
    strategy.run(step)
    assert local(strategy, on_write[0]) == [10, 11, 12, 13] and float(on_read[0]) == 30
    assert local(strategy, on_read[1]) == [10, 12, 14, 16]
    assert float(pickle.loads(pickle.dumps(on_read[0]))) == float(copy.deepcopy(on_read[0])) == 30


def test_each_replica_changes_an_outside_variable_and_draws_its_own_numbers(strategy, function):
    outside = tf.Variable(0.0)
    strategy.run(function(lambda: outside.assign_add(1.0)))
    assert float(outside) == 4
    with strategy.scope():
        generator = tf.random.Generator.from_seed(1)
    draw = function(lambda: tf.stack([tf.random.uniform([]), generator.uniform([])]))
    drawn = [local(strategy, strategy.run(draw)) for _ in range(2)]
    assert len(set(np.ravel(drawn))) == 16


def test_training_gives_the_one_device_result(strategy, function, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(29, 3)).astype(np.float32), rng.normal(size=29).astype(np.float32)
    with strategy.scope():
        weight = tf.Variable(tf.zeros([3]))

    def step(x, y):
        with tf.GradientTape() as tape:
            errors = tf.square(tf.linalg.matvec(x, weight) - y)
            loss = tf.nn.compute_average_loss(errors, global_batch_size=8)
        weight.assign_sub(0.1 * context().all_reduce("SUM", tape.gradient(loss, weight)))
        return loss

    @function
    def epoch(batches):
        total = 0.0
        for batch in batches:
            total += strategy.reduce("SUM", strategy.run(step, batch), None)
        return total

    batches = strategy.experimental_distribute_dataset(Dataset.from_tensor_slices((x, y)).batch(8))
    found, wanted, total = epoch(batches), np.zeros(3), 0
    for start in range(0, 29, 8):
        errors = x[start : start + 8] @ wanted - y[start : start + 8]
        total += (errors**2).sum() / 8
        wanted -= 0.1 * 2 * errors @ x[start : start + 8] / 8
    np.testing.assert_allclose([found, *weight.numpy()], [total, *wanted], rtol=2e-3)
    if hasattr(epoch, "explain"):
        assert "so far: 3 launches, and 1 steps in turns" in epoch.explain(batches)
    plain = tf.Variable(tf.zeros([3]))
    tf.train.Checkpoint(w=plain).read(tf.train.Checkpoint(w=weight).write(tmp_path / "saved"))
    np.testing.assert_array_equal(plain, weight)


def test_a_replicas_error_has_its_line_and_changes_nothing(strategy, function):
    with strategy.scope():
        total = tf.Variable(0.0, aggregation=Aggregation.SUM)

    @function
    def step(start):
        total.assign_add(1.0)
        return tf.gather([1.0, 2.0, 3.0, 4.0], start + number(tf.int32))

    for good in (1, 20 if hasattr(step, "explain") else 1):
        total.assign(0.0)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Index 4 ") as caught:
            for start in [0] * good + [1, 0]:
                strategy.run(step, [tf.constant(start)])
            total.numpy()
        assert float(total) == 4 * good
    assert "start + number" in str(caught.value) or not hasattr(step, "explain")


def test_replicas_that_disagree_get_an_error_and_no_deadlock(strategy, function):
    @function
    def step():
        if number() > 1:
            context().all_reduce("SUM", 1.0)

    with pytest.raises(tf.errors.InvalidArgumentError, match="have not come to the same"):
        strategy.run(step)
    with pytest.raises(ValueError, match="given twice"):
        tf.distribute.MirroredStrategy(["CPU:0", "/device:CPU:0"])


def test_a_step_that_prints_takes_turns(strategy, capfd):
    run = tf.function(lambda: strategy.run(lambda: tf.print(number(tf.int32))))
    run()
    assert capfd.readouterr().err.split() == ["0", "1", "2", "3"]
    assert "take turns" in run.explain() and "it prints or runs Python" in run.explain()


def test_slices_are_joined_and_not_summed(strategy, function):
    given = strategy.experimental_distribute_values_from_function(
        lambda value: tf.constant([value.replica_id_in_sync_group % 2])
    )

    def step(row):
        slices = tf.IndexedSlices([[number() + 1]], row, [3, 1])
        return slices, context().all_reduce("SUM", [number(), slices])

    own, (total, joined) = function(lambda: strategy.run(step, [given]))()
    assert local(strategy, total) == [6] * 4
    for slices in strategy.experimental_local_results(joined):
        assert slices.indices.numpy().tolist() == [0, 1, 0, 1]
        assert slices.values.numpy().tolist() == [[1], [2], [3], [4]]
    mean = strategy.reduce("MEAN", own, None)
    assert isinstance(mean, tf.IndexedSlices)
    assert tf.convert_to_tensor(mean).numpy().tolist() == [[1], [1.5], [0]]


def test_batches_that_are_always_uneven_draw_a_warning_on_gpus(strategy, monkeypatch):
    monkeypatch.setattr(strategy._group.mesh, "platform", "gpu")
    batches = strategy.experimental_distribute_dataset(Dataset.range(63).batch(7))
    add = tf.function(lambda x: strategy.reduce("SUM", strategy.run(tf.reduce_sum, (x,)), None))
    with pytest.warns(RuntimeWarning, match="take turns.*differ in size") as warned:
        assert sum(int(add(batch)) for batch in batches) == sum(range(63))
    assert len(warned) == 1
