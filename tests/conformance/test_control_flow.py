"""Python's control flow and builtins mean the same on tensors, staged or not.

Cases with `gradient` in their name need `GradientTape`.
"""

import signal

import numpy as np
import pytest

import headrace as tf

INTS = tf.TensorSpec([None], tf.int32)


def plain(value):
    """A tensor, Variable or Python number as plain Python."""
    return np.asarray(tf.convert_to_tensor(value).numpy()).tolist()


def ints(*values):
    return tf.constant(values, tf.int32)


@pytest.fixture
def watchdog():
    """Fails a case whose tracing never ends, which is what TensorFlow does with these."""
    if not hasattr(signal, "SIGALRM"):
        yield
        return
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("no end", pytrace=False))
    signal.alarm(120)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


# Shapes


def test_tensor_grows_in_nested_loops(function):
    @function
    def staircase(height):
        steps = tf.zeros([0], tf.int32)
        for row in tf.range(height):
            for column in tf.range(row + 1):
                steps = tf.concat([steps, [10 * row + column]], axis=0)
        return steps

    assert plain(staircase(tf.constant(3))) == [0, 10, 11, 20, 21, 22]
    assert plain(staircase(tf.constant(0))) == []


def test_shapes_depend_on_data(function):
    @function
    def sieve(numbers):
        left, _ = tf.unique(numbers)
        rounds = 0
        while tf.size(left) > 2:
            left = tf.boolean_mask(left, left % left[0] != 0)
            rounds += 1
        return left, rounds, tf.where(numbers == left[0])[:, 0]

    assert [plain(x) for x in sieve(ints(2, 4, 3, 2, 9, 5, 7, 5))] == [[5, 7], 2, [5, 7]]
    assert [plain(x) for x in sieve(ints(6, 6, 6, 1, 1, 6, 1, 1))] == [[6, 1], 0, [0, 1, 2, 5]]


def test_branch_not_taken_may_be_invalid_for_this_shape(function):
    @function
    def third_or_last(values):
        if tf.size(values) >= 3:
            return values[2]
        return values[-1]

    assert plain(third_or_last(ints(4, 5, 6, 7))) == 6
    assert plain(third_or_last(ints(8, 9))) == 9


# Names, exits and Python numbers


def test_names_first_assigned_in_a_loop_outlive_it(function):
    @function
    def last_square(count):
        for index in tf.range(count):
            square = index * index
        return index, square

    assert [plain(x) for x in last_square(tf.constant(5))] == [4, 16]
    with pytest.raises(NameError):
        last_square(tf.constant(0))


def test_name_assigned_in_one_branch(function):
    @function
    def price(amount):
        large = amount > 100.0
        if large:
            rebate = amount / 4.0
        amount += 1.0
        if large:
            amount -= rebate
        return amount

    assert plain(price(tf.constant(200.0))) == 151.0
    assert plain(price(tf.constant(8.0))) == 9.0


def test_return_leaves_nested_loops_at_once(function):
    visits = tf.Variable(0)

    @function
    def locate(grid, wanted):
        for row in tf.range(2):
            for column in tf.range(3):
                if grid[row, column] == wanted:
                    return row, column
                visits.assign_add(1)
        return -1, -1

    grid = tf.constant([[3, 8, 1], [6, 9, 9]])
    assert [plain(x) for x in locate(grid, tf.constant(9))] == [1, 1]
    assert plain(visits) == 4
    assert [plain(x) for x in locate(grid, tf.constant(2))] == [-1, -1]
    assert plain(visits) == 10


def test_for_else_runs_only_without_break(function):
    @function
    def smallest_factor(number):
        for factor in tf.range(2, number):
            if number % factor == 0:
                break
        else:
            factor = -number
        return factor

    assert [plain(smallest_factor(tf.constant(n))) for n in (35, 13, 2)] == [5, -13, -2]


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [(tf.float64, [0.5, 2.0**-40], 0.5 + 2.0**-40), (tf.int64, [2**40, 3], 2**40 + 3)],
    ids=["float64", "int64"],
)
def test_python_number_takes_the_dtype_that_the_loop_gives_it(function, dtype, values, expected):
    @function
    def add_up(column):
        total = 0
        for value in column:
            total += value
        return total

    total = add_up(tf.constant(values, dtype))
    assert total.dtype == dtype
    assert plain(total) == expected


def test_chained_comparison_and_short_circuit(function):
    @function
    def positive_at(values, index):
        if 0 <= index < tf.size(values) and values[index] > 0:
            return values[index]
        return 0

    values = ints(5, -2, 7)
    assert [plain(positive_at(values, tf.constant(i))) for i in (-1, 0, 1, 2, 9)] == [0, 5, 0, 7, 0]


# Lists, builtins and comprehensions


def test_list_appended_in_a_loop_then_stacked(function):
    @function
    def fibonacci_pairs(count):
        pair = tf.constant([0, 1])
        pairs = [pair]
        for _ in tf.range(count):
            pair = tf.stack([pair[1], pair[0] + pair[1]])
            pairs.append(pair)
        return tf.stack(pairs)

    assert plain(fibonacci_pairs(tf.constant(3))) == [[0, 1], [1, 1], [1, 2], [2, 3]]
    assert plain(fibonacci_pairs(tf.constant(0))) == [[0, 1]]


def test_python_list_indexed_by_a_loop_counter(function):
    weights = [tf.constant([1, 0]), tf.constant([0, 10]), tf.constant([100, 100])]

    @function
    def blend(count):
        total = tf.zeros([2], tf.int32)
        for step in tf.range(count):
            total += weights[step % 3]
        return total

    assert plain(blend(tf.constant(5))) == [102, 120]


