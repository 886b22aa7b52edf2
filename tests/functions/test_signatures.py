"""What a trace is keyed by, and what can go in and out of a compiled function."""

import collections
import copy
import dataclasses
import gc
import inspect
import math
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest

import headrace as tf


@tf.function
def doubled(x):
    return x * 2


def test_each_way_to_write_a_call_shares_a_trace():
    @tf.function
    def scale(x, factor=2, *, shift=0):
        return x * factor + shift

    x = tf.constant(3)
    calls = [scale(x), scale(x, 2), scale(factor=2, x=x), scale(np.int32(3), shift=0)]
    assert [int(y) for y in calls] == [6] * 4
    assert scale.experimental_get_tracing_count() == 1
    assert int(scale(x, shift=1)) == 7
    with pytest.raises(TypeError, match="missing"):
        scale()


def test_repeated_calls_tell_signatures_apart():
    @tf.function
    def describe(x, offset=0):
        return {"sum": tf.reduce_sum(x) + offset, "rank": len(x.shape), "nothing": None}

    for _ in range(5):
        result = describe(tf.ones([3]))
    assert (float(result["sum"]), int(result["rank"]), result["nothing"]) == (3.0, 1, None)
    assert int(describe(tf.ones([2, 2], tf.int32))["rank"]) == 2
    assert float(describe(tf.ones([3]), 10)["sum"]) == 13.0
    assert float(describe(tf.ones([3]))["sum"]) == 3.0


def test_floats_are_keyed_by_their_bits():
    inverse = tf.function(lambda x: 1 / tf.constant(x))
    assert [float(inverse(x)) for x in (0.0, -0.0)] == [math.inf, -math.inf]
    assert all(math.isnan(inverse(float("nan"))) for _ in range(2))
    assert inverse.experimental_get_tracing_count() == 3


def test_an_array_argument_is_not_shared_with_the_result(function):
    kept = tf.Variable([0.0, 0.0])
    array = np.ones(2, np.float32)
    result = function(lambda x: (tf.identity(x), kept.assign(x))[0])(array)
    array[:] = 5
    assert result.numpy().tolist() == kept.numpy().tolist() == [1.0, 1.0]


def test_input_signature_converts_and_checks():
    spec = {"rows": tf.TensorSpec([None, 2]), "anything": tf.TensorSpec(None, tf.int64)}

    @tf.function(input_signature=[spec])
    def totals(batch, scale=2.0):
        return tf.reduce_sum(batch["rows"]) * scale, tf.reduce_sum(batch["anything"])

    assert [float(x) for x in totals({"anything": 4, "rows": [[1, 2]]})] == [6.0, 4.0]
    assert [float(x) for x in totals({"rows": np.ones((3, 2)), "anything": 1})] == [12.0, 1.0]
    assert totals.experimental_get_tracing_count() == 1
    assert int(totals({"rows": tf.zeros([0, 2]), "anything": [[1, 2]]})[1]) == 3
    for bad in ({"rows": tf.ones([2, 3]), "anything": 1}, {"rows": [[1, 2]]}, 3):
        with pytest.raises(TypeError, match="`batch` does not match"):
            totals(bad)
    with pytest.raises(TypeError, match="only TensorSpecs"):
        tf.function(input_signature=[tf.float32])


def test_input_signature_takes_a_ragged_tensor():
    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.int32)])
    def lengths(rows):
        return rows.row_lengths()

    assert lengths(tf.ragged.constant([[1], [2, 3]])).numpy().tolist() == [1, 2]
    assert lengths(tf.ragged.constant([[1, 2, 3], [], [4]])).numpy().tolist() == [3, 0, 1]
    assert lengths.experimental_get_tracing_count() == 1


def test_reduce_retracing_opens_the_dimensions_that_change():
    shapes = []

    @tf.function(reduce_retracing=True)
    def total(x):
        shapes.append(x.shape.as_list())
        return tf.reduce_sum(x)

    assert [float(total(tf.ones([n, 2]))) for n in (1, 2, 3, 1)] == [2, 4, 6, 2]
    assert shapes == [[1, 2], [None, 2]]


def test_concrete_function_fixes_python_arguments():
    power = tf.function(lambda x, exponent: x**exponent)
    square = power.get_concrete_function(tf.TensorSpec([None]), 2)
    for _ in range(2):
        assert square(tf.constant([3.0])).numpy().tolist() == [9.0]
    assert square(x=[1.0, 2.0], exponent=2).numpy().tolist() == [1.0, 4.0]
    assert power(tf.ones([5]), 2).shape == [5]
    assert power.experimental_get_tracing_count() == 1
    assert square.structured_input_signature == ((tf.TensorSpec([None], name="x"), 2), {})
    assert square.structured_outputs.shape == [None]
    for bad in [(tf.constant([3.0]), 3), (tf.constant([3]),), (tf.constant(3.0),), ()]:
        with pytest.raises(TypeError):
            square(*bad)


