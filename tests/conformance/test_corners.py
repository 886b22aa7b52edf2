"""Corners of the API, a case for each kind. Each passes on TensorFlow 2.22."""

import dataclasses
import math
import signal

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset


def values(dataset):
    return [element.numpy().tolist() for element in dataset]


def ragged():
    return tf.ragged.constant([[1], []])


# Hangs, and wrong values that come with no error.


def test_dataset_loop_without_autograph_is_refused_and_does_not_hang():
    class Stuck(BaseException):
        pass

    def give_up(*_):
        raise Stuck

    @tf.function(autograph=False)
    def count(rows):
        total = 0
        for row in rows:
            total += row
        return total

    previous = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, 3)
    try:
        assert count(Dataset.range(4)) == 6
    except (TypeError, ValueError):
        pass  # TensorFlow refuses it.
    except Stuck:
        pytest.fail("Still tracing after 3 CPU seconds.", pytrace=False)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def test_at_of_an_unseeded_shuffle_visits_each_element_once():
    mixed = Dataset.range(12).shuffle(12)
    assert sorted(int(tf.data.experimental.at(mixed, i)) for i in range(12)) == list(range(12))


def test_shuffle_then_repeat_goes_on_after_a_later_empty_pass():
    passes = iter([[7], [], [8, 9]])
    rows = Dataset.from_generator(
        lambda: iter(next(passes, [0])), output_signature=tf.TensorSpec([], tf.int32)
    )
    assert len(values(rows.shuffle(5).repeat().take(3))) == 3


def test_utf16_without_a_byte_order_mark_is_big_endian():
    text = tf.constant("weir".encode("utf-16-be"))
    assert tf.strings.unicode_transcode(text, "UTF-16", "UTF-8").numpy() == b"weir"


def test_saturate_cast_between_floats_clamps_infinity(function):
    clamp = function(lambda x: tf.saturate_cast(x, tf.float32))
    assert np.isfinite(clamp(tf.constant([math.inf, -math.inf])).numpy()).all()


def test_gelu_keeps_its_negative_tail(function):
    x = -6.0
    expected = x * math.erfc(-x / math.sqrt(2)) / 2
    np.testing.assert_allclose(function(tf.nn.gelu)(tf.constant(x)), expected, rtol=1e-3)


def test_grouping_an_endless_dataset_is_endless():
    groups = Dataset.range(6).repeat().group_by_window(lambda x: x % 3, lambda _, w: w.batch(2), 2)
    assert groups.cardinality() == tf.data.INFINITE_CARDINALITY


def test_watched_variables_come_in_the_order_of_their_making():
    first, second = tf.Variable(1.0), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        _ = second * 2 + first
    assert [float(v) for v in tape.watched_variables()] == [1.0, 2.0]


