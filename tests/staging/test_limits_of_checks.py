"""Where a check runs out of budget, or only a run can tell, the program is still right or told."""

import functools
import logging
import queue
import sched
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agrees, is_told

import headrace as tf

CALLS = (False, 2), (True, 3)
VECTORS = {"signature": [tf.TensorSpec([None], tf.int32)]}
WEIGHT, OTHER, TABLE = tf.Variable(2.0), tf.Variable(3.0), tf.Variable(np.ones((3, 2), "f"))


def in_a_branch(n):
    return WEIGHT * 2.0 if n > 0 else OTHER * 1.0


def in_a_loop(n):
    y = OTHER * 1.0
    for _ in tf.range(n):
        y *= WEIGHT
    return y


def in_a_branch_of_a_loop(n):
    y = OTHER * 1.0
    for step in tf.range(2):
        if step < n:
            y *= WEIGHT
    return y


def carried_by_a_loop(n):
    y, factor = OTHER * 1.0, WEIGHT * 1.0
    for _ in tf.range(n):
        y, factor = y + factor, factor * 2.0
    return y


def gathered_in_a_loop(n):
    y = OTHER * 1.0
    for step in tf.range(n):
        y += tf.reduce_sum(tf.gather(TABLE, [step]))
    return y


def gathered_in_a_branch(n):
    return tf.reduce_sum(tf.gather(TABLE, [n])) if n > 0 else OTHER * 1.0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_tape_compiled", [True, False])
@pytest.mark.parametrize(
    ("loss", "source"),
    [
        *((f, WEIGHT) for f in (in_a_branch, in_a_loop, in_a_branch_of_a_loop, carried_by_a_loop)),
        *((f, TABLE) for f in (gathered_in_a_loop, gathered_in_a_branch)),
    ],
)
def test_zeros_in_place_of_none_are_told_by_the_run_that_has_them(loss, source, is_tape_compiled):
    def slope(loss, n, unconnected="none"):
        with tf.GradientTape() as tape:
            y = loss(n)
        return tape.gradient(y, source, unconnected_gradients=unconnected)

    assert slope(loss, tf.constant(0)) is None
    run = functools.partial(tf.function(slope), loss)
    if not is_tape_compiled:
        run = functools.partial(slope, tf.function(loss))
    run(tf.constant(2))
    run(tf.constant(0), "zero")
    with pytest.warns(UserWarning, match=r"did not run\.\n.*tape\.gradient"):
        assert not np.any(tf.convert_to_tensor(run(tf.constant(0))))
    if is_tape_compiled:
        run(tf.constant(0))  # It is told once.


def test_a_loop_that_always_runs_needs_no_check_of_its_gradients():
    @tf.function
    def slope():
        with tf.GradientTape() as tape:
            y = in_a_loop(3)
        return tape.gradient(y, WEIGHT)

    assert slope() == 36 and "Host calls: 0" in slope.explain()


@pytest.mark.parametrize("is_tape_compiled", [True, False])
def test_watched_variables_that_a_branch_may_not_read(is_tape_compiled):
    def count(loss, n):
        with tf.GradientTape() as tape:
            loss(n)
        return len(tape.watched_variables())

    def run(loss):
        n = tf.constant(1)
        return tf.function(count)(loss, n) if is_tape_compiled else count(tf.function(loss), n)

    with pytest.warns(UserWarning, match=r"tape\.watched_variables"):
        run(in_a_branch)
    with warnings.catch_warnings(action="error"):
        assert run(lambda n: in_a_branch(n) + WEIGHT * OTHER) == run(in_a_loop) == 2


@agrees([1, 2, 3], [4], **VECTORS)
def test_an_unknown_dimension_is_passed_to_an_op(x):
    return tf.range(1, x.shape[0])


@agrees([1, 2, 3], [], **VECTORS)
def test_an_unknown_dimension_is_tested_by_a_helper(x):
    def sign(count):
        return 1 if count else 0

    sizes = x.shape
    return sign(sizes[0])


@agrees([1, 2, 3], [4], **VECTORS)
def test_an_unknown_dimension_is_returned_in_a_container(x):
    sizes = []
    sizes.append(x.shape[0])
    return {"sizes": sizes}


@pytest.mark.parametrize(
    "show",
    [
        lambda x: f"{x.shape[0]} rows",
        lambda x: f"of {x.shape}",
        lambda x: "%s rows" % x.shape[0],  # noqa: UP031
        lambda x: "{} and {!r}".format(x.shape.as_list(), x.shape),  # noqa: UP032
        lambda x: tf.strings.upper(str(x.shape)),
    ],
)
@pytest.mark.parametrize("shape", [[None, 2], None])
def test_an_unknown_dimension_is_formatted(show, shape):
    x = tf.ones([3, 2])
    if shape is None and "as_list" in show.__code__.co_names:
        x, shape = tf.ones([3]), [None]
    assert tf.function(show, input_signature=[tf.TensorSpec(shape)])(x) == tf.constant(show(x))