def test_retracing_warns_once_and_names_what_changed():
    total = tf.function(lambda steady, rows: tf.reduce_sum(rows) + steady)
    with pytest.warns(UserWarning, match=r"`rows` changed from float32\[4\]") as caught:
        for length in range(1, 8):
            total(tf.constant(1.0), tf.ones([length]))
    assert len(caught) == 1
    assert "`steady`" not in str(caught[0].message)


def test_occasional_retracing_does_not_warn():
    total = tf.function(tf.reduce_sum)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for length in np.repeat(range(1, 7), 4):
            assert float(total(tf.ones([length]))) == length


def test_other_mappings_and_objects_as_results(function):
    class Reading:
        def __init__(self, value):
            self.values, self.unit = [value], "m"

    measure = function(lambda given: Reading(given["x"] * 2))
    given = collections.UserDict(x=tf.constant(1))
    first = measure(given)
    given["x"] = tf.constant(5)
    assert [(int(r.values[0]), r.unit) for r in (first, measure(given))] == [(2, "m"), (10, "m")]


def test_a_generator_is_refused_as_a_result():
    @tf.function
    def twice(x):
        yield from (x, x)

    with pytest.raises(TypeError, match="Return a list"):
        twice(tf.constant(1))


def test_changes_to_arguments_reach_the_caller(function):
    @dataclasses.dataclass
    class State:
        step: tf.Tensor

    @function
    def advance(table, history, totals, state):
        table[1] = state.step
        history.append(table[0])
        totals["sum"] = totals["sum"] + 1
        state.step += 1
        return totals

    table, history, totals = tf.constant([7, 0]), [], {"sum": tf.constant(4)}
    state = State(tf.constant(2))
    assert advance(table, history, totals, state) is totals
    assert table.numpy().tolist() == [7, 2]
    assert [int(x) for x in (*history, totals["sum"], state.step)] == [7, 5, 3]


def test_a_callee_changes_its_argument_inside_a_loop(function):
    @function
    def mark(table, place):
        table[place] = place + 1

    @function
    def marked(count):
        table = tf.zeros([4], tf.int32)
        for place in tf.range(count):
            mark(table, place)
        return table

    assert marked(tf.constant(3)).numpy().tolist() == [1, 2, 3, 0]


def test_a_callee_changes_what_it_captured_from_its_caller(function):
    @function
    def squares(count):
        array = tf.TensorArray(tf.int32, count)
        note = function(lambda place: array.write(place, place * place))
        for place in tf.range(count):
            note(place)
        return array.stack()

    assert squares(tf.constant(3)).numpy().tolist() == [0, 1, 4]


def test_item_assignment_reaches_an_array_argument(function):
    @function
    def clear(row):
        row[0] = 0

    row = np.array([1, 2])
    clear(row)
    assert row.tolist() == [0, 2]


def test_assigning_to_a_captured_tensor_is_refused():
    table = tf.constant([1, 2])

    @tf.function
    def overwrite(value):
        table[0] = value
        return table

    with pytest.raises(TypeError, match=r"(?s)table\[0\] = value.*tf.Variable"):
        overwrite(tf.constant(5))
    assert table.numpy().tolist() == [1, 2]


def test_a_captured_tensor_may_be_copied_or_assigned_between_calls(function):
    table = tf.constant([1, 2])

    @function
    def patched(value):
        own = tf.identity(table)
        own[0] = value
        return own

    for _ in range(4):
        assert patched(tf.constant(5)).numpy().tolist() == [5, 2]
    table[1] = 9
    assert patched(tf.constant(6)).numpy().tolist() == [6, 9]


def test_nested_functions_are_traced_once_and_may_capture_staged_values():
    inner = tf.function(lambda x: x + 1)

    @tf.function
    def outer(x):
        shifted = tf.function(lambda y: y + x)
        return shifted(inner(inner(x)))

    assert int(outer(tf.constant(10))) == 22
    assert int(inner(tf.constant(1))) == 2
    assert inner.experimental_get_tracing_count() == 1


def test_recursion_on_a_tensor_condition(function):
    calls, one = tf.Variable(0), tf.constant(1)

    @function
    def fibonacci(n):
        calls.assign_add(1)
        if n < 2:
            return n
        return fibonacci(n - one) + fibonacci(n - 2)

    @function
    def is_even(n):
        return tf.cond(n == 0, lambda: tf.constant(True), lambda: is_odd(n - one))

    @function
    def is_odd(n):
        return tf.constant(False) if n == 0 else is_even(n - 1)

    @function
    def countdown(n):
        if n == 0:
            return tf.zeros([0], tf.int32)
        return tf.concat([[n], countdown(n - 1)], 0)

    assert (int(fibonacci(tf.constant(7))), int(calls)) == (13, 41)
    assert [bool(is_even(tf.constant(n))) for n in (6, 3)] == [True, False]
    assert bool(is_odd(tf.constant(3)))
    assert countdown(tf.constant(3)).numpy().tolist() == [3, 2, 1]


