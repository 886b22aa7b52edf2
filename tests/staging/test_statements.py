"""Each of Python's statements means on tensors what it means eagerly."""

import contextlib
import itertools
import math

import pytest
from agreement import agrees

import headrace as tf

INTS = [tf.TensorSpec([None], tf.int32)]
TALLY = 0


@agrees(-3, 0, 5, 50)
def test_elif_and_early_returns(x):
    if x < 0:
        return -x
    elif x == 0:
        y = x + 100
    else:
        if x > 10:
            return 10
        y = x * 2
    return y + 1


@agrees(1, 6, 27)
def test_while_with_a_python_counter(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@agrees(0, 4, 12)
def test_break_continue_and_else_in_nested_loops(n):
    total = 0
    for i in tf.range(n):
        if i % 3 == 0:
            continue
        j = tf.constant(0)
        while j < i:
            j += 1
            if j == 2:
                continue
            if j > 5:
                break
            total += j
        else:
            total += 100
        if i > 9:
            break
    else:
        total = -total
    return total


@agrees((1, 9, 2), (9, 1, -3), (4, 4, 1))
def test_ranges_with_steps(start, stop, step):
    digits = 0
    for i in tf.range(start, stop, step):
        digits = digits * 10 + i
    numbers = 0
    for j in range(start, stop, step):
        numbers = numbers * 10 + j
    return digits, numbers


@agrees(3, 20)
def test_while_true(limit):
    power = 1
    while True:
        power *= 2
        if power > limit:
            return power


@agrees(2)
def test_while_true_on_python_values_stays_python(x):
    names, count = ["a", "bb", "ccc"], 0
    while True:
        x += len(names[count])
        count += 1
        if count == 3:
            break
    return x


@agrees(1)
def test_long_loop_steered_by_constants_is_not_unrolled(x):
    i = tf.constant(0)
    while True:
        i += 1
        x += 1
        if i > 300:
            break
    return x


@agrees(0, 2, 40, 5000)
def test_tensor_breaks_python_loops(x):
    for small in [1, 2, 3]:
        if small > x:
            break
    for large in range(100):
        if large * large > x:
            break
    for endless in itertools.count(5, 5):
        if endless > x:
            break
    return small, large, endless


@agrees(0, 1, 3)
def test_name_from_the_previous_iteration(n):
    total = 0
    for i in tf.range(n):
        if i > 0:
            total += previous  # noqa: F821
        previous = i + 5
    return total, previous


@agrees([3, 9, 4], [], signature=INTS)
def test_none_until_the_first_item(items):
    best = None
    for item in items:
        if best is None or item > best:
            best = item
    return best


@agrees(1, -1)
def test_falling_off_the_end_returns_none(x):
    if x > 0:
        return x, x


@agrees(2, 9)
def test_temporaries_may_differ_in_type(x):
    if x > 5:
        scratch = tf.cast(x, tf.float32)
        y = tf.cast(scratch, tf.int32)
    else:
        scratch = "text"
        y = len(scratch)
    return y


@agrees(0, 3)
def test_numbers_keep_python_arithmetic(n):
    half, big, count = 1, 1, 0
    for i in tf.range(n):
        half /= 2
        big *= 1024
        count += int(i) > 0
    return half + math.sqrt(big), big >> 3, -count % 5, float(n) * 0.5, isinstance(count, int)


@agrees(0, 2)
def test_number_divided_by_zero(n):
    count = 0
    for _ in tf.range(n):
        count += 1
    return 10 / count


@agrees([[1.0, 2.0], [3.0, 4.0]])
def test_number_becomes_a_vector(rows):
    total = 0
    for row in rows:
        if row[0] > 0:
            total += row
    return total


@agrees(0, 7)
def test_walrus(x):
    total = 0
    while (x := x - 2) > 0:
        if x > 1 and (square := x * x) > 10:
            total += square
    return total, x


@agrees(0, 2, 3, 8, 20)
def test_match(x):
    match x:
        case 0:
            return 100
        case 1 | 2:
            y = 7
        case other if other > 10:
            y = other * 2
        case _:
            y = -x
    match (y, "tag"):
        case (value, "tag"):
            return value


@agrees(0, 4)
def test_nonlocal_in_a_helper(n):
    total, calls = tf.constant(0), 0

    def add(x):
        nonlocal total, calls
        calls += 1
        if x % 2 == 1:
            total += x

    for i in tf.range(n):
        add(i)
    return total, calls


@agrees(3)
def test_global_tensor(n):
    global TALLY
    TALLY = tf.constant(0)
    for i in tf.range(n):
        TALLY += i
    result, TALLY = TALLY, 0
    return result


@agrees(1, -1)
def test_del_and_unpacking(x):
    first, *rest = x, x + 1, x + 2
    if x > 0:
        (first, _), [*rest] = rest, [first, first]
        spare: int = 1
        del spare
    else:
        del x
    return first, rest, x


@agrees(0, 3)
def test_with(n):
    total = 0
    for i in tf.range(n):
        with contextlib.nullcontext(2) as factor:
            if i == 1:
                continue
            total += i * factor
        total += 10
    return total


@agrees((0, 5), (3, 0), (2, 4))
def test_boolean_operators_give_an_operand(a, b):
    return a and b, a or b, not a, 1 < a < b, a in (2, 3), a not in [0], b if a else -b


@agrees(1, 5)
def test_strings_from_branches(x):
    label = "small"
    if x > 3:
        label = "large"
    return label


@agrees(0, 1, 2, 3)
def test_raise_and_assert(x):
    assert x != 1
    if x == 2:
        raise KeyError("two")
    return [10, 20, 30][x]


def test_messages_show_run_time_values(function):
    @function
    def checked(x):
        assert x != 3, f"not {x}"
        if x < 0:
            raise ValueError("negative: %d" % int(x))  # noqa: UP031
        return x

    with pytest.raises(AssertionError, match="not 3"):
        checked(tf.constant(3))
    with pytest.raises(ValueError, match="negative: -7"):
        checked(tf.constant(-7))


@agrees(1, -1)
def test_every_path_raises(x):
    if x > 0:
        raise KeyError
    raise IndexError


@agrees(0, 2, 5, 9)
def test_handler_sees_the_variables_as_they_were(n):
    total, seen = 0, []
    try:
        for i in tf.range(n):
            total += i
            seen.append(i)
            if total > 20:
                raise KeyError
            total += 1
            assert i != 3 or n > 5
    except KeyError:
        total = -total
    except AssertionError:
        total += 1000
    else:
        total *= 2
    return total, len(seen)


@agrees(1, 7)
def test_failing_op_is_caught(index):
    try:
        return tf.gather([5, 6], index)
    except tf.errors.InvalidArgumentError:
        return -1


@agrees(0, 1, 2)
def test_nested_try_and_reraise(x):
    try:
        try:
            if x > 0:
                raise KeyError
        except KeyError:
            if x > 1:
                raise
            x += 10
    except LookupError as error:
        raise RuntimeError from error
    return x


@agrees(0, 1, 2)
def test_class_of_a_caught_exception(x):
    with contextlib.suppress(AssertionError):
        assert x != 2
        try:
            x += [1][x]
        except LookupError:
            x += 10
    try:
        assert x > 10
    except Exception as error:
        x = -x if isinstance(error, AssertionError) else 0
    return x


@agrees(4)
def test_python_exceptions_stay_python(x):
    try:
        x += tf.gather([1, 2], x % 2)
        x += {}["missing"]
    except KeyError as error:
        x += len(error.args[0])
    return x


def test_finally_runs_once_either_way(function):
    cleanups = tf.Variable(0)

    @function
    def run(x):
        try:
            if x < 0:
                raise KeyError
            if x > 5:
                return x
        finally:
            cleanups.assign_add(1)
        return 0

    assert [int(run(tf.constant(x))) for x in (1, 9)] == [0, 9]
    with pytest.raises(KeyError):
        run(tf.constant(-1))
    assert int(cleanups) == 3


@agrees(0, 3)
def test_shapes_change(n):
    grown = tf.zeros([0, 2], tf.int32)
    for i in tf.range(n):
        grown = tf.concat([grown, [[i, i]]], 0)
    return grown


@agrees(0, 4)
def test_while_loop_on_structures(n):
    def body(i, state):
        if i % 2 == 0:
            return i + 1, {"b": state["b"], "a": state["a"] + i}
        return i + 1, {"a": state["a"], "b": state["b"] * 2.0}

    start = (0, {"a": 0, "b": 1.0})
    capped = tf.while_loop(lambda i: i < n, lambda i: i + 1, [0], maximum_iterations=3)
    return tf.while_loop(lambda i, _: i < n, body, start), capped


@agrees(1, -1)
def test_cond_on_structures(x):
    return tf.cond(x > 0, lambda: (x, {"k": [x, x]}), lambda: (0, {"k": [x if x else 1, 2]}))


def test_maximum_iterations_option():
    @tf.function
    def count(n):
        total = 0
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            total += 1
        return total

    assert [int(count(tf.constant(n))) for n in (2, 9)] == [2, 3]