@pytest.mark.parametrize(
    "source", [tf.constant, tf.data.Dataset.from_tensor_slices], ids=["tensor", "dataset"]
)
def test_enumerate_and_zip_stop_with_the_shorter(function, source, watchdog):
    @function
    def weighted(left, right):
        total = 0
        for place, (a, b) in enumerate(zip(left, right), start=1):
            total += tf.cast(place, tf.int32) * a * b
        return total

    assert plain(weighted(source([1, 2, 3, 4]), source([10, 100, 1000]))) == 9410


def test_builtins_over_a_tensor_of_unknown_length(function):
    @function(input_signature=[INTS])
    def summary(x):
        return min(x), max(abs(x)), sum(x), len(x), any(x > 5), all(x < 5), max(x[0], x[1], 0)

    assert [plain(x) for x in summary(ints(-3, -8, 6))] == [-8, 8, -5, 3, True, False, 0]
    assert [plain(x) for x in summary(ints(1, 4))] == [1, 4, 5, 2, False, True, 4]


def test_builtins_and_comprehensions_over_a_dataset(function, watchdog):
    @function
    def summary(rows):
        sizes = tf.stack([abs(x) for x in rows])
        tests = any(x > 5 for x in rows), all(x < 5 for x in rows)
        return sizes, min(rows), max(rows), sum(x * x for x in rows), len(rows), *tests

    found = summary(tf.data.Dataset.from_tensor_slices([2, -7, 6]))
    assert [plain(x) for x in found] == [[2, 7, 6], -7, 6, 89, 3, True, False]


def test_comprehension_with_tensor_conditions(function):
    @function(input_signature=[INTS])
    def collatz_step(numbers):
        return tf.stack([3 * n + 1 if n % 2 == 1 else n // 2 for n in numbers if n > 1])

    assert plain(collatz_step(ints(1, 6, 7, 0, 20))) == [3, 22, 10]
    assert plain(collatz_step(ints(3))) == [10]


# Iterators and exceptions


def test_next_with_a_default(function):
    stream = iter(tf.data.Dataset.from_tensor_slices([1, 2, 3]))

    @function
    def two_digits(source):
        number = 0
        for _ in tf.range(2):
            number = 10 * number + next(source, 9)
        return number

    assert [plain(two_digits(stream)) for _ in range(3)] == [12, 39, 99]


@pytest.mark.parametrize(
    ("pull", "end"),
    [(next, StopIteration), (lambda source: source.get_next(), tf.errors.OutOfRangeError)],
    ids=["next", "get_next"],
)
def test_end_of_an_iterator_is_caught(function, pull, end, watchdog):
    @function
    def drain(source):
        total = tf.constant(0, tf.int64)
        while True:
            try:
                total += pull(source)
            except end:
                break
        return total

    stream = iter(tf.data.Dataset.range(6))
    assert plain(drain(stream)) == 15
    assert plain(drain(stream)) == 0


def test_raise_happens_only_when_its_condition_holds(function):
    class Overdrawn(Exception):
        pass

    balance = tf.Variable(10)

    @function
    def pay(bills):
        for bill in bills:
            if bill > balance:
                raise Overdrawn("not enough left")
            balance.assign_sub(bill)

    pay(ints(1, 1, 1))
    with pytest.raises(Overdrawn, match="not enough left"):
        pay(ints(4, 5, 1))
    assert plain(balance) == 3


def test_assert_statement_on_a_tensor(function):
    @function
    def root(area):
        assert area >= 0.0, "an area cannot be negative"
        return tf.sqrt(area)

    assert plain(root(tf.constant(16.0))) == pytest.approx(4.0)
    with pytest.raises(AssertionError, match="an area cannot be negative"):
        root(tf.constant(-1.0))


def test_recursion_on_a_tensor_condition(function, watchdog):
    @function
    def gcd(a, b):
        if b == 0:
            return a
        return gcd(b, a % b)

    assert plain(gcd(tf.constant(1071), tf.constant(462))) == 21
    assert plain(gcd(tf.constant(9), tf.constant(0))) == 9


# Strings


def test_strings_in_loops_and_branches(function):
    @function
    def describe(readings):
        text = tf.constant("")
        for reading in readings:
            if reading != 0:
                sign = tf.where(reading > 0, "up", "down")
                text = tf.strings.join([text, sign, tf.strings.as_string(abs(reading)), ";"])
        return text

    assert plain(describe(ints(3, 0, -12))) == b"up3;down12;"


# Gradients


def test_gradient_from_outside_through_a_loop_of_unknown_length(function):
    @function
    def grow(rate):
        size = tf.constant(1.0)
        while size < 20.0:
            size *= rate
        return size

    rate = tf.Variable(0.0)
    for start, expected in [(2.0, [32.0, 80.0]), (3.0, [27.0, 27.0])]:
        rate.assign(start)
        with tf.GradientTape() as tape:
            size = grow(rate)
        assert [plain(size), plain(tape.gradient(size, rate))] == expected


def test_gradient_through_a_dataset_loop(function):
    slope = tf.Variable(2.0)
    points = tf.data.Dataset.from_tensor_slices(([1.0, 2.0, 3.0], [1.0, 1.0, 1.0]))

    @function
    def loss_and_gradient():
        with tf.GradientTape() as tape:
            loss = 0.0
            for x, y in points:
                loss += tf.square(slope * x - y)
        return loss, tape.gradient(loss, slope)

    assert [plain(x) for x in loss_and_gradient()] == [35.0, 44.0]
