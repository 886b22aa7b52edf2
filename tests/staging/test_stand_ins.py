"""A value that depends on the path taken does what Python's would, or says that it cannot."""

import collections
import enum
import json
import types

import pytest
from agreement import agrees, is_told

import headrace as tf

BOTH = (True, False)


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


class Gain:
    def __init__(self):
        self.factor = 1

    def __call__(self, x):
        return self.factor * x


class Mute(Gain):
    pass


@agrees(*BOTH)
def test_picked_object_is_inspected_and_changed(flag):
    first, second = Gain(), Mute()
    chosen, mode = (first, Mode.FAST) if flag else (second, Mode.SLOW)
    chosen.factor += 2
    facts = isinstance(chosen, Mute), type(chosen) is Gain, hasattr(chosen, "x"), chosen is first
    speeds = {Mode.FAST: 9, Mode.SLOW: 1}
    return *facts, first(1), second(1), speeds[mode], mode in {Mode.FAST}, f"{mode}"


@agrees(1, 3)
def test_rows_of_a_table_see_each_others_changes(n):
    table = [[1] * 3 for _ in range(3)]
    for i in tf.range(1, n):
        above, row, same = table[i - 1], table[i], table[i]
        for j in tf.range(1, 3):
            row[j] = above[j] + same[j - 1]
    return table


@agrees(0, 3)
def test_two_buffers_that_swap(n):
    old, new = [1, 1], [0, 0]
    for _ in tf.range(n):
        new[0], new[1] = old[1], old[0] + old[1]
        old, new = new, old
    return old


@agrees(0, 5)
def test_buffer_that_is_emptied(n):
    sums, pending = [], []
    for i in tf.range(n):
        pending.append(i)
        if len(pending) == 2:
            sums.append(sum(pending))
            pending = []
    return sums, pending


@agrees(1, 6)
def test_stack_of_records(n):
    stack, total = [{"left": n}], 0
    while stack:
        top = stack.pop()
        top["left"] -= 2
        total += 1
        if top["left"] > 0:
            stack.append({"left": top["left"]})
    return total


@is_told(0, 1, 2, line="best[0] += 1")
def test_change_through_a_name_that_a_loop_may_rebind(n):
    best, other = [0], [5]
    for _ in tf.range(n):
        best[0] += 1
        best = other
    return other


@is_told(*BOTH, line="left.append(7)")
def test_two_picks_of_one_list(flag):
    a, b = [1], [2]
    left, right = (a if flag else b), (a if flag else [3])
    left.append(7)
    return len(right)


@is_told(*BOTH, line="chosen.add(5)")
def test_pick_between_equal_sets(flag):
    a, b = {1}, {1}
    chosen = a if flag else b
    chosen.add(5)
    return len(b)


@is_told(*BOTH, line="chosen is a")
def test_identity_of_a_picked_list(flag):
    a, b = [1], [2]
    chosen = a if flag else b
    return chosen is a


@is_told(2, line='row["n"] = i')
def test_one_record_appended_many_times(n):
    row, rows = {"n": 0}, []
    for i in tf.range(n):
        row["n"] = i
        rows.append(row)
    return [x["n"] for x in rows]


@is_told(2, line='late[0]["n"] = 9')
def test_slice_of_a_staged_list_shares_its_rows(n):
    rows = [{"n": i} for i in range(n)]
    late = rows[1:]
    late[0]["n"] = 9
    return [x["n"] for x in rows]


def test_argument_that_misses_a_change_is_reported():
    def bump(left, right, n):
        for _ in tf.range(n):
            left[0] += 1
            left, right = right, left

    with pytest.warns(UserWarning, match=r"left\[0\] \+= 1"):
        tf.function(bump)([tf.constant(0)], [tf.constant(0)], tf.constant(2))


@agrees(0, 1, 5)
def test_staged_list_operations(n):
    items, alias = [], {"all": []}
    keep = items.append
    for i in tf.range(n):
        keep(i)
        alias["all"] += [i, i]
    facts = [items == [], items != [0], type(items) is list, list(map(len, alias.values()))]
    if n > 3:
        del items[0]
        items.remove(3)
        items[1:2] = [7, 8]
        del items[-1:]
    return facts, items, tf.nest.map_structure(lambda x: x + 1, alias)


@agrees(0, 3)
def test_python_list_that_its_own_loop_extends(start):
    pending, count = [start], 0
    for depth in pending:
        count += 1
        if depth > 0:
            pending.append(depth - 1)
    return count


@is_told(2, line="json.dumps(groups)")
def test_staged_list_inside_what_a_library_is_given(n):
    groups = {"all": []}
    for _ in tf.range(n):
        groups["all"].append(1)
    try:
        return json.dumps(groups)
    except TypeError:
        return ""


