import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def listed(dataset):
    return [
        [np.asarray(leaf).tolist() for leaf in tf.nest.flatten(element, expand_composites=True)]
        for element in dataset
    ]


def vocabulary():
    entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([1, 2], tf.int64))
    return tf.lookup.StaticVocabularyTable(entries, num_oov_buckets=5)


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy])
def test_a_copy_is_equal_and_independent(duplicate):
    for value in (
        [1.5, 2],
        "text",
        [b"\xff"],
        True,
        tf.cast([1, 2], tf.bfloat16),
        np.zeros((0, 2)),
    ):
        tensor = tf.convert_to_tensor(value)
        assert repr(duplicate(tensor)) == repr(tensor)
    variable = tf.Variable([1.0, 2.0], name="w", trainable=False)
    tf.function(lambda: variable.assign_add([1.0, 1.0]))()
    twin = duplicate(variable)
    assert repr(twin) == repr(variable) and not twin.trainable
    twin[0] = 9.0
    assert variable.numpy().tolist() == [2.0, 3.0]
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1)
    table.insert(["a"], [1])
    other = duplicate(table)
    other.insert(["b"], [2])
    assert other.lookup(["a", "b"]).numpy().tolist() == [1, 2]
    assert table.lookup(["a", "b"]).numpy().tolist() == [1, -1]


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy])
def test_a_dataset_keeps_sharing_the_variable_that_was_copied_with_it(duplicate):
    scale = tf.Variable(2, dtype=tf.int64)
    dataset = Dataset.range(3).map(lambda x: x * scale)
    assert listed(dataset) == [[0], [2], [4]]
    new_dataset, new_scale = duplicate((dataset, scale))
    new_scale.assign(10)
    assert listed(new_dataset) == [[0], [10], [20]]
    assert listed(dataset) == listed(copy.copy(dataset)) == [[0], [2], [4]]


def test_a_pipeline_gives_the_same_elements_in_another_process(tmp_path):
    (tmp_path / "words.txt").write_text("a b\nc a\nb b zebra\n")
    table, offset, inner = vocabulary(), tf.Variable(100, dtype=tf.int64), Dataset.range(2)

    @tf.custom_gradient
    def doubled(x):
        return 2 * x, lambda upstream: upstream * x

    def noisy(x):
        return (
            doubled(tf.cast(x, tf.float32)) + tf.random.uniform([]) + tf.random.normal([], seed=3)
        )

    datasets = [
        tf.data.TextLineDataset(str(tmp_path / "words.txt"))
        .map(lambda line: {"ids": table.lookup(tf.strings.split(line)) + offset})
        .prefetch(2),
        Dataset.from_tensor_slices(np.arange(300)).shuffle(50).map(noisy).batch(128),
        Dataset.range(3).flat_map(lambda n: Dataset.zip(Dataset.range(n), inner)),
        tf.function(lambda: Dataset.range(4).map(lambda x: x + offset))().take(3),
        Dataset.from_generator(
            lambda: iter(range(3)), output_signature=tf.TensorSpec([], tf.int64)
        ).map(lambda x: tf.numpy_function(lambda y: y * y, [x], tf.int64), num_parallel_calls=2),
    ]
    listed(datasets[1])  # The copy goes on with the second epoch.
    shipped = pickle.dumps(datasets)
    child = (
        "import pickle, sys, numpy as np, headrace as tf\n"
        "rows = [[[np.asarray(x).tolist() for x in tf.nest.flatten(e)] for e in dataset]\n"
        "        for dataset in pickle.load(sys.stdin.buffer)]\n"
        "pickle.dump(rows, sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", child], input=shipped, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert pickle.loads(done.stdout) == [listed(dataset) for dataset in datasets]


def test_a_long_function_and_an_object_that_holds_its_own_dataset():
    class Loader:
        def __init__(self):
            self.dataset = Dataset.range(2).map(self.deep)

        def deep(self, x):
            for _ in range(1500):
                x += 1
            return tf.numpy_function(self.negate, [x], tf.int64)

        def negate(self, x):
            return -x

    assert listed(round_trip(Loader().dataset)) == [[-1500], [-1501]]


def test_a_position_carries_over_between_copies():
    def slow(x):
        return tf.numpy_function(lambda y: y + 1, [x], tf.int64), tf.random.uniform([])

    shipped = pickle.dumps(Dataset.range(9).shuffle(4).map(slow, num_parallel_calls=2).repeat(2))
    first, second = (iter(pickle.loads(shipped).shard(2, 1)) for _ in range(2))
    next(first)
    second.set_state(first.get_state())
    rest = listed(first)
    assert len(rest) == 8 and listed(second) == rest


def test_large_arrays_travel_out_of_band():
    buffers = []
    dataset = Dataset.from_tensor_slices(np.arange(100_000))
    content = pickle.dumps(dataset, 5, buffer_callback=buffers.append)
    assert len(content) < 10_000
    assert listed(pickle.loads(content, buffers=buffers).skip(99_999)) == [[99_999]]


def test_what_cannot_be_pickled_says_why(monkeypatch):
    lock = threading.Lock()
    dataset = Dataset.range(2).map(lambda x: tf.py_function(lambda: lock.locked(), [], tf.bool))
    with pytest.raises(TypeError, match="dataset cannot be pickled.*lock"):
        pickle.dumps(dataset)
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError, match="get_state"):
            duplicate(iter(Dataset.range(2)))
    content = pickle.dumps(Dataset.range(2))
    monkeypatch.setattr("headrace._src.data.pickling.VERSION", "99")
    with pytest.raises(pickle.UnpicklingError, match="this is 99"):
        pickle.loads(content)


def test_reprs():
    assert repr(tf.constant([1, 2])) == (
        "<tf.Tensor: shape=(2,), dtype=int32, numpy=array([1, 2], dtype=int32)>"
    )
    assert (
        repr(tf.Variable(1.5, name="w")) == "<tf.Variable 'w:0' shape=() dtype=float32, numpy=1.5>"
    )
    assert len(repr(tf.zeros([1000, 1000]))) < 500
    dataset = Dataset.range(5).batch(2)
    assert repr(dataset).startswith("<BatchDataset element_spec=TensorSpec(shape=(None,)")
    assert "element_spec=TensorSpec(shape=(None,)" in repr(dataset.as_numpy_iterator())