def test_gradient_of_a_sparse_sum_is_a_dense_tensor(function):
    @function
    def slope(weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            total = tf.sparse.reduce_sum(tf.SparseTensor([[0, 1], [1, 0]], weights, [2, 2]))
        return tape.gradient(total, weights)

    assert isinstance(slope(tf.constant([3.0, 4.0])), tf.Tensor)


def test_integer_ragged_source_has_no_gradient():
    rows = tf.ragged.constant([[4], [5, 6]])
    with tf.GradientTape() as tape:
        cut = tf.stop_gradient(rows)
    assert tape.gradient(cut, rows) is None


def test_row_splits_keep_numpy_int32():
    rows = tf.RaggedTensor.from_row_splits([1, 2], np.array([0, 2], np.int32))
    assert rows.row_splits.dtype == tf.int32


def test_ragged_constant_of_nothing_has_the_inner_shape():
    assert tf.ragged.constant([], inner_shape=(0, 5)).shape == (0, 5)


# Refusals of what TensorFlow does.


def test_prefetch_takes_none():
    assert values(Dataset.range(3).prefetch(None)) == [0, 1, 2]


def test_padding_value_of_none_covers_a_nested_part():
    rows = Dataset.range(1, 3).map(lambda n: (tf.range(n), {"ones": tf.ones([n], tf.int32)}))
    ids, extra = next(iter(rows.padded_batch(2, padding_values=(tf.constant(9, tf.int64), None))))
    assert ids.numpy().tolist() == [[0, 9], [0, 1]]
    assert extra["ones"].numpy().tolist() == [[1, 0], [1, 1]]


def test_unbatch_of_a_list_of_datasets():
    parts = Dataset.from_tensors([Dataset.range(2), Dataset.range(3)])
    assert values(parts.unbatch().flat_map(lambda part: part)) == [0, 1, 0, 1, 2]


def test_attrs_class_is_a_dataset_element():
    attr = pytest.importorskip("attr")
    Pair = attr.make_class("Pair", ["left", "right"])
    (pair,) = Dataset.range(1, 2).map(lambda x: Pair(x, x * 3))
    assert (int(pair.left), int(pair.right)) == (1, 3)


def test_nest_follows_the_tf_flatten_protocol():
    @dataclasses.dataclass
    class Tagged:
        tag: str
        data: object

        def __tf_flatten__(self):
            return (self.tag,), (self.data,)

        @classmethod
        def __tf_unflatten__(cls, metadata, components):
            return cls(*metadata, *components)

    assert tf.nest.flatten(Tagged("a", 4)) == [4]


def test_while_loop_keeps_indexed_slices():
    start = tf.IndexedSlices(tf.constant([1.0]), tf.constant([2]), tf.constant([4]))

    def triple(i, rows):
        return i + 1, tf.IndexedSlices(rows.values * 3, rows.indices, rows.dense_shape)

    _, rows = tf.while_loop(lambda i, _: i < 2, triple, (0, start))
    assert rows.values.numpy().tolist() == [9.0]


def test_tensor_defers_to_the_reflected_operator_of_another_class(function):
    class Doubler:
        def __rmul__(self, tensor):
            return tensor + tensor

    assert function(lambda x: x * Doubler())(tf.constant(4)) == 8


def test_concrete_function_takes_the_names_of_its_specs():
    concrete = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec([], name="level"))
    assert concrete(level=tf.constant(1.0)) == 2.0


def test_concrete_function_takes_flat_arguments():
    add = tf.function(lambda pair: pair[0] + pair[1])
    concrete = add.get_concrete_function((tf.TensorSpec([]), tf.TensorSpec([])))
    assert concrete(tf.constant(1.0), tf.constant(2.0)) == 3.0


def test_reduce_retracing_relaxes_an_iterator():
    first = tf.function(lambda rows: next(rows), reduce_retracing=True)
    for width in range(1, 5):
        first(iter(Dataset.from_tensors(tf.zeros([width]))))
    assert first.experimental_get_tracing_count() == 2


def test_numpy_arguments_are_converted_to_the_dtype_of_the_op():
    assert tf.where(np.array([1, 0]), [1, 2], [3, 4]).numpy().tolist() == [1, 4]


def test_scatter_add_takes_float64_numpy_rows():
    table = tf.Variable([0.0, 0.0])
    table.scatter_add(tf.IndexedSlices(np.array([1.5]), tf.constant([1])))
    assert table.numpy().tolist() == [0.0, 1.5]


def test_diag_takes_a_band_whose_last_diagonal_is_empty():
    band = [[0, 0], [0, 7], [8, 9]]
    assert tf.linalg.diag(band, k=(0, 2), num_rows=2).numpy().tolist() == [[8, 7], [0, 9]]


def test_sparse_transpose_takes_a_staged_permutation():
    flip = tf.function(lambda cells, perm: tf.sparse.transpose(cells, perm))
    flipped = flip(tf.SparseTensor([[0, 2]], [5], [1, 3]), tf.constant([1, 0]))
    assert flipped.indices.numpy().tolist() == [[2, 0]]


