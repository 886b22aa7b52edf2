"""The rows of the op table as models, to exchange as `exchange.py` does those of its cases:

PYTHONPATH=tests python -m saved_models.op_rows write FOLDER [PATTERN]
PYTHONPATH=tests python -m saved_models.op_rows read FOLDER [PATTERN]
"""

import dataclasses
import functools

from ops import recorded, table
from saved_models import exchange


def chosen():
    """One row, with TensorFlow's answer, for each way of calling an op."""
    found = {}
    for file in table.files():
        for name, row in table.rows_of(file).items():
            answer = recorded.answers_to(file).get(recorded.key_of(row))
            if row.is_compiled and isinstance(answer, list) and answer:
                plain = [(k, v) for k, v in row.kwargs.items() if isinstance(v, str | bool)]
                way = row.op, len(row.args), *row.kwargs, *plain, row.caller
                # TensorFlow would take brackets in a path for a pattern.
                found.setdefault(way, (name.replace("[", "(").replace("]", ")"), row, answer))
    return {name: (row, answer) for name, row, answer in found.values()}


def _write(row, tf, folder):
    row = dataclasses.replace(row, has_gradient=False)
    is_static = [row.needs_static_shapes or table.is_fixed(x) for x in row.inputs]
    specs = [
        tf.TensorSpec([None, *x.shape[1:]] if x.shape.rank and not static else x.shape, x.dtype)
        for x, static in zip(row.tensors(tf), is_static, strict=True)
    ]
    model = tf.Module()
    model.run = tf.function(lambda tensors: row.run(tf, tensors), [specs], autograph=False)
    tf.saved_model.save(model, str(folder), signatures={})


def _read(row, answer, tf, folder):
    loaded = tf.saved_model.load(str(folder))
    found = exchange.arrays(tf, loaded.run(row.tensors(tf)))
    expected = recorded.decoded(answer)[: len(found) if row.has_gradient else None]
    exchange.assert_close(found, expected, max(row.tolerance or 0, 2e-4))


def steps():
    return {
        name: {
            "write": functools.partial(_write, row),
            "read": functools.partial(_read, row, answer),
        }
        for name, (row, answer) in chosen().items()
    }


if __name__ == "__main__":
    exchange.main(steps)
