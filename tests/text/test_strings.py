"""String ops against references that need no TensorFlow."""

import re

import numpy as np
import pytest

import headrace as tf


def random_texts(alphabet, count=300, longest=12):
    random = np.random.default_rng(0)
    sizes = random.integers(0, longest, count)
    return [b"".join(alphabet[i] for i in random.integers(len(alphabet), size=n)) for n in sizes]


def plain(x):
    return x.to_list() if isinstance(x, tf.RaggedTensor) else x.numpy().tolist()


def test_splitting_and_editing_agree_with_bytes_methods(function):
    texts = random_texts([b"a", b"Z", b" ", b"\t", b",", b"\0", b"\xc3"])

    @function
    def apply(x):
        s = tf.strings
        edits = s.lower(x), s.upper(x), s.strip(x), s.length(x), s.substr(x, 0, 3), x + "!"
        return s.split(x), s.split(x, ",,"), s.split(x, maxsplit=2), *edits

    def reference(x):
        edits = x.lower(), x.upper(), x.strip(), len(x), x[:3], x + b"!"
        return x.split(), x.split(b",,"), x.split(None, 2), *edits

    assert list(zip(*map(plain, apply(tf.constant(texts))), strict=True)) == [
        *map(reference, texts)
    ]


def test_decoding_replaces_what_python_replaces(function):
    texts = random_texts([bytes([byte]) for byte in b"a\x80\x8f\x90\xa0\xbf\xc2\xe0\xed\xf0\xf4"])

    @function
    def round_trip(x):
        return tf.strings.unicode_encode(tf.strings.unicode_decode(x, "UTF-8"), "UTF-8")

    assert plain(round_trip(tf.constant(texts))) == [
        x.decode(errors="replace").encode() for x in texts
    ]


def test_floats_are_rounded_correctly(function):
    random = np.random.default_rng(0)
    numbers = random.normal(size=600) * 10.0 ** random.integers(-30, 30, 600)
    texts = [f"{x:.{place % 20}g}" for place, x in enumerate(numbers)]
    texts += ["0." + "0" * 900 + "1e900", "9007199254740993." + "0" * 900 + "1", "5e-324", "1e999"]
    parse = function(lambda x, dtype: tf.strings.to_number(x, dtype))
    assert plain(parse(tf.constant(texts), tf.float64)) == list(map(float, texts))
    # Through float64, the last two would round to the first.
    halfway = tf.constant(["16777217", "16777217.000000001", "1.00000005960464478"])
    assert plain(parse(halfway, tf.float32)) == [16777216, 16777218, 1 + 2**-23]
    with pytest.raises(tf.errors.InvalidArgumentError, match="convert string.*: 1,5"):
        parse(tf.constant(["1", "1,5"]), tf.float32)


def test_hashes_are_tensorflows(function):
    texts = tf.constant([bytes(range(size)) for size in (0, 3, 7, 15, 32, 64, 65, 200)])

    @function
    def buckets(x):
        fast = tf.strings.to_hash_bucket_fast(x, 10**6)
        return fast, tf.strings.to_hash_bucket_strong(x, 10**6, [1, 2])

    assert list(map(plain, buckets(texts))) == [
        [397263, 466970, 184225, 872669, 979081, 367243, 373374, 148851],
        [117435, 582361, 876562, 596204, 107339, 824100, 312037, 131710],
    ]


@pytest.mark.parametrize(
    "pattern", [r"([ab])c?", r"(a|ab)(c|bc)+", r"\b(\w+?)c", r"^(a{2,3})|c$", r"(?i)([^a ])\s"]
)
def test_regular_expressions_agree_with_pythons(function, pattern):
    texts = random_texts([b"a", b"b", b"c", b"A", b" "])

    @function
    def apply(x):
        return tf.strings.regex_replace(x, pattern, r"<\1>"), tf.strings.regex_full_match(
            x, pattern
        )

    replaced, matched = map(plain, apply(tf.constant(texts)))
    assert replaced == [re.sub(pattern.encode(), rb"<\1>", x) for x in texts]
    assert matched == [bool(re.fullmatch(pattern.encode(), x)) for x in texts]


def test_no_pattern_takes_exponential_time():
    text = "a" * 20_000
    assert not tf.strings.regex_full_match(text, "(a|aa)*(a*)*b")
    assert tf.strings.regex_replace(text, "(a+)+b", "") == text


def test_cleaning_and_encoding_a_line_needs_no_python():
    entries = tf.lookup.KeyValueTensorInitializer(["the", "cat"], np.arange(2))
    table = tf.lookup.StaticVocabularyTable(entries, 1)

    @tf.function
    def encode(line):
        text = tf.strings.regex_replace(tf.strings.lower(line), r"[^\w\s]", "")
        return table.lookup(tf.strings.split(text))

    assert plain(encode(tf.constant("The cat, the hat!"))) == [0, 1, 0, 2]
    assert "host call" not in encode.explain(tf.constant(""))


@pytest.mark.parametrize(
    ("precision", "width", "fill"), [(6, 0, ""), (0, 9, "0"), (2, 12, "-"), (100, 0, "+")]
)
def test_floats_are_written_as_printf_does(function, precision, width, fill):
    rng = np.random.default_rng(0)
    anything = rng.integers(-(2**63), 2**63, 300).view(np.float64)
    edges = [0.0, -0.0, 0.5, 1.5, 2.5, 0.125, 999.9999999, 5e-324, 1.7976931348623157e308]
    values = np.concatenate([edges, anything[np.isfinite(anything)], rng.normal(0, 100, 300)])
    write = function(lambda x: tf.strings.as_string(x, precision, width=width, fill=fill))
    expected = [(f"%{fill}{width or ''}.{precision}f" % x).encode() for x in values]
    assert write(values).numpy().tolist() == expected


def test_numbers_become_text_without_python():
    @tf.function
    def label(step, x):
        return tf.strings.format("step {}: ", step) + tf.strings.as_string(x, width=5, fill="0")

    given = tf.constant(3), tf.constant([-np.inf, np.nan])
    assert label(*given).numpy().tolist() == [b"step 3:  -inf", b"step 3:   nan"]
    assert not any(op in label.get_concrete_function(*given).as_text() for op in ("host", "Host"))
