"""Expected orders, specs and exception classes are those of TensorFlow 2.22."""

import collections
import dataclasses
import warnings

import numpy as np
import pytest
from elements import built_in, fails_at, plain, runs

import headrace as tf

Dataset, experimental, R = tf.data.Dataset, tf.data.experimental, tf.data.Dataset.range
Invalid = tf.errors.InvalidArgumentError
INT = tf.TensorSpec([], tf.int32)
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Row:
    words: object
    label: object


def test_counts_may_be_tensors(function):
    def build(two, three):
        mixed = R(1, 9).shard(two, two - 1).interleave(R, three, two)
        return (
            mixed.concatenate(Dataset.counter(three, two).take(two)).batch(3).rebatch(two * three)
        )

    expected = [[0, 1, 0, 1, 0, 1], [2, 3, 2, 3, 0, 1], [4, 5, 2, 3, 4, 5], [6, 7, 3, 5]]
    assert built_in(function, build, np.int64(2), np.int64(3)) == expected


def test_drop_remainder_may_be_a_tensor(function):
    def build(drops):
        return R(5).batch(2, drops).padded_batch(1, drop_remainder=drops).unbatch()

    assert built_in(function, build, True) == [[0, 1], [2, 3]]
    assert built_in(function, build, False) == [[0, 1], [2, 3], [4]]


def test_padding_and_buckets_may_be_tensors(function):
    def padded(shape, fill):
        return runs([1, 2, 1]).padded_batch(2, shape, fill)

    def bucketed(boundaries, sizes):
        rows = runs([1, 3, 4, 1])
        return rows.bucket_by_sequence_length(tf.size, boundaries, sizes, None, -1, True)

    assert built_in(function, padded, [3], 9) == [[[1, 9, 9], [2, 2, 9]], [[1, 9, 9]]]
    assert built_in(function, padded, [-1], 9) == [[[1, 9], [2, 2]], [[1]]]
    expected = [[[3, 3, 3, -1], [4, 4, 4, 4]], [[1, -1], [1, -1]]]
    assert built_in(function, bucketed, [3, 5], [3, 2, 2]) == expected


def test_ragged_sparse_and_none_pass_through_batches(function):
    words, cells = [[[b"a"], []], [], [[b"b", b"c"]]], [[1, 0], [0, 0], [2, 3]]

    def build(dense):
        whole = Pair({"words": tf.ragged.constant(words), "no": None}, tf.sparse.from_dense(dense))
        return Dataset.from_tensor_slices(whole).batch(3).unbatch().batch(2)

    assert built_in(function, build, cells) == [
        ({"words": words[:2], "no": None}, cells[:2]),
        ({"words": words[2:], "no": None}, cells[2:]),
    ]


def test_dataclasses_keep_their_class():
    rows = Dataset.from_tensor_slices(Row(tf.ragged.constant([[1], [2, 3]]), ["x", "y"]))
    batch = rows.window(2).flat_map(lambda window: Dataset.zip(window).batch(2))
    row = batch.get_single_element()
    assert (type(row), plain(row.words), plain(row.label)) == (Row, [[1], [2, 3]], [b"x", b"y"])


def test_datasets_can_be_listed_and_batched(function):
    def build(count):
        listed = Dataset.from_tensor_slices([R(count).batch(2, True), R(3).batch(3, True)])
        return listed.batch(2).unbatch().flat_map(lambda inner: inner)

    assert built_in(function, build, 4) == [[0, 1], [2, 3], [0, 1, 2]]


def test_ragged_and_sparse_batches_of_dense_tensors():
    batches = R(3).map(lambda n: (tf.fill([2, n], n), n)).ragged_batch(2, False, tf.int32)
    assert batches.element_spec[0] == tf.RaggedTensorSpec([None, 2, None], tf.int64, 2, tf.int32)
    assert plain(batches) == [([[[], []], [[1], [1]]], [0, 1]), ([[[2, 2], [2, 2]]], [2])]
    assert plain(runs([1, 2, 0]).sparse_batch(2, [3])) == [[[1, 0, 0], [2, 2, 0]], [[0, 0, 0]]]


