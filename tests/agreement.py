"""Checks that a function does the same compiled as it does eagerly."""

import warnings

import numpy as np
import pytest

import headrace as tf


def plain(value):
    """Tensors and numbers as Python values, in their structure."""
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if value is None:
        return None
    return np.asarray(tf.convert_to_tensor(value).numpy()).tolist()


def outcome(function, arguments):
    tensors = [tf.constant(x, tf.int32 if x == [] else None) for x in arguments]
    try:
        return plain(function(*tensors))
    except (ArithmeticError, AssertionError, LookupError, NameError, RuntimeError) as error:
        return type(error)


def agrees(*calls, signature=None):
    """Turns a function into a test that calls it both ways, on each argument or tuple of them."""

    def decorate(function):
        @pytest.mark.filterwarnings("error")
        def test():
            compiled = tf.function(function, input_signature=signature)
            for call in calls:
                arguments = call if isinstance(call, tuple) else (call,)
                found, expected = outcome(compiled, arguments), outcome(function, arguments)
                assert found == expected, f"for {arguments}: {found}, not {expected}"

        test.__name__ = function.__name__
        return test

    return decorate


def is_told(*calls, line, signature=None):
    """Like `agrees`, but a refusal or a warning that quotes `line` will do instead."""

    def decorate(function):
        def test():
            compiled, said, agreed = tf.function(function, input_signature=signature), [], True
            for call in calls:
                arguments = call if isinstance(call, tuple) else (call,)
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    try:
                        found = outcome(compiled, arguments)
                    except TypeError as error:
                        assert isinstance(error, ValueError), "It is no refusal."
                        said.append(str(error))
                        found = error
                said += [str(warning.message) for warning in caught]
                agreed &= found == outcome(function, arguments)
            assert agreed or any(line in text for text in said), said

        test.__name__ = function.__name__
        return test

    return decorate
