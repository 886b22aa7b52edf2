"""Runs rows in real TensorFlow: `python -m ops.ask_tensorflow OUTPUT FILE...`, from `tests/`."""

import pickle
import sys

import tensorflow as tf
from ops import table


def answer(row):
    """The row's arrays, or the names of its exception's classes and the message."""
    found = table.outcome(lambda: row.run(tf, row.tensors(tf)))
    if isinstance(found, Exception):
        return {"classes": [cls.__name__ for cls in type(found).__mro__], "text": str(found)[:400]}
    return found


if __name__ == "__main__":
    output, *files = sys.argv[1:]
    rows = {name: row for file in files for name, row in table.rows_of(file).items()}
    with open(output, "wb") as stream:
        pickle.dump({name: answer(row) for name, row in rows.items() if not row.difference}, stream)