def test_numpy_iterator_gives_ragged_and_sparse_elements():
    whole = tf.ragged.constant([[1], [2, 3]]), tf.sparse.from_dense([0, 5]), 7
    rows, cells, number = next(Dataset.from_tensors(whole).as_numpy_iterator())
    assert ([row.tolist() for row in rows], cells.tolist(), number) == (
        [[1], [2, 3]],
        [0, 5],
        7,
    )


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: R(8).batch(4).rebatch([2, 0, 1]).take(4), [[0, 1], [], [2], [3, 4]]),
        (lambda: runs([1, 2, 1, 0, 0]).unique(), [[1], [2, 2], []]),
        (lambda: Dataset.from_tensor_slices(["a", "", "a", ""]).unique(), [b"a", b""]),
        (lambda: R(3).batch(2).concatenate(R(1)), [[0, 1], [2], 0]),
        (lambda: R(2).interleave(lambda x: R(2), 10**15), [0, 0, 1, 1]),
        (lambda: Dataset.counter(0.5, 2, tf.float32).take(2), [0.5, 2.5]),
        (lambda: Dataset.choose_from_datasets([R(1), R(5)], R(2).repeat()), [0, 0]),
        (
            lambda: experimental.from_list([([1], "a"), ([2, 3], "b")]),
            [([1], b"a"), ([2, 3], b"b")],
        ),
        (lambda: R(4).map(fails_at(1)).shard(2, 0).ignore_errors(), [0, 2]),
        (lambda: R(2).apply(experimental.enumerate_dataset(5)), [(5, 0), (6, 1)]),
        (
            lambda: R(3).scan(tf.zeros([0], tf.int64), lambda s, x: (tf.concat([s, [x]], 0), s)),
            [[], [0], [0, 1]],
        ),
        (
            lambda: runs([1, 4, 1]).bucket_by_sequence_length(
                tf.size, [2], [2, 2], no_padding=True, drop_remainder=True
            ),
            [[[1], [1]]],
        ),
        (
            lambda: R(7).group_by_window(
                lambda x: x % 2, lambda key, w: w.batch(9), window_size_func=lambda key: 3 - key
            ),
            [[1, 3], [0, 2, 4], [6], [5]],
        ),
        (
            lambda: R(7).apply(
                experimental.group_by_reducer(
                    lambda x: -(x % 3), experimental.Reducer(lambda k: k, tf.add, lambda s: 10 * s)
                )
            ),
            [50, 40, 90],
        ),
        (
            lambda: R(1, 2).map(lambda x: {"x": x}).apply(experimental.pad_to_cardinality(2)),
            [{"x": 1, "valid": True}, {"x": 0, "valid": False}],
        ),
    ],
)
def test_elements(build, expected):
    assert plain(build()) == expected


