"""What each `tf.data` transformation means, and the places where its users get hurt."""

import numpy as np
import pytest
from conformance.pulling import drain, pulled

import headrace as tf

Dataset = tf.data.Dataset


def looped(function, dataset):
    """The scalar elements of one pass, gathered by a `for` loop inside a `function`."""

    @function
    def gather(source):
        seen = tf.TensorArray(dataset.element_spec.dtype, 0, dynamic_size=True, element_shape=[])
        for value in source:
            seen = seen.write(seen.size(), value)
        return seen.stack()

    return gather(dataset).numpy().tolist()


def runs(lengths):
    """One vector per length: n gives n copies of n."""
    return Dataset.from_tensor_slices(lengths).map(lambda n: tf.fill([n], n))


# Iterators in functions


def test_next_gives_its_default_past_the_end(function):
    stream = iter(Dataset.from_tensor_slices([4, 5, 6]))

    @function
    def pair(source):
        return tf.stack([next(source, tf.constant(-1)), next(source, tf.constant(-2))])

    assert [pair(stream).numpy().tolist() for _ in range(3)] == [[4, 5], [6, -2], [-1, -2]]


def test_several_steps_per_call_stop_at_the_last_element(function):
    stream = iter(Dataset.range(1, 11).batch(2).prefetch(2))
    total = tf.Variable(0, dtype=tf.int64)

    @function
    def up_to_three_steps(source):
        done = 0
        for _ in tf.range(3):
            batch = source.get_next_as_optional()
            if not batch.has_value():
                break
            total.assign_add(tf.reduce_sum(batch.get_value()))
            done += 1
        return done

    progress = [(int(up_to_three_steps(stream)), int(total.numpy())) for _ in range(3)]
    assert progress == [(3, 21), (2, 55), (0, 55)]


def test_enumerate_with_break_leaves_an_endless_dataset(function):
    endless = Dataset.from_tensor_slices([5, 7]).repeat()

    @function
    def weighted(source):
        total = 0
        for index, value in enumerate(source):
            if index == 5:
                break
            total += tf.cast(index, tf.int32) * value
        return total

    assert [int(weighted(endless)) for _ in range(2)] == [7 + 10 + 21 + 20] * 2


# Shuffling, randomness and caching


def test_each_epoch_is_a_new_permutation_and_a_seed_repeats_them(function):
    def epochs():
        shuffled = Dataset.range(40).shuffle(40, seed=3)
        first = looped(function, shuffled)
        repeated = looped(function, shuffled.repeat(2))
        return [first, repeated[:40], repeated[40:], looped(function, shuffled)]

    orders = epochs()
    assert [sorted(order) for order in orders] == [list(range(40))] * 4
    assert len({tuple(order) for order in orders}) == 4
    assert epochs() == orders


def test_unseeded_fixed_shuffle_splits_without_overlap(function):
    shuffled = Dataset.range(40).shuffle(40, reshuffle_each_iteration=False)
    validation = looped(function, shuffled.take(15))
    training = looped(function, shuffled.skip(15))
    assert sorted(validation + training) == list(range(40))
    assert validation != list(range(15))
    assert looped(function, shuffled.take(15)) == validation


@pytest.fixture
def reseed():
    yield tf.random.set_seed
    tf.random.set_seed(None)


@pytest.mark.beyond
def test_seeded_augmentation_changes_from_epoch_to_epoch(function, reseed):
    def two_epochs():
        reseed(8)
        noise = Dataset.range(8).map(lambda _: tf.random.uniform([]))
        return looped(function, noise), looped(function, noise)

    first, second = two_epochs()
    assert first != second
    assert two_epochs() == (first, second)


@pytest.mark.beyond
def test_seeded_augmentation_is_the_same_at_any_thread_count(function, reseed):
    def jitter(index):
        work = tf.sort(tf.random.uniform([1 + 2000 * (index % 4)]))
        return work[0] + tf.random.uniform([])

    def epoch(calls):
        reseed(8)
        return looped(function, Dataset.range(100).map(jitter, num_parallel_calls=calls))

    serial = epoch(None)
    assert len(set(serial)) > 90
    assert epoch(4) == serial
    assert epoch(tf.data.AUTOTUNE) == serial


