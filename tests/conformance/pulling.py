"""A dataset's elements as plain Python, each fetched by a call of a function."""

import numpy as np

import headrace as tf


def plain(element):
    def convert(part):
        if isinstance(part, tf.RaggedTensor):
            return part.to_list()
        return np.asarray(part.numpy(), dtype=object if part.dtype == tf.string else None).tolist()

    return tf.nest.map_structure(convert, element)


def pulled(function, source):
    """Yields the elements as plain Python. Each is fetched by one call of a `function`."""

    @function
    def pull(iterator):
        return next(iterator)

    iterator = iter(source)
    while True:
        try:
            element = pull(iterator)
        except (StopIteration, tf.errors.OutOfRangeError):
            return
        yield plain(element)


def drain(function, source):
    return list(pulled(function, source))
