"""Models that TensorFlow wrote, which `from_tensorflow/README.md` says how to write again."""

from pathlib import Path

import numpy as np
import pytest
from saved_models import exchange
from saved_models.layers import ROWS

import headrace as tf
from headrace._src.saved_model import protos
from headrace._src.tools.cli import main

NAMES = sorted(x.parent.name for x in Path(__file__).parent.glob("from_tensorflow/*/calls.json"))


@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_tensorflows_answers(from_tensorflow, name):
    exchange.read(tf, from_tensorflow / name)


@pytest.fixture
def mlp(from_tensorflow):
    return tf.saved_model.load(from_tensorflow / "keras_mlp")


def test_a_loaded_function_is_inlined_and_mapped(mlp):
    expected = mlp.serve(ROWS)
    twice = tf.function(lambda x: 2 * mlp.serve(x))
    np.testing.assert_allclose(twice(ROWS), 2 * expected, 1e-5)
    assert "Host calls: 0" in twice.explain(ROWS)
    mapped = tf.data.Dataset.from_tensor_slices(ROWS).batch(3).map(mlp.serve)
    np.testing.assert_allclose(np.concatenate(list(mapped)), expected, 1e-5)


def test_fine_tuning_follows_the_slope_and_can_be_saved(mlp, function, tmp_path):
    def loss():
        return -tf.reduce_mean(tf.math.log(mlp.serve(ROWS)[:, 0]))

    @function
    def step(rate):
        with tf.GradientTape() as tape:
            value = loss()
        slopes = tape.gradient(value, mlp.trainable_variables)
        for variable, slope in zip(mlp.trainable_variables, slopes, strict=True):
            variable.assign_sub(rate * slope)
        return value, tf.linalg.global_norm(slopes) ** 2

    before, steepness = step(1e-4)
    np.testing.assert_allclose(before - loss(), 1e-4 * steepness, 0.05)
    tf.saved_model.save(mlp, tmp_path)
    again = tf.saved_model.load(tmp_path).signatures["serving_default"]
    np.testing.assert_allclose(again(x=ROWS)["output_0"], mlp.serve(ROWS), 1e-5)


@pytest.mark.parametrize("name", ["tables", "custom_gradient", "parts"])
def test_a_loaded_model_is_saved_again_over_itself(copied, name):
    folder = copied(name)
    tf.saved_model.save(tf.saved_model.load(folder), folder)
    exchange.read(tf, folder)


def test_tfsm_layer_is_trained_as_part_of_a_model(from_tensorflow, mlp):
    layer = tf.keras.layers.TFSMLayer(str(from_tensorflow / "keras_mlp"))
    np.testing.assert_allclose(layer(ROWS), mlp.serve(ROWS), 1e-5)
    model = tf.keras.Sequential([tf.keras.Input((5,)), layer])
    model.compile(tf.keras.optimizers.SGD(0.05), "sparse_categorical_crossentropy")
    losses = model.fit(ROWS, np.array([0, 1, 2, 0]), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < 0.9 * losses[0]


def test_wrong_arguments_are_explained(mlp, from_tensorflow):
    with pytest.raises(TypeError, match=r"Expected: TensorSpec\(shape=\(None, 5\)"):
        mlp.serve(ROWS[:, :4])
    with pytest.raises(TypeError, match="takes .*x="):
        mlp.signatures["serving_default"](y=ROWS)
    with pytest.raises(ValueError, match="only what it was traced for"):
        tf.saved_model.load(from_tensorflow / "parts").layers[0](tf.zeros([3]))


def test_tensorflows_signatures_take_another_size_of_batch(from_tensorflow):
    serve = tf.saved_model.load(from_tensorflow / "fixed_batch").signatures["serving_default"]
    x = ROWS[:2, :3]
    np.testing.assert_allclose(serve(x=tf.constant(x))["output_0"], x - x.mean(0), 1e-5)
    with pytest.raises(TypeError, match="does not match"):
        serve(x=tf.constant(ROWS))


def test_a_checkpoint_restores_from_a_models_folder(from_tensorflow):
    expected = tf.saved_model.load(from_tensorflow / "loops").mix
    mix = tf.Variable(tf.zeros([3, 3]))
    options = tf.train.CheckpointOptions(experimental_skip_slot_variables=False)
    tf.train.Checkpoint(mix=mix).restore(from_tensorflow / "loops", options).expect_partial()
    assert np.abs(expected).min() > 0 and np.array_equal(mix, expected)


@pytest.fixture
def lacking(copied):
    folder = copied("keras_mlp")
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.op = {"Relu": "MyRelu", "Softmax": "EagerPyFunc"}.get(node.op, node.op)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def test_all_missing_ops_are_named_at_once(lacking):
    with pytest.raises(tf.errors.UnimplementedError, match=r"lacks: EagerPyFunc, MyRelu\."):
        tf.saved_model.load(lacking)


def test_show_lists_signatures_and_gives_a_verdict(from_tensorflow, lacking, tmp_path, capsys):
    assert main(["show", str(from_tensorflow / "keras_mlp")]) == 0
    text = capsys.readouterr().out
    assert "signature serving_default\n  input   x: float32[?,5]\n" in text
    assert text.endswith("Headrace can run it.\n")
    assert main(["show", str(lacking)]) == 1
    assert "lacks: EagerPyFunc, MyRelu" in capsys.readouterr().out
    assert main(["show", str(tmp_path / "nothing")]) == 2
    assert "does not exist" in capsys.readouterr().err
