"""Lists, dicts, objects, comprehensions and builtins in staged branches and loops."""

import collections
import dataclasses
import enum
import functools
import itertools
import types

import numpy as np
from agreement import agrees

import headrace as tf

INTS = [tf.TensorSpec([None], tf.int32)]


@agrees(1, 6)
def test_list_methods(n):
    items = [0]
    alias = items
    for i in tf.range(n):
        items.append(i * i)
        if i % 2 == 1:
            items += [i, -i]
    last = items.pop()
    items[0] = 7
    return tf.stack(alias), len(items), last, items[-1], items[::2], sum(items), items


@agrees(1, 4)
def test_list_of_uneven_tensors(n):
    pieces = []
    for i in tf.range(n):
        pieces.append(tf.fill([2, i + 1], i))
    return tf.concat(pieces, axis=1), pieces[-1]


@agrees([[1, 2], [3, 4]], [[5, 6]], signature=[tf.TensorSpec([None, 2], tf.int32)])
def test_list_of_an_unknown_shape(rows):
    steps = []
    for i in tf.range(3):
        steps.append(rows * i)
    return tf.stack(steps, axis=1), tf.concat(steps, 0), tf.add_n(steps)


@agrees(0, 3)
def test_list_of_tuples_filled_by_a_helper(n):
    def note(log, i):
        log.append((i, {"half": float(i) / 2}))

    log = []
    for i in tf.range(n):
        note(log, i)
    total = 0.0
    for i, entry in log:
        total += float(i) + entry["half"]
    return total, bool(log)


