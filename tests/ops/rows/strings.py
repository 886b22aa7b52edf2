"""Rows for `tf.strings` and `tf.lookup`."""

import numpy as np
from ops.table import INTEGERS, Named, array, row, sample


def texts(*values):
    return np.array([x.encode() if isinstance(x, str) else x for x in values], object)


def of_ragged(op, *args, **kwargs):
    """A row whose first argument is ragged."""
    return row(op, LINES, *args, **kwargs).through(
        lambda tf, op, x, *rest, **named: op(
            tf.RaggedTensor.from_row_lengths(x, [2, 0, 1, 3]), *rest, **named
        )
    )


def table(kind, keys, values, *args, wanted):
    def look_up(tf, op, keys, values, wanted):
        made = op(tf.lookup.KeyValueTensorInitializer(keys, values), *args)
        return made.lookup(wanted), made.size()

    return row(f"lookup.{kind}", keys, values, wanted).through(look_up)


LINES = texts(" The  Quick\tfox ", "", "a,b,,c,", "Née: 12 ÉÈ 😀", "  ", "baaac\nab abc\n")
GRID, SCALAR = LINES.reshape(2, 3), array("one two, three", "string")
SHAPES = (LINES, GRID, SCALAR, texts())
BROKEN = texts(b"a\xe2\x82b\xf0\x80\x80\xed\xa0\x80\xc0\x80\x01\xf4\x90", b"\xff", b"\xc3")
EVERY_LENGTH = texts(*(bytes(np.random.default_rng(n).bytes(n)) for n in range(300)))
CODES = array([[97, 0xE9, 0x20AC], [0x1F600, 0xD800, -1]], "int32")
WORDS, IDS = texts("a", "", "né", "a long word"), array([3, 1, 4, 0], "int64")
PATTERNS = r"""
    [.!?,] a* a*? \s+ \w+ (a|ab)(c|bcd)? ^\s*|\s*$ (?m)^|$ \b \B\w . (?s).. [^a-z] [[:punct:]]
    [[:^alpha:]]+ \pL+ \p{Lu} \P{L} (?i)é|THE (?i:[^b-z]) a{2} a{1,2}? a{2,} x{0} (a*)* (a*)+
    (|a)+ (?U)a+ \Qa,b\E \x41|\x{e9}|\054 []a] [a-] a{,2} (?P<x>b)a \Aa|c\n\z [\d\s] (?:a|b)*c ()
""".split()
BAD_PATTERNS = r"( ) [a a** * (?=a) \1 [z-a] a{3,2} a{1001} \8 \ \pX".split()

