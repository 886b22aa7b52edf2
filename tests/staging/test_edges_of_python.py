"""Wrapped dicts, shadowed attributes, caches, formats and numbers at their limits."""

import collections
import enum
import functools
import math
import sys
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
from agreement import agrees, is_told

import headrace as tf

CALLS = (False, 0), (True, 3), (False, 2)


@agrees(*CALLS)
def test_one_item_of_a_long_list_is_changed(flag, n):
    counts = [0] * 600
    if flag:
        counts[-1] += 1
    for _ in tf.range(n):
        counts[3] += 1
    return counts[-1], counts[3]


@agrees(*CALLS)
def test_an_entry_of_one_path_behind_a_wrapper(flag, n):
    plain, wrapped = {}, collections.UserDict()
    proxy = MappingProxyType(plain)
    if flag:
        plain["a"] = wrapped["a"] = 1
    return [(len(x), "a" in x, 1 if x else 0) for x in (proxy, wrapped)]


@is_told(*CALLS, line="len(chain)")
def test_an_entry_of_one_path_in_a_chain(flag, n):
    chain = collections.ChainMap(plain := {}, {"b": 2})
    if flag:
        plain["a"] = 1
    return len(chain)


@agrees(*CALLS)
def test_an_entry_of_one_path_under_a_float(flag, n):
    table = {}
    if flag:
        table[0.5] = 1
    return 0.5 in table


@is_told(*CALLS, line="dir(thing)")
def test_an_attribute_of_one_path_is_listed(flag, n):
    thing = SimpleNamespace()
    if flag:
        thing.a = 1
    return "a" in dir(thing)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "use", [len, dict, lambda d: d, lambda d: d.get("a", 5), lambda d: "a" in d]
)
def test_a_default_key_is_told_of_only_if_its_block_did_not_run(use):
    @tf.function
    def count(n):
        counts = collections.defaultdict(int)
        for _ in tf.range(n):
            counts["a"] += 1
        return use(counts)

    count(tf.constant(2))
    with pytest.warns(UserWarning, match="did not run"):
        count(tf.constant(0))


@agrees(*CALLS)
def test_an_attribute_of_one_path_has_a_fallback(flag, n):
    class Hooked:
        def __getattr__(self, name):
            if name != "size":
                raise AttributeError(name)
            return 9

    class Slotted:
        __slots__ = ("size",)

    hooked, slotted = Hooked(), Slotted()
    if flag:
        hooked.size = slotted.size = 2
    return hooked.size, getattr(slotted, "size", 0), hasattr(slotted, "size")


@agrees(*CALLS)
def test_a_method_is_replaced_on_one_path(flag, n):
    class Thing:
        def first(self):
            return 1

        def second(self):
            return 2

    thing = Thing()
    if flag:
        thing.first = lambda: 3
        Thing.second = lambda self: 4
    return thing.first(), thing.second()


@is_told(*CALLS, line="Thing.size = 5")
def test_a_class_attribute_changes_after_one_path_has_hidden_it(flag, n):
    class Thing:
        size = 1

    thing = Thing()
    if flag:
        thing.size = 2
    Thing.size = 5
    return thing.size


@is_told(*CALLS, line="first = size()")
def test_a_cached_function_whose_input_changes(flag, n):
    sizes, first = [1], 0
    size = functools.cache(lambda: sizes[0])
    if flag:
        first = size()
    sizes[0] = 2
    return first, size()


@is_told(*CALLS, line="sys.exc_info()")
def test_the_handled_exception_is_asked_for(flag, n):
    try:
        if flag:
            raise KeyError
    except KeyError:
        return sys.exc_info()[0] is KeyError
    return False


@agrees(*CALLS)
def test_arithmetic_on_a_picked_member(flag, n):
    Level = enum.IntEnum("Level", "LOW HIGH")
    level = Level.LOW if flag else Level.HIGH
    return level + 1, 10 - level


@agrees(*CALLS)
def test_a_formatted_string_is_padded_or_tested(flag, n):
    word, number = "" if flag else "x", f"{int(n)}"
    padded = f"{word!r:>5}", "%4s|" % number, "{:<3}|".format(number), format(number, "^3")  # noqa: UP031, UP032
    return padded, 1 if f"{word}" else 0


@is_told(*CALLS, line="7:>")
def test_a_width_that_depends_on_a_tensor(flag, n):
    return f"{7:>{int(n) + 1}}"


@is_told(*CALLS, line="* 0.5")
def test_an_operator_that_only_numpy_has(flag, n):
    return (np.array([1, 2]) if flag else np.array([3, 4])) * 0.5


@pytest.mark.parametrize(
    "compute",
    [
        lambda k: (5 >> (k + 62)) + (-5 >> (k + 62)) + (0 << (k + 62)),
        lambda k: 5 << (k - 1),
        lambda k: float(k) ** -1,
        lambda k: min(10.0 ** (k * 400.0), 5.0),
        lambda k: min(math.exp(k * 400.0), 5.0),
        lambda k: math.sin(math.inf if k else 0.0),
        lambda k: math.isinf(math.exp(math.inf if k else 0.0)),
        lambda k: math.log(k) > 1,
        lambda k: math.trunc(-k / 2),
    ],
)
def test_numbers_fail_as_pythons_do(compute):
    def caught(n):
        try:
            return float(compute(int(n)))
        except ZeroDivisionError:
            return -1.0
        except OverflowError:
            return -2.0
        except ValueError:
            return -3.0

    agrees(0, 2)(caught)()


@is_told(*CALLS, line="** 0.5")
def test_a_root_that_is_complex(flag, n):
    return abs((float(n) - 2.0) ** 0.5)


@is_told(*CALLS, line="1e19")
def test_a_float_that_is_too_large_for_64_bits(flag, n):
    return int(float(n) * 1e19) > 5


@is_told(*CALLS, line="2.0**53")
def test_an_int_is_compared_with_the_float_that_it_rounds_to(flag, n):
    return 2**53 + 1 + 0 * int(n) == 2.0**53


@agrees(0, 2)
def test_the_start_of_a_loop_is_also_read_by_its_body(n):
    x = tf.cast(n, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for _ in tf.range(n):
            y = x * 3.0
    return tape.gradient(y, x)
