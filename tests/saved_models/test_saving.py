"""Models that Headrace writes. With HEADRACE_TENSORFLOW_PYTHON set, TensorFlow checks them too."""

import gc
import importlib
import os
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from manual.pages import ROOT
from saved_models import exchange, op_rows

import headrace as tf
from headrace._src import prims
from headrace._src.backends.cpu.program import interpreted
from headrace._src.formats import gfile
from headrace._src.ir.primitive import Primitive
from headrace._src.prims.decomposable import Decomposable
from headrace._src.raw_ops.table import entries
from headrace._src.saved_model import protos
from headrace._src.saved_model.writing import rules

PYTHON = os.environ.get("HEADRACE_TENSORFLOW_PYTHON")
CASES = """loops counter gradient_of_a_loop tables strings parsing composite_signature detector
custom_gradient any_rank parts random_numbers keras_convnet keras_masked_lstm keras_text
unlabelled_speech""".split()


@pytest.fixture(autouse=True)
def without_compiling():
    """These are about what is written. `test_loading.py` compiles what is loaded."""
    with interpreted():
        yield


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_the_answers_that_it_gave_before(name, tmp_path):
    exchange.write(exchange.cases()[name], tf, tmp_path / name)
    exchange.read(tf, tmp_path / name)


def test_a_draw_of_few_numbers(tmp_path):
    model = tf.Module()
    model.draw = tf.function(lambda: tf.random.uniform([3, 3]), [])
    tf.saved_model.save(model, tmp_path)
    draw = tf.saved_model.load(tmp_path).draw
    assert len(np.unique([draw(), draw()])) > 9


def test_an_ops_seed_is_saved(module, tmp_path):
    def draw(x):
        in_a_loop = tf.map_fn(lambda _: tf.random.normal([], seed=7), x)
        return tf.concat([in_a_loop, *(tf.random.normal([2], seed=7) for _ in range(2))], 0)

    tf.saved_model.save(module(draw), tmp_path)
    run, runs = tf.saved_model.load(tmp_path).run, []
    for _ in range(2):
        tf.random.set_seed(None)  # As in a new process.
        runs.append([run(tf.zeros([3])), run(tf.zeros([3]))])
    assert np.array_equal(*runs) and len(np.unique(runs[0])) == 14


def test_a_sample_of_the_ops_gives_tensorflows_answers(tmp_path):
    """`op_rows.py` runs them all."""
    plain = "math- linalg- shapes- indexing- nn- windows- signal- sorting- segments-".split()
    steps = [x for name, x in op_rows.steps().items() if name.startswith(tuple(plain))]
    for step in steps[::12]:
        step["write"](tf, tmp_path)
        step["read"](tf, tmp_path)