def test_an_unknown_dimension_is_printed(capsys):
    tf.function(lambda x: tf.print(x.shape), input_signature=VECTORS["signature"])([1, 2])
    assert capsys.readouterr().err == "TensorShape([2])\n"


@pytest.mark.filterwarnings("error")
def test_python_that_only_notes_a_static_shape_sees_none_once():
    seen = []

    @tf.function(input_signature=VECTORS["signature"])
    def double(x):
        seen.append(x.shape[0])
        seen.append(f"{x.shape}")
        return tf.ensure_shape(2 * x, [x.shape[0]])

    assert double([1]) == 2 and seen == [None, "(None,)"]


@is_told(*CALLS, line="bump()")
def test_a_change_beyond_the_nearest_objects(flag, n):
    holder = SimpleNamespace(rows=[[0] for _ in range(600)])

    @tf.autograph.experimental.do_not_convert
    def bump():
        holder.rows[-1][0] += 1

    if flag:
        bump()
    return holder.rows[-1][0]


@is_told(*CALLS, line="bump()")
def test_a_change_far_into_a_long_list(flag, n):
    counts = [0] * 5000

    @tf.autograph.experimental.do_not_convert
    def bump():
        counts[-1] += 1

    if flag:
        bump()
    return counts[-1]


@is_told(*CALLS, line="bump()")
def test_a_change_between_the_samples_of_an_array(flag, n):
    counts = np.zeros(2_000_000, np.int32)

    @tf.autograph.experimental.do_not_convert
    def bump():
        counts[1] += 1

    if flag:
        bump()
    return counts[1]


@agrees(*CALLS)
def test_data_that_unconverted_code_only_reads_or_never_mentions(flag, n):
    rows = [[place] for place in range(2000)]
    holder = SimpleNamespace(parts=rows[:600], rows=rows, stats=SimpleNamespace(calls=0))

    @tf.autograph.experimental.do_not_convert
    def bump():
        holder.stats.calls += 1

    @tf.autograph.experimental.do_not_convert
    def last():
        return holder.rows[-1][0]

    total = 0
    if flag:
        bump()
        total = last() + int(np.max(rows))
    return holder.stats.calls, total


@is_told(*CALLS, line="plan.enter(")
def test_a_library_changes_its_private_state(flag, n):
    plan = sched.scheduler()
    if flag:
        plan.enter(1, 1, print)
    return plan.empty()


def test_a_call_that_waits_for_an_earlier_thread():
    jobs = queue.Queue()  # Its workers have left no mark on it.

    @tf.function
    def wait(flag):
        if flag:
            jobs.join()

    with pytest.warns(UserWarning, match=r"jobs\.join"):
        wait(tf.constant(False))


@agrees(*CALLS)
def test_a_class_body_changes_a_list(flag, n):
    class Base:
        _count = 0

        def __init_subclass__(cls):
            Base._count += 1

    names = [0]
    if flag:

        class Child(Base):
            names.append(1)

    return len(names), Base._count


class Scaled:
    def __init__(self):
        self.factor, self.reads = 1, 0

    @functools.cached_property
    def double(self):
        return 2 * self.factor


@is_told(*CALLS, line="first = scaled.double")
def test_a_cached_property_whose_input_changes(flag, n):
    scaled, first = Scaled(), 0
    if flag:
        first = scaled.double
    scaled.factor = 5
    return first, scaled.double


@agrees(*CALLS)
def test_a_cached_property_whose_input_stays(flag, n):
    scaled = Scaled()
    for _ in tf.range(n):
        scaled.reads += scaled.double
    return scaled.reads, scaled.double


@is_told(*CALLS, line="* (2**30 + 1)")
def test_a_product_of_an_int_that_is_a_float_on_another_path(flag, n):
    sizes = {"width": 2**30 + 1} if flag else {"width": 0.5}
    return (sizes["width"] + 2) * (2**30 + 1) % 2 == 1


@is_told(*CALLS, line='f"{')
def test_a_sum_of_such_an_int_is_formatted(flag, n):
    return f"{-[0.5, 1][n % 2] + 1}"


@agrees(*CALLS)
def test_a_large_float_that_was_an_int_on_another_path(flag, n):
    return (1 if flag else 0.5) * 2.0**70 > 2.0**69, (1 if flag else 0.5) * 4 == 2


