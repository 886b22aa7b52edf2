"""Variables, arrays, random numbers, prints and failures keep their order and their meaning."""

import types
import warnings

import numpy as np
import pytest

import headrace as tf


def plain(value):
    """A tensor, Variable or Python number as plain Python."""
    return np.asarray(tf.convert_to_tensor(value).numpy()).tolist()


# Variables


def test_one_variable_passed_as_two_arguments(function):
    @function
    def bump_then_read(target, source):
        before = source.read_value()
        target.assign_add(5)
        return before, source.read_value()

    @function
    def through_a_caller(target, source):
        return bump_then_read(target, source)

    a, b = tf.Variable(1), tf.Variable(100)
    assert [plain(x) for x in through_a_caller(a, b)] == [100, 100]
    assert [plain(x) for x in through_a_caller(a, a)] == [6, 11]
    assert [plain(x) for x in through_a_caller(b, a)] == [11, 11]
    assert plain(b) == 105


def test_variable_stays_a_variable_through_a_branch(function):
    @function
    def clamp_cells(cells):
        for index in tf.range(3):
            if cells[index] > 4:
                cells = cells[index].assign(4)
            else:
                cells = cells[index].assign(cells[index] * 2)

    cells = tf.Variable([1, 9, 3])
    clamp_cells(cells)
    assert plain(cells) == [2, 4, 6]
    clamp_cells(cells)
    assert plain(cells) == [4, 8, 4]


def test_each_object_makes_its_variables_on_its_own_first_call(function):
    class Tally(tf.Module):
        def __init__(self):
            super().__init__()
            self.total = None

        def add(self, row):
            if self.total is None:
                self.total = tf.Variable(tf.zeros(row.shape))
            self.total.assign_add(row)

    @function
    def feed(tally, row):
        tally.add(row)

    first, second = Tally(), Tally()
    for tally in (first, second, first):
        feed(tally, tf.constant([1.0, 2.0]))
    assert plain(first.total) == [2.0, 4.0]
    assert plain(second.total) == [1.0, 2.0]


def test_local_variable_is_fresh_each_call_or_refused_with_its_line(function):
    @function
    def plus_ten(x):
        scratch = tf.Variable(10)
        scratch.assign_add(x)
        return scratch.read_value()

    try:
        results = [plain(plus_ten(tf.constant(x))) for x in (1, 2)]
    except (TypeError, ValueError) as refusal:
        assert "scratch = tf.Variable(10)" in str(refusal)
        assert len(str(refusal).splitlines()) <= 15
    else:
        assert results == [11, 12]


# TensorArray


def test_tensor_array_grows_from_nothing(function):
    @function
    def digits(number):
        def peel(place, rest, found):
            return place + 1, rest // 10, found.write(place, rest % 10)

        start = (0, number, tf.TensorArray(tf.int32, size=0, dynamic_size=True))
        found = tf.while_loop(lambda _, rest, __: rest > 0, peel, start)[2]
        return found.stack(), found.size()

    assert [plain(x) for x in digits(tf.constant(90210))] == [[0, 1, 2, 0, 9], 5]
    assert [plain(x) for x in digits(tf.constant(7))] == [[7], 1]


def test_tensor_array_write_counts_though_its_result_is_dropped(function):
    @function
    def cubes(values):
        slots = tf.TensorArray(tf.int32, size=3)
        for index in tf.range(3):
            slots.write(index, values[index] ** 3)
        return slots.stack()

    assert plain(cubes(tf.constant([2, 3, 4]))) == [8, 27, 64]


# Prints and failures


def test_prints_keep_their_order_among_writes(function, capfd):
    level = tf.Variable(0)

    @function
    def pour(amounts):
        for amount in amounts:
            tf.print("level", level, "plus", amount)
            level.assign_add(amount)
        tf.print("level", level)

    pour(tf.constant([4, 3]))
    printed = [line for line in capfd.readouterr().err.splitlines() if line.startswith("level")]
    assert printed == ["level 0 plus 4", "level 4 plus 3", "level 7"]


def test_failed_check_keeps_earlier_writes_and_stops_later_ones(function):
    started, finished = tf.Variable(0), tf.Variable(0)

    @function
    def accept(size):
        started.assign_add(1)
        tf.debugging.assert_less(size, 8, message="too large for the box")
        finished.assign_add(1)

    accept(tf.constant(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large for the box"):
        accept(tf.constant(30))
    assert (plain(started), plain(finished)) == (2, 1)


@pytest.mark.parametrize("bad", [4, -1])
def test_gather_out_of_range_raises_and_the_function_still_works(function, bad):
    @function
    def pick(places):
        return tf.gather(tf.constant([2.0, 3.0, 5.0, 7.0]), places)

    with pytest.raises(tf.errors.InvalidArgumentError):
        pick(tf.constant([1, bad]))
    assert plain(pick(tf.constant([3, 0]))) == [7.0, 2.0]


# Random numbers and Python's own state


def test_seed_set_between_calls_gives_the_eager_stream(function):
    def roll():
        return tf.random.uniform([6], maxval=1000, dtype=tf.int32)

    def two_rolls(how, seed):
        tf.random.set_seed(seed)
        return [plain(how()), plain(how())]

    staged = function(roll)
    for seed in (5, 6, 5):
        first, second = two_rolls(staged, seed)
        assert first != second
        assert [first, second] == two_rolls(roll, seed)


@pytest.mark.parametrize(
    ("kind", "expected", "line"),
    [
        ("iterator", 321, "total += next(prices)"),
        ("counter", 6, "till.number += 1"),
        ("numpy", 684 + 559 + 629, "total += np.random.randint(1000)"),
    ],
    ids=["iterator", "counter", "numpy"],
)
def test_python_state_in_a_staged_loop_is_never_silently_frozen(function, kind, expected, line):
    """The eager result will do, or else a warning or a refusal that shows the line."""
    prices = iter([1, 20, 300])
    till = types.SimpleNamespace(number=0)
    np.random.seed(0)

    @function
    def bill(count):
        total = 0
        for _ in tf.range(count):
            if kind == "iterator":
                total += next(prices)
            elif kind == "counter":
                till.number += 1
                total += till.number
            else:
                total += np.random.randint(1000)
        return total

    said = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if plain(bill(tf.constant(3))) == expected:
                return
        except Exception as refusal:
            said.append(str(refusal))
    said += [warnings.formatwarning(w.message, w.category, w.filename, w.lineno) for w in caught]
    assert any(line in text and len(text.splitlines()) <= 15 for text in said)
