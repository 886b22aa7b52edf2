"""Ragged and sparse tensors as values of a program: arguments, results and loop variables."""

import numpy as np
import pytest

import headrace as tf

ROWS = [[1, 2], [], [3, 4, 5]]


def test_a_ragged_tensor_shows_its_rows():
    x = tf.ragged.constant(ROWS)
    assert (x.shape, x.dtype, x.ragged_rank) == ([3, None], tf.int32, 1)
    assert repr(x) == f"<tf.RaggedTensor {ROWS}>"
    assert [row.tolist() for row in x.numpy()] == [row.numpy().tolist() for row in x] == ROWS
    assert (np.array([[1], [2], [3]]) * x).to_list() == [[1, 2], [], [9, 12, 15]]


def test_common_ops_give_the_expected_rows(function):
    @function
    def apply(x):
        return x[:, -2:], tf.concat([x, x + 1], 1), tf.reduce_sum(x, 1), x.to_tensor(-1)

    last, joined, sums, padded = apply(tf.ragged.constant(ROWS))
    assert last.to_list() == [[1, 2], [], [4, 5]]
    assert joined.to_list() == [[1, 2, 2, 3], [], [3, 4, 5, 4, 5, 6]]
    assert sums.numpy().tolist() == [3, 0, 12]
    assert padded.numpy().tolist() == [[1, 2, -1], [-1, -1, -1], [3, 4, 5]]


def test_other_row_lengths_need_no_new_trace():
    total = tf.function(lambda x, y: tf.reduce_sum(x) + tf.sparse.reduce_sum(y))
    for rows, cells in (([[[1]], []], [0, 5]), ([[[1], [2, 3]], [[]]], [1, 1])):
        found = total(tf.ragged.constant(rows), tf.sparse.from_dense(cells))
    assert (int(found), total.experimental_get_tracing_count()) == (8, 1)


def test_a_signature_takes_every_value_that_it_describes():
    specs = tf.RaggedTensorSpec([None, None], tf.int32), tf.SparseTensorSpec(None, tf.int32)

    @tf.function(input_signature=specs)
    def sizes(x, y):
        return x.row_lengths(), y.dense_shape

    for x in (tf.ragged.constant(ROWS), tf.RaggedTensor.from_tensor([[1, 2]])):
        lengths, extent = sizes(x, x.to_sparse())
        assert lengths.numpy().tolist() == list(map(len, x.to_list()))
        assert extent.numpy().tolist() == x.bounding_shape().numpy().tolist()
    assert sizes.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="signature"):
        sizes(tf.ragged.constant([[1.5]]), x.to_sparse())


def test_both_may_grow_in_a_loop(function):
    @function
    def grow(x, y, steps):
        for step in tf.range(steps):
            x = tf.concat([x, [tf.range(step)]], 0)
            y = tf.sparse.concat(0, [y, y])
        return x, y

    x, y = grow(tf.ragged.constant([[7]]), tf.sparse.from_dense([0, 4]), tf.constant(2))
    assert x.to_list() == [[7], [], [0]]
    assert tf.sparse.to_dense(y).numpy().tolist() == [0, 4] * 4


def test_a_sparse_tensor_may_have_more_cells_than_memory(function):
    x = tf.SparseTensor([[1, 2**46], [0, 3]], ["b", "a"], [2**40, 2**47])
    ordered = function(tf.sparse.reorder)(x)
    assert (ordered.shape, ordered.values.numpy().tolist()) == ([2**40, 2**47], [b"a", b"b"])


def test_a_dense_op_says_how_to_convert():
    x = tf.ragged.constant([[1.0]])
    with pytest.raises(TypeError, match="to_tensor"):
        tf.linalg.inv(x)
    with pytest.raises(TypeError, match="to_dense"):
        tf.exp(x.to_sparse())


def test_rows_that_were_not_validated_fail_cleanly(function):
    x = tf.RaggedTensor.from_row_splits([65], [0, 9], validate=False)
    for use in (lambda x: x.to_tensor(), lambda x: tf.strings.unicode_encode(x, "UTF-8")):
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(use)(x)
