"""A state that is damaged or does not fit is refused, changes nothing, and crashes nothing."""

import contextlib
import itertools
import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from iterators.support import eventually, heavy_noise, rest, workers

import headrace as tf

Dataset = tf.data.Dataset
HEADER = struct.Struct("<8sIIQ")


def sample():
    """Stored states were saved from this. Every later release must still open them."""
    words = Dataset.from_tensor_slices(["oats", "", "rye", "blé", "spelt"]).repeat(4)
    rows = Dataset.zip((Dataset.range(20), words)).shuffle(4, seed=7).window(3)
    return rows.flat_map(lambda a, b: Dataset.zip((a, b))).map(slowly, 16).batch(2)


def slowly(number, word):
    return tf.ensure_shape(tf.numpy_function(np.negative, [number], tf.int64), []), word


def test_a_state_of_version_1_opens():
    iterator = iter(sample())
    iterator.set_state((Path(__file__).parent / "version1.state").read_bytes())
    numbers = [-number for batch, _ in rest(iterator) for number in batch]
    assert numbers == [7, 4, 9, 8, 10, 3, 11, 12, 6, 13, 14, 17, 18, 16, 15, 19]


def test_any_flipped_or_missing_byte_is_refused_and_changes_nothing():
    iterator = iter(Dataset.range(9).shuffle(3))
    state = iterator.get_state()
    next(iterator)
    before = iterator.get_state()
    for place in range(len(state)):
        flipped = state[:place] + bytes([state[place] ^ 4]) + state[place + 1 :]
        for bad in (flipped, state[:place]):
            with pytest.raises((tf.errors.DataLossError, tf.errors.UnimplementedError)):
                iterator.set_state(bad)
    assert iterator.get_state() == before


def test_a_later_version_is_named():
    iterator = iter(Dataset.range(3))
    state = bytearray(iterator.get_state())
    state[8] = 99
    with pytest.raises(tf.errors.UnimplementedError, match="version 99"):
        iterator.set_state(state)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: Dataset.range(9).skip(1), "only one of them has"),
        (lambda: Dataset.range(5).take(8), "length"),
        (lambda: Dataset.range(9, output_type=tf.int32).take(8), "int32"),
    ],
)
def test_another_pipelines_state_is_refused(other, reason):
    iterator = iter(Dataset.range(9).take(8))
    next(iterator)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"another pipeline.*{reason}"):
        iterator.set_state(iter(other()).get_state())
    assert int(next(iterator)) == 1


def test_a_state_is_bytes():
    with pytest.raises(TypeError, match="get_state"):
        iter(Dataset.range(3)).set_state({"position": 1})


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_generator_says_that_it_cannot_be_saved(is_nested):
    rows = Dataset.from_generator(lambda: range(5), output_signature=tf.TensorSpec([], tf.int32))
    iterator = iter(Dataset.range(2).flat_map(lambda _: rows) if is_nested else rows.prefetch(1))
    with pytest.raises(tf.errors.FailedPreconditionError, match="from_generator"):
        iterator.get_state()
    assert rest(iterator)[:5] == [0, 1, 2, 3, 4]


def own_table():
    def look_up(keys):
        initializer = tf.lookup.KeyValueTensorInitializer(keys, tf.range(3))
        table = tf.lookup.StaticHashTable(initializer, -1)
        return Dataset.from_tensor_slices(keys).repeat(3).map(table.lookup)

    return Dataset.from_tensor_slices([["a", "b", "c"], ["d", "e", "f"]]).flat_map(look_up)


def ragged_words():
    lines = Dataset.from_tensor_slices(["a b", "c", "d e f"] * 9).batch(2).map(tf.strings.split)
    return lines.shuffle(4, seed=1).map(lambda x: tf.strings.reduce_join(x, axis=1))


WRONG = [None, -1, 0, 1, 2, 5, 2**31, 2**62, -(2**63), 2**70, 0.5, "", "Range#1", [], {}, [0], True]
WORDS = [-1, 0, 1, 3, 1000, 2**31, 2**62, -(2**63), 2**63 - 1]


def places_in(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places_in(node[key])


def forged(state, rng):
    """One part is wrong, and the checksum is right."""
    magic, version, _, length = HEADER.unpack_from(state)
    outline = json.loads(state[HEADER.size :][:length])
    content = bytearray(state[HEADER.size + length :])
    if rng.random() < 0.5:
        places = list(places_in([outline["cells"], outline["records"]]))
        (node, key), (other, other_key) = rng.sample(places, 2)
        node[key] = rng.choice([json.loads(json.dumps(other[other_key])), rng.choice(WRONG)])
    else:
        struct.pack_into("<q", content, rng.randrange(len(content) - 7), rng.choice(WORDS))
    text = json.dumps(outline).encode()
    return HEADER.pack(magic, version, zlib.crc32(text + content), len(text)) + text + content


@pytest.mark.parametrize(
    "build",
    [sample, own_table, ragged_words, lambda: Dataset.range(5).map(heavy_noise, 2).prefetch(9)],
)
def test_a_forged_state_gives_elements_or_errors(build):
    iterator, rng = iter(build()), random.Random(0)
    next(iterator)
    eventually(lambda: not workers())  # So that the state is the same in every run.
    state, refusals = iterator.get_state(), 0
    expected = rest(iterator)
    for _ in range(200):
        try:
            iterator.set_state(forged(state, rng))
        except tf.errors.OpError:
            refusals += 1
        with contextlib.suppress(tf.errors.OpError):
            list(itertools.islice(iterator, 3))
    assert 30 < refusals < 190
    iterator.set_state(state)
    assert rest(iterator) == expected
