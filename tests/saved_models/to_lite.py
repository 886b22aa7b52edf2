"""Converts a model of `exchange.py` for TensorFlow Lite, with built-in ops only, and checks it.

With a Python that has TensorFlow: `PYTHONPATH=tests python -m saved_models.to_lite FOLDER`.
"""

import json
import sys
from pathlib import Path

from ops import recorded
from saved_models import exchange

if __name__ == "__main__":
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1], ["serving_default"])
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    run = interpreter.get_signature_runner()
    for names, inputs, results in json.loads(Path(sys.argv[1], "calls.json").read_text()):
        found = run(**dict(zip(names, recorded.decoded(inputs), strict=True)))
        exchange.assert_close([found[key] for key in sorted(found)], recorded.decoded(results))
    print(*(op["op_name"] for op in interpreter._get_ops_details()))