def test_cache_is_filled_by_a_whole_pass_only(function):
    loads = tf.Variable(0)

    def load(index):
        loads.assign_add(1)
        return index * index

    cached = Dataset.range(5).map(load).cache()
    assert looped(function, cached.take(2)) == [0, 1]
    assert looped(function, cached) == [0, 1, 4, 9, 16]
    loads.assign(0)
    assert looped(function, cached.repeat(2)) == [0, 1, 4, 9, 16] * 2
    assert loads.numpy() == 0


# Datasets of datasets


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5], [6, 7]]),
        ({"shift": 2, "drop_remainder": True}, [[0, 1, 2], [2, 3, 4], [4, 5, 6]]),
        ({"shift": 5}, [[0, 1, 2], [5, 6, 7]]),
        ({"shift": 2, "stride": 3}, [[0, 3, 6], [2, 5], [4, 7], [6]]),
    ],
    ids=["tiled", "overlapping", "gapped", "strided"],
)
def test_window_shift_and_stride(function, options, expected):
    windows = Dataset.range(8).window(3, **options).flat_map(lambda window: window.batch(3))
    assert drain(function, windows) == expected


def test_window_of_pairs_is_a_pair_of_windows(function):
    series = Dataset.from_tensor_slices(([1.5, 2.5, 3.5, 4.5], ["a", "b", "c", "d"]))
    examples = series.window(3, shift=1, drop_remainder=True).flat_map(
        lambda levels, labels: Dataset.zip((levels.batch(3), labels.skip(2)))
    )
    assert drain(function, examples) == [([1.5, 2.5, 3.5], b"c"), ([2.5, 3.5, 4.5], b"d")]


@pytest.mark.parametrize("calls", [None, 2, tf.data.AUTOTUNE])
def test_interleave_order_with_uneven_and_empty_inputs(function, calls):
    spans = Dataset.from_tensor_slices(np.array([[10, 13], [20, 20], [30, 35], [40, 42]], np.int64))

    def mixed(cycle):
        return spans.interleave(
            lambda span: Dataset.range(span[0], span[1]),
            cycle_length=cycle,
            block_length=2,
            num_parallel_calls=calls,
        )

    assert looped(function, mixed(2)) == [10, 11, 12, 30, 31, 40, 41, 32, 33, 34]
    assert looped(function, mixed(9)) == [10, 11, 30, 31, 40, 41, 12, 32, 33, 34]


def test_mixing_datasets_keeps_the_order_of_each(function):
    low, high = Dataset.range(30), Dataset.range(100, 110)
    picks = Dataset.from_tensor_slices(np.array([1, 1, 0, 1, 0], np.int64))
    chosen = Dataset.choose_from_datasets([low, high], picks)
    assert looped(function, chosen) == [100, 101, 0, 102, 1]

    sampled = looped(function, Dataset.sample_from_datasets([low, high], [0.5, 0.5], seed=2))
    assert [value for value in sampled if value < 100] == list(range(30))
    assert [value for value in sampled if value >= 100] == list(range(100, 110))
    assert sampled != sorted(sampled)


# Batching


def test_padded_batch_pads_each_part_of_a_nest_in_its_own_way(function):
    rows = runs([1, 3, 0]).map(
        lambda ids: {"ids": ids, "size": tf.size(ids), "words": tf.strings.as_string(ids[:2])}
    )
    batches = rows.padded_batch(
        2,
        padded_shapes={"ids": [None], "size": [], "words": [2]},
        padding_values={"ids": -1, "size": 0, "words": "?"},
    )
    assert drain(function, batches) == [
        {"ids": [[1, -1, -1], [3, 3, 3]], "size": [1, 3], "words": [[b"1", b"?"], [b"3", b"3"]]},
        {"ids": [[]], "size": [0], "words": [[b"?", b"?"]]},
    ]