def test_recursion_without_an_end_is_an_error():
    @tf.function
    def forever(x):
        return forever(x + 1)

    with pytest.raises(RuntimeError, match="`forever` calls itself"):
        forever(tf.constant(0))


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @tf.function(input_signature=[tf.TensorSpec([])])
    def scale(self, x):
        return x * self.factor


def test_methods_have_their_own_traces_which_die_with_the_object():
    first, second = Scaler(2.0), Scaler(tf.Variable(3.0))
    assert [float(x.scale(1.0)) for x in (first, second, copy.deepcopy(second))] == [2, 3, 3]
    assert float(Scaler(4.0).scale.get_concrete_function()(tf.constant(1.0))) == 4.0
    references = [weakref.ref(second), weakref.ref(second.factor)]
    del second
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_methods_of_objects_without_weak_references():
    class Span(collections.namedtuple("Span", "low high")):
        __slots__ = ()

        @tf.function
        def width(self):
            return self.high - self.low

    assert int(Span(tf.constant(2), tf.constant(7)).width()) == 5


def test_traces_keep_neither_arguments_nor_themselves_alive():
    scale = tf.function(lambda scaler, variable: variable * scaler.factor)
    scaler, variable = Scaler(2.0), tf.Variable(1.0)
    assert float(scale(scaler, variable)) == 2.0
    references = [weakref.ref(x) for x in (scaler, variable)]
    del scaler, variable
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert scale.pretty_printed_concrete_signatures() == ""
    reference = weakref.ref(scale)
    del scale
    gc.collect()
    assert reference() is None


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert float(pickle.loads(pickle.dumps(Scaler(2.0).scale))(4.0)) == 8.0


def test_threads_share_one_trace():
    count, barrier = tf.Variable(0), threading.Barrier(4)
    bump = tf.function(lambda step: count.assign_add(step))

    def work():
        barrier.wait()
        bump(tf.constant(1))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (int(count), bump.experimental_get_tracing_count()) == (4, 1)


def test_modes():
    seen = []

    @tf.function
    def look():
        with tf.init_scope():
            lifted = tf.executing_eagerly()
        seen.append((tf.executing_eagerly(), tf.inside_function(), lifted))

    for _ in range(4):
        look()
    tf.config.run_functions_eagerly(True)
    try:
        look()
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [(False, True, True), (True, False, True)]


def test_explain_shows_the_source_and_runs_nothing():
    count = tf.Variable(0)

    @tf.function
    def bump(step):
        count.assign_add(step)

    assert "count.assign_add(step)" in bump.explain(tf.constant(1))
    assert int(count) == 0


def test_a_traceback_shows_the_users_frames():
    @tf.function
    def mismatched(x):
        return x + tf.ones([3])

    with pytest.raises(ValueError) as caught:
        mismatched(tf.ones([2]))
    assert caught.traceback[-1].name == "mismatched"
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_a_traceback_through_a_method_shows_the_users_frames():
    class Model:
        @tf.function
        def mismatched(self, x):
            return x + tf.ones([3])

    with pytest.raises(ValueError) as caught:
        Model().mismatched.get_concrete_function(tf.ones([2]))
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_specs():
    spec = tf.TensorSpec([None, 2], tf.int32)
    assert spec == pickle.loads(pickle.dumps(spec)) != tf.TensorSpec([None, 2])
    assert spec.is_compatible_with(tf.zeros([3, 2], tf.int32))
    assert not spec.is_compatible_with(tf.TensorSpec([3], tf.int32))
    assert tf.type_spec_from_value([[1, 2]]).is_subtype_of(spec)
    assert not spec.is_subtype_of(tf.TensorSpec.from_tensor(tf.constant([[1, 2]])))
    assert repr(spec) == "TensorSpec(shape=(None, 2), dtype=tf.int32, name=None)"


def test_inspect_sees_the_parameters_of_a_compiled_function_or_method():
    class Scaler:
        @tf.function
        def scale(self, x, by=2):
            return x * by

    assert str(inspect.signature(Scaler().scale)) == "(x, by=2)"
    assert inspect.getfullargspec(Scaler().scale).args == ["x", "by"]
    assert inspect.getfullargspec(Scaler.scale).args == ["self", "x", "by"]
