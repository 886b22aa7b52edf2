"""Datasets and their iterators in staged loops, builtins and `try` statements."""

import itertools

import pytest
from agreement import agrees

import headrace as tf


def numbers(count):
    return tf.data.Dataset.range(tf.cast(count, tf.int64), output_type=tf.int32)


@agrees(0, 2, 9)
def test_break_else_and_last_element(n):
    total, last = 0, None
    for last in numbers(n):
        if last == 5:
            break
        total += last
    else:
        total += 100
    return total, last


@agrees(1, 5)
def test_iterator_goes_on_after_a_loop(n):
    rest = iter(numbers(n))
    head = [x for _, x in zip(range(2), rest, strict=False)]
    more = sum(itertools.islice(rest, 2))
    return head, more, next(rest, -1), list(rest)


@agrees(0, 3, 4)
def test_end_is_caught_outside_the_loop(n):
    source, total, seen = iter(numbers(n)), 0, []
    try:
        while True:
            total += next(source)
            seen.append(total)
            total += 10 * source.get_next()
    except StopIteration:
        total += 1000
    except tf.errors.OutOfRangeError:
        total += 2000
    return total, seen


@agrees(0, 4)
def test_next_with_none(n):
    source, total = iter(numbers(n)), 0
    while (x := next(source, None)) is not None:
        total += x
    return total


class Loader:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        for row in self.rows:
            if row % 2 == 0:
                yield {"x": row, "pair": (row, -row)}


@agrees(0, 5)
def test_generator_over_a_dataset(n):
    total = 0
    for place, record in enumerate(Loader(numbers(n))):
        total += place * record["x"] + record["pair"][1]
    return total, max((record["x"] for record in Loader(numbers(n))), default=-1)


@agrees(1, 7)
def test_endless_dataset_is_left_early(n):
    forever = numbers(4).repeat()
    for place, square in enumerate(x * x for x in forever):
        if place == n:
            return square, any(x > 2 for x in forever), next(x for x in forever if x > 1)


@agrees(0, 3)
def test_dataset_from_a_branch_and_uneven_batches(n):
    rows = numbers(5) if n > 0 else numbers(3).map(lambda x: -x if x > 0 else 7)
    batches = list(rows.batch(2))
    for _ in tf.range(n):
        rows = rows.skip(1)
    return tf.concat(batches, 0), len(batches), sum(rows)


def doubled(rows):
    for row in rows:
        if row != 1:
            yield 2 * row


@agrees(0, 5)
def test_zip_leaves_an_endless_generator(n):
    forever, total = numbers(3).repeat(), 0
    for place, x in zip(range(n), doubled(forever), strict=False):
        total += place * x
    for x, y in zip((x + 1 for x in forever), numbers(n), strict=False):
        if y == 3:
            break
        total += x * y
    return total, list(itertools.islice(doubled(forever), 3))


@agrees(0, 3)
def test_generator_expression_resumes_over_a_dataset(n):
    odd, total = (x for x in numbers(20) if x % 2 == 1), 0
    for _ in tf.range(n):
        total = total * 10 + next(odd)
    return total, next(odd)


def test_reduce_retracing_leaves_open_the_dimensions_of_elements():
    first = tf.function(lambda rows: tf.reduce_sum(next(rows)["x"]), reduce_retracing=True)
    total = tf.function(lambda rows: sum(tf.size(row["x"]) for row in rows), reduce_retracing=True)
    for width in range(1, 5):
        rows = tf.data.Dataset.from_tensor_slices({"x": [[1] * width, [2] * width, [3] * width]})
        iterator = iter(rows)
        assert [first(iterator), first(iterator)] == [width, 2 * width]
        assert next(iterator)["x"][0] == 3 and total(rows) == 3 * width
    assert first.experimental_get_tracing_count() == total.experimental_get_tracing_count() == 2


@pytest.mark.parametrize("pull", [next, lambda iterator: iterator.get_next()])
def test_an_endless_python_loop_over_an_iterator_is_refused(pull):
    @tf.function(autograph=False)
    def drain(iterator):
        while True:
            pull(iterator)

    with pytest.raises(TypeError, match="Python cannot loop here"):
        drain(iter(tf.data.Dataset.range(3)))
