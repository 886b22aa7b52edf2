"""Rare inputs of dataset methods, and what a pipeline keeps alive."""

import collections
import gc
import os
import resource
import signal
import threading
import types
import weakref

import attr
import numpy as np
import pytest
from elements import plain

import headrace as tf

Dataset = tf.data.Dataset


class Encoding(collections.UserDict):
    """As tokenizers return."""

    def __init__(self, data=None, tokens=None):
        super().__init__(data)


@pytest.mark.parametrize("kind", [collections.UserDict, Encoding, types.MappingProxyType])
def test_any_mapping_is_a_structure(kind, tmp_path):
    rows = Dataset.from_tensor_slices((kind({"mask": [1, 0], "ids": [[4], [7]]}), [0, 1]))
    rows = rows.map(lambda row, label: kind({"y": label, **row}))
    rows = rows.concatenate(rows).padded_batch(
        4, padding_values=kind(dict.fromkeys(["y", "ids", "mask"], 0))
    )
    rows.save(tmp_path)
    for each in (rows, Dataset.load(tmp_path)):
        found = plain(dict(each.get_single_element()))
        assert found == {"y": [0, 1] * 2, "mask": [1, 0] * 2, "ids": [[4], [7]] * 2}


def test_an_attrs_class_is_a_structure():
    Pair = attr.make_class("Pair", ["left", "right"])
    (pair,) = Dataset.range(1, 3).map(lambda x: Pair(x, x * 3)).batch(2)
    assert (plain(pair.left), plain(pair.right)) == ([1, 2], [3, 6])


def test_at_sees_one_order_of_a_shuffle():
    mixed = Dataset.range(6).shuffle(6).map(lambda x: x + 1)
    assert sorted(int(tf.data.experimental.at(mixed, i)) for i in range(6)) == [1, 2, 3, 4, 5, 6]


def test_only_a_repeated_shuffle_goes_on_after_an_empty_pass():
    def rows(*passes):
        remaining = iter(passes)
        return Dataset.from_generator(lambda: next(remaining, []), tf.int32, [])

    assert plain(rows([7], [], [8]).shuffle(5).repeat()) == [7, 8]
    assert plain(rows([7], [], [8]).repeat()) == [7]
    assert plain(rows([], [8]).shuffle(5).repeat()) == []


def test_groups_of_an_endless_dataset_are_endless():
    for rows, count in [(Dataset.range(6).repeat(), -1), (Dataset.range(6), -2)]:
        assert rows.group_by_window(lambda x: x, lambda _, w: w, 2).cardinality() == count
        assert rows.bucket_by_sequence_length(tf.size, [2], [2, 2]).cardinality() == count


def test_none_for_a_buffer_or_a_nested_padding():
    rows = Dataset.range(1, 3).map(lambda n: (tf.range(n), {"ones": tf.ones([n], tf.int32)}))
    batches = rows.padded_batch(2, padding_values=(np.int64(9), None)).prefetch(None)
    assert plain(batches) == [([[0, 9], [0, 1]], {"ones": [[1, 0], [1, 1]]})]


def test_a_list_of_datasets_is_unbatched():
    parts = Dataset.from_tensors([Dataset.range(2), Dataset.range(3)])
    assert plain(parts.unbatch().flat_map(lambda part: part)) == [0, 1, 0, 1, 2]


def test_stop_iteration_in_a_mapped_callback_is_not_the_end():
    labels = iter([np.int64(10)])
    rows = Dataset.range(2).map(lambda _: tf.numpy_function(lambda: next(labels), [], tf.int64))
    with pytest.raises(tf.errors.InvalidArgumentError, match="StopIteration"):
        list(rows)


@pytest.mark.parametrize(
    "cut", [lambda x: x.take(1), lambda x: Dataset.zip(x, Dataset.range(1))], ids=["take", "zip"]
)
def test_a_finished_iterator_closes_its_generator(cut):
    closed = []

    def endless():
        try:
            while True:
                yield 1
        finally:
            closed.append(True)

    iterator = iter(cut(Dataset.from_generator(endless, tf.int32, [])))
    assert len(list(iterator)) == 1 and closed and not list(iterator)


BUILDERS = {
    "generator": lambda self: Dataset.from_generator(self.read, tf.int64, []),
    "prefetch": lambda self: Dataset.from_generator(self.read, tf.int64, []).batch(1).prefetch(1),
    "callback": lambda self: Dataset.range(1).map(
        lambda x: tf.numpy_function(self.load, [x], tf.int64), num_parallel_calls=2
    ),
}


@pytest.mark.parametrize("kind", BUILDERS)
def test_an_object_that_its_own_dataset_calls_is_freed(kind):
    class Loader:
        def __init__(self):
            self.rows = BUILDERS[kind](self)

        def read(self):
            yield 1

        def load(self, x):
            return x

    loader = Loader()
    assert len(list(loader.rows)) == len(list(loader.rows)) == 1
    watcher = weakref.ref(loader)
    del loader
    for thread in threading.enumerate():
        if thread.name == "headrace-data":
            thread.join(10)
    for _ in range(3):
        gc.collect()
    assert watcher() is None


def wide_rows():
    return Dataset.range(300).map(lambda i: tf.fill([2000], i))


def test_a_full_disk_under_a_cache_raises_and_loses_no_element(tmp_path):
    iterator, found = iter(wide_rows().cache(str(tmp_path / "cache"))), []
    found.append(next(iterator))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(tf.errors.ResourceExhaustedError):
            found.extend(iterator)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [int(row[0]) for row in (*found, *iterator)] == list(range(300))
    assert not os.listdir(tmp_path)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_the_cache_to_its_parent(tmp_path):
    rows = wide_rows().cache(str(tmp_path / "cache"))
    iterator = iter(rows)
    next(iterator)
    if not (child := os.fork()):
        try:
            list(iterator)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert len(list(iterator)) == 299
    assert [int(row[0]) for row in rows] == list(range(300))
