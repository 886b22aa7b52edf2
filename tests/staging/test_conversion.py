"""Which functions are converted, and what conversion must not change."""

import functools
import linecache
import traceback

import pytest
from agreement import agrees

import headrace as tf
from headrace._src.function.tracing import trace_function
from headrace._src.prims.control import While


def magnitude(x, *, scale=1):
    return (x if x > 0 else -x) * scale


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


class Base:
    def __call__(self, x):
        return x + 1 if x > 0 else x

    @staticmethod
    def twice(x):
        return 2 * x if x > 0 else x


class Child(Base):
    __bonus = 10

    @logged
    def __call__(self, x):
        __hidden = x
        if x != 0:
            __hidden = super().__call__(x) + self.__bonus
        return __hidden


@agrees(-2, 0, 3)
def test_callees_convert_on_demand(x):
    class Local:
        def sign(self):
            return 1 if x > 0 else -1

    pair = lambda v: v if v > 0 else 0, lambda v: v if v < 0 else 0  # fmt: skip
    partial = functools.partial(magnitude, scale=3)
    return partial(x), Child()(x), Base.twice(x), Local().sign(), pair[0](x), pair[1](x)


@agrees(0, 1, 5)
def test_nested_function_with_early_exits(x):
    def stepped(n):
        if n == 0:
            return -1
        for i in tf.range(n):
            if i == 0:
                continue
            if i == 3:
                break
        return i

    return stepped(x)


def halvings(n):
    return 0 if n < 2 else 1 + halvings(n // 2)


@agrees(1, 40)
def test_plain_helper_may_recurse(n):
    return halvings(n)


@agrees(2)
def test_generators_and_frame_readers_stay_python(x):
    def evens(limit):
        for number in range(limit):
            if number % 2:
                continue
            yield number

    def described(size):
        if size:
            return "{size}".format(**locals())

    def overridden():
        try:
            return 1
        finally:
            return 2  # noqa: B012

    return sum(x * n for n in evens(5)), described(3), overridden()


SOURCE = "def clip(x):\n    if x > 3:\n        return 3\n    return x\n"


def define(filename):
    names = {}
    exec(compile(SOURCE, filename, "exec"), names)
    return tf.function(names["clip"])


def test_notebook_cells_are_found_through_linecache(monkeypatch):
    entry = (len(SOURCE), None, SOURCE.splitlines(True), "<cell 1>")
    monkeypatch.setitem(linecache.cache, "<cell 1>", entry)
    assert int(define("<cell 1>")(tf.constant(9))) == 3


def test_without_source_only_a_tensor_condition_is_refused():
    clip = define("<string>")
    assert int(clip(9)) == 3
    with pytest.raises(TypeError, match="whose source Python can find"):
        clip(tf.constant(9))


def test_do_not_convert():
    @tf.function
    def run(x):
        return tf.autograph.experimental.do_not_convert(magnitude)(x)

    with pytest.raises(TypeError, match="cannot be used as a bool"):
        run(tf.constant(1))


def test_traceback_shows_the_users_line():
    @tf.function
    def run(x, broken=True):
        if broken:
            return x.no_such_attribute

    with pytest.raises(AttributeError) as caught:
        run(tf.constant(1))
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.line) == ("run", "return x.no_such_attribute")


def test_range_loop_carries_only_its_counter_and_what_is_needed():
    def total(n):
        result = tf.constant(0)
        for i in tf.range(n):
            square = i * i
            result += square
        return result

    ops = list(trace_function(total, [tf.TensorSpec([], tf.int32)]).function.walk())
    assert [len(op.operands) for op in ops if op.primitive is While] == [2]
    assert all(value.shape == () for op in ops for value in op.results)


def test_methods_under_a_wrapt_decorator_are_converted():
    wrapt = pytest.importorskip("wrapt")

    @wrapt.decorator
    def offset(inner, instance, args, kwargs):
        return inner(*args, **kwargs) + getattr(instance, "offset", 0)

    class Magnitude:
        offset_free = offset(lambda x: -x if x < 0 else x)

        @offset
        def __call__(self, x):
            return -x if x < 0 else x

        @offset
        def clipped(self, x):
            return 0 * x if x < 0 else x

    layer, plain = Magnitude(), vars(Magnitude)["offset_free"]
    layer.offset = 10
    found = tf.function(
        lambda x: [plain(x), layer(x), layer.clipped(x), Magnitude.clipped(layer, x)]
    )
    assert list(map(int, found(tf.constant(-2)))) == [2, 12, 10, 10]
