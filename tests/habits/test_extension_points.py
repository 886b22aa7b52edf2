"""How libraries extend TensorFlow. Expected values are those of TensorFlow."""

import pickle
from collections.abc import Mapping

import numpy as np
import pytest

import headrace as tf


class Masked(tf.experimental.BatchableExtensionType):
    values: tf.Tensor
    mask: tf.Tensor
    label: str = "plain"

    def __validate__(self):
        self.values.shape.assert_is_compatible_with(self.mask.shape)


class Span(tf.experimental.ExtensionType):
    ends: tuple[tf.Tensor, ...]
    named: Mapping[str, Masked]
    scale: tf.Tensor | None

    def __init__(self, low, width):
        self.ends, self.named, self.scale = [low, low + width], {"m": Masked(low, True)}, None


@tf.experimental.dispatch_for_api(tf.add)
def add_masked(x: Masked, y: Masked | tf.Tensor):
    return Masked(x.values + getattr(y, "values", y), x.mask & getattr(y, "mask", True))


def test_a_value_is_checked_and_stays_as_it_is():
    value = Masked([1, 2], mask=[True, False])
    assert value.values.dtype is tf.int32 and value == pickle.loads(pickle.dumps(value))
    assert value != Masked([1, 3], [True, False]) and value != Masked([1], [True])
    assert tf.nest.flatten(value, expand_composites=True) == [value.values, value.mask]
    with pytest.raises(AttributeError, match="Cannot mutate"):
        value.label = "other"
    with pytest.raises(TypeError, match="label: expected 'str', got 'int'"):
        Masked(1, True, 3)
    with pytest.raises(ValueError, match="ompatible"):
        Masked([1, 2], [True])


def test_a_value_goes_through_signatures_branches_and_loops(function):
    spec = Masked.Spec(tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.bool), "odd")

    @function(input_signature=[spec])
    def doubled(x):
        while tf.reduce_sum(x.values) < 20:
            x = Masked(x.values * 2, ~x.mask, x.label)
        return Span(x.values[0], 1) if x.mask[0] else Span(x.values[1], 2)

    span = doubled(Masked([1, 2], [True, False], "odd"))
    assert [int(end) for end in span.ends] == [16, 18] and span.scale is None
    assert spec.is_compatible_with(Masked([5], [True], "odd"))
    assert not spec.is_compatible_with(Masked([5], [True]))


def test_datasets_slice_and_batch_a_batchable_value():
    whole = Masked([1, 2, 3], [True, False, True], "rows")
    batches = tf.data.Dataset.from_tensor_slices((whole, [7, 8, 9])).batch(2)
    (first, labels), _ = batches
    assert first == Masked([1, 2], [True, False], "rows") and labels.numpy().tolist() == [7, 8]
    assert [int(row.values) for row, _ in batches.unbatch()] == [1, 2, 3]
    with pytest.raises(TypeError):
        tf.data.Dataset.from_tensors(Span(1, 2)).batch(1)


def test_an_op_is_dispatched_by_its_arguments(function):
    x = Masked([1, 2], [True, False])
    assert function(tf.add)(x, Masked([3, 3], [True, True])) == Masked([4, 5], [True, False])
    assert function(lambda x: tf.add(x, y=tf.constant(1), name="n"))(x).values[1] == 3
    for unhandled in (lambda: tf.add(tf.constant(1), x), lambda: tf.abs(x)):
        with pytest.raises(TypeError, match="dispatch_for_api"):
            unhandled()


def test_a_registered_type_converts(function):
    class Metres:
        def __init__(self, length):
            self.length = length

    def to_tensor(value, dtype=None, name=None, as_ref=False):
        return tf.constant(value.length, dtype)

    tf.register_tensor_conversion_function(Metres, to_tensor)
    total = function(lambda x: x * Metres(2) + tf.reduce_sum([Metres(1.0), Metres(4.0)]))
    assert total(tf.constant(3.0)) == 11