@pytest.mark.skipif(not PYTHON, reason="HEADRACE_TENSORFLOW_PYTHON is not set")
def test_tensorflow_runs_every_case_and_converts_a_convnet(tmp_path):
    def run(python, *words):
        env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        done = subprocess.run([python, "-m", *words], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr[-2000:]

    run(sys.executable, "saved_models.exchange", "write", tmp_path)
    run(PYTHON, "saved_models.exchange", "read", tmp_path)
    run(PYTHON, "saved_models.to_lite", tmp_path / "keras_convnet")


def ops_in(folder):
    graph = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    return {node.op for x in graph.graph_def.library.function for node in x.node_def}


def test_large_ops_are_written_whole(tmp_path):
    exchange.write(exchange.cases()["keras_convnet"], tf, tmp_path)
    whole = {"Conv2D", "DepthwiseConv2dNative", "MaxPool", "MatMul", "Relu6", "Softmax"}
    assert whole <= ops_in(tmp_path) and not {"GatherV2", "Exp"} & ops_in(tmp_path)


def test_every_primitive_is_written_or_known_not_to_be():
    for module in pkgutil.walk_packages(prims.__path__, f"{prims.__name__}."):
        importlib.import_module(module.name)
    every = [x for x in gc.get_objects() if isinstance(x, Primitive) and getattr(x, "name", "")]
    every = [x for x in every if type(x).__module__ != "headrace._src.ops.op_kernels"]
    unwritten = {
        x.name for x in every if x not in rules.every() and not isinstance(x, Decomposable)
    }
    listed = {name for names in rules.WITHOUT_RULES.values() for name in names.split()}
    assert unwritten - listed == set(), "Give it a rule, or a place in `WITHOUT_RULES`."
    assert listed & {x.name for x in every if x in rules.every()} == set()


def test_every_raw_op_has_a_recorded_signature():
    assert [name for name, entry in entries().items() if entry.signature.name != name] == []


def with_callback(x):
    return tf.numpy_function(np.sort, [x], tf.float32)


def with_dataset(x):
    return tf.data.Dataset.from_tensor_slices(x).reduce(0.0, tf.add)


def with_handler(x):
    try:
        return tf.debugging.check_numerics(x, "not finite")
    except tf.errors.InvalidArgumentError:
        return x * 0


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (with_callback, r"runs Python.*line \d+:  return tf.numpy_function"),
        (with_dataset, r"dataset.*line \d+:  return tf.data.Dataset"),
        (with_handler, r"cannot catch errors.*test_saving.py, line \d+"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_its_line(module, function, text, tmp_path):
    with pytest.raises(ValueError, match=f"(?s)cannot be put in a SavedModel.*{text}"):
        tf.saved_model.save(module(function), tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_an_extension_type_is_refused(module, tmp_path):
    class Masked(tf.experimental.ExtensionType):
        values: tf.Tensor

    spec = tf.type_spec_from_value(Masked(tf.ones([2])))
    with pytest.raises(ValueError, match="takes or gives a .*Spec"):
        tf.saved_model.save(module(lambda x: x.values, spec), tmp_path)


def test_a_check_still_fails_after_loading(module, tmp_path):
    def positive(x):
        tf.debugging.assert_positive(x, message="a flow is negative")
        return x

    tf.saved_model.save(module(positive), tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a flow is negative"):
        tf.saved_model.load(tmp_path).run([-1.0])


def test_a_custom_gradient_that_is_left_out_warns(module, tmp_path):
    @tf.custom_gradient
    def odd(x):
        return x * 2, lambda upstream: tf.numpy_function(np.sort, [upstream], tf.float32)

    with pytest.warns(UserWarning, match="custom gradient cannot be put"):
        tf.saved_model.save(module(odd), tmp_path)
    assert tf.saved_model.load(tmp_path).run([1.0]) == 2


def test_a_keras_model_is_saved_without_export(tmp_path):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    x = np.ones((3, 2), "float32")
    model.compile("adam", "mse")
    model.fit(x[:2], x[:2, :1], verbose=0)
    tf.saved_model.save(model, tmp_path)
    (found,) = tf.saved_model.load(tmp_path).signatures["serving_default"](tf.constant(x)).values()
    np.testing.assert_allclose(found, model(x), 1e-5)


@pytest.fixture(params=["own folder", "shared folder", "url"])
def place(request, tmp_path):
    if request.param == "url":
        return f"memory://models/{tmp_path.name}"
    if request.param == "shared folder":
        tf.io.write_file(str(tmp_path / "model/notes.txt"), "mine")
    return str(tmp_path / "model")


def files_under(place):
    return sorted(f"{top}/{name}" for top, _, names in tf.io.gfile.walk(place) for name in names)


def test_a_save_that_fails_at_any_step_leaves_a_whole_model(line, place, monkeypatch):
    old, new = line(2, 1.0), line(3, 5.0)
    tf.saved_model.save(old, place)
    tf.io.write_file(f"{place}/assets.extra/warm_up", "mine")
    before, steps_left = files_under(place), [0]

    def failing(action):
        def step(*args, **kwargs):
            steps_left[0] -= 1
            if steps_left[0] == 0:
                raise OSError(28, "No space left on device")
            return action(*args, **kwargs)

        return step

    system = type(gfile.system_of(place))
    for name in ("replacing", "rename"):
        monkeypatch.setattr(system, name, failing(getattr(system, name)))
    for failing_step in range(1, 30):
        steps_left[0] = failing_step
        try:
            tf.saved_model.save(new, place)
            break
        except tf.errors.ResourceExhaustedError:
            assert tf.saved_model.load(place).run([10.0]) == 21
            assert files_under(place) == before
    assert failing_step > 3 and files_under(place) == before
    assert tf.saved_model.load(place).run([10.0]) == 35


def test_a_load_that_a_save_overtakes_gives_one_model(line, tmp_path, monkeypatch):
    from headrace._src.train.checkpoints import saved_graph

    tf.saved_model.save(line(2, 1.0), tmp_path / "model")
    read_values = saved_graph.load

    def overtaken(prefix):
        monkeypatch.undo()
        tf.saved_model.save(line(3, 5.0), tmp_path / "model")
        return read_values(prefix)

    monkeypatch.setattr(saved_graph, "load", overtaken)
    assert tf.saved_model.load(tmp_path / "model").run([10.0]) == 35


def test_a_keras_model_that_has_kept_no_shapes_saves_with_no_signature(tmp_path):
    class Total(tf.keras.Model):
        def build(self, *shapes):
            pass

        @tf.function
        def call(self, *parts):
            return sum(parts)

        @tf.function
        def never_called(self, x):
            return x

    model, parts = Total(), [tf.constant([1.0]), tf.constant([2.0])]
    model(*parts)
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert not loaded.signatures and loaded.call(*parts) == [3]
    with pytest.raises(ValueError, match="saved with no trace"):
        loaded.never_called(parts[0])
