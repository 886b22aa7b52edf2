"""Times everyday eager ops on small tensors under Headrace and TensorFlow, in one process.

Run it with a Python that has both. It prints each op's best times in microseconds, and their ratio.
"""

import argparse
import statistics
import timeit

import numpy as np
import tensorflow

import headrace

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


def best_times(ops, rounds):
    """Each round visits every op in both libraries, so that a busy moment spoils no ratio."""
    spaces = [operands(headrace), operands(tensorflow)]
    timers = [timeit.Timer(op, globals=names) for op in ops for names in spaces]
    visits = [[timer.timeit(20) / 20 for timer in timers] for _ in range(rounds)]
    best = [1e6 * min(times) for times in zip(*visits, strict=True)]
    return dict(zip(ops, zip(best[::2], best[1::2], strict=True), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="time just the ops that contain this text")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    times = best_times([op for op in OPS if options.only in op], options.rounds)
    ratios = {op: theirs / ours for op, (ours, theirs) in times.items()}
    for op in sorted(times, key=ratios.get):
        print(f"{times[op][0]:8.2f} {times[op][1]:8.2f} {ratios[op]:6.1f}x  {op}")
    mean, ahead = statistics.geometric_mean(ratios.values()), sum(x >= 3 for x in ratios.values())
    print(f"Geometric mean: {mean:.1f}x. At least 3x: {ahead} of {len(ratios)}.")


if __name__ == "__main__":
    main()