def test_variable_creators_run_from_the_innermost():
    made = []

    def noting(next_creator, **arguments):
        made.append((arguments["name"], arguments["initial_value"]))
        return next_creator(**arguments)

    def frozen(next_creator, **arguments):
        return next_creator(**arguments | {"trainable": False, "name": "frozen"})

    with tf.variable_creator_scope(noting), tf.variable_creator_scope(frozen):
        variable = tf.Variable(2.0, name="w")
        with tf.variable_creator_scope(lambda next_creator, **arguments: variable):
            assert tf.Variable(9.0) is variable
    assert (made, variable.trainable, variable.numpy()) == ([("frozen", 2.0)], False, 2)
    assert tf.Variable(1.0).trainable


def test_python_state_is_saved_and_new_checkpoints_are_seen(tmp_path):
    class Epoch(tf.train.experimental.PythonState):
        text = ""

        def serialize(self):
            return self.text

        def deserialize(self, text):
            self.text = text

    saved, restored = Epoch(), Epoch()
    checkpoint, found = tf.train.Checkpoint(epoch=saved), []
    saved.text = "é1"
    checkpoint.save(tmp_path / "run")
    for path in tf.train.checkpoints_iterator(tmp_path, timeout=0):
        tf.train.Checkpoint(epoch=restored).restore(path)
        found.append(restored.text)
        if len(found) == 1:
            saved.text = "é2"
            checkpoint.save(tmp_path / "run")
    assert found == ["é1", "é2"]


def test_the_shape_of_a_ragged_tensor(function):
    rows = tf.ragged.constant([[[4, 5]], [], [[6, 7], [8, 9]]], ragged_rank=1)

    @function
    def remade(x):
        shape = tf.shape(x)
        return tf.fill(shape, 8), tf.reshape(tf.range(6), shape), tf.zeros(shape[:2]), shape[2]

    filled, counted, outer, width = remade(rows)
    assert filled.to_list() == [[[8, 8]], [], [[8, 8], [8, 8]]]
    assert counted.to_list() == [[[0, 1]], [], [[2, 3], [4, 5]]]
    assert (outer.to_list(), width) == ([[0], [], [0, 0]], 2)
    assert tf.shape(rows).static_lengths() == [3, (1, 0, 2), 2]
    made = tf.experimental.DynamicRaggedShape.from_lengths([2, 2, (1, 0, 0, 2)])
    assert tf.ones(made, tf.int32).to_list() == [[[1], []], [[], [1, 1]]]


def test_specs(function):
    spec = tf.IndexedSlicesSpec([None, 2], tf.float32, tf.int32, tf.int32)
    dense = function(tf.convert_to_tensor, input_signature=[spec])
    assert dense(tf.IndexedSlices([[1.0, 2.0]], [1], [2, 2])).numpy().tolist() == [[0, 0], [1, 2]]
    a, b, wide = (tf.data.DatasetSpec({"x": tf.TensorSpec([n, 2])}) for n in (1, 3, None))
    assert a.most_specific_common_supertype([b]) == wide
    assert a.most_specific_common_supertype([tf.data.DatasetSpec(tf.TensorSpec([]))]) is None
    assert tf.TensorShape([1, 2]).is_subtype_of(tf.TensorShape([None, 2]))
    assert not tf.TensorShape([None, 2]).is_subtype_of(tf.TensorShape([1, 2]))


class TestAssertions(tf.test.TestCase):
    def test_they_pass_and_fail(self):
        x = tf.constant([1.0, np.nan])
        cases = [
            (self.assertAllEqual, x, [1, np.nan], [2, np.nan]),
            (self.assertAllEqual, tf.constant(["a"]), ["a"], ["b"]),
            (self.assertAllEqual, tf.zeros([1]), [0], 0),
            (self.assertAllEqual, tf.ragged.constant([[1], [2, 3]]), [[1], [2, 3]], [[1, 2], [3]]),
            (self.assertAllClose, {"a": [x[:1], 2]}, {"a": [[1], 2 + 1e-7]}, {"a": [[1], 2.1]}),
            (self.assertAllCloseAccordingToType, tf.constant(0.1, tf.float16), 0.1, 0.11),
            (self.assertNotAllClose, x, [2, np.nan], x),
            (self.assertAllLess, tf.Variable([1, 2]), 3, 2),
            (self.assertAllInSet, tf.range(2), [0, 1, 5], [0]),
            (self.assertDTypeEqual, x, np.float32, tf.int32),
        ]
        for assertion, value, right, wrong in cases:
            assertion(value, right)
            with self.assertRaises(AssertionError):
                assertion(value, wrong)

    def test_a_gradient_is_computed_both_ways(self):
        x = np.array([1.0, 2.0])
        (by_tape,), (numeric,) = tf.test.compute_gradient(lambda x: x * tf.stop_gradient(x), [x])
        self.assertAllClose(by_tape, [[1, 0], [0, 2]])
        self.assertAllClose(numeric, [[2, 0], [0, 4]])


