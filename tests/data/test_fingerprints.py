"""Pipelines that give different elements have different fingerprints, and like ones the same."""

import collections
import dataclasses
import datetime
import enum
import functools
import logging
import random
import subprocess
import sys
import threading
import types

import numpy as np
import pandas as pd
import pytest

import headrace as tf

Dataset = tf.data.Dataset


def generated(generator):
    return Dataset.from_generator(generator, output_signature=tf.TensorSpec([], tf.int64))


def mark(dataset):
    return int(dataset.fingerprint())


@dataclasses.dataclass
class Config:
    size: object


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


class Loader:
    def __init__(self, size):
        self._size, self.calls, self.log, self.lock = size, 0, logging.getLogger(), threading.Lock()

    @property
    def size(self):
        return self._size

    def count(self, depth):
        return self.count(depth - 1) if depth else self.size

    def __call__(self):
        self.calls += 1
        with self.lock:
            self.log.debug("reading")
        yield self.count(2)


def in_module(size):
    module = types.ModuleType("settings")
    vars(module).update(__file__="settings.py", size=size)
    return lambda: [module.size]


def read_before_a_store(hot):
    def rows():
        row = np.zeros(3, np.int64)
        row[hot] = 1
        yield row.argmax()

    return rows


def changed_and_read(size):
    def rows():
        nonlocal size
        size += 1
        yield size

    return rows


def holding(value):
    return lambda: [len(repr(value))]


GENERATORS = {
    "store": read_before_a_store,
    "counter that is read": changed_and_read,
    "pop": lambda n: (lambda items: lambda: [items.pop()])([n]),
    "module": in_module,
    "methods": Loader,
    "class": lambda n: holding(type("Settings", (), {"size": n})),
    "library function": lambda n: holding([np.sin, np.cos, np.tan][n]),
    "partial": lambda n: functools.partial(range, n),
    "running generator": lambda n: holding(x * 2 for x in [n]),
    "set of tuples": lambda n: holding({(1, n), (3, 4)}),
    "dataclass": lambda n: holding(Config([Config(n)])),
    "slots": lambda n: holding(Slotted(n)),
    "namespace": lambda n: holding(types.SimpleNamespace(size=n)),
    "deque": lambda n: holding(collections.deque([n])),
    "UserDict": lambda n: holding(collections.UserDict(size=n)),
    "defaultdict": lambda n: holding(collections.defaultdict(int, size=n)),
    "bytearray": lambda n: holding(bytearray([n])),
    "date": lambda n: holding(datetime.date(2020, 1, n)),
    "enum": lambda n: holding(enum.Enum("Split", "train test")(n)),
    "frame": lambda n: holding(pd.DataFrame({"a": [n], "b": ["x"]})),
    "mask": lambda n: holding(np.ma.array([0, 0, 0], mask=np.arange(3) == n, fill_value=0)),
    "seeded NumPy": lambda n: holding(np.random.default_rng(n)),
    "seeded Python": lambda n: holding(random.Random(n)),
    "dataset": lambda n: holding(Dataset.range(n)),
    "long chain": lambda n: holding(functools.reduce(lambda x, _: Config(x), range(2000), n)),
}


@pytest.mark.parametrize("kind", GENERATORS)
def test_what_a_generator_reads_counts(kind):
    one, again, two = (mark(generated(GENERATORS[kind](n))) for n in (1, 1, 2))
    assert one == again != two


def test_what_it_only_updates_does_not():
    count, seen, totals, loader = 0, {}, [0], Loader(1)

    def rows():
        nonlocal count
        count += 1
        totals[0] += 1
        seen[len("ab")] = random.random() + np.random.rand()
        yield from loader()

    before = mark(generated(rows))
    assert list(rows()) == [1] and mark(generated(rows)) == before


def test_parts_of_a_mapped_file(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(4))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    parts = [rows[:2], rows[2:], rows[::2], rows[1::-1], np.asarray(rows)[1:3], rows[:2] + 5]
    for part in parts:
        snapshot = generated(lambda part=part: iter(part)).snapshot(str(tmp_path / "snapshots"))
        assert list(snapshot.as_numpy_iterator()) == part.tolist()


def test_seeds_count_however_they_are_given():
    def marks(seed):
        tf.random.set_seed(None)  # An earlier test's seed would count too.
        shuffled = Dataset.range(9).shuffle(9, tf.constant(seed, tf.int64))
        staged = tf.function(lambda seed: Dataset.range(9).shuffle(9, seed).fingerprint())
        captured = Dataset.range(1).flat_map(lambda _: shuffled)
        found = [mark(shuffled), mark(captured), int(staged(tf.constant(seed)))]
        tf.random.set_seed(seed)
        found += [mark(Dataset.range(9).shuffle(9))]
        found += [mark(Dataset.range(9).map(lambda _: tf.random.uniform([])))]
        tf.random.set_seed(None)
        return np.array(found, np.uint64)

    assert (marks(1) == marks(1)).all() and (marks(1) != marks(2)).all()


def test_another_process_agrees(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n,\n")
    (tmp_path / "marks.py").write_text(
        """
import numpy as np, headrace as tf
words, rng = {"weir", "dam", ("mill", "race")}, np.random.default_rng()
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
rows = tf.data.experimental.CsvDataset("t.csv", [0, 0], header=True).shuffle(2).cache("c")
noisy = lambda x: len(words) + rng.random() + table.lookup(x).numpy()
print(int(rows.map(lambda a, b: tf.py_function(noisy, [a], tf.float64)).fingerprint()))
"""
    )
    run = functools.partial(subprocess.check_output, [sys.executable, "marks.py"], cwd=tmp_path)
    assert run() == run()


def test_a_plain_pipeline_finds_the_snapshot_of_the_first_release(tmp_path):
    list(Dataset.range(9).map(lambda x: x * 2).snapshot(str(tmp_path)))
    assert [path.name for path in tmp_path.iterdir()] == ["54842bf346e09eb23b7993065c774c8c"]
