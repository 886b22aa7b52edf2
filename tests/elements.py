"""A dataset's elements as plain Python, for comparing."""

import numpy as np

import headrace as tf


def plain(value):
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, tf.SparseTensor):
        return plain(tf.sparse.to_dense(value))
    if isinstance(value, tf.data.Dataset):
        return list(map(plain, value))
    if isinstance(value, tf.Tensor):
        return np.asarray(value.numpy(), object if value.dtype == tf.string else None).tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def built_in(function, build, *args):
    """The elements of `build(*args)`, which a `function` runs with tensors for the arguments."""
    return plain(function(build)(*map(tf.convert_to_tensor, args)))


def runs(lengths):
    """One vector for each length: n gives n copies of n."""
    return tf.data.Dataset.from_tensor_slices(lengths).map(lambda n: tf.fill([n], n))


def fails_at(bad):
    def checked(x):
        tf.debugging.assert_none_equal(x, tf.constant(bad, x.dtype))
        return x

    return checked