ROWS = [
    *(
        row(f"strings.{op}", x)
        for op in ("length", "lower", "upper", "strip", "split", "bytes_split", "reduce_join")
        for x in SHAPES
    ),
    *(of_ragged(f"strings.{op}") for op in ("length", "lower", "split", "bytes_split")),
    *(row("strings.length", x, "UTF8_CHAR") for x in (LINES, BROKEN)),
    *(row(f"strings.{op}", LINES, encoding="utf-8") for op in ("lower", "upper")),
    row("strings.lower", SCALAR, encoding="utf-8"),
    *(row("strings.split", LINES, sep, most) for sep in (None, ",", "aa") for most in (-1, 0, 2)),
    row("strings.split", SCALAR, array(", ", "string")),
    row("strings.split", sample("int32", 2)).raises("TypeError").differs("It raises ValueError."),
    *(row("strings.substr", LINES, 0, size) for size in (0, 3, -1, 99)),
    *(row("strings.substr", LINES[3], at, 2, "UTF8_CHAR") for at in (1, -2, 12)),
    row("strings.substr", SCALAR, array([1, -3], "int32"), array([2, 9], "int32")),
    row("strings.substr", LINES, 1, 1).raises("InvalidArgumentError"),
    of_ragged("strings.substr", 0, 2),
    row("add", GRID, LINES[:3]),
    row("strings.join", [GRID, "-", GRID], separator="/"),
    row("strings.join", [SCALAR, SCALAR]),
    row("strings.join", [LINES, LINES[:2]]).raises("InvalidArgumentError"),
    row("strings.join", LINES).through(lambda tf, op, x: op([tf.strings.split(x), "!"], "_")),
    *(row("strings.reduce_join", GRID, a, separator="|") for a in (0, -1, [0, 1], [1, 0], [])),
    row("strings.reduce_join", GRID, 0, keepdims=True),
    *(of_ragged("strings.reduce_join", axis, separator="|") for axis in (None, 1)),
    of_ragged("strings.reduce_join", 0),
    row("strings.unsorted_segment_join", GRID[::-1], array([2, 2], "int32"), 3, "|"),
    *(row("strings.ngrams", x, 2) for x in (LINES, GRID, GRID.reshape(2, 1, 3))),
    row("strings.ngrams", GRID, 4),
    of_ragged("strings.ngrams", [2, 1], "_", ("<", ">")),
    of_ragged("strings.ngrams", 3, pad_values="P", padding_width=1),
    of_ragged("strings.ngrams", [4, 3], preserve_short_sequences=True),
    of_ragged("strings.ngrams", 5, " ", "P", 1, True),
    row("strings.ngrams", LINES, 0).raises("ValueError"),
    *(
        row("strings.as_string", array([np.iinfo(d).min, 0, 7, np.iinfo(d).max], d))
        for d in INTEGERS
    ),
    *(row("as_string", array([-5, 12], "int32"), width=4, fill=f) for f in ("", *"0-+ ")),
    *(row("as_string", sample(d, 3)) for d in ("bool", "float16", "float32", "complex64")),
    row("as_string", array([0.25, -np.inf, 1e9], "float64"), 2, width=8, fill="0"),
    row("as_string", array([0.25, np.nan, 1e9], "float32"), scientific=True),
    row("as_string", array([0.25, 1e9], "float32"), shortest=True),
    row("as_string", sample("int32", 2), precision=2).raises("InvalidArgumentError"),
    *(
        row(
            "strings.to_number",
            texts(" 1.5 ", "-0", "+.5e1", "0.1", "16777217.01", "1e50", "-Inf", "nan", "0x1p3"),
            Named(dtype),
        ).within(0)
        for dtype in ("float32", "float64")
    ),
    row("strings.to_number", texts("-2147483648", " +07 ", "2147483647"), Named("int32")),
    row("strings.to_number", texts(str(-(2**63)), str(2**63 - 1)), Named("int64")),
    row("strings.to_number", texts(str(2**64 - 1)), Named("uint64")),
    *(
        row("strings.to_number", texts("1", bad), Named(dtype)).raises("InvalidArgumentError")
        for bad, dtype in [("", "float32"), ("1e", "float64"), ("2147483648", "int32")]
    ),
    row("strings.to_hash_bucket_fast", EVERY_LENGTH, 2**63 - 1),
    row("strings.to_hash_bucket_strong", EVERY_LENGTH, 2**63 - 1, [123, 2**62 + 5]),
    row("strings.to_hash_bucket", EVERY_LENGTH, 1000),
    of_ragged("strings.to_hash_bucket_fast", 7),
    row("strings.format", "{} and {}", [sample("int32", 9), GRID]),
    *(row(f"strings.unicode_{op}", x, "UTF-8") for op in ("decode", "split") for x in SHAPES),
    *(
        row("strings.unicode_decode", BROKEN, "UTF-8", how, 63, True)
        for how in ("replace", "ignore")
    ),
    row("strings.unicode_decode", BROKEN, "UTF-8", "strict").raises("InvalidArgumentError"),
    row("strings.unicode_decode", texts("é😀".encode("utf-16-be"), b"\xd8\0"), "UTF-16-BE"),
    row("strings.unicode_decode_with_offsets", GRID, "UTF-8"),
    row("strings.unicode_split_with_offsets", BROKEN, "UTF-8"),
    of_ragged("strings.unicode_split", "UTF-8"),
    *(row("strings.unicode_encode", x, "UTF-8") for x in (CODES, CODES[0], CODES[None])),
    row("strings.unicode_encode", CODES, "UTF-16-BE", "ignore"),
    row("strings.unicode_encode", CODES, "UTF-8", "strict").raises("InvalidArgumentError"),
    row("strings.unicode_transcode", BROKEN, "UTF-8", "UTF-32-BE"),
    *(row("strings.regex_replace", LINES, pattern, r"<\0>") for pattern in PATTERNS),
    *(row("strings.regex_full_match", LINES, f"(?s){p}.*") for p in (r"\s", "a|ba+c", r"\pL+:")),
    *(
        row("strings.regex_full_match", LINES, p).raises("InvalidArgumentError")
        for p in BAD_PATTERNS
    ),
    *(row("strings.regex_replace", LINES, "(a)(b)?", to) for to in (r"\2\\\1", r"\3", r"x\y")),
    row("strings.regex_replace", LINES, "a", "", replace_global=False),
    row("strings.regex_replace", BROKEN[1:], ".", "-"),
    row("strings.regex_replace", LINES, array("[ab]", "string"), array("-", "string")),
    of_ragged("strings.regex_replace", " +", "_"),
    table("StaticHashTable", WORDS, IDS, -1, wanted=sample("string", 3, 4)),
    table("StaticHashTable", IDS, WORDS, "?", wanted=sample("int64", 9)),
    table(
        "StaticHashTable", IDS.astype("int32"), sample("float32", 4), 0, wanted=array(4, "int32")
    ),
    table("StaticHashTable", texts("a", "a"), IDS[:2], 0, wanted=WORDS).raises(
        "FailedPreconditionError"
    ),
    table("StaticVocabularyTable", WORDS, IDS, 5, wanted=sample("string", 3, 4)),
    table("StaticVocabularyTable", IDS, IDS, 1000, wanted=sample("int64", 9)),
]
