"""Users' names and strings stay data."""

import pytest

import headrace as tf
from headrace._src.kernel import cache, target

MARK = "zqzq"
TEXT = MARK + '"\' \\00 {} {0.__class__} {x %s %n @"a" ; ) é\n}'


@pytest.fixture
def modules(monkeypatch):
    """The text that LLVM is given."""
    texts, assemble, load = [], target.assemble, cache.load
    monkeypatch.setattr(cache, "load", lambda key: load(key) if "headrace." in key else None)
    monkeypatch.setattr(
        target, "assemble", lambda text, *rest: texts.append(text) or assemble(text, *rest)
    )
    return texts


def test_names_keys_and_messages_never_reach_llvm(modules, capsys):
    variable = tf.Variable(1.25, name=MARK)

    def function(features, **options):
        tf.print(TEXT, features[TEXT], TEXT)
        return {TEXT: features[TEXT] * variable * options[TEXT], "text": tf.strings.upper(TEXT)}

    function.__name__ = function.__qualname__ = TEXT
    function.__code__ = function.__code__.replace(co_name=TEXT)
    compiled, arguments = tf.function(function), {TEXT: tf.constant(4.0)}
    result = compiled(arguments, **{TEXT: 1.4375})
    assert result[TEXT] == 7.1875
    assert result["text"].numpy() == TEXT.encode().upper()
    assert capsys.readouterr().err.count(TEXT) == 2
    assert TEXT in repr(compiled) and compiled.explain(arguments, **{TEXT: 1.4375})
    assert modules and not any(MARK in text.lower() for text in modules)


def fail_assert(x):
    assert x < 0, TEXT


def fail_raise(x):
    if x > 0:
        raise ValueError(TEXT)


def parse_line(x):
    return tf.io.decode_csv(TEXT.replace('"', "").replace("\n", ""), [[0]])


FAILURES = [
    fail_assert,
    fail_raise,
    parse_line,
    lambda x: tf.debugging.assert_less(x, 0.0, message=TEXT),
    lambda x: tf.debugging.assert_positive(-x, message=TEXT),
    lambda x: tf.debugging.assert_rank(x, 2, message=TEXT),
    lambda x: tf.debugging.check_numerics(x / 0, TEXT),
    lambda x: tf.Assert(x < 0, [TEXT, x]),
    lambda x: tf.strings.to_number(TEXT),
    lambda x: tf.io.read_file(TEXT),
    lambda x: next(iter(tf.data.TextLineDataset(TEXT))),
    lambda x: tf.io.parse_single_example(b"", {TEXT: tf.io.FixedLenFeature([], tf.int64)}),
    lambda x: tf.io.parse_example([b""], {TEXT: tf.io.FixedLenFeature([], tf.int64)}),
]


@pytest.mark.parametrize("fail", FAILURES)
def test_errors_quote_text_as_it_is(function, fail, modules):
    with pytest.raises((AssertionError, ValueError, tf.errors.OpError)) as caught:
        function(fail)(tf.constant(1.0))
    assert "{} {0.__class__} {x %s %n" in str(caught.value)
    assert not any(MARK in text for text in modules)
