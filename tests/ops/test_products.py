"""Matrix products against NumPy, around the sizes of vectors, tiles, blocks and parts."""

import itertools

import numpy as np
import pytest
from window_references import assert_near

import headrace as tf

SIZES = [
    0,
    1,
    2,
    3,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    47,
    49,
    64,
    65,
    97,
    130,
    257,
    400,
    1100,
    2100,
    5000,
]


def random_sizes(rng, count, most=2e7):
    found = (rng.choice(SIZES, 3).tolist() for _ in itertools.count())
    small = (sizes for sizes in found if np.prod(np.add(sizes, 8)) < most)
    return itertools.islice(small, count)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flips", list(itertools.product([False, True], repeat=2)), ids=str)
def test_random_sizes(flips, dtype):
    rng, spec = np.random.default_rng(0), tf.TensorSpec([None, None], dtype)
    multiply = tf.function(lambda a, b: tf.matmul(a, b, *flips), input_signature=[spec, spec])
    for rows, inner, columns in random_sizes(rng, 80):
        a, b = (rng.uniform(-1, 1, s).astype(dtype) for s in ((rows, inner), (inner, columns)))
        given = [
            np.array(x.T if flip else x, order="C") for x, flip in zip((a, b), flips, strict=True)
        ]
        tolerance = 30 * np.finfo(dtype).eps
        assert_near([multiply(*given)], [a.astype(float) @ b], tolerance, (rows, inner, columns))
