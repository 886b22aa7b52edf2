"""Pipelines over a table of many like columns, and the same over a table of two."""

import numpy as np

import headrace as tf

Dataset = tf.data.Dataset


def table(ids, width):
    """Works on NumPy's arrays of any shape."""
    columns = {f"n{k}": (ids * k).astype("float32") for k in range(width)}
    columns |= {f"w{k}": np.char.mod("%d", ids + k).astype("S") for k in range(width // 12)}
    return columns | {"id": ids}


def _renamed(row):
    return dict(reversed(row.items()))


def _doubled(row):
    return {key: x * 2 if key[0] == "n" else x for key, x in row.items()}


def _repeated(row):
    return {key: tf.fill([row["id"] % 3], x) for key, x in row.items()}


def _is_filled(row):
    return tf.size(row["id"]) > 0


def _is_kept(row):
    return row["id"] % 4 != 1


PIPELINES = {
    "cached": lambda rows: rows.filter(_is_kept).map(_doubled).cache().repeat(2).batch(3),
    "shuffled": lambda rows: (
        rows.skip(1).map(_renamed).shuffle(4, seed=1).batch(2).map(_renamed).shuffle(3, seed=2)
    ),
    "uneven": lambda rows: (
        rows.map(_repeated).shuffle(3, seed=1).cache().filter(_is_filled).padded_batch(2)
    ),
    "padded": lambda rows: rows.take_while(lambda x: x["id"] < 9).map(_repeated).padded_batch(2),
}


def pipeline(name, width):
    return PIPELINES[name](Dataset.from_tensor_slices(table(np.arange(11), width)))
