"""A change reaches the container that a tensor picked."""

import types

import pytest

import headrace as tf


def plain(value):
    return tf.convert_to_tensor(value).numpy().tolist()


def test_table_of_lists(function):
    @function
    def paths(rows):
        table = [[1] * 3 for _ in range(3)]
        for i in tf.range(1, rows):
            row = table[i]
            for j in tf.range(1, 3):
                row[j] = table[i - 1][j] + row[j - 1]
            table[i][0] += 10
        return table

    assert plain(paths(tf.constant(3))) == [[1, 1, 1], [11, 2, 3], [11, 3, 6]]


def test_buckets(function):
    @function
    def sort(values):
        by_parity, large, small = [[], []], [], []
        for value in values:
            by_parity[value % 2].append(value)
            (large if value > 1 else small).append(value)
        return [tf.stack(x) for x in (*by_parity, large, small)]

    assert list(map(plain, sort(tf.constant([1, 2, 3])))) == [[2], [1, 3], [2, 3], [1]]


def test_objects_and_dicts(function):
    @function
    def tally(values):
        even, odd = types.SimpleNamespace(total=0), types.SimpleNamespace(total=0)
        counts, named = [{"n": 0}, {"n": 0}], {"low": 0, "high": 0}
        for value in values:
            side = odd if value % 2 == 1 else even
            side.total += value
            counts[value % 2]["n"] += 1
            named["high" if value > 2 else "low"] += value
        return even.total, odd.total, counts[0]["n"], counts[1]["n"], named["low"], named["high"]

    assert plain(tally(tf.constant([1, 2, 5]))) == [2, 6, 1, 2, 3, 5]


def test_rows_of_a_staged_list(function):
    @function
    def rows(count):
        found = []
        for i in tf.range(count):
            row = []
            found.append(row)
            row.append(i)
            found[-1][0] += 5
        return tf.convert_to_tensor(found)

    assert plain(rows(tf.constant(2))) == [[5], [6]]


def test_staged_key_must_be_there_already():
    @tf.function
    def mark(x):
        seen = {1: False}
        seen[int(x)] = True
        return seen[1]

    assert mark(tf.constant(1))
    with pytest.raises(ValueError, match=r"(?s)seen\[int\(x\)\] = True.*all its keys first"):
        mark(tf.constant(2))