@pytest.mark.parametrize(
    ("call", "argument", "expected"),
    [
        (lambda margins: tf.pad([1, 2], margins), [[1, 0]], [0, 1, 2]),
        (lambda places: tf.scatter_nd(places, [7], [1, 2]), [[0, 1]], [[0, 7]]),
    ],
    ids=["pad", "scatter_nd"],
)
def test_integer_argument_of_open_shape(call, argument, expected):
    staged = tf.function(call, input_signature=[tf.TensorSpec([None, None], tf.int32)])
    assert staged(tf.constant(argument)).numpy().tolist() == expected


def test_map_fn_over_a_sparse_tensor():
    cells = tf.SparseTensor([[0, 1], [1, 0]], [3, 4], [2, 2])
    assert tf.map_fn(lambda row: row * 2, cells).values.numpy().tolist() == [6, 8]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: tf.reduce_logsumexp(tf.ragged.constant([[0.0], []])), 0.0),
        (lambda: tf.debugging.assert_type(ragged(), tf.int32), None),
        (lambda: tf.concat(ragged(), 0).to_list(), [[1], []]),
        (lambda: tf.math.bincount(tf.SparseTensor([[0]], [1], [1])).numpy().tolist(), [0, 1]),
        (lambda: tf.gather_nd(ragged(), tf.zeros([0], tf.int32)).to_list(), [[1], []]),
        (lambda: tf.debugging.assert_equal(ragged(), ragged()), None),
        (lambda: tf.bitcast(ragged(), tf.uint32).to_list(), [[1], []]),
    ],
    ids="logsumexp assert_type concat bincount gather_nd assert_equal bitcast".split(),
)
def test_op_takes_a_ragged_or_sparse_tensor(call, expected):
    assert call() == expected


def test_decoding_with_offsets_takes_other_encodings():
    points, offsets = tf.strings.unicode_decode_with_offsets("ab".encode("utf-16-be"), "UTF-16-BE")
    assert (points.numpy().tolist(), offsets.numpy().tolist()) == ([97, 98], [0, 2])


def test_finished_iterator_lets_go_of_its_generator():
    closed = []

    def endless():
        try:
            while True:
                yield 1
        finally:
            closed.append(True)

    rows = Dataset.from_generator(endless, output_signature=tf.TensorSpec([], tf.int32))
    iterator = iter(rows.take(1))
    assert len(list(iterator)) == 1 and closed


# Exception classes, and missing names.


def test_stop_iteration_in_a_mapped_callback_is_not_out_of_range():
    labels = iter([10, 20])  # Two too few.
    rows = Dataset.range(4).map(
        lambda _: tf.numpy_function(lambda: np.int64(next(labels)), [], tf.int64)
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        values(rows)


def test_vocabulary_path_must_not_be_a_number():
    index = tf.lookup.TextFileIndex
    with pytest.raises((TypeError, ValueError)):
        source = tf.lookup.TextFileInitializer(
            tf.constant(987), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        tf.lookup.StaticHashTable(source, -1)


def test_reset_shape_that_shrinks_is_a_value_error():
    with pytest.raises(ValueError):
        tf.sparse.reset_shape(tf.SparseTensor([[3]], [1], [4]), np.array([2]))


@pytest.mark.parametrize(
    "name",
    """autograph.experimental.Feature autograph.to_graph tuple guarantee_const
    variable_creator_scope debugging.assert_proper_iterable compat.bytes_or_text_types
    TensorShape.is_subtype_of TensorShape.most_specific_common_supertype
    data.DatasetSpec.most_specific_common_supertype config.LogicalDeviceConfiguration
    nn.experimental.stateless_dropout nn.sampled_softmax_loss
    sparse.segment_sum sparse.maximum sparse.softmax strings.unicode_script""".split(),
)
def test_public_name_exists(name):
    found = tf
    for part in name.split("."):
        found = getattr(found, part)
