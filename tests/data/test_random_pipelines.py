"""Random pipelines of int64 scalars against lists. HEADRACE_PIPELINES sets how many."""

import itertools
import os
import random

import numpy as np
import pytest
from elements import fails_at, plain

import headrace as tf

Dataset = tf.data.Dataset
STEPS = []


def step(make):
    """`make(random, dataset, list)` gives the next dataset and list."""
    STEPS.append(make)
    return make


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def digest(batch):
    """Depends on the shape, the values and their places."""
    flat = tf.reshape(batch, [-1])
    weights = tf.range(1, tf.size(flat, tf.int64) + 1)
    return (tf.reduce_sum(flat * weights) + tf.shape(batch, tf.int64)[0]) % 101


def model_digest(rows):
    flat = np.ravel(rows).astype(np.int64).tolist()
    return (sum(x * place for place, x in enumerate(flat, 1)) + len(rows)) % 101


def model_padded(items):
    return [[x] * (x % 4) + [7] * (max(y % 4 for y in items) - x % 4) for x in items]


def model_groups(items, key, size):
    waiting, full = {}, []
    for x in items:
        waiting.setdefault(key(x), []).append(x)
        if len(waiting[key(x)]) == size(key(x)):
            full.append(waiting.pop(key(x)))
    return full + [waiting[key] for key in sorted(waiting)]


def as_runs(dataset):
    return dataset.map(lambda x: tf.fill([x % 4], x))


@step
def counted(rng, dataset, items):
    n = rng.randrange(4)
    return rng.choice(
        [
            lambda: (dataset.take(8 * n + 5), items[: 8 * n + 5]),
            lambda: (dataset.skip(n), items[n:]),
            lambda: (dataset.shard(n + 1, n // 2), items[n // 2 :: n + 1]),
        ]
    )()


@step
def repeated(rng, dataset, items):
    return dataset.repeat(2), items * 2


@step
def cached(rng, dataset, items):
    return dataset.cache().repeat(2), items * 2


@step
def sifted(rng, dataset, items):
    return rng.choice(
        [
            lambda: (dataset.filter(lambda x: x % 3 > 0), [x for x in items if x % 3]),
            lambda: (dataset.unique(), list(dict.fromkeys(items))),
            lambda: (
                dataset.take_while(lambda x: x != 17),
                list(itertools.takewhile(lambda x: x != 17, items)),
            ),
        ]
    )()


@step
def forgiving(rng, dataset, items):
    bad = rng.choice(items or [0])
    pairs = Dataset.zip(dataset.map(fails_at(bad)), Dataset.counter()).ignore_errors()
    return pairs.map(lambda x, n: x + n), [x + n for n, x in enumerate(items) if x != bad]


@step
def scanned(rng, dataset, items):
    sums = dataset.scan(np.int64(0), lambda total, x: (total + x, total + x)).enumerate(3)
    totals = enumerate(itertools.accumulate(items), 3)
    return sums.map(lambda n, x: (n * x) % 53), [n * x % 53 for n, x in totals]


@step
def concatenated(rng, dataset, items):
    return Dataset.range(3).concatenate(dataset), [0, 1, 2, *items]


@step
def chosen(rng, dataset, items):
    picks = Dataset.range(2).repeat()
    pairs = itertools.zip_longest(items, range(4))
    mixed = Dataset.choose_from_datasets([dataset, Dataset.range(4)], picks, False)
    return mixed, [x for pair in pairs for x in pair if x is not None]


@step
def interleaved(rng, dataset, items):
    cycle, block = rng.randint(1, 4), rng.randint(1, 3)
    waiting, places, out = [list(range(x, x + x % 4)) for x in items], [None] * cycle, []
    for place in itertools.cycle(range(cycle)):
        if places[place] is None and waiting:
            places[place] = waiting.pop(0)
        if places[place] is not None:
            taken = places[place][:block]
            places[place] = places[place][block:] if len(taken) == block else None
            out += taken
        if not waiting and not any(places):
            break
    return dataset.interleave(lambda x: Dataset.range(x, x + x % 4), cycle, block), out


@step
def rebatched(rng, dataset, items):
    size, drops = rng.randint(1, 4), rng.random() < 0.5
    batches = [batch for batch in chunks(items, size) if len(batch) == size or not drops]
    return dataset.batch(3).rebatch(size, drops).map(digest), list(map(model_digest, batches))


@step
def windowed(rng, dataset, items):
    size, shift = rng.randint(1, 3), rng.randint(1, 4)
    windows = [items[start : start + size] for start in range(0, len(items), shift)]
    return dataset.window(size, shift).flat_map(lambda w: w), [x for w in windows for x in w]


@step
def padded(rng, dataset, items):
    size = rng.randint(1, 3)
    batches = as_runs(dataset).padded_batch(size, padding_values=np.int64(7)).map(digest)
    return batches, [model_digest(model_padded(batch)) for batch in chunks(items, size)]


@step
def ragged(rng, dataset, items):
    rows = as_runs(dataset).ragged_batch(rng.randint(1, 3)).unbatch()
    return rows.map(tf.reduce_sum), [x * (x % 4) for x in items]


@step
def bucketed(rng, dataset, items):
    sizes = [rng.randint(1, 4) for _ in range(3)]
    batches = as_runs(dataset).bucket_by_sequence_length(tf.size, [1, 3], sizes, None, np.int64(7))
    groups = model_groups(items, lambda x: (x % 4 >= 1) + (x % 4 >= 3), sizes.__getitem__)
    return batches.map(digest), [model_digest(model_padded(group)) for group in groups]


@step
def grouped(rng, dataset, items):
    size, keys = rng.randint(1, 4), rng.choice([2, 19])
    windows = dataset.group_by_window(lambda x: -(x % keys), lambda key, window: window, size)
    groups = model_groups(items, lambda x: -(x % keys), lambda key: size)
    return windows, [x for group in groups for x in group]


def pipeline(seed):
    rng = random.Random(seed)
    items = [rng.randrange(40) for _ in range(rng.choice([0, 1, *range(10, 30)]))]
    dataset = Dataset.from_tensor_slices(np.array(items, np.int64))
    steps = [STEPS[seed % len(STEPS)], *rng.choices(STEPS, k=rng.randint(1, 2))]
    for make in rng.sample(steps, len(steps)):
        dataset, items = make(rng, dataset, items)
    return dataset, items


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_PIPELINES", len(STEPS)))))
def test_pipeline_follows_its_model_and_resumes_anywhere(seed):
    dataset, items = pipeline(seed)
    assert int(dataset.cardinality()) in (len(items), tf.data.UNKNOWN_CARDINALITY)

    cut = random.Random(seed).randint(0, len(items))
    first = iter(dataset)
    assert [int(next(first)) for _ in range(cut)] == items[:cut]
    resumed = iter(pipeline(seed)[0])
    resumed.set_state(first.get_state())
    assert list(map(int, first)) == list(map(int, resumed)) == items[cut:]
    assert next(first, None) is None

    @tf.function(jit_compile=True)
    def gather():
        seen = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
        for x in dataset if seed % 2 else pipeline(seed)[0]:
            seen = seen.write(seen.size(), x)
        return seen.stack()

    assert plain(gather()) == items
