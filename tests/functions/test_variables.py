"""Variables and Modules."""

import copy
import pickle

import numpy as np
import pytest

import headrace as tf


def plain(value):
    return value.numpy().tolist()


def test_assignment_checks_shapes_and_dtypes(function):
    pair = tf.Variable([1.0, 2.0])
    with pytest.raises(ValueError, match="shape"):
        function(lambda: pair.assign([1.0]))()
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be equal"):
        function(lambda: pair.assign_add(1.0))()
    with pytest.raises(ValueError, match="dtype"):
        function(lambda: pair.assign(tf.constant([1, 2])))()
    with pytest.raises(tf.errors.InvalidArgumentError):
        function(lambda x: pair.assign_sub(x[x > 1]))(tf.constant([1.0, 2.0]))
    with pytest.raises(RuntimeError, match="assign_add"):
        pair += 1
    assert plain(pair) == [1.0, 2.0]


def test_open_shapes(function):
    log = tf.Variable([0], shape=[None])
    anything = tf.Variable(0, shape=tf.TensorShape(None))

    @function
    def note(value):
        log.assign(tf.concat([log, [value]], 0))
        anything.assign(log)
        return log.assign_add(tf.ones_like(log))

    note(tf.constant(5))
    assert plain(note(tf.constant(7))) == [2, 7, 8]
    assert (log.shape, plain(anything)) == ([None], [1, 6, 7])


def test_scatters_and_slices(function):
    names = "update add sub mul div max min".split()
    rows = {name: tf.Variable([8, -9, 3]) for name in names}
    grid = tf.Variable([[1, 2], [3, 4]])

    @function
    def update(places):
        for name, variable in rows.items():
            getattr(variable, f"scatter_{name}")(tf.IndexedSlices([2, 2, 4], places))
        grid.scatter_nd_add([[0, 1], [0, 1]], [10, 10]).scatter_nd_update([[1]], [[5, 6]])
        grid.batch_scatter_update(tf.IndexedSlices([[0], [-1]], [[0], [1]]))
        return grid[1, :1].assign(7).sparse_read([1])

    assert plain(update(tf.constant([1, 1, 0]))) == [[7, -1]]
    assert plain(grid) == [[0, 22], [7, -1]]
    assert {name: plain(variable)[:2] for name, variable in rows.items()} == {
        "update": [4, 2],
        "add": [12, -5],
        "sub": [4, -13],
        "mul": [32, -36],
        "div": [2, -2],
        "max": [8, 2],
        "min": [4, -9],
    }
    with pytest.raises(tf.errors.InvalidArgumentError):
        update(tf.constant([0, 1, 3]))
    assert plain(rows["update"]) == [4, 2, 3]


def test_updates_in_place_leave_earlier_reads_alone():
    start = tf.constant([1, 2, 3])
    variable = tf.Variable(start)
    variable[0].assign(4)
    before, tail = variable.read_value(), variable[1:]
    variable.scatter_add(tf.IndexedSlices(10, [1]))
    variable[2].assign(0)
    assert [plain(x) for x in (start, before, tail)] == [[1, 2, 3], [4, 2, 3], [2, 3]]
    assert plain(variable) == [4, 12, 0]


def test_copies_are_independent():
    with tf.name_scope("layer"):
        original = tf.Variable([1.0], name="w", trainable=False, shape=[None])
    for twin in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        twin.assign([2.0, 3.0])
        assert (twin.name, twin.trainable, plain(original)) == ("layer/w:0", False, [1.0])


def test_variable_arguments_share_a_trace_until_identity_matters():
    first, second = tf.Variable(1), tf.Variable(2)
    steps = {first.ref(): 10, second.ref(): 20}
    bump = tf.function(lambda variable: variable.assign_add(1))
    stride = tf.function(lambda variable: variable.assign_add(steps[variable.ref()]))
    outer = tf.function(lambda variable: stride(variable))
    assert [int(bump(x)) for x in (first, second)] == [2, 3]
    assert bump.experimental_get_tracing_count() == 1
    assert [int(stride(x)) for x in (first, second, first)] == [12, 23, 22]
    assert [int(outer(x)) for x in (first, second)] == [32, 43]


class Lazy(tf.Module):
    def __init__(self, initial):
        self.initial, self.total = initial, None

    def add(self, x):
        if self.total is None:
            self.total = tf.Variable(self.initial(x))
        return self.total.assign_add(x).read_value()


def test_a_variable_takes_its_value_from_the_first_call(function):
    lazy = Lazy(lambda x: x * 100)
    inner = function(lazy.add)
    outer = function(lambda x: inner(x))
    assert [int(outer(tf.constant(x))) for x in (1, 2, 3)] == [101, 103, 106]


