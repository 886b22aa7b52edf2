"""Stand-ins and unknown dimensions that get to inner functions, libraries and other objects."""

import copy
import dataclasses
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agrees, is_told

import headrace as tf

CALLS = (False, 0), (True, 3)


def inner(function):
    return function if tf.executing_eagerly() else tf.function(function)


@agrees(*CALLS)
def test_an_inner_function_counts_an_entry_of_one_path(flag, n):
    table = {}
    if flag:
        table["a"] = 1
    return inner(lambda: len(table))()


@is_told(*CALLS, line="first.append(5)")
def test_an_inner_function_reads_a_stale_pick(flag, n):
    first, second = [1], [2]
    picked = first if flag else second
    first.append(5)
    return inner(lambda: len(picked))()


@is_told(*CALLS, line='f"{number}"')
def test_an_inner_function_formats_an_int_or_a_float(flag, n):
    number = 1 if flag else 2.5
    return inner(lambda: f"{number}")()


@is_told(*CALLS, line="y = scaled(x)")
def test_a_custom_gradient_whose_state_changes_before_it_runs(flag, n):
    factor, x = [2.0], tf.constant(1.0)

    @tf.custom_gradient
    def scaled(x):
        return x * 1.0, lambda upstream: upstream * factor[0]

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = scaled(x)
    factor[0] = 3.0
    return tape.gradient(y, x)


@is_told(*CALLS, line="tape.gradient(")
def test_an_unused_item_has_an_infinite_slope(flag, n):
    x = tf.cast(n, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        items = [x * 2.0]
        for _ in tf.range(2):
            items.append(tf.sqrt(x))
        y = items[0]
    return tape.gradient(y, x)


@is_told(*CALLS, line="np.set_printoptions(precision=1)")
def test_a_library_changes_its_own_state(flag, n):
    with np.printoptions(precision=3):
        if flag:
            np.set_printoptions(precision=1)
        return str(np.array([0.1234]))


@agrees(*CALLS)
def test_a_library_finds_nothing_or_only_tests(flag, n):
    found = []
    if flag:
        np.testing.assert_equal(1, 1)
        found.append(int(re.match("a", "b") is os.getenv("NO SUCH NAME")))
    return len(found)


@dataclasses.dataclass
class Holder:
    items: list


@pytest.mark.parametrize(
    "count",
    [
        lambda holder: len(copy.deepcopy(holder).items),
        lambda holder: len(dataclasses.asdict(holder)["items"]),
        lambda holder: f"{holder}",
        lambda holder: len(tf.nest.flatten({"a": holder.items})),
    ],
)
def test_a_staged_list_inside_what_a_library_takes_apart(count):
    def grown(flag, n):
        holder = Holder([1])
        if flag:
            holder.items.append(2)
        return count(holder)

    is_told(*CALLS, line="lambda holder")(grown)()


@is_told(*CALLS, line="str(thing)")
def test_an_object_with_an_attribute_of_one_path_is_shown(flag, n):
    thing = SimpleNamespace()
    if flag:
        thing.a = 1
    return str(thing)


@agrees(*CALLS)
def test_none_on_one_path_is_put_in_containers(flag, n):
    value = None if flag else n
    items, table = [value, n], {"a": value}
    return sum(x for x in items if x is not None), table["a"] is None


@agrees(*CALLS)
def test_containers_of_what_could_be_none_go_to_ops(flag, n):
    value = n if n >= 0 else None
    items, table = [value, n], {"a": value}
    return tf.stack(items), tf.add_n(items), tf.nest.map_structure(tf.abs, table), sum(items)


@agrees(*CALLS)
def test_a_staged_bool_is_an_index(flag, n):
    return [4, 5][bool(flag)], ([1] + [2] * int(n))[bool(flag)]


@pytest.mark.parametrize(
    "measure",
    [
        lambda x: x.shape.as_list(),
        lambda x: sum(1 for size in x.shape if size),
        lambda x: tf.range(1, *tf.concat([x, [1]], 0).shape),
        lambda x: {0: 5, 3: 6}.get(x.shape[0], 7),
        lambda x: np.shape(x)[0] + 1,
        lambda x: tf.ragged.range(x).shape[0] + 1,
        lambda x: 1 if tf.sparse.from_dense(x).shape[0] else 0,
    ],
)
def test_an_unknown_dimension_is_measured(measure):
    agrees([], [1, 2, 3], signature=[tf.TensorSpec([None], tf.int32)])(measure)()


@is_told([], [1, 2, 3], line="tuple(x.shape)", signature=[tf.TensorSpec([None], tf.int32)])
def test_a_shape_with_an_unknown_dimension_is_a_key(x):
    return tuple(x.shape) in {(3,), (0,)}


@is_told(*CALLS, line="first is second")
def test_two_names_meet_in_a_later_iteration(flag, n):
    first, second, count = [1], [2], 0
    for _ in tf.range(n):
        count += 1 if first is second else 0
        first = second
    return count


@is_told(*CALLS, line="copy.deepcopy(")
def test_a_staged_list_deep_in_a_long_one(flag, n):
    items = [1]
    if flag:
        items.append(2)
    return len(copy.deepcopy([0] * 5000 + [[[[[[[items]]]]]]])[-1][0][0][0][0][0][0])