class Gauge(tf.experimental.BatchableExtensionType):
    depth: tf.Tensor
    unit: str = "m"


def test_mapping_over_records(function):
    gauges = Gauge([[1.0, -2.0], [3.0, 4.0]], "cm")

    def absolute(gauge):
        return Gauge(-gauge.depth if gauge.depth[1] < 0 else gauge.depth, gauge.unit)

    for mapper in (tf.map_fn, tf.vectorized_map):
        found = function(lambda x, mapper=mapper: tf.identity(mapper(absolute, x)))(gauges)
        assert found == Gauge([[-1.0, 2.0], [3.0, 4.0]], "cm")
    sums = function(lambda x: tf.map_fn(lambda g: tf.reduce_sum(g.depth), x, tf.float32))(gauges)
    assert sums.numpy().tolist() == [-1, 7]
    made = function(lambda x: tf.map_fn(Gauge, x, Gauge.Spec(tf.TensorSpec([]))))(sums)
    assert made == Gauge([-1.0, 7.0])


def test_one_handler_serves_all_elementwise_ops(function):
    class Wrapped(tf.experimental.ExtensionType):
        x: tf.Tensor

    with pytest.raises(TypeError, match="got an ExtensionType"):
        tf.abs(Wrapped(1.0))
    tf.experimental.dispatch_for_unary_elementwise_apis(Wrapped)(lambda op, a: Wrapped(op(a.x)))
    tf.experimental.dispatch_for_binary_elementwise_apis(Wrapped, tf.Tensor)(
        lambda op, a, b: Wrapped(op(a.x, b))
    )
    found = function(lambda a: tf.cast(tf.maximum(tf.abs(x=a), tf.constant(2.0)), tf.int32))
    assert found(Wrapped([-3.5, 1.0])) == Wrapped([3, 2])


def test_a_module_lists_its_atoms_with_their_paths():
    outer, inner = tf.Module(), tf.Module()
    inner.w, inner.parent = tf.Variable(1.0), outer
    outer.parts = {"b": [inner], "a": inner.w}
    found = outer._flatten(predicate=lambda x: isinstance(x, tf.Variable), with_path=True)
    assert [path for path, _ in found] == [("parts", "a"), ("parts", "b", 0, "w")]
    assert len(outer.variables) == 1 and list(outer._flatten(recursive=False))[1] is inner


def test_older_ways_to_ask_for_compilation(function):
    (total,) = function(lambda x: tf.xla.experimental.compile(tf.add, [x, 2]))(tf.constant(1))
    assert total == 3
    with pytest.raises(RuntimeError, match="tf.function"), tf.xla.experimental.jit_scope():
        pass


def test_quantised_dtypes_only_describe():
    assert tf.as_dtype("quint16").is_quantized and tf.quint16.size == 2
    with pytest.raises(TypeError, match="no tensors of tf.qint8"):
        tf.zeros([1], tf.qint8)


def test_saving_warns_of_a_trace_that_took_an_extension_type(tmp_path):
    module = tf.Module()
    module.first = tf.function(lambda x: x.values[0])
    module.first(Masked([1.0], [True]))
    with pytest.warns(UserWarning, match="leaves out .* for an ExtensionType"):
        tf.saved_model.save(module, tmp_path)