def test_a_failed_first_call_leaves_the_value_to_the_next(function):
    lazy = Lazy(lambda x: x * 100)

    @function
    def step(x):
        tf.debugging.assert_positive(x)
        return lazy.add(x)

    with pytest.raises(tf.errors.InvalidArgumentError):
        step(tf.constant(-1))
    assert [int(step(tf.constant(x))) for x in (1, 2)] == [101, 103]


def test_one_variable_given_twice_is_one_object(function):
    first, second = tf.Variable(1), tf.Variable(2)
    are_one = function(lambda a, b: a is b)
    assert [bool(are_one(first, other)) for other in (first, second)] == [True, False]


def test_eager_scatter_into_a_large_variable_that_compiled_code_has_used():
    table = tf.Variable(tf.zeros([2000, 64]))
    before = tf.function(lambda: table.read_value())()
    for _ in range(2):
        table.scatter_add(tf.IndexedSlices(tf.ones([2, 64]), [5, 5]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        table.scatter_add(tf.IndexedSlices(tf.ones([1, 64]), [2000]))
    assert [float(tf.reduce_sum(x)) for x in (before, table, table[5])] == [0, 256, 256]


def test_variables_made_inside_a_dict_argument(function):
    @function
    def add(state, x):
        if not state:
            state["total"] = tf.Variable(x * 100)
        return state["total"].assign_add(x).read_value()

    first, second = {}, {}
    calls = [(first, 1), (second, 2), (first, 3)]
    assert [int(add(state, tf.constant(x))) for state, x in calls] == [101, 202, 104]


def test_effects_of_the_first_call_alone_happen_once(function):
    made = []

    @function
    def step(x):
        if not made:
            made.append(tf.Variable(0))
            made[0].assign(x * 100)
        return made[0].assign_add(x)

    assert [int(step(tf.constant(x))) for x in (1, 2)] == [101, 103]


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_random_initial_values_follow_the_eager_stream(in_a_loop):
    def run(decorate):
        tf.random.set_seed(3)
        lazy = Lazy(lambda x: tf.random.normal([100]) + tf.zeros([100]))

        @decorate
        def step(x):
            for _ in tf.range(2) if in_a_loop else range(2):
                lazy.add(x)
            return lazy.total + tf.random.uniform([])

        return [step(tf.ones([100])).numpy() for _ in range(2)]

    np.testing.assert_allclose(run(tf.function), run(lambda fn: fn), atol=1e-5)


def test_local_variables_are_fresh(function):
    @function
    def sums(x):
        total = tf.Variable(10)
        for step in tf.range(3):
            scratch = tf.Variable(1)
            total.assign_add(scratch.assign_add(step * x))
        return total

    assert [int(sums(tf.constant(x))) for x in (1, 2, 1)] == [16, 19, 16]


def test_keeping_a_new_variable_on_every_call_is_refused():
    kept = []

    @tf.function
    def grow():
        kept.append(tf.Variable(1.0))

    with pytest.raises(ValueError, match=r"(?s)every call.*kept.append\(tf.Variable\(1.0\)\)"):
        grow()


def test_a_variable_from_a_cell_in_a_loop_shows_both_fixes():
    @tf.function
    def fill(grid):
        for row in tf.range(2):
            tf.Variable(lambda: grid[row, 1]).assign(5)  # noqa: B023

    with pytest.raises(ValueError) as caught:
        fill(tf.zeros([2, 2], tf.int32))
    assert "grid[row, 1] = value" in str(caught.value)
    assert "grid = tf.tensor_scatter_nd_update(grid, [[row, 1]], [value])" in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 15


def test_modules_list_their_parts_in_order():
    class DenseMLPBlock(tf.Module):
        @tf.Module.with_name_scope
        def build(self):
            self.weight = tf.Variable(1.0, name="weight")

    outer, inner = tf.Module(name="outer"), DenseMLPBlock()
    inner.build()
    inner.parent, outer.blocks = outer, [inner, {"again": inner}]
    outer.steps = {1: tf.Variable(0, trainable=False, name="steps"), "unsortable": None}
    assert [v.name for v in outer.variables] == ["steps:0", "dense_mlp_block/weight:0"]
    assert [v.name for v in outer.trainable_variables] == ["dense_mlp_block/weight:0"]
    assert outer.submodules == (inner,)
    with pytest.raises(ValueError, match="valid module name"):
        tf.Module(name="a b")


def test_a_module_that_never_calls_its_base_constructor_has_a_name_scope():
    class DenseBlock(tf.Module):
        def __init__(self):
            with self.name_scope:
                self.weight = tf.Variable(1.0, name="weight")

    assert [v.name for v in DenseBlock().variables] == ["dense_block/weight:0"]


def test_a_program_may_keep_a_handle_of_its_own_on_a_variable():
    variable = tf.Variable(1.0)
    variable.handle = "mine"
    assert variable.handle == "mine"
