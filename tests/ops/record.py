"""Records TensorFlow's answers to the rows that have none, and drops those of rows that are gone.

With a Python that has TensorFlow: `PYTHONPATH=tests python -m ops.record [--all] [FILE...]`.
"""

import argparse
import os

import numpy as np
from ops import recorded, table


def numeric_gradients(tf, row):
    """Central differences of TensorFlow's values, for each float or complex input."""
    arrays = [np.array(x) for x in row.inputs]

    def total():
        results = row.results(tf, [tf.convert_to_tensor(x) for x in arrays])
        return sum(np.sum(np.real(x), dtype=np.float64) for x in table.targets_of(tf, results))

    def slope(x, place, step):
        middle = x[place]
        x[place] = middle + step
        above = total()
        x[place] = middle - step
        below = total()
        x[place] = middle
        return (above - below) / (2 * np.conj(step))

    for x in (x for x in arrays if x.dtype.kind in "fc"):
        step = 1e-6 if x.real.dtype == np.float64 else 1e-3
        steps = (step, step * 1j) if x.dtype.kind == "c" else (step,)
        slopes = [sum(slope(x, place, one) for one in steps) for place in np.ndindex(x.shape)]
        yield tf.convert_to_tensor(np.array(slopes, x.dtype).reshape(x.shape))


def answer(tf, name, row):
    def compute():
        if row.gradient_is_numeric:
            return [*row.results(tf, row.tensors(tf)), *numeric_gradients(tf, row)]
        return row.run(tf, row.tensors(tf))

    found = table.outcome(compute)
    if isinstance(found, Exception) and not row.error:
        print(f"{name} raises {type(found).__name__}: {str(found)[:300]}")
    return recorded.encoded(found)


def record(tf, file, afresh):
    known = {} if afresh else recorded.answers_to(file)
    rows = {recorded.key_of(row): (name, row) for name, row in table.rows_of(file).items()}
    lines = [
        [row.op, key, known[key] if key in known else answer(tf, name, row)]
        for key, (name, row) in rows.items()
        if not row.difference
    ]
    recorded.write(file, lines, tf.__version__)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="files of rows, such as `math`; by default all")
    parser.add_argument("--all", action="store_true", help="also ask about rows that have answers")
    options = parser.parse_args()
    # Without oneDNN, TensorFlow has no CPU kernels for channels first or dilated gradients.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import tensorflow as tf

    for file in options.files or table.files():
        record(tf, file, options.all)
