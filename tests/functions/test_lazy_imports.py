"""`import headrace` loads next to nothing, and each part works when it is the first one used."""

import subprocess
import sys

import pytest

import headrace as tf

NEXT_TO_NOTHING = """
ours = {name.rpartition(".")[2] for name in sys.modules if name.startswith("headrace._src.")}
assert ours == {"import_hooks", "namespaces", "released_modules", "wiring", "core"} | {
    *"dtypes errors services sites version".split()
}
"""
THREADS = """
import concurrent.futures
uses = [
    lambda: tf.constant(2) * 3,
    lambda: tf.Variable(2) + 4,
    lambda: tf.nn.relu(6),
    lambda: tf.math.abs(-6),
    lambda: tf.data.Dataset.range(6).cardinality(),
    lambda: tf.ragged.constant([[1], [6]])[1][0],
]
with concurrent.futures.ThreadPoolExecutor(len(uses)) as pool:
    assert [int(x) for x in pool.map(lambda use: use(), uses)] == [6] * len(uses)
"""
UNKNOWN_RANK = """
traced = tf.function(lambda x: x[1:]).get_concrete_function(tf.TensorSpec(None))
assert traced.structured_outputs.dtype is tf.float32
"""


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(NEXT_TO_NOTHING, id="the import alone"),
        "tf.math.log(2.0); assert not {'llvmlite', 'headrace._src.autodiff.tape'} & {*sys.modules}",
        "assert tf.type_spec_from_value([1, 2]) == tf.TensorSpec([2], tf.int32)",
        "from headrace.nn import swish; from headrace import *; assert swish is nn.silu",
        pytest.param(THREADS, id="threads"),
        pytest.param(UNKNOWN_RANK, id="unknown rank"),
    ],
)
def test_in_a_fresh_process(program):
    words = [sys.executable, "-c", f"import sys, headrace as tf\n{program}"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("namespace", [tf, tf.math, tf.nn, tf.linalg, tf.image, tf.strings])
def test_every_listed_name_loads(namespace):
    assert len(namespace.__all__) > 15 and set(namespace.__all__) <= set(dir(namespace))
    assert [name for name in namespace.__all__ if not hasattr(namespace, name)] == []
