"""What a trace has read from an object stays fixed. If it is replaced, there is one warning."""

import collections
import gc
import types
import weakref

import pytest

import headrace as tf

pytestmark = pytest.mark.filterwarnings("error")
ONE = tf.constant(1.0)


class Model(tf.Module):
    def __init__(self):
        self.is_on, self.weight, self.shift = True, tf.Variable(2.0), tf.constant(0.0)
        self.parts, self.traces, self.bias = {"mode": "add"}, 0, None

    @tf.function
    def __call__(self, x):
        self.traces += 1
        if self.bias is None:
            self.bias = tf.Variable(0.0)
        is_on = self.is_on and self.parts["mode"] == "add"
        return x * self.weight + self.shift + self.bias if is_on else x


@pytest.mark.parametrize("calls", [1, 20])
@pytest.mark.parametrize(
    ("replace", "line"),
    [
        (lambda model: setattr(model, "is_on", False), "self.is_on"),
        (lambda model: setattr(model, "weight", tf.Variable(5.0)), "self.weight"),
        (lambda model: setattr(model, "shift", model.shift + 1), "self.shift"),
        (lambda model: model.parts.update(mode="skip"), "self.parts"),
    ],
)
def test_replaced_value_warns_once(replace, line, calls):
    model = Model()
    outer = tf.function(lambda x: model(x))
    assert [float(outer(ONE)) for _ in range(calls)] == [2] * calls
    replace(model)
    with pytest.warns(UserWarning, match=line):
        assert outer(ONE) == 2
    assert outer(ONE) == 2


def test_assigning_building_and_counting_draw_no_warning():
    model = Model()
    for step in range(4):
        model.weight.assign(step)
        model.parts["mode"], model.traces = "".join(["a", "dd"]), step
        assert model(ONE) == step


def test_state_that_the_function_itself_replaces_warns_at_the_second_call():
    total, state = ONE, {"sum": ONE}

    def by_name(x):
        nonlocal total
        total = total + x

    def by_key(x):
        state["sum"] += x

    for add in map(tf.function, (by_name, by_key)):
        add(ONE)
        with pytest.warns(UserWarning, match="tf.Variable"):
            add(ONE)


def test_attribute_that_each_call_sets_first_draws_no_warning():
    cell = types.SimpleNamespace(state=ONE, training=False)

    @tf.function
    def run(x, training):
        cell.state, cell.training = x, training
        cell.state += x
        return cell.state if cell.training else x

    assert [float(run(ONE, flag)) for flag in (True, False, True, False)] == [2, 1, 2, 1]


def test_watching_keeps_no_object_alive():
    model = Model()
    model.parts["owner"] = model
    model(ONE)
    watcher = weakref.ref(model)
    del model
    gc.collect()
    assert watcher() is None


@pytest.mark.parametrize(
    "replace",
    [
        lambda net: net.gains.append(tf.Variable(0.0)),
        lambda net: net.gains.reverse(),
        lambda net: setattr(net, "activation", tf.square),
    ],
)
def test_a_replaced_function_or_item_of_a_list_warns(replace):
    net = types.SimpleNamespace(gains=[tf.Variable(2.0), tf.Variable(3.0)], activation=tf.abs)
    run = tf.function(lambda x: net.activation(x * tf.reduce_prod(net.gains)))
    assert run(ONE) == 6
    replace(net)
    with pytest.warns(UserWarning, match="net.activation"):
        assert run(ONE) == 6


@pytest.mark.parametrize("start", [None, [ONE]])
def test_a_tensor_left_for_the_next_call_warns(start):
    state = types.SimpleNamespace(last=start)

    @tf.function
    def change(x):
        if start is None:
            before, state.last = state.last, x
        else:
            before, state.last[0] = state.last[0], x
        return x if before is None else x - before

    change(ONE)
    with pytest.warns(UserWarning, match="before, state.last"):
        change(ONE)


@pytest.mark.parametrize("kind", [collections.deque, collections.UserList, bytearray])
def test_a_sequence_of_another_class_is_an_argument_by_its_items(kind):
    first, items = tf.function(lambda items: items[0]), kind([1])
    assert first(items) == 1
    items[0] = 5
    assert first(items) == 5
