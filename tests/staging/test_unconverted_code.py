"""What libraries and other unconverted code change in a staged block is carried, or reported."""

import array
import bisect
import collections
import contextlib
import copy
import dataclasses
import heapq
import io
import itertools
import json
import operator
import queue
import types

import numpy as np
import pytest
from agreement import agrees, is_told

import headrace as tf

BOTH = (True, False)


@agrees(*BOTH)
def test_standard_library_changes_a_list(flag):
    heap, ordered, pair = [5, 7], [1, 9], [0, 0]
    if flag:
        heapq.heappush(heap, 1)
        bisect.insort(ordered, 4)
        operator.setitem(pair, 1, 8)
    return heap[0], ordered[1], pair


@agrees(*BOTH)
def test_operators_in_place(flag):
    settings, items = {"rate": 1}, [1]
    alias, box = items, types.SimpleNamespace(settings={"a": 1})
    if flag:
        settings |= {"rate": 2}
        box.settings |= {"a": 3}
        items *= 2
    return settings, len(alias), box.settings


@agrees(0, 3)
def test_helper_that_is_not_converted(n):
    stats, calls = types.SimpleNamespace(inner={"n": 0}), 0

    @tf.autograph.experimental.do_not_convert
    def bump(by):
        nonlocal calls
        calls += 1
        stats.inner["n"] += by

    for i in tf.range(n):
        bump(i)
    return stats.inner["n"], calls


@agrees(0, 3)
def test_wrappers_of_containers(n):
    wrapped, chained, counts = collections.UserDict(n=0), {"n": 0}, collections.Counter(a=1)
    view = collections.ChainMap(chained, {})
    for _ in tf.range(n):
        wrapped["n"] += 2
        view["n"] = view["n"] + 1
        counts.update(a=2)
    return wrapped["n"], chained["n"], counts["a"]


class Meter:
    def __init__(self):
        self.count = self.depth = 0

    def __iadd__(self, amount):
        if amount > 0:
            self.count += amount
        return self

    def __enter__(self):
        self.depth += 1

    def __exit__(self, *error):
        self.count += 100

    def __neg__(self):
        self.count += 1000
        return self


@agrees(0, 3)
def test_special_methods(n):
    meter = Meter()
    for i in tf.range(n):
        meter += i
        with meter:
            _ = -meter
    return meter.count, meter.depth


@contextlib.contextmanager
def counting(stats):
    stats["open"] += 1
    yield
    stats["closed"] += 1


@agrees(0, 3)
def test_generator_as_a_context_manager(n):
    stats = {"open": 0, "closed": 0}
    for _ in tf.range(n):
        with counting(stats):
            pass
    return stats


class Fields(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


@dataclasses.dataclass(slots=True)
class Slotted:
    n: int = 0


@agrees(0, 3)
def test_attributes_by_other_routes(n):
    fields, slotted, plain = Fields(n=0), Slotted(), types.SimpleNamespace(n=0)
    for _ in tf.range(n):
        fields.n += 1
        object.__setattr__(slotted, "n", slotted.n + 2)
        plain.__dict__["n"] += 1
        plain.n += 10
    return fields["n"], slotted.n, plain.n


@agrees(*BOTH)
def test_objects_that_a_library_makes_in_a_block_are_its_own(flag):
    template, total = {"rows": [1]}, 0
    if flag:
        own, parsed = copy.deepcopy(template), json.loads('{"a": [1]}')
        own["rows"].append(2)
        parsed["a"].append(2)
        seen = set()
        seen.add(1)
        total = len(own["rows"]) + len(parsed["a"]) + len(seen)
    return total, len(template["rows"])


@agrees(*BOTH)
def test_deleted_entry_keeps_its_place_on_the_other_path(flag):
    parts = {"a": 1, "b": 2, "c": 3}
    if flag:
        parts.pop("a")
        return sum(parts.values()) * 100
    return int("".join(map(str, parts.values())))


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: np.zeros(3), lambda x: np.add(x, 1, out=x)),
        (lambda: np.zeros((2, 2)), lambda x: x.T[0].fill(1)),
        (lambda: array.array("i"), lambda x: x.append(1)),
        (lambda: {1}, lambda x: x.difference_update({1})),
        (queue.Queue, lambda x: x.put(1)),
        (io.StringIO, lambda x: print("row", file=x)),
        (lambda: io.StringIO("a\nb"), lambda x: x.readline()),
        (itertools.count, lambda x: list(itertools.islice(x, 2))),
        (lambda: iter([1, 2]), lambda x: sum(x)),
    ],
)
def test_what_cannot_be_carried_is_reported(make, change):
    def run(flag):
        state = make()
        if flag:
            change(state)

    with pytest.warns(UserWarning, match=r"(?s)test_unconverted_code.py, line.*lambda x"):
        tf.function(run)(tf.constant(False))


@is_told(*BOTH, line="list(parts.values())")
def test_order_that_depends_on_the_path(flag):
    parts = collections.OrderedDict(a=1, b=2)
    if flag:
        parts.move_to_end("a")
    return list(parts.values())


@is_told(*BOTH, line="list(parts.values())")
def test_keys_that_are_added_in_another_order(flag):
    parts = {}
    if flag:
        parts["a"], parts["b"] = 1, 2
    else:
        parts["b"], parts["a"] = 2, 1
    return list(parts.values())


@is_told(*BOTH, line="len(counts)")
def test_default_entry_of_a_branch(flag):
    counts = collections.defaultdict(int)
    if flag:
        counts["a"] += 1
    return len(counts)


def test_a_file_that_python_writes_is_reported(tmp_path):
    def run(flag):
        if flag:
            (tmp_path / "done").write_text("yes")

    with pytest.warns(UserWarning, match="write_text"):
        tf.function(run)(tf.constant(False))


def test_data_that_is_only_within_reach_is_not_searched(monkeypatch):
    from headrace._src.pylang import escape_analysis

    class Trainer:
        files = [[k] for k in range(1000)]

        def run(self, x):
            stats, done = types.SimpleNamespace(steps=0), []
            for i in tf.range(3):
                for a, b in zip([1], [2], strict=True):
                    row = {"x": [k for k in range(2) if k]}
                    if x > 0:
                        row["x"] = [x + a + b + len(self.files)]
                    cells = tf.zeros([2], tf.int32)
                    cells[0] = row["x"][0]
                    done.append(i)
                stats.steps += 1
            return stats.steps

    inside, visited = escape_analysis._inside, []
    monkeypatch.setattr(escape_analysis, "_inside", lambda x: visited.append(x) or inside(x))
    assert tf.function(Trainer().run)(tf.constant(1)) == 3
    assert not any(x is Trainer.files for x in visited)
