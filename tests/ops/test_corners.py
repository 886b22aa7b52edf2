"""What the table of ops cannot show: NumPy operands, signs of zero, and sizes past int32."""

import numpy as np
import pytest

import headrace as tf

IMAGES = np.linspace(0.1, 0.9, 12).reshape(1, 2, 2, 3)
WIDE = 2**31 + 5


@pytest.mark.parametrize(
    "op",
    [
        lambda x: tf.nn.local_response_normalization(x),
        lambda x: tf.math.betainc(x, x, x),
        lambda x: tf.math.nextafter(x, 2 * x),
        lambda x: tf.image.draw_bounding_boxes(x, [[[0, 0, 0.1, 0.1]]], [[1, 0, 0, 1]]),
        lambda x: tf.nn.ctc_greedy_decoder(x[0], [2, 2])[1],
        lambda x: tf.nn.ctc_beam_search_decoder(x[0], [2, 2])[1],
    ],
)
@pytest.mark.parametrize("values", [IMAGES, np.ones(IMAGES.shape, np.int64)])
def test_ops_that_in_tensorflow_take_any_array_as_float32(op, values):
    found = op(values)
    assert found.dtype == tf.float32
    np.testing.assert_array_equal(found, op(tf.constant(values.astype(np.float32))))


@pytest.mark.parametrize(
    "op", [tf.image.rgb_to_hsv, tf.image.hsv_to_rgb, lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME")]
)
def test_ops_that_keep_float64_for_programs_of_the_release_say_so(op):
    with pytest.warns(UserWarning, match=r"(?s)stays float64.*test_corners.py, line"):
        assert op(IMAGES).dtype == tf.float64


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_of_two_zeros_of_a_half_type_the_first_is_the_extreme(function, dtype):
    """TensorFlow gives the same at every length."""
    x, y = tf.constant([0.0, -0.0], dtype), tf.constant([-0.0, 0.0], dtype)
    for found in function(lambda x, y: (tf.maximum(x, y), tf.minimum(x, y)))(x, y):
        assert np.signbit(found.numpy()).tolist() == [False, True]


def wide(*shape):
    return tf.SparseTensor([[0] * len(shape)], [1.0], list(shape))


def test_a_sparse_shape_past_int32_warns_and_keeps_its_other_dimensions(function):
    with pytest.warns(UserWarning, match="out_type=tf.int64"):
        assert function(lambda x: tf.shape(x)[0])(wide(3, WIDE)) == 3
    assert tf.shape(wide(3, WIDE), tf.int64).numpy().tolist() == [3, WIDE]


def test_a_sparse_size_never_wraps(function):
    assert function(lambda x: tf.size(x, tf.int64))(wide(3, WIDE)) == 3 * WIDE
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit int32"):
        function(lambda x: tf.size(x))(wide(2**20, 2**20))
    with pytest.raises(tf.errors.InvalidArgumentError, match="more cells than int64"):
        function(lambda x: tf.size(x, tf.int64))(wide(2**40, 2**40))


def test_an_unknown_sparse_dimension_past_int32_raises_where_it_is_used(tmp_path):
    model, specs = tf.Module(), [tf.SparseTensorSpec([None, None])]
    model.rows = tf.function(lambda x: tf.shape(x)[0], specs)
    model.shape = tf.function(lambda x: tf.shape(x), specs)
    model.size = tf.function(lambda x: tf.size(x), specs)
    model.long_size = tf.function(lambda x: tf.size(x, tf.int64), specs)
    tf.saved_model.save(model, tmp_path)
    for each in (model, tf.saved_model.load(tmp_path)):
        assert each.rows(wide(3, WIDE)) == 3 and each.size(wide(3, 4)) == 12
        for measure in (each.shape, each.size):
            with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit int32"):
                measure(wide(3, WIDE))
        with pytest.raises(tf.errors.InvalidArgumentError, match="more cells than int64"):
            each.long_size(wide(2**40, 2**40))


def test_ragged_sizes_past_int32_raise():
    rows = tf.RaggedTensor.from_row_lengths(tf.zeros([WIDE, 0]), [WIDE])
    assert rows.bounding_shape().numpy().tolist() == [1, WIDE, 0]
    for narrowed in (
        lambda: rows.bounding_shape(out_type=tf.int32),
        lambda: rows.with_row_splits_dtype(tf.int32),
        lambda: tf.shape(rows).inner_shape,
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match="int32"):
            narrowed()