def test_cardinality_and_specs():
    unknown = R(3).filter(lambda x: x > 0)
    datasets = [
        *(R(6).batch(2, True).unbatch(), R(6).batch(4).unbatch(), R(5).padded_batch(2)),
        *(unknown.concatenate(Dataset.random()), unknown.concatenate(R(1)), R(2).shard(5, 3)),
        *(R(3).cache().enumerate(), unknown.apply(experimental.assert_cardinality(2))),
        Dataset.sample_from_datasets([R(2).repeat(), R(2)]),
    ]
    assert [int(experimental.cardinality(x)) for x in datasets] == [6, -2, 3, -1, -2, 0, 3, 2, -1]
    assert R(8).batch(4, True).rebatch(2).element_spec.shape == [2]
    assert runs([1]).padded_batch(2, [4], drop_remainder=True).element_spec.shape == [2, 4]


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: R(5).shard(2, 2), Invalid),
        (lambda: R(5).interleave(R, 0), Invalid),
        (lambda: R(5).interleave(R, 2, num_parallel_calls=3), Invalid),
        (lambda: R(5).interleave(lambda x: x), TypeError),
        (lambda: R(3).concatenate(R(2, output_type=tf.int32)), TypeError),
        (lambda: R(3).concatenate(R(2).enumerate()), TypeError),
        (lambda: R(3).unbatch(), ValueError),
        (lambda: Dataset.from_tensors(([1, 2], [1])).unbatch(), ValueError),
        (lambda: Dataset.zip(runs([1]), runs([2])).unbatch(), Invalid),
        (lambda: Dataset.from_tensors(1.0).unique(), TypeError),
        (lambda: runs([1, 3]).padded_batch(2, [2]), tf.errors.DataLossError),
        (lambda: runs([1]).padded_batch(2, [2, 2]), ValueError),
        (lambda: runs([1]).padded_batch(2, padding_values=1.0), TypeError),
        (lambda: runs([1]).bucket_by_sequence_length(tf.size, [2], [2]), ValueError),
        (lambda: runs([3]).bucket_by_sequence_length(tf.size, [2], [2, 2], None, 0, True), Invalid),
        (lambda: R(3).group_by_window(lambda x: x, lambda key, w: w), ValueError),
        (lambda: R(3).scan(0, lambda s, x: (x, x)), TypeError),
        (lambda: R(3).scan(0, lambda s, x: x), TypeError),
        (lambda: R(3).apply(lambda dataset: 3), TypeError),
        (lambda: R(3).get_single_element(), Invalid),
        (lambda: R(0).get_single_element(), Invalid),
        (
            lambda: R(3).apply(experimental.assert_cardinality(2)).cache(),
            tf.errors.FailedPreconditionError,
        ),
        (lambda: R(3).apply(experimental.assert_cardinality(4)), tf.errors.FailedPreconditionError),
        (lambda: experimental.at(R(3), -1), tf.errors.OutOfRangeError),
        (lambda: Dataset.choose_from_datasets([R(5), R(5)], R(3)), Invalid),
        (lambda: Dataset.sample_from_datasets([R(2), R(2)], [1.0]), ValueError),
        (lambda: Dataset.sample_from_datasets([R(2), R(2)], [1.0, -1.0]), Invalid),
        (lambda: Dataset.from_generator([1], tf.int32), TypeError),
        (lambda: Dataset.from_generator(list), TypeError),
        (lambda: Dataset.from_generator(lambda: ["a"], output_signature=INT), Invalid),
        (lambda: Dataset.from_generator(lambda: [(1, 2, 3)], output_signature=(INT, INT)), Invalid),
    ],
)
def test_refusals(build, error):
    with pytest.raises(error):
        plain(build())


def test_sampling_follows_its_weights_and_ends_with_only_weightless_datasets_left(function):
    def build(weights):
        sources = [R(1).repeat(900), R(1, 2).repeat(900), R(2, 3).repeat()]
        return Dataset.sample_from_datasets(sources, weights, seed=1).batch(5000)

    (drawn,) = built_in(function, build, [3.0, 1.0, 0.0])
    assert collections.Counter(drawn) == {0: 900, 1: 900}
    assert 200 < sum(drawn[:1000]) < 300


def test_random_changes_between_passes_only_if_asked():
    fixed, changing = Dataset.random(4).take(5), Dataset.random(4, True).take(5)
    assert plain(fixed) == plain(fixed) == plain(Dataset.random(4).take(5))
    assert plain(changing) != plain(changing)


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_rejection_resample_balances_classes(initial):
    pairs = R(6000).rejection_resample(
        lambda x: tf.cast(x % 10 == 0, tf.int32), [0.5, 0.5], initial, 1
    )
    labels, values = next(pairs.batch(6000).as_numpy_iterator())
    assert 0.44 < labels.mean() < 0.56
    assert (labels == (values % 10 == 0)).all()


def test_generator_arrays_are_copied(function):
    def refill(count):
        buffer = np.zeros(100, np.float32)
        for value in range(count):
            buffer[:] = value
            yield {"row": buffer}

    def build(count):
        spec = {"row": tf.TensorSpec([None])}
        rows = Dataset.from_generator(refill, output_signature=spec, args=[count])
        return rows.cache().padded_batch(3).map(lambda batch: batch["row"][:, 0])

    assert built_in(function, build, 3) == [[0.0, 1.0, 2.0]]


def test_generator_of_unknown_rank_and_of_ragged_rows():
    loose = Dataset.from_generator(lambda: [([1], "a"), ([2, 3], "b")], (tf.int32, tf.string))
    assert plain(loose.padded_batch(2, ([None], []))) == [([[1, 0], [2, 3]], [b"a", b"b"])]
    assert plain(loose.map(lambda row, _: row).unbatch()) == [1, 2, 3]
    spec = tf.RaggedTensorSpec([2, None], tf.int32)
    rows = Dataset.from_generator(lambda: [tf.ragged.constant([[1], []])], output_signature=spec)
    assert plain(rows) == [[[1], []]]


