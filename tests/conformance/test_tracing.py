"""When Python is traced, what a trace is keyed by, and what conversion and passes must keep."""

import collections
import dataclasses
import math
import warnings

import numpy as np
import pytest

import headrace as tf


def plain(value):
    """A tensor, Variable or Python number as plain Python."""
    return np.asarray(tf.convert_to_tensor(value).numpy()).tolist()


# Signatures


@pytest.mark.staged
def test_python_runs_once_per_signature(function):
    traces = []

    @function
    def scale(x, factor=2):
        traces.append(factor)
        return x * factor

    assert plain(scale(tf.constant([1, 2]))) == [2, 4]
    assert plain(scale(tf.constant([3, 4]), 2)) == [6, 8]
    assert plain(scale(factor=2, x=tf.constant([5, 6]))) == [10, 12]
    assert traces == [2]
    assert plain(scale(tf.constant([1, 2]), 3)) == [3, 6]
    assert plain(scale(tf.constant([7, 8]))) == [14, 16]
    assert traces == [2, 3]


@pytest.mark.staged
def test_input_signature_traces_once_for_every_length(function):
    traces = []

    @function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def column_sums(rows):
        traces.append(rows.shape.as_list())
        return tf.reduce_sum(rows, axis=0)

    for length in (3, 0, 1, 70):
        assert plain(column_sums(tf.ones([length, 2]))) == [length, length]
    assert plain(column_sums([[1.0, 2.0], [3.0, 4.0]])) == [4.0, 6.0]
    with pytest.raises((TypeError, ValueError)):
        column_sums(tf.ones([2, 3]))
    assert traces == [[None, 2]]


@pytest.mark.staged
@pytest.mark.beyond
def test_retracing_warning_names_the_argument(function):
    @function
    def shifted(samples, drifting_offset):
        return samples + drifting_offset

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for offset in range(12):
            assert plain(shifted(tf.constant(100), offset)) == 100 + offset
    assert any("drifting_offset" in str(warning.message) for warning in caught)


def test_equal_python_arguments_of_other_types_do_not_share_a_trace(function):
    @function
    def as_tensor(value):
        return tf.constant(value)

    assert [as_tensor(x).dtype for x in (1, 1.0, True)] == [tf.int32, tf.float32, tf.bool]


def test_containers_keep_their_type_and_order(function):
    Span = collections.namedtuple("Span", "low high")

    @dataclasses.dataclass
    class Reading:
        span: Span
        parts: dict

    @function
    def widen(reading):
        joined = tf.concat(list(reading.parts.values()), axis=0)
        span = Span(reading.span.low - 1, reading.span.high + 1)
        return Reading(span, {"z": joined, "a": tf.size(joined)})

    span = Span(tf.constant(2), tf.constant(5))
    west, east = tf.constant([1, 2]), tf.constant([3])
    result = widen(Reading(span, {"west": west, "east": east}))
    assert (plain(result.span.low), plain(result.span.high)) == (1, 6)
    assert [(key, plain(x)) for key, x in result.parts.items()] == [("z", [1, 2, 3]), ("a", 3)]
    assert plain(widen(Reading(span, {"east": east, "west": west})).parts["z"]) == [3, 1, 2]


# Source conversion


def test_super_and_private_names_inside_staged_blocks(function):
    class Meter:
        def charge(self, units):
            return units * 2

    class NightMeter(Meter):
        def __init__(self):
            self.__free = 3

        @function
        def charge(self, units):
            if units > self.__free:
                return super().charge(units - self.__free)
            return 0

    meter = NightMeter()
    assert [plain(meter.charge(tf.constant(units))) for units in (10, 2)] == [14, 0]


def test_lambdas_that_share_a_line_or_span_several(function):
    floor, ceiling = lambda x: x if x > 0 else 0 * x, lambda x: x if x < 9 else 0 * x + 9
    spread = function(
        lambda x: floor(x) * 100
        + ceiling(x) * 10
        + (1 if x % 2 == 0 else 0)
    )  # fmt: skip
    assert [plain(spread(tf.constant(x))) for x in (-3, 4, 12)] == [-30, 441, 1291]


# Passes


def test_simplification_keeps_nan_and_signed_zero(function):
    @function
    def vanish(x):
        return x * 0.0, x - x

    product, difference = (plain(x) for x in vanish(tf.constant([math.inf, math.nan, -2.0, 2.0])))
    assert [repr(x) for x in product] == ["nan", "nan", "-0.0", "0.0"]
    assert [repr(x) for x in difference] == ["nan", "nan", "0.0", "0.0"]
