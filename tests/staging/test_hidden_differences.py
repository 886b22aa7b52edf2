"""Differences from an eager run that would leave no mark on a result's type or shape."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agreement import agrees, is_told

import headrace as tf

CALLS = (False, 2), (True, 3)
WEIGHT = tf.Variable(1)


@functools.singledispatch
def kind_of(value):
    return 0


@kind_of.register
def _(value: int):
    return 1


@agrees(*CALLS)
def test_a_weak_number_is_a_number_to_whatever_asks(flag, n):
    count = 1 if flag else 2
    held = count if tf.is_tensor(count) else tf.constant(count)
    return tf.is_tensor(count), tf.is_tensor(n), np.isscalar(count), kind_of(count), held


@is_told(*CALLS, line="tf.is_tensor(value)")
def test_is_tensor_of_a_number_or_a_tensor(flag, n):
    value = n if flag else 2
    return tf.is_tensor(value)


@is_told(*CALLS, line="kind_of(value)")
def test_dispatch_on_an_int_or_a_float(flag, n):
    value = 1 if flag else 2.5
    return kind_of(value)


@is_told(*CALLS, line="if flag else 0.5")
def test_an_int_that_no_float_holds(flag, n):
    value = 2**53 + 1 if flag else 0.5
    return value % 2 == 1


@is_told(*CALLS, line="if flag else 0.5")
def test_a_staged_int_that_no_float_holds(flag, n):
    value = 2**53 + int(n) if flag else 0.5
    return value % 2 == 1


@is_told(*CALLS, line="WEIGHT.assign(7)")
def test_a_variable_among_the_tensors_of_a_staged_list(flag, n):
    WEIGHT.assign(1)
    rows = [n]
    for _ in tf.range(n):
        rows.append(WEIGHT)
    WEIGHT.assign(7)
    return tf.stack(rows)


@is_told(*CALLS, line="WEIGHT.assign(i)")
def test_a_variable_that_the_loop_assigns_before_it_is_added(flag, n):
    rows = []
    for i in tf.range(n):
        WEIGHT.assign(i)
        rows.append(WEIGHT)
        rows.append(i)
    return tf.stack(rows)


@agrees(*CALLS)
def test_a_variable_in_a_staged_list_that_is_not_assigned_again(flag, n):
    WEIGHT.assign(1)
    rows = [n]
    for _ in tf.range(n):
        rows.append(WEIGHT)
    return tf.stack(rows)


@is_told(*CALLS, line="[0] = 5")
def test_an_alias_deep_in_a_picked_list(flag, n):
    a, b = [n], [n + 1]
    picked = [[[[[[[[[a]]]]]]]]] if flag else [[[[[[[[[b]]]]]]]]]
    picked[0][0][0][0][0][0][0][0][0][0] = 5
    return a[0], b[0]


@is_told(*CALLS, line="[0] = 5")
def test_an_alias_deep_in_a_staged_list(flag, n):
    inner, rows = [n], []
    for _ in tf.range(n):
        rows.append([[[[[[[[inner]]]]]]]])
    inner[0] = 5
    return rows[0][0][0][0][0][0][0][0][0][0]


class Counted:
    def __init__(self):
        self.uses = 0

    def __str__(self):
        self.uses += 1
        return "counted"


@agrees(*CALLS)
def test_a_change_made_by_str(flag, n):
    thing = Counted()
    if flag:
        _ = f"{thing}"
    return thing.uses


class Lazy:
    def __init__(self):
        self.uses = 0

    @functools.cached_property
    def size(self):
        self.uses += 1
        return 4


@agrees(*CALLS)
def test_a_change_made_by_a_cached_property(flag, n):
    thing = Lazy()
    if flag:
        n += thing.size + thing.size
    return thing.uses, n


@is_told(*CALLS, line="thread.start()")
def test_a_change_made_by_a_thread(flag, n):
    seen = []
    if flag:
        thread = threading.Thread(target=lambda: seen.append(1))
        thread.start()
        thread.join()
    return len(seen)


@is_told(*CALLS, line="pool.submit(")
def test_a_change_made_by_a_pool(flag, n):
    seen = []
    with ThreadPoolExecutor(1) as pool:
        if flag:
            pool.submit(seen.append, 1).result()
    return len(seen)


@is_told(*CALLS, line="asyncio.run(add())")
def test_a_change_made_by_a_coroutine(flag, n):
    seen = []

    async def add():
        seen.append(1)

    if flag:
        asyncio.run(add())
    return len(seen)


@pytest.mark.parametrize("known", [[None, None], None])
def test_a_dimension_past_int32_is_refused(known):
    signature = [tf.TensorSpec(known)]
    measure = tf.function(lambda x: tf.shape(x), input_signature=signature)
    wide = tf.function(lambda x: tf.shape(x, tf.int64), input_signature=signature)
    assert measure(tf.zeros([2**31 - 1, 0])).numpy().tolist() == [2**31 - 1, 0]
    assert wide(tf.zeros([2**31, 0])).numpy().tolist() == [2**31, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="2147483648 does not fit int32"):
        measure(tf.zeros([2**31, 0]))


def test_a_size_past_int32_is_refused():
    count = tf.function(lambda n: tf.size(tf.broadcast_to(1.0, [n, n])))
    assert count(tf.constant(3)) == 9
    with pytest.raises(tf.errors.InvalidArgumentError, match="4294967296 does not fit int32"):
        count(tf.constant(2**16))


@is_told(*CALLS, line="raise KeyError(names.pop())")
def test_a_change_made_by_the_arguments_of_raise(flag, n):
    names = ["a", "b"]
    try:
        if flag:
            raise KeyError(names.pop())
    except KeyError:
        pass
    return len(names)


@is_told(*CALLS, line="assert n < 3")
def test_a_change_made_by_the_message_of_an_assertion(flag, n):
    names = ["a", "b"]
    try:
        assert n < 3, (n, names.pop())
    except AssertionError:
        pass
    return len(names)


@is_told(*CALLS, line=".append(n)")
def test_a_deep_alias_is_changed_in_the_branch_that_picks_it(flag, n):
    a = [n]
    picked = [[[[[[[[[[n]]]]]]]]]]
    if flag:
        a.append(n)
        picked = [[[[[[[[[a]]]]]]]]]
    return len(a), len(picked[0][0][0][0][0][0][0][0][0])
