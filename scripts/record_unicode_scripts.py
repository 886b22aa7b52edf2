"""Writes the table of `tf.strings.unicode_script`. Run it with a Python that has TensorFlow
and fontTools, which knows the scripts' names.

The table is Unicode's Script property, in ICU's numbering, for the version that TensorFlow uses.
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from fontTools.unicodedata import Scripts, script

TARGET = Path(__file__).parents[1] / "src/headrace/_src/ops/text/scripts.json"

scripts = tf.strings.unicode_script(np.arange(-1, 0x110001, dtype=np.int32)).numpy()
changes = np.flatnonzero(np.diff(scripts))
table = {"changes": changes.tolist(), "scripts": [*scripts[changes].tolist(), int(scripts[-1])]}
firsts = {int(scripts[code + 1]): int(code) for code in changes[-2::-1]}
table["names"] = {Scripts.NAMES[script(chr(code))]: number for number, code in firsts.items()}
table["names"].pop("Unknown", None)
TARGET.write_text(json.dumps(table, separators=(",", ":")) + "\n")
