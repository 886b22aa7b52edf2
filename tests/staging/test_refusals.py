"""Where staging would change a program's meaning, it warns or refuses, with the line and a fix."""

import contextlib
import itertools
import types
import warnings

import numpy as np
import pytest

import headrace as tf


def refusal(function, *arguments):
    with pytest.raises((TypeError, ValueError)) as caught:
        tf.function(function)(*map(tf.constant, arguments))
    assert len(str(caught.value).splitlines()) <= 15
    return str(caught.value)


def warning(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tf.function(function)(tf.constant(3))
    (found,) = caught
    return str(found.message)


def test_name_with_two_dtypes():
    def run(x):
        if x > 0:
            x = tf.cast(x, tf.float32)
        return x + x

    text = refusal(run, 1)
    assert "`x` is either a tensor of float32 or a tensor of int32" in text
    assert "if x > 0:" in text and "tf.cast" in text


def test_results_of_two_structures():
    text = refusal(lambda x: tf.cond(x > 0, lambda: (x, x), lambda: x), 1)
    assert "either a tuple of 2 or a tensor of int32" in text


def test_structure_that_grows_forever():
    def run(n):
        nested = None
        for i in tf.range(n):
            nested = (i, nested)
        return nested

    text = refusal(run, 2)
    assert "for i in tf.range(n):" in text and "new structure" in text


def test_loop_body_with_too_few_results():
    text = refusal(lambda n: tf.while_loop(lambda a, b: a < n, lambda a, b: [a], [0, 0]), 1)
    assert "has 2 variables, but its body gave 1" in text


def test_staged_list_where_python_needs_its_length():
    def run(n):
        return divmod(*[i for i in tf.range(n)])  # noqa: C416

    text = refusal(run, 2)
    assert "return divmod(" in text and "tf.stack" in text


def test_recursion_that_changes_outer_python_state():
    def digits(n):
        found = []

        def peel(rest):
            if rest > 0:
                peel(rest // 10)
                found.append(rest % 10)

        peel(n)
        return tf.stack(found)

    def depth(n):
        count = 0

        def halve(rest):
            nonlocal count
            count += 1
            if rest > 1:
                halve(rest // 2)

        halve(n)
        return count

    assert "This list is changed by `peel`" in refusal(digits, 123)
    assert "count += 1" in refusal(depth, 9) and "tf.Variable" in refusal(depth, 9)


@pytest.mark.parametrize("source", ["last", "item", "list"])
def test_gradient_by_a_tensor_that_a_loop_made_and_used(source):
    def run(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            inner = []
            for _ in tf.range(n):
                doubled = 2 * x
                inner.append(doubled)
                x = doubled * doubled
        return tape.gradient(x, {"last": doubled, "item": inner[0], "list": inner}[source])

    text = refusal(run, 1.5, 2)
    assert "tape.gradient(x," in text and "Open the tape inside" in text


def test_numpy_on_a_staged_tensor_has_tensorflows_classes_and_only_user_frames():
    for use, kind in [(lambda x: x.numpy(), AttributeError), (np.asarray, NotImplementedError)]:
        with pytest.raises(kind, match="no value until") as caught:
            tf.function(lambda x, use=use: use(x))(tf.constant([1]))
        assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_generator_that_wraps_a_dataset():
    def doubled(rows):
        with contextlib.nullcontext():
            for row in rows:
                yield 2 * row

    text = refusal(lambda: sum(doubled(tf.data.Dataset.range(3))))
    assert "for row in rows:" in text and "(f(x) for x in dataset)" in text


def test_generator_that_is_resumed():
    def doubled(rows):
        for row in rows:
            yield 2 * row

    def run(x):
        items = doubled(x)
        return sum(items), sum(items)

    assert "cannot be resumed" in refusal(run, [1, 2])


def test_statement_that_cannot_leave_its_frame():
    def run(x):
        if x > 0:
            return locals()

    text = refusal(run, 1)
    assert "if x > 0:" in text and "into a helper" in text


def test_staged_number_as_a_new_key():
    def run(n):
        seen = {}
        for i in range(n):
            seen[i] = True

    text = refusal(run, 2)
    assert "seen[i] = True" in text and "tf.lookup" in text


def test_endless_python_iterator_beside_a_dataset():
    text = refusal(lambda: list(zip(itertools.cycle([1]), tf.data.Dataset.range(2), strict=False)))
    assert "may never end" in text and ".repeat()" in text


def test_generator_that_never_sees_its_iterator_end():
    source = iter(tf.data.Dataset.range(2))

    def pulled():
        while True:
            yield next(source)

    def run():
        for _ in zip(pulled(), itertools.count(), strict=False):
            pass

    assert "only known at run time" in refusal(run)


def test_item_assignment_through_an_uncertain_alias():
    def run(x):
        a, b = tf.stack([x, x]), tf.stack([x, -x])
        chosen = a if x > 0 else b
        chosen[0] = 9
        return a

    text = refusal(run, 1)
    assert "chosen[0] = 9" in text and "tf.identity" in text


def test_text_of_an_exception_that_is_yet_to_be_raised():
    def run(x):
        try:
            assert x > 0
        except AssertionError as error:
            return f"failed: {error}"

    assert "str(error)" in refusal(run, 1)


def test_python_iterator_warns_and_advances_once():
    prices = iter([1, 20, 300])

    def run(n):
        total = 0
        for i in tf.range(n):
            total += next(prices) * i
        return total

    text = warning(run)
    assert "total += next(prices) * i" in text and "tf.data.Dataset" in text
    assert next(prices) == 20


def test_counter_warns_and_counts_once():
    till = types.SimpleNamespace(number=0)

    def run(n):
        total = 0
        for i in tf.range(n):
            till.number += 1
            total += i
        return total

    text = warning(run)
    assert "till.number += 1" in text and "tf.Variable" in text
    assert till.number == 1


def test_tensors_appended_to_an_outer_list_warn():
    history = []

    def run(n):
        for i in tf.range(n):
            history.append(i)

    text = warning(run)
    assert "history.append(i)" in text and "return it" in text


def test_numpy_random_warns():
    rng = np.random.default_rng(0)

    def run(n):
        for _ in tf.range(n):
            n += int(rng.integers(9))

    text = warning(run)
    assert "rng.integers(9)" in text and "tf.random" in text


def test_tracing_a_body_again_does_not_show(capsys):
    traces = []

    def run(n):
        total = 0
        for i in tf.range(n):
            print("tracing")
            if i > 0:
                traces.append("body")
            total += i
        return total

    assert "traces.append" in warning(run)
    assert (traces, capsys.readouterr().out) == (["body"], "tracing\n")


@pytest.mark.filterwarnings("error")
def test_variable_made_on_first_use_is_no_cause_for_warning():
    layer = types.SimpleNamespace(built=False)

    @tf.function
    def run(n):
        total = 0
        for i in tf.range(n):
            if not layer.built:
                layer.weight, layer.built = tf.Variable(2), True
            total += layer.weight * i
        return total

    assert int(run(tf.constant(4))) == 12
    assert int(layer.weight) == 2
