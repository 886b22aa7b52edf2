"""How long a model that TensorFlow exported takes to answer a batch of one, once it is loaded.

    saved_models.py --peers PEERS/bin/python [--onnx ONNX/bin/python] [MODEL ...]

Each library calls the model's `serving_default` signature on a NumPy array, and takes the answer as
one. The time is the median of the calls. `--onnx` names a Python that has `onnxruntime`, `tf2onnx`
and TensorFlow, which the converter needs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

# The shape of one input, and the least lead over TensorFlow.
MODELS = {"mlp": ((784,), 10), "mobilenet_v2": ((224, 224, 3), 1.5)}


def example(name):
    return np.random.default_rng(0).random((1, *MODELS[name][0]), "float32")


def export(name, folder):
    import keras

    keras.utils.set_random_seed(0)
    x = inputs = keras.Input(MODELS[name][0], name="x")
    if name == "mlp":
        for units in (128, 64):
            x = keras.layers.Dense(units, "relu")(x)
        model = keras.Model(inputs, keras.layers.Dense(10, "softmax")(x))
    else:
        model = keras.applications.MobileNetV2(weights=None, input_tensor=inputs)
        # Without statistics of its own, the untrained network's activations fade to zero.
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.0
        model(np.random.default_rng(1).random((4, *inputs.shape[1:]), "float32"), training=True)
    model.export(folder, verbose=False)


def load(library, folder):
    if library == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(f"{folder}.onnx")
        return lambda x: session.run(None, {"x": x})[0]
    tf = __import__(library)
    model = tf.saved_model.load(folder)
    return lambda x: model.signatures["serving_default"](x=x)["output_0"].numpy()


def measure(library, name, folder, seconds):
    """Seconds to the first answer and for a later one, and the answer."""
    __import__(library)
    x, start = example(name), time.perf_counter()
    answer = load(library, folder)
    first = answer(x).tolist(), time.perf_counter() - start
    for _ in ("warming up", "measuring"):
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < seconds:
            answer(x)
            marks.append(time.perf_counter())
    return *first, np.median(np.diff(marks))


def run(python, *words):
    env = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([python, *words], env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return done.stdout


def race(name, folder, options):
    """Prints a row for each library, and gives whether the lead is enough."""
    run(options.peers, __file__, name, "--child", "export", folder)
    pythons = {"tensorflow": options.peers, "headrace": sys.executable}
    if options.onnx:
        run(
            options.onnx,
            "-m",
            "tf2onnx.convert",
            "--saved-model",
            folder,
            "--output",
            f"{folder}.onnx",
        )
        pythons["onnxruntime"] = options.onnx
    found = {}
    for library, python in pythons.items():
        words = name, "--seconds", str(options.seconds), "--child", library, folder
        answer, first, call = found[library] = json.loads(run(python, __file__, *words))
        np.testing.assert_allclose(answer, found["tensorflow"][0], rtol=1e-2)
        lead = found["tensorflow"][2] / call
        print(f"| {name} | {library} | {first:.2f} | {call * 1e3:.4f} | {lead:.1f} |", flush=True)
    return found["tensorflow"][2] / found["headrace"][2] >= MODELS[name][1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help=f"by default {' and '.join(MODELS)}")
    parser.add_argument("--peers", help="a Python that has TensorFlow")
    parser.add_argument("--onnx", help="a Python that also has tf2onnx and onnxruntime")
    parser.add_argument("--seconds", type=float, default=5, help="to warm up, and to measure")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        (job, folder), (name,) = options.child, options.models
        if job == "export":
            return export(name, folder)
        return print(json.dumps(measure(job, name, folder, options.seconds)))
    if not options.peers:
        parser.error("--peers is needed")
    print("| Model | Library | To the first answer, s | A call, ms | Lead |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as top:
        leads = [race(name, f"{top}/{name}", options) for name in options.models or MODELS]
    return not all(leads)


if __name__ == "__main__":
    sys.exit(main())