@agrees(*BOTH)
def test_entries_and_attributes_of_one_path(flag):
    extras, box = {"a": 1}, types.SimpleNamespace()
    maybe = {}
    if flag:
        extras["b"] = box.b = maybe["c"] = 2
    try:
        found = box.b
    except AttributeError:
        found = -1
    facts = len(extras), hasattr(box, "b"), getattr(box, "b", 5), bool(maybe), found
    return facts, maybe.pop("c", 0), extras


@is_told(*BOTH, line="for key in extras")
def test_keys_of_a_dict_with_an_entry_of_one_path(flag):
    extras = {"a": 1}
    if flag:
        extras["b"] = 2
    return sum(len(key) for key in extras)


@agrees(*BOTH)
def test_none_on_one_path(flag):
    value = 3 if flag else None
    values = [1 if flag else None, 2]
    return value == 3, value != None, isinstance(value, int), 2 in values, None in values  # noqa: E711


@agrees(*BOTH)
def test_strings_that_depend_on_the_path(flag):
    phase, level = ("train", 1) if flag else ("test", 0)
    table = {"level0": 5, "level1": 6}
    texts = f"{phase:>6}/" + "x", "%s: %03d%%" % (phase, level), f"{phase + '!'}", str(level)  # noqa: UP031
    return *texts, table[f"level{level}"], f"level{level}" in table, str(level) == "1"


@pytest.mark.parametrize(
    "use",
    [
        lambda phase, level: phase.upper(),
        lambda phase, level: len(f"{level}"),
        lambda phase, level: f"n{level}"[1],
        lambda phase, level: "1" in f"{level}",
        lambda phase, level: {}.setdefault(f"{level}", 0),
    ],
)
def test_python_cannot_have_the_characters_of_a_staged_string(use):
    with pytest.raises(ValueError, match="characters of this string"):
        tf.function(lambda flag: use(*(("a", 1) if flag else ("b", 2))))(tf.constant(True))


@is_told(*BOTH, line="zfill")
def test_method_of_a_formatted_string(flag):
    return str(1 if flag else 2).zfill(3)


@agrees(0, 1, 2)
def test_number_on_one_path_and_vector_on_another(kind):
    weights = 2
    if kind == 1:
        weights = tf.ones([3], tf.int32)
    elif kind == 2:
        weights = tf.range(3)
    return tf.reduce_sum(weights), weights * tf.range(3), tf.size(weights + 1), weights


def test_broadcast_number_stays_in_machine_code():
    def scaled(x, flag):
        mask = 1.0
        if flag:
            mask = tf.nn.relu(x)
        return x * mask

    result = tf.function(scaled).get_concrete_function(tf.ones([2, 3]), tf.constant(True))
    assert result.structured_outputs.shape == (2, 3)


@is_told(70, line="total *= 2")
def test_int_past_64_bits(n):
    total = 1
    for _ in range(n):
        total *= 2
    return total > 0


@agrees([1, 2, 3], [1], signature=[tf.TensorSpec([None], tf.int32)])
def test_unknown_dimension_through_a_helper(x):
    def head(values, count):
        return values[:count]

    (size,) = x.shape
    return head(tf.range(9), size), size != 1, x.shape == (3,)


def test_none_that_is_no_dimension_still_means_no_bound():
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def head(x, limit=None):
        return tf.reshape(x, [-1, x.shape[1]])[:limit]

    assert head(tf.ones([3, 2])).shape == (3, 2)


class Tagged(list):
    tag = 0


@agrees(*BOTH)
def test_containers_of_other_classes_leave_a_branch(flag):
    items, wrapped = Tagged([1]), collections.UserDict(a=1)
    items.tag = 5
    if flag:
        items, wrapped = Tagged([2]), collections.UserDict(a=2)
        items.tag = 6
    return items[0], items.tag, wrapped["a"]


@is_told((False, 1), (True, 1), line='second["a"] = 4')
def test_change_that_reaches_its_original_on_only_some_paths(flag, n):
    first = {"a": 1}
    second = first
    if n > 0:
        if flag:
            second = {"a": 2}
    second["a"] = 4
    return first["a"]


@is_told((1, 0), (1, 2), line="[first, second][place][0] = 3")
def test_pick_among_names_that_may_be_one_object(place, n):
    first, second = [1], [2]
    for _ in tf.range(n):
        second = first
    [first, second][place][0] = 3
    return first[0]


@is_told((True, 1), line='second["a"] = 5')
def test_stale_pick_in_a_list_that_is_then_staged(flag, place):
    first, second, records = {"a": 1}, {"a": 2}, [{"a": 0}]
    if flag:
        records.append([first, second][place])
        second["a"] = 5
    return records[-1]["a"]
