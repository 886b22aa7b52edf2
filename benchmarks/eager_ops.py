"""Times everyday eager ops on small tensors, and prints each one's best time in microseconds.

python benchmarks/eager_ops.py > headrace.json
python benchmarks/eager_ops.py --library tensorflow > tensorflow.json
python benchmarks/eager_ops.py --against tensorflow.json    # How many times faster.
"""

import argparse
import importlib
import json
import timeit
from pathlib import Path

import numpy as np

OPS = """
x + y
x * 2.0
1.0 - x
x / y
x ** 2
-x
x < y
x + row
x @ y
ids + 1
ids % 3
ids // 2
mask & mask
tf.add(x, y)
tf.equal(ids, 1)
tf.maximum(x, 0.0)
tf.logical_not(mask)
tf.abs(x)
tf.square(x)
tf.sqrt(x)
tf.exp(x)
tf.math.log(x)
tf.tanh(x)
tf.sigmoid(x)
tf.math.erf(x)
tf.math.is_nan(x)
tf.add_n([x, y, x])
tf.clip_by_value(x, 0.2, 0.8)
tf.where(mask, x, y)
tf.where(mask)
tf.cast(x, tf.int32)
tf.cast(ids, tf.float32)
tf.cast(x, tf.float64)
tf.reduce_sum(x)
tf.reduce_sum(x, axis=0)
tf.reduce_sum(x, axis=1, keepdims=True)
tf.reduce_sum(x, axis=[0, 1])
tf.reduce_mean(x)
tf.reduce_mean(x, axis=-1)
tf.reduce_max(x, axis=1)
tf.reduce_any(mask)
tf.reduce_logsumexp(x, axis=1)
tf.math.reduce_std(x)
tf.argmax(x, axis=1)
tf.cumsum(row)
tf.norm(x)
tf.sort(row)
tf.argsort(row)
tf.math.top_k(x, 3)
tf.unique(ids)
tf.searchsorted(ordered, ids)
tf.math.bincount(ids)
tf.math.segment_sum(x, ordered)
tf.math.unsorted_segment_sum(x, ids, 8)
x[0]
x[1:5]
x[:, 2]
x[2, 3]
x[..., None]
x[index]
tf.slice(x, [1, 1], [2, 2])
tf.gather(x, ids)
tf.gather_nd(x, pairs)
tf.boolean_mask(x, mask)
tf.tensor_scatter_nd_update(x, pairs, row)
tf.scatter_nd(pairs, row, [8, 8])
tf.one_hot(ids, 8)
tf.reshape(x, [-1])
tf.transpose(x)
tf.expand_dims(x, 0)
tf.squeeze(column)
tf.concat([x, y], 0)
tf.stack([x, y])
tf.unstack(x)
tf.split(x, 2)
tf.tile(x, [2, 1])
tf.pad(x, [[1, 1], [0, 2]])
tf.reverse(x, [0])
tf.broadcast_to(row, [4, 8])
tf.shape(x)
tf.identity(x)
tf.zeros([8, 8])
tf.ones_like(x)
tf.fill([8], 3.0)
tf.range(10)
tf.eye(4)
tf.constant(1.0)
tf.constant([1.0, 2.0, 3.0])
tf.constant(hundred)
tf.convert_to_tensor(array)
x.numpy()
x.shape
float(scalar)
tf.matmul(x, y)
tf.matmul(x, y, transpose_b=True)
tf.linalg.matvec(x, row)
tf.einsum("ij,jk->ik", x, y)
tf.tensordot(x, y, 1)
tf.linalg.solve(x, y)
tf.nn.relu(x)
tf.nn.gelu(x)
tf.nn.softmax(x)
tf.nn.log_softmax(x)
tf.nn.bias_add(x, row)
tf.nn.dropout(x, 0.5)
tf.nn.embedding_lookup(x, ids)
tf.nn.sparse_softmax_cross_entropy_with_logits(ids, x)
tf.random.uniform([8])
tf.random.normal([8])
tf.random.stateless_uniform([8], [1, 2])
tf.random.shuffle(ids)
variable.read_value()
variable + x
variable.assign(x)
variable.assign_add(x)
variable[0].assign(row)
variable.scatter_nd_update(pairs, row)
tf.strings.length(words)
tf.strings.join([words, words])
""".strip().splitlines()


def operands(tf):
    random = np.random.default_rng(0)
    array = random.uniform(0.1, 1, (8, 8)).astype(np.float32)
    ids = random.integers(0, 8, 8, np.int32)
    values = {
        **{"x": array, "y": array.T, "row": array[0], "column": array[:, :1], "mask": ids > 3},
        **{"ids": ids, "ordered": np.sort(ids), "pairs": np.stack([ids, ids[::-1]], 1)},
        **{"scalar": 0.5, "index": 3, "words": ["mill", "race", "weir"]},
    }
    return {
        **{name: tf.constant(value) for name, value in values.items()},
        **{"tf": tf, "array": array, "hundred": random.uniform(size=100).tolist()},
        "variable": tf.Variable(array),
    }


def best_times(tf, ops, rounds):
    """Each round visits every op, so that a busy moment spoils no op's minimum."""
    names = operands(tf)
    timers = {op: timeit.Timer(op, globals=names) for op in ops}
    visits = [{op: timer.timeit(20) / 20 for op, timer in timers.items()} for _ in range(rounds)]
    return {op: round(1e6 * min(visit[op] for visit in visits), 2) for op in ops}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--library", default="headrace", choices=["headrace", "tensorflow"])
    parser.add_argument("--against", type=Path, help="the output of another run")
    parser.add_argument("--only", default="", help="time just the ops that contain this text")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    ops = [op for op in OPS if options.only in op]
    found = best_times(importlib.import_module(options.library), ops, options.rounds)
    if options.against:
        other = json.loads(options.against.read_text())
        found = {op: round(other[op] / found[op], 1) for op in found}
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
