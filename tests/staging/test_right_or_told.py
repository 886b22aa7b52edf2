"""Python that could misread a stand-in, or change state unseen, is right or is reported."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import json
import queue
import threading
from types import SimpleNamespace

import numpy as np
from agreement import agrees, is_told

import headrace as tf

CALLS = (False, 2), (True, 3)


@is_told(*CALLS, line="thing.__class__ = Second")
def test_class_is_replaced(flag, n):

    class First:
        def v(self):
            return 1

    class Second:
        def v(self):
            return 2

    thing = First()
    if flag:
        thing.__class__ = Second
    return thing.v()


@is_told(*CALLS, line="a.flat[0] = 1")
def test_array_is_changed_through_flat(flag, n):
    a = np.zeros(2)
    if flag:
        a.flat[0] = 1
    return a


@is_told(*CALLS, line="a.shape = (2, 2)")
def test_array_is_reshaped_in_place(flag, n):
    a = np.zeros(4)
    if flag:
        a.shape = (2, 2)
    return a.ndim


@is_told(*CALLS, line="c.__next__()")
def test_iterator_is_advanced_by_its_method(flag, n):
    c = itertools.cycle([1, 2])
    if flag:
        c.__next__()
    return next(c)


@is_told(*CALLS, line="a, *_ = it")
def test_iterator_is_unpacked(flag, n):
    it = iter([1, 2, 3, 4])
    if flag:
        a, *_ = it
    return len(list(it))


@agrees(*CALLS)
def test_descriptor_counts_its_reads(flag, n):

    class Counting:
        def __get__(self, thing, t):
            thing.k += 1
            return thing.k

    class Thing:
        k = 0
        v = Counting()

    thing = Thing()
    for _ in tf.range(n):
        _ = thing.v
    return thing.k


@agrees(*CALLS)
def test_users_iterator_is_advanced(flag, n):

    class Thing:
        k = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.k += 1
            return self.k

    thing = Thing()
    for _ in tf.range(n):
        next(thing)
    return thing.k


@agrees(*CALLS)
def test_dataclass_has_an_effect_when_made(flag, n):
    log = []

    @dataclasses.dataclass
    class Thing:
        a: int

        def __post_init__(self):
            log.append(1)

    if flag:
        Thing(1)
    return len(log)


@is_told(*CALLS, line="st.callback(items.append, 1)")
def test_exit_stack_gets_a_callback(flag, n):
    items = [0]
    with contextlib.ExitStack() as st:
        if flag:
            st.callback(items.append, 1)
    return len(items)


@is_told(*CALLS, line="local.k += 1")
def test_thread_local_is_assigned(flag, n):
    local = threading.local()
    local.k = 0
    for _ in tf.range(n):
        local.k += 1
    return local.k


@is_told(*CALLS, line="e.set()")
def test_event_is_set(flag, n):
    e = threading.Event()
    if flag:
        e.set()
    return e.is_set()


@is_told(*CALLS, line="q.put(1)")
def test_queue_of_c_gets_an_item(flag, n):
    q = queue.SimpleQueue()
    if flag:
        q.put(1)
    return q.qsize()


@is_told(*CALLS, line='h.update(b"a")')
def test_hash_is_updated(flag, n):
    h = hashlib.md5()
    if flag:
        h.update(b"a")
    return h.hexdigest()


@is_told(*CALLS, line="(a if flag else b).append(1)")
def test_equal_deques_are_picked_and_changed(flag, n):
    a, b = (collections.deque(), collections.deque())
    (a if flag else b).append(1)
    return len(a), len(b)


@is_told(*CALLS, line="return isinstance(c, list)")
def test_class_of_a_list_or_tuple(flag, n):
    c = [1] if flag else (1,)
    return isinstance(c, list)


@is_told(*CALLS, line="return isinstance(c, int)")
def test_class_of_an_int_or_float(flag, n):
    c = 1 if flag else 2.5
    return isinstance(c, int)


@is_told(*CALLS, line='return tf.constant(f"{c}")')
def test_int_or_float_is_formatted(flag, n):
    c = 1 if flag else 2.5
    return tf.constant(f"{c}")


@is_told(*CALLS, line="return id(c) == id(a)")
def test_id_of_a_pick(flag, n):
    a, b = ([1], [1])
    c = a if flag else b
    return id(c) == id(a)


@is_told(*CALLS, line="return c in [a]")
def test_pick_is_looked_for(flag, n):

    class Thing:
        pass

    a, b = (Thing(), Thing())
    a.v = 1
    b.v = 2
    c = a if flag else b
    return c in [a]


@is_told(*CALLS, line="return c == a")
def test_pick_is_compared_by_identity(flag, n):

    class Thing:
        pass

    a, b = (Thing(), Thing())
    a.v = 1
    b.v = 2
    c = a if flag else b
    return c == a


@is_told(*CALLS, line="return {a: 1}.get(c, 0)")
def test_pick_is_a_key(flag, n):

    class Thing:
        pass

    a, b = (Thing(), Thing())
    a.v = 1
    b.v = 2
    c = a if flag else b
    return {a: 1}.get(c, 0)


@is_told(*CALLS, line='return s < "b"')
def test_picked_string_is_ordered(flag, n):
    s = "a" if flag else "c"
    return s < "b"


@agrees(*CALLS)
def test_picked_string_is_joined(flag, n):
    s = "a" if flag else "b"
    return "-".join([s, "x"])


@is_told(*CALLS, line='return sum(1 for c in f"{int(n) * 5}")')
def test_formatted_string_is_iterated(flag, n):
    return sum(1 for c in f"{int(n) * 5}")


@agrees(*CALLS)
def test_formatted_string_is_padded(flag, n):
    return tf.constant(f"{str(int(n)):>4}")


@is_told(*CALLS, line='return f"{int(n)}" < "2"')
def test_formatted_string_is_ordered(flag, n):
    return f"{int(n)}" < "2"


@is_told(*CALLS, line='return len({f"{int(n)}", "3"})')
def test_formatted_string_is_in_a_set(flag, n):
    return len({f"{int(n)}", "3"})


@is_told(*CALLS, line='return getattr(SimpleNamespace(a3=1), f"a{int(n)}"')
def test_formatted_string_names_an_attribute(flag, n):
    return getattr(SimpleNamespace(a3=1), f"a{int(n)}", 0)


@is_told(*CALLS, line='return json.dumps({"n": int(n)})')
def test_staged_number_goes_to_a_library(flag, n):
    return json.dumps({"n": int(n)})


@agrees(*CALLS)
def test_list_of_staged_numbers_is_formatted(flag, n):
    return f"{[int(n)]}"


@is_told(*CALLS, line='return sorted([f"{int(n)}", "2"])')
def test_formatted_string_is_sorted(flag, n):
    return sorted([f"{int(n)}", "2"])


@agrees(*CALLS)
def test_number_or_none_is_formatted(flag, n):
    v = 1 if flag else None
    return f"{v}"


@is_told(*CALLS, line='return ["a3"].count(f"a{int(n)}")')
def test_formatted_string_is_counted(flag, n):
    return ["a3"].count(f"a{int(n)}")


@is_told(*CALLS, line="return x * 2")
def test_list_or_tensor_is_multiplied(flag, n):
    x = [1, 2] if flag else tf.constant([3, 4])
    return x * 2


@agrees(*CALLS)
def test_staged_tuple_is_not_extended_in_place(flag, n):
    x = (1,)
    for _ in tf.range(n):
        x += (2,)
    y = x
    x += (3,)
    return len(y)


@agrees(*CALLS)
def test_staged_list_is_no_tuple(flag, n):
    x = list(tf.range(n))
    return x == ()


@is_told(*CALLS, line="(*v,) in g.items()")
def test_staged_list_is_unpacked_inside_a_pair(flag, n):
    g = {"a": [1]}
    if flag:
        g["a"].append(2)
    for _, (*v,) in g.items():
        return len(v)


@is_told(*CALLS, line="case [_]:")
def test_staged_list_is_matched(flag, n):
    g = [1]
    if flag:
        g.append(2)
    match g:
        case [_]:
            return 1
        case [_, _]:
            return 2
        case _:
            return 3


@is_told(*CALLS, line='case {"a": _}:')
def test_entry_of_one_path_is_matched(flag, n):
    g = {}
    if flag:
        g["a"] = 1
    match g:
        case {"a": _}:
            return 1
        case _:
            return 2


@agrees(*CALLS)
def test_number_or_none_is_matched(flag, n):
    g = 1 if flag else None
    match g:
        case None:
            return 1
        case int():
            return 2
        case _:
            return 3


@is_told(*CALLS, line="return len(ks)")
def test_view_of_a_dict_was_made_earlier(flag, n):
    d = {"a": 1}
    ks = d.keys()
    if flag:
        d["b"] = 2
    return len(ks)


@is_told(*CALLS, line="return thing == SimpleNamespace(a=1)")
def test_objects_with_other_attributes_are_compared(flag, n):
    thing = SimpleNamespace(a=1)
    if flag:
        thing.b = 2
    return thing == SimpleNamespace(a=1)


@is_told(*CALLS, line="v.count(None)")
def test_none_of_one_path_is_counted(flag, n):
    v = [1 if flag else None, 2]
    return len(list(filter(None, v))), v.count(None)


@is_told(*CALLS, line="return len(list(g))")
def test_iterator_of_a_list_was_made_earlier(flag, n):
    items = [1]
    g = iter(items)
    if flag:
        items.append(2)
    return len(list(g))


@is_told(*CALLS, line="with Swallow():")
def test_context_manager_ends_an_exception(flag, n):

    class Swallow:
        def __enter__(s):
            pass

        def __exit__(s, t, *a):
            return True

    r = 0
    with Swallow():
        if flag:
            raise KeyError
        r = 1
    return r


@is_told(*CALLS, line="with c():")
def test_generator_manager_ends_an_exception(flag, n):
    s = SimpleNamespace(bad=0)

    @contextlib.contextmanager
    def c():
        try:
            yield
        except KeyError:
            s.bad = 1

    with c():
        if flag:
            raise KeyError
    return s.bad


@agrees(*CALLS)
def test_unknown_rank_is_compared(flag, n):
    x = tf.ones([2]) if flag else tf.ones([2, 2])
    return x.shape.rank == 1


@agrees(*CALLS)
def test_unknown_dimension_is_tested(flag, n):
    return 1 if tf.range(n).shape[0] else 0


@agrees(*CALLS)
def test_unknown_dimension_has_a_default(flag, n):
    return tf.range(n).shape[0] or 7


@agrees(*CALLS)
def test_unknown_dimension_is_looked_for(flag, n):
    return 3 in tf.range(n).shape, tf.range(n).shape[0] in (2, 3)


@agrees(*CALLS)
def test_shape_is_compared_as_a_list(flag, n):
    return tf.range(n).shape.as_list() == [3]


@agrees(*CALLS)
def test_unknown_dimension_is_returned(flag, n):
    return tf.range(n).shape[0]


@agrees(*CALLS)
def test_two_unknown_dimensions_are_compared(flag, n):
    return tf.range(n).shape[0] == tf.range(n + 1).shape[0]


@is_told(*CALLS, line="a = tf.py_function(lambda: thing.k, [], tf.int32)")
def test_callback_reads_what_is_changed_later(flag, n):
    thing = SimpleNamespace(k=1)
    a = tf.py_function(lambda: thing.k, [], tf.int32)
    thing.k = 2
    return a


@is_told(*CALLS, line="tf.py_function(lambda: log.append(1), [], [])")
def test_callback_changes_a_local_list(flag, n):
    log = []
    tf.py_function(lambda: log.append(1), [], [])
    return len(log)


@is_told(*CALLS, line="tf.py_function(bump, [], [])")
def test_callback_assigns_a_local_name(flag, n):
    c = 0

    def bump():
        nonlocal c
        c += 1

    tf.py_function(bump, [], [])
    return c


@is_told(*CALLS, line="thing.k += 1")
def test_mapped_function_counts_its_rows(flag, n):
    thing = SimpleNamespace(k=0)

    def f(x):
        thing.k += 1
        return x

    tf.map_fn(f, tf.range(n))
    return thing.k


@is_told(*CALLS, line="thing.k += 2")
def test_condition_of_a_loop_counts_its_calls(flag, n):
    thing = SimpleNamespace(k=0)

    def test(i):
        thing.k += 2
        return i < n

    tf.while_loop(test, lambda i: (i + 1,), (0,))
    return thing.k


@agrees(*CALLS)
def test_inner_function_changes_its_callers_object(flag, n):
    thing = SimpleNamespace(k=0)

    @tf.function
    def bump():
        thing.k += 1

    if flag:
        bump()
    return thing.k


@agrees(*CALLS)
def test_list_is_repeated_a_staged_number_of_times(flag, n):
    items = alias = [1, 2]
    items *= int(n)
    return [7] * int(n), int(n) * (8,), alias


@is_told(*CALLS, line="rows[0][0] = 5")
def test_one_row_is_repeated(flag, n):
    rows = [[0]] * int(n + 1)
    rows[0][0] = 5
    return rows[-1][0]


@agrees(*CALLS)
def test_decorator_has_an_effect(flag, n):
    items = []
    if flag:

        @items.append
        def f():
            pass

    return len(items)


@is_told(True, False, line='record["a"]')
def test_one_record_is_in_two_rows(flag):
    records = [{"a": 8}]
    if flag:
        records.append(records[-1])
    for record in records:
        record["a"] += 1
    return sum(record["a"] for record in records)


@agrees(1, 3)
def test_value_that_a_loop_replaces_sends_no_nan_back(n):
    x = tf.cast(n, tf.float32) * 0
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sqrt(x)
        for _ in tf.range(n):
            y = x * 2
    return tape.gradient(y, x)


@is_told(True, False, line="thing")
def test_object_made_in_a_try_is_changed_after_a_raise(flag):
    thing = SimpleNamespace(n=0)
    try:
        thing = SimpleNamespace(n=1)
        if flag:
            raise KeyError
        thing.n = 2
    except KeyError:
        pass
    return thing.n


@is_told(True, False, line='record["a"] += 1')
def test_record_is_changed_and_listed_in_one_branch(flag):
    last, records = {"a": 6}, [{"a": 8}]
    if flag:
        last["a"] = 7
        records.append(last)
    for record in records:
        record["a"] += 1
    return last["a"]


@is_told((True, 1), (False, 1), line="records[-1].update")
def test_record_is_listed_in_one_branch_and_replaced_in_another(flag, n):
    first, second, records = {"a": 1}, {"a": 6}, [{"a": 8}]
    if n > 1:
        pass
    elif flag:
        records.append(second)
    else:
        second = first
    records[-1].update(a=4)
    return second["a"]


@is_told((True, 0), (False, 1), line="first[n] += 1")
def test_name_misses_a_change_before_a_loop_that_may_not_replace_it(flag, n):
    first, holder = [1, 2], SimpleNamespace(items=[5, 6])
    if flag:
        holder.items = first
    first[n] += 1
    for _ in tf.range(n):
        holder.items = first
    return holder.items[0]


@is_told((True, 2), (False, 2), line=".n = 4")
def test_two_picked_objects_are_one_in_a_later_iteration(flag, n):
    first, second = SimpleNamespace(n=1), SimpleNamespace(n=5)
    for _ in tf.range(n):
        (second if flag else first).n = 4
        second = first
    return second.n


@is_told(0, 3, line="row[0] = 9")
def test_a_later_iteration_picks_a_row_that_an_earlier_one_changed(n):
    row, table = [2, 3], [[1, 2], [3, 4]]
    for _ in tf.range(n):
        row[0] = 9
        row = table[n % 2]
    return row[0]
