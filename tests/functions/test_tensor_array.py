"""TensorArray and Optional."""

import pytest

import headrace as tf


def plain(values):
    return tf.nest.map_structure(lambda x: x.numpy().tolist(), values)


def test_writes_reads_and_gaps(function):
    @function
    def fill(count):
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for index in tf.range(count):
            if index % 2 == 0:
                array = array.write(index, [index, 1])
        return array.stack(), array.concat(), array.gather([2, 1]), array.read(1), array.size()

    assert plain(fill(tf.constant(4))) == (
        [[0, 1], [0, 0], [2, 1]],
        [0, 1, 0, 0, 2, 1],
        [[2, 1], [0, 0]],
        [0, 0],
        3,
    )


def test_each_element_may_use_the_one_before(function):
    @function
    def powers(count):
        array = tf.TensorArray(tf.float32, count).write(0, 1)
        for index in tf.range(1, count):
            array.write(index, array.read(index - 1) * 2)
        return array.stack()

    assert plain(powers(tf.constant(4))) == [1, 2, 4, 8]


def test_unstack_scatter_and_split(function):
    @function
    def rearrange(values, places):
        array = tf.TensorArray(tf.int32, 3, dynamic_size=True).unstack(values)
        pieces = tf.TensorArray(tf.int32, 3, infer_shape=False).split(values, [1, 2, 0])
        scattered = array.scatter(places, [8, 9]).stack()
        return scattered, pieces.read(1), pieces.concat(), pieces.gather([1, 1])

    found = rearrange(tf.constant([1, 2, 3]), tf.constant([4, 0]))
    assert plain(found) == ([9, 2, 3, 0, 8], [2, 3], [1, 2, 3], [[2, 3], [2, 3]])


def test_empty_arrays(function):
    @function
    def empty():
        return [tf.TensorArray(tf.int32, 0, element_shape=x).stack() for x in (None, [2])]

    assert [x.shape for x in empty()] == [[0], [0, 2]]


@pytest.mark.parametrize("index", [-1, 2])
def test_bad_indices(function, index):
    write = function(lambda at: tf.TensorArray(tf.int32, 2).write(at, 1).stack())
    with pytest.raises(tf.errors.OutOfRangeError, match=f"index {index} but"):
        write(tf.constant(index))


def test_shapes_must_agree(function):
    with pytest.raises(ValueError, match="infer_shape=False"):
        function(lambda: tf.TensorArray(tf.int32, 2).write(0, 1).write(1, [1]))()


def test_as_argument_result_and_capture(function):
    array = tf.TensorArray(tf.int32, 3).write(0, 5)
    assert function(lambda array, x: array.write(1, x))(array, tf.constant(6)) is array
    total = function(lambda: tf.reduce_sum(array.stack()))
    assert int(total()) == 11
    array.write(2, 7)
    assert int(total()) == 18
    made = function(lambda x: tf.TensorArray(tf.int32, 2).write(1, x))(tf.constant(4))
    assert plain(made.write(0, 3).stack()) == [3, 4]


def test_writing_to_a_captured_array_is_refused():
    array = tf.TensorArray(tf.int32, 1).write(0, 5)
    with pytest.raises(TypeError, match="Pass it as an argument"):
        tf.function(lambda x: array.write(0, x).stack())(tf.constant(1))
    assert plain(array.stack()) == [5]


def test_optionals(function):
    optional = tf.experimental.Optional

    @function
    def if_positive(x):
        if x > 0:
            return optional.from_value({"x": x})
        return optional.empty({"x": tf.TensorSpec([], tf.int32)})

    some, none = if_positive(tf.constant(3)), if_positive(tf.constant(-3))
    assert plain([some.has_value(), none.has_value(), some.get_value()]) == [True, False, {"x": 3}]
    assert tf.type_spec_from_value(none) == tf.OptionalSpec({"x": tf.TensorSpec([], tf.int32)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not have a value"):
        function(lambda x: x.get_value())(none)