def test_buckets_give_full_batches_first_and_leftovers_last(function):
    batches = runs([1, 4, 2, 3, 1, 5]).bucket_by_sequence_length(
        lambda row: tf.shape(row)[0], bucket_boundaries=[3], bucket_batch_sizes=[2, 2]
    )
    assert drain(function, batches) == [
        [[1, 0], [2, 2]],
        [[4, 4, 4, 4], [3, 3, 3, 0]],
        [[1]],
        [[5, 5, 5, 5, 5]],
    ]


def test_batch_unbatch_and_rebatch(function):
    batches = Dataset.range(7).batch(4)
    assert batches.element_spec == tf.TensorSpec([None], tf.int64)
    assert drain(function, batches.repeat(2).take(3)) == [[0, 1, 2, 3], [4, 5, 6], [0, 1, 2, 3]]
    assert drain(function, batches.rebatch(3)) == [[0, 1, 2], [3, 4, 5], [6]]
    whole = batches.unbatch().batch(3, drop_remainder=True)
    assert whole.element_spec == tf.TensorSpec([3], tf.int64)
    assert drain(function, whole) == [[0, 1, 2], [3, 4, 5]]


def test_a_function_over_strings_can_be_mapped_and_ragged_batched(function):
    @function
    def words(line):
        return tf.strings.split(line)

    lines = Dataset.from_tensor_slices(["mill race", "", "one  more weir"])
    batches = lines.map(words).ragged_batch(2)
    assert drain(function, batches) == [[[b"mill", b"race"], []], [[b"one", b"more", b"weir"]]]


# Generators


def test_generator_starts_afresh_each_epoch_and_gets_strings_as_bytes(function):
    def letters(word, count):
        assert isinstance(word, bytes)
        for place in range(count):
            yield word[place : place + 1], [place] * place

    signature = (tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.int32))
    rows = Dataset.from_generator(letters, output_signature=signature, args=("weir", 3))
    assert drain(function, rows.repeat(2)) == [(b"w", []), (b"e", [1]), (b"i", [2, 2])] * 2


def test_generator_that_breaks_its_signature_fails_at_that_element(function):
    rows = Dataset.from_generator(
        lambda: iter([[1, 2], [3, 4], [5, 6, 7]]), output_signature=tf.TensorSpec([2], tf.int32)
    )
    stream = pulled(function, rows)
    assert [next(stream), next(stream)] == [[1, 2], [3, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?i)shape"):
        next(stream)


# The rest


def test_scan_take_while_and_enumerate_over_a_counter(function):
    sums = (
        Dataset.counter(1, 2)
        .scan(tf.constant(0, tf.int64), lambda total, odd: (total + odd, total + odd))
        .take_while(lambda total: total < 20)
        .enumerate(start=1)
    )
    assert drain(function, sums.repeat(2)) == [(1, 1), (2, 4), (3, 9), (4, 16)] * 2


def test_shard_concatenate_unique_and_their_cardinality(function):
    shard = Dataset.range(11).shard(3, 1)
    joined = shard.concatenate(Dataset.range(10, 0, -4))
    assert looped(function, joined) == [1, 4, 7, 10, 10, 6, 2]
    assert looped(function, joined.unique()) == [1, 4, 7, 10, 6, 2]
    assert [len(shard), len(joined), len(joined.batch(2)), len(joined.skip(9))] == [4, 7, 4, 0]
    assert shard.repeat().cardinality() == tf.data.INFINITE_CARDINALITY
    assert shard.filter(lambda value: value > 1).cardinality() == tf.data.UNKNOWN_CARDINALITY
    with pytest.raises(TypeError):
        len(shard.repeat())


@pytest.mark.parametrize("calls", [None, 4])
def test_error_in_a_map_arrives_in_its_place_or_is_skipped(function, calls):
    texts = Dataset.from_tensor_slices(["1", "2", "three", "4", "5"])
    numbers = texts.map(lambda text: tf.strings.to_number(text, tf.int32), calls).prefetch(3)
    stream = pulled(function, numbers)
    assert [next(stream), next(stream)] == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="three"):
        next(stream)
    assert looped(function, numbers.ignore_errors()) == [1, 2, 4, 5]
