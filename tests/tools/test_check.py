import json
import re
import textwrap
from pathlib import Path

import pytest

from headrace._src.tools.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Writes files and checks them. Gives the status, and each finding's place and name."""
    monkeypatch.chdir(tmp_path)

    def run(files, *paths):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text))
        status = main(["check", *(paths or ["."])])
        run.out, run.err = capsys.readouterr()
        return status, re.findall(r"^(.*): `(.*)` is missing\. \S", run.out, re.MULTILINE)

    return run


def test_it_follows_aliases_and_runs_nothing(check):
    script = """\
        raise SystemExit("never run")
        import tensorflow.compat.v2 as flow, tensorflow.keras
        from tensorflow import math as m, Session
        from tensorflow.keras.layers import Dense as Layer
        import tensorflow_probability
        nn = flow.nn
        def f(flow, x=m.nope):
            return flow.anything + nn.reluu(x) + later.absent
        class Model(tensorflow.keras.Model):
            def call(self):
                return Layer(3), [m.anything for m in self.parts], m.sqrt
        later = getattr(flow, "strings")
        getattr(flow, "maybe", None), hasattr(flow, "maybe"), flow.__version__
        flow.float32.max, flow.staging, flow.reduce_sum(1, axes=0)
        flow.train.optimizers
    """
    assert check({"a.py": script}) == (
        1,
        [
            ("a.py:3", "tf.Session"),
            ("a.py:5", "tensorflow_probability"),
            ("a.py:7", "tf.math.nope"),
            ("a.py:8", "tf.nn.reluu"),
            ("a.py:8", "tf.strings.absent"),
            ("a.py:14", "tf.reduce_sum(axes=)"),
            ("a.py:14", "tf.staging"),
            ("a.py:15", "tf.train.optimizers"),
        ],
    )
    for advice in ("Did you mean `tf.nn.relu`", "where a session would run", "Did you mean `axis`"):
        assert advice in check.out


def test_it_follows_datasets_and_the_projects_own_modules(check):
    files = {
        "lib/__init__.py": "from .backend import tf",
        "lib/backend.py": "from . import use\ntry:\n import tensorflow as tf\nexcept:\n tf = None",
        "lib/use.py": "def f():\n from . import backend\n backend.tf.absent",
        "train.py": """\
            from lib import *
            ds = tf.data.TFRecordDataset("a").shuffle(3)
            (ds.map(f)
               .batchh(2))
            ds = [1]
            ds.append(2)
        """,
        ".hidden/a.py": "import tensorflow.absent",
        "env/pyvenv.cfg": "",
        "env/a.py": "import tensorflow.absent",
    }
    wanted = [("train.py:4", "tf.data.Dataset.batchh"), ("lib/use.py:3", "tf.absent")]
    assert check(files) == (1, wanted)
    assert check({}, "train.py") == (1, wanted)


def test_it_understands_keras(check):
    script = """\
        import keras, helpers
        from keras import layers
        from keras.layers import Dense, CuDNNLSTM
        model = keras.Sequential([layers.Dense(3), Dense(2), layers.Densest(1)])
    """
    files = {"a.py": script, "helpers.py": "import tensorflow as tf\ntf.keras.Model, tf.Session"}
    assert check(files, "a.py")[1] == [
        ("a.py:3", "tf.keras.layers.CuDNNLSTM"),
        ("a.py:4", "tf.keras.layers.Densest"),
        ("helpers.py:2", "tf.Session"),
    ]


def test_a_name_that_tensorflow_has_is_not_taken_for_a_typo(check):
    script = "import tensorflow as tf\ntf.mlir, tf.nn.fractional_max_pool, tf.compat.v1.nn.raw_rnn"
    status, found = check({"a.py": script})
    assert len(found) == 3 and "Did you mean" not in check.out


def test_notebooks(check):
    cells = [
        ("markdown", "tf.prose"),
        ("code", ["!pip install \\\n", "  x\n", "%matplotlib inline\n", "import tensorflow as tf"]),
        ("code", "%%bash\necho tf.shell ("),
        (
            "code",
            "%%time\nif x:\n  files = !ls\ny = (3\n% tf.one)\ntf.math?\n%timeit -n 3 tf.two()",
        ),
    ]
    notebook = json.dumps({"cells": [{"cell_type": k, "source": text} for k, text in cells]})
    wanted = [("n.ipynb:cell 4:5", "tf.one"), ("n.ipynb:cell 4:7", "tf.two")]
    assert check({"n.ipynb": notebook}) == (1, wanted)


def test_unreadable_files_are_named_and_the_rest_is_checked(check):
    files = {"a.py": "x = 1\nprint 'old'", "b.ipynb": "[]", "c.py": "import tensorflow.lite"}
    assert check(files, ".", "absent.py") == (2, [("c.py:1", "tf.lite")])
    assert re.findall("(.*): not checked", check.err) == ["a.py:2", "b.ipynb", "absent.py"]


def test_the_examples_are_clean(check):
    assert check({}, str(Path(__file__).parents[2] / "examples")) == (0, [])
