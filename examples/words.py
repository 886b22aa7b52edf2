"""Counts the words of text files: reading, regular expression and hash table are one loop.

Usage: words.py [FILE ...]. With no file, it counts the words of Headrace's licence.
"""

import sys
from pathlib import Path

import headrace as tf

LICENCE = Path(__file__).parent.parent / "LICENSE"


def words_of(line):
    letters = tf.strings.regex_replace(tf.strings.lower(line, "utf-8"), r"\PL+", " ")
    return tf.strings.split(letters)


def main(paths):
    words = tf.data.TextLineDataset(paths).map(words_of).unbatch()
    counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, default_value=0)

    @tf.function(jit_compile=True)
    def most_common(how_many):
        for word in words:
            counts.insert(word, counts.lookup(word) + 1)
        keys, values = counts.export()
        top = tf.math.top_k(values, tf.minimum(how_many, tf.size(values)))
        return tf.gather(keys, top.indices), top.values

    for word, count in zip(*most_common(5), strict=True):
        print(word.numpy().decode(), int(count))


if __name__ == "__main__":
    main(sys.argv[1:] or [LICENCE])