@agrees(1, 40)
def test_list_as_a_stack(n):
    stack, leaves = [n], 0
    while stack:
        top = stack.pop()
        if top < 4:
            leaves += 1
        else:
            stack.extend([top // 2, top // 3])
    return leaves


@agrees(1, -1)
def test_append_in_one_branch(x):
    items = [x]
    if x > 0:
        items.append(x * 2)
    return tf.stack(items)


@agrees(0, 5)
def test_fixed_list_indexed_by_a_tensor(n):
    counts = [0, 0, 0]
    table, names = np.array([1.5, 2.5]), {0: 10, 1: 20}
    total = 0.0
    for i in range(n):
        counts[i % 3] += i
        total += table[i % 2] + names[i % 2]
    return counts, total, [tf.negative, tf.square][n % 2](n)


@agrees(0, 4)
def test_attributes_and_entries(n):
    @dataclasses.dataclass
    class Tally:
        total: int = 0
        history: list = dataclasses.field(default_factory=list)

        def add(self, x):
            if x > 0:
                self.total += x
                self.history.append(x)

    tally, box, stats = Tally(), types.SimpleNamespace(count=0), {"sum": 0}
    counts = collections.defaultdict(int)
    for i in tf.range(n):
        tally.add(i)
        box.count += 1
        stats["sum"] += i
        stats.update(last=i)
        counts["seen"] += 1
        fresh = types.SimpleNamespace(items=[])
        fresh.items.append(i)
        fresh.extra = fresh.items[0]
    return tally.total, len(tally.history), box.count, stats["sum"], "last" in stats, counts["seen"]


class Point:
    def __init__(self, x):
        self.x = x if x > 0 else -x


@agrees(0, 3)
def test_plain_objects_are_carried(n):
    point = Point(n)
    for i in tf.range(n):
        point = Point(point.x - 4 * i)
    return point.x


@agrees(0, 3)
def test_item_assignment_reaches_every_name(n):
    table = tf.zeros([3], tf.int32)
    alias = table
    for i in tf.range(n):
        if i != 1:
            table[i] = i + 1
        table[0] += 10
    return alias


@agrees(3)
def test_item_assignment_in_while_loop(n):
    def body(i, table):
        table[i] = i + 1
        return i + 1, table

    table = tf.zeros([3], tf.int32)
    return tf.while_loop(lambda i, _: i < n, body, (0, table))[1], table


@agrees([3, -8, 6], [1], signature=INTS)
def test_folds(x):
    return (
        *(min(x), max(x, key=abs), sum(x, 5), any(x > 5), all(v > 0 for v in x), len(x)),
        *(max(v for v in x if v < 5), min((v for v in x if v > 99), default=-1), 6 in x),
        functools.reduce(lambda a, b: a * b, x),
        next((v for v in x if v < 0), 0),
    )


@agrees([3, -8, 6], [1], signature=INTS)
def test_adapters(x):
    total = 0
    for place, (a, b, c) in enumerate(zip(x, reversed(x), range(2), strict=False), 1):
        total += place * a * b + c
    for a, weight in zip(x, [10, 100], strict=False):
        total += a * weight
    return total, list(map(abs, x)), list(filter(lambda v: v > 0, x)), sum(map(max, x, -x))


@agrees([1, 2, 3], signature=INTS)
def test_iterator_over_a_tensor(x):
    rest = iter(x)
    first = next(rest)
    for item in rest:
        first = first * 10 + item
    return first, next(rest, -1)


@agrees([2, 3], [], signature=INTS)
def test_nested_comprehension(x):
    pairs = [(a, b) for a in x for b in tf.range(a) if b != 1]
    return sum(a * b for a, b in pairs), len(pairs)


@agrees([2, 3])
def test_comprehensions_over_a_known_length_are_python(x):
    a, b = [v + 1 for v in x]
    named = {name: v for name, v in zip("ab", x, strict=True)}  # noqa: C416
    late = [lambda: k for k in range(3)]  # noqa: B023
    return a, b, named, late[0](), dict(enumerate(x))[1], sorted({k % 2 for k in range(4)})


def running_sums(items, skip):
    total = 0
    for item in items:
        if item == skip:
            continue
        total += item
        yield total
    yield from [100, 200]


@agrees([1, 2, 3], [9, 9], [], signature=INTS)
def test_generator_function(x):
    digits = 0
    for place, value in enumerate(running_sums(x, 2)):
        if value == 18:
            break
        digits += place * value
    else:
        digits = -digits
    return digits, list(running_sums(x, 1)), max(running_sums(running_sums(x, 0), 3))


@agrees(2)
def test_endless_python_generators_stay_lazy(x):
    def squares():
        for n in itertools.count():
            yield n * n

    for a, b, _ in zip(squares(), (n for n in itertools.count()), range(3), strict=False):
        x += a * b
    for square in squares():
        if square > 5:
            break
    return x, square, list(itertools.islice((n for n in squares()), 3))


@agrees([3, 1, 2], signature=INTS)
def test_sorting_slicing_and_unpacking(x):
    a, b, c = x
    pairs = [(v, -v) for v in itertools.chain(itertools.islice(x, 1, 3), x)]
    firsts, seconds = zip(*pairs, strict=True)
    return sorted(x, reverse=True), sorted([a, b, c], key=abs), [*firsts, a], seconds.index(-1)


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


@agrees(1, -1)
def test_functions_and_enum_members_from_branches(x):
    mode, apply = Mode.DOWN, tf.negative
    if x > 0:
        mode, apply = Mode.UP, tf.square
    return apply(x * 3), mode.value, 5 if mode is Mode.UP else 6, mode == Mode.DOWN


@agrees(0, 3)
def test_tuple_grows_and_none_is_passed_on(n):
    def described(value):
        return -1 if value is None else value

    seen, last = (), None
    for i in tf.range(n):
        seen += (i,)
        last = i
    return seen, described(last), last or 7


@agrees([2, 0, 1], signature=INTS)
def test_rows_of_a_ragged_tensor(lengths):
    total = 0
    for place, row in enumerate(tf.RaggedTensor.from_row_lengths([5, 6, 7], lengths)):
        total += place * tf.reduce_sum(row) + len(row)
    return total


class Model:
    pass


MODEL = Model()


@agrees(1, 4)
def test_outer_attributes_that_each_call_resets(n):
    MODEL.count, MODEL.outputs = 0, []
    for i in tf.range(n):
        MODEL.count += 1
        MODEL.outputs.append(i)
    return MODEL.count, tf.stack(MODEL.outputs)


@agrees([4, 5])
def test_generators_resume_where_python_left_them(x):
    def multiples(base):
        for factor in itertools.count(1):
            yield base * factor

    flat, rows, scaled = (v for row in ([1, 2], [3]) for v in row), (v for v in x), multiples(x)
    return [next(flat), next(flat), *flat], [next(rows), next(rows)], [next(scaled), next(scaled)]