def test_each_generator_is_its_own_though_their_code_is_shared(function):
    @function
    def total(dataset):
        return dataset.reduce(0, tf.add)

    sums = [total(Dataset.from_generator(lambda n=n: [n, n], output_signature=INT)) for n in (1, 2)]
    assert list(map(int, sums)) == [2, 4]


def test_ignore_errors_logs_and_lets_an_interrupt_through(caplog):
    def interrupted():
        yield 1
        raise KeyboardInterrupt

    assert plain(R(3).map(fails_at(1)).ignore_errors(log_warning=True)) == [0, 2]
    assert "skips an element" in caplog.text
    with pytest.raises(KeyboardInterrupt):
        plain(Dataset.from_generator(interrupted, output_signature=INT).ignore_errors())


def test_cache_keeps_one_order_and_never_a_pass_that_failed():
    shuffled = R(30).shuffle(30).cache()
    assert plain(shuffled.take(30)) == plain(shuffled) == plain(shuffled.repeat(2))[30:]

    passes = []

    def flaky():
        passes.append(1)
        yield 1
        yield 1 // (len(passes) - 1)

    cached = Dataset.from_generator(flaky, output_signature=INT).cache().ignore_errors()
    assert [plain(cached) for _ in range(3)] == [[1], [1, 1], [1, 1]]
    assert len(passes) == 2


def test_splitting_or_zipping_a_reshuffling_dataset_warns(function):
    def split():
        rows = R(9).shuffle(9).map(lambda x: x + 1)
        return rows.take(3), rows.skip(3)

    def zipped():
        rows = R(9).shuffle(9)
        return Dataset.zip(rows.map(tf.square), rows.batch(1))

    for build, text in ((split, "leak"), (zipped, "mispaired")):
        with pytest.warns(tf.data.ReshuffleWarning, match=text) as caught:
            function(build)()
        assert caught[0].filename == __file__


def test_splitting_an_argument_that_reshuffles_warns(function):
    split = function(lambda rows: rows.take(3).concatenate(rows.skip(3)).cardinality())
    with pytest.warns(tf.data.ReshuffleWarning):
        assert split(R(9).shuffle(9)) == 9


def test_harmless_uses_of_a_shuffle_do_not_warn():
    with warnings.catch_warnings(action="error"):
        for rows in (R(9).shuffle(9, reshuffle_each_iteration=False), R(9).shuffle(9).cache()):
            Dataset.zip(rows.take(3), rows.skip(3))
        rows = R(9).shuffle(9)
        Dataset.zip(rows.skip(2).take(3), R(9).shuffle(9).take(2), R(9).shuffle(9).skip(1))


def test_options_merge_along_a_pipeline():
    first, second = tf.data.Options(), tf.data.Options()
    first.deterministic, first.threading.private_threadpool_size = False, 2
    second.experimental_deterministic = True
    second.experimental_distribute.auto_shard_policy = experimental.AutoShardPolicy.DATA
    dataset = R(3).with_options(first).batch(2).with_options(second).unbatch()
    merged = dataset.options()
    assert (merged.deterministic, merged.threading.private_threadpool_size) == (True, 2)
    assert (first.deterministic, R(1).options().deterministic) == (False, None)
    assert plain(dataset) == [0, 1, 2]
    with pytest.raises(ValueError, match="with_options"):
        merged.autotune.enabled = True
    with pytest.raises(AttributeError):
        first.determinist = True
    with pytest.raises(TypeError):
        first.deterministic = "no"


def test_tables_and_variants_from_datasets():
    table = experimental.index_table_from_dataset(Dataset.from_tensor_slices(["a", "b"]))
    assert plain(table.lookup(tf.constant(["b", "z"]))) == [1, -1]
    assert plain(experimental.from_variant(experimental.to_variant(R(2)), R(2).element_spec)) == [
        0,
        1,
    ]


def test_no_stage_calls_python_for_each_element():
    @tf.function
    def total():
        rows = R(9).shard(2, 0).unique().interleave(R).cache().map(lambda n: tf.fill([n], n))
        batches = rows.bucket_by_sequence_length(tf.size, [2], [2, 2]).unbatch().ragged_batch(2)
        return batches.reduce(np.int64(0), lambda total, batch: total + tf.reduce_sum(batch))

    assert "Host calls: 0" in total.explain()