@is_told(*CALLS, line="first if flag else second")
def test_a_pick_that_nests_too_deep_to_follow(flag, n):
    first, second = inner = [1], [2]
    for _ in range(103):
        first, second = [first], [second]
    picked = first if flag else second
    for _ in range(103):
        picked = picked[0]
    picked[0] = 7
    return inner


@is_told((False, 1), (True, 1), line='record["a"] += 1')
def test_a_record_is_listed_in_one_branch_and_changed_in_the_other(flag, n):
    records, record = [{"a": 8}] * int(n), {"a": 6}
    if flag:
        records.append(record)
    else:
        record["a"] += 1
    return record["a"], [each["a"] for each in records]


@is_told(*CALLS, line="items.append(7)")
def test_a_picked_part_takes_its_originals_place(flag, n):
    first, second = SimpleNamespace(items=[1]), SimpleNamespace(items=[2])
    second.items = [first, second][n % 2].items
    second.items.append(7)
    return first.items, second.items


@is_told(*CALLS, line="first.items.append(7)")
def test_a_picked_part_is_read_after_its_original_was_replaced(flag, n):
    first, second = SimpleNamespace(items=[1]), SimpleNamespace(items=[2])
    picked = [first, second][n % 2].items
    second.items = [3]
    first.items.append(7)
    return picked


@is_told((False, 0), (True, 0), line=".append(7)")
def test_a_pick_is_read_again_from_an_original_that_missed_a_change(flag, n):
    first, second = SimpleNamespace(n=0, items=[1]), SimpleNamespace(n=1, items=[2])
    picked = [first, second][n % 2]
    if n > 1:
        first.n += 1
    else:
        (SimpleNamespace(n=2, items=[3]) if flag else picked).items.append(7)
    return picked.items


@is_told(*CALLS, line="insert(0, 3)")
def test_a_pick_of_a_pick_misses_a_change(flag, n):
    first, second = SimpleNamespace(items=[2, 2]), SimpleNamespace(items=[3, 1])
    for _ in range(2):
        first = [first, second][int(flag)]
    second.items.insert(0, 3)
    return first.items


@agrees([1, 2, 3], [4], **VECTORS)
def test_unknown_dimensions_are_collected_to_check_that_they_agree(x):
    sizes = {each.shape[0] for each in (x, x + 1)}
    np.testing.assert_equal(x.shape[0], sizes.pop())
    return x


def test_a_run_calls_python_only_for_its_first_warning():
    def slope(n):
        with tf.GradientTape() as tape:
            y = in_a_branch(n)
        return tape.gradient(y, WEIGHT)

    def note(frame, event, _):
        names.append(frame.f_code.co_name)

    for _ in range(2):  # The second function shares the machine code of the first.
        compiled, zero, names = tf.function(slope), tf.constant(0), []
        assert compiled(tf.constant(1)) == 2 and "Host calls: 0" in compiled.explain(zero)
        with pytest.warns(UserWarning, match="did not run"):
            compiled(zero)
        sys.setprofile(note)
        try:
            compiled(zero)
        finally:
            sys.setprofile(None)
        assert names and "tell" not in names


@is_told(*CALLS, line="if flag else")
def test_a_pick_between_equal_sets_of_different_classes(flag, n):
    sizes = {1} if flag else {1.0}
    return tf.as_string(tf.constant(list(sizes)))


@is_told(*CALLS, line="setLevel(logging.ERROR)")
def test_a_logger_is_set_in_a_branch(flag, n):
    logger = logging.Logger("quiet", logging.INFO)
    if flag:
        logger.setLevel(logging.ERROR)
    return logger.level


def test_a_dimension_that_must_stay_none_is_warned_of_where_it_was_passed():
    def padding(rows):
        return 0 if rows is None else len(np.zeros(rows))

    @tf.function(input_signature=VECTORS["signature"])
    def total(x):
        extra = padding(x.shape[0])
        return tf.reduce_sum(x, axis=None) + extra

    with pytest.warns(UserWarning, match=r"extra = padding"):
        assert total([1, 2]) == 3


def test_an_export_warns_of_what_its_runs_cannot(tmp_path):
    module = tf.Module()
    module.weights = WEIGHT, OTHER

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def slope(n):
        with tf.GradientTape() as tape:
            y = in_a_branch(n)
        return tape.gradient(y, WEIGHT)

    module.slope = slope
    with pytest.warns(UserWarning, match="(?s)SavedModel cannot warn.*tape.gradient"):
        tf.saved_model.save(module, str(tmp_path))
    assert [float(tf.saved_model.load(str(tmp_path)).slope(n)) for n in (1, 0)] == [2, 0]
