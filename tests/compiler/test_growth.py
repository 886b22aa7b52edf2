"""Programs that are cheap only if no step copies, or has code for, all of something large."""

import numpy as np
import pytest

import headrace as tf


def test_a_branch_picks_one_of_two_long_tables():
    first, second = list(range(2000)), list(range(2000, 0, -1))

    @tf.function
    def pick(flag, place):
        table = first if flag else second
        return tf.gather(table, place), table[place + 1], len(table), tf.constant(table).shape[0]

    for flag, table in [(True, first), (False, second)]:
        found = pick(tf.constant(flag), tf.constant(3))
        assert [*map(int, found)] == [table[3], table[4], 2000, 2000]
        assert found[0].dtype == tf.int32
    assert pick.explain(tf.constant(True), tf.constant(3)).count("%") < 500


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_long_table_that_a_branch_picks_is_still_pythons(kind):
    first, second = kind([3, *range(1, 600)]), kind([3, *range(2, 1200, 2)])

    @tf.function
    def use(flag):
        table = first if flag else second
        assert type(table) is kind and len(tf.nest.flatten(table)) == 600
        assert type(table[0]) is int  # It is the same on both paths.
        edited = [*table[:-1], -1]
        return [
            dict(zip(map(str, range(600)), table, strict=True))["7"],
            tf.data.Dataset.from_tensor_slices(list(table)).reduce(0, tf.add),
            tf.constant(edited)[-1],
            tf.constant([5, *table[1:]])[0],
            tf.constant(table[::-1])[0],
        ]

    for flag, table in [(True, first), (False, second)]:
        assert [*map(int, use(tf.constant(flag)))] == [table[7], sum(table), -1, 5, table[-1]]


def test_long_tables_of_other_lengths_and_kinds_join():
    tables = [[*range(600)], [*range(1, 601)], [n / 2 for n in range(600)], [*range(5, 705)]]

    @tf.function
    def last(place, others):
        table = tables[0] if place == 0 else tables[1]
        return (table if place < 2 else tables[others])[-1]

    for others in (2, 3):
        found = [float(last(tf.constant(place), others)) for place in range(3)]
        assert found == [599, 600, tables[others][-1]]


def test_a_list_serves_as_a_queue(function):
    @function
    def visit(count):
        queue, order = list(tf.range(1, 3 + 0 * count)), []
        while queue:
            node = queue.pop(0)
            order.append(node)
            if 2 * node + 2 < count:
                queue += [2 * node + 1, 2 * node + 2]
        return tf.stack(order)

    assert visit(tf.constant(41)).numpy().tolist() == [*range(1, 41)]


def fill(count, places):
    table = first = tf.zeros([count, 64])
    for place in places:
        try:
            table = tf.tensor_scatter_nd_add(table, [[0], [place]], tf.ones([2, 64]))
            tf.debugging.assert_less(place, 3)
            table = tf.tensor_scatter_nd_add(table, [[1]], tf.ones([1, 64]))
        except tf.errors.InvalidArgumentError:
            pass
    return table, first


def test_a_handler_finds_a_table_as_it_was_though_it_is_updated_in_place(function):
    table, first = function(fill)(tf.constant(5), tf.constant([2, 9, 4, 2]))
    np.testing.assert_array_equal(table[:, 7], [3, 2, 2, 0, 1])
    assert not first.numpy().any()


def test_a_table_under_try_is_updated_in_its_cell():
    report = tf.function(fill).explain(tf.constant(5), tf.constant([2]))
    lines = [line for line in report.splitlines() if line.strip().startswith(("%", "write"))]
    scatter = next(n for n, line in enumerate(lines) if "= scatter" in line)
    assert "read(" in lines[scatter - 1] and "write(" in lines[scatter + 1]


@pytest.mark.parametrize("separator", [None, " "])
def test_a_long_text_with_repeated_words_is_split_rightly(separator):
    words = [f"{n * n % 9973:x}" * (n % 7 > 0) for n in range(80_000)]
    text = " ".join(words)
    found = tf.strings.split([text, "a b"], separator).flat_values.numpy().tolist()
    assert found == [word.encode() for word in [*text.split(separator), "a", "b"]]


def test_a_tensor_picks_a_row_of_a_long_python_table():
    table = [(k, k / 2, f"row {k}") for k in range(300)]
    pick = tf.function(lambda place: table[place])
    assert [tf.constant(x).numpy() for x in pick(tf.constant(-3))] == [297, 148.5, b"row 297"]
    assert "if(" not in pick.explain(tf.constant(0))


def test_a_list_that_grows_under_try_keeps_what_it_had_when_an_op_raised(function):
    @function
    def pick(x, ids):
        found = [x[0]]
        try:
            for k in range(6):
                found.append(x[ids[k]])
        except tf.errors.InvalidArgumentError:
            pass
        return tf.stack(found)

    x = tf.constant([5, 6, 7])
    for ids, expected in [
        ([2, 1, 0, 9, 1, 1], [5, 7, 6, 5]),
        ([9] * 6, [5]),
        ([1] * 6, [5, *[6] * 6]),
    ]:
        assert pick(x, tf.constant(ids)).numpy().tolist() == expected


@pytest.mark.filterwarnings("ignore:.*has been traced")
def test_a_function_that_is_traced_for_every_call_gives_the_same_bits_when_called_again():
    work = tf.function(lambda x: tf.reduce_sum(tf.tanh(x)))
    inputs = [np.linspace(-1, 3, 30 + n, dtype="float32") for n in range(12)]
    first = [float(work(x)) for x in inputs]
    assert first == [float(work(x)) for x in inputs]
    np.testing.assert_allclose(first, [np.tanh(x).sum() for x in inputs], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min"])
def test_many_short_rows_reduce_eagerly_as_a_few_do(dtype, kind):
    x = (np.random.default_rng(0).normal(size=(300, 5)) * 3).astype(dtype)
    reduce = getattr(tf, f"reduce_{kind}")
    in_parts = np.concatenate([reduce(part, -1).numpy() for part in np.split(x, 2)])
    np.testing.assert_array_equal(reduce(x, -1).numpy(), in_parts, strict=True)


def test_a_loop_over_more_scalar_variables_than_have_copies_sees_each_write(function):
    counters = [tf.Variable(0) for _ in range(70)]

    @function
    def count(steps, twin):
        for _ in tf.range(steps):
            for before, counter in zip([twin, *counters], counters, strict=False):
                counter.assign(before + 1)
        return twin.read_value()

    assert count(tf.constant(3), counters[-1]) == 210
