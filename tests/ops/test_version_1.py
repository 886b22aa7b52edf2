"""`tf.compat.v1` takes its arguments in TensorFlow 1's order, or else does not offer the name."""

import inspect
import json
from pathlib import Path

import pytest
from ops import table

import headrace as tf

# By path, the parameters that TensorFlow 2.22 has for each op that is not today's of that path.
RECORDED = json.loads((Path(__file__).parent / "version_1_parameters.json").read_text("utf-8"))


def test_each_old_name_has_its_old_parameters():
    offered, wrong = 0, {}
    for path, parameters in RECORDED.items():
        try:
            op = table.Named(path).find(tf.compat.v1)
        except AttributeError:
            continue
        offered += 1
        ours, theirs = list(inspect.signature(op).parameters), parameters.split()
        if ours[: len(theirs)] != theirs[: len(ours)]:
            wrong[path] = ours, theirs
    assert offered > 300 and not wrong


def test_an_argument_under_both_its_names_is_refused():
    with pytest.raises(ValueError, match="given twice"):
        tf.compat.v1.reduce_sum([[1]], axis=0, reduction_indices=1)


@pytest.mark.parametrize("name", ["Session", "disable_v2_behavior", "get_variable"])
def test_graphs_are_refused_with_the_way_to_port(name):
    with pytest.raises(AttributeError, match="tf.function"):
        getattr(tf.compat.v1, name)


def test_namespaces_that_were_another_api_are_not_todays():
    assert tf.compat.v1.nest is tf.nest and tf.compat.v1.math is not tf.math
    assert not any(hasattr(tf.compat.v1, name) for name in ("losses", "metrics", "summary"))


def test_logging_goes_to_the_logger(caplog):
    logging, before = tf.compat.v1.logging, tf.get_logger().level
    logging.set_verbosity(logging.WARN)
    logging.info("hidden")
    logging.warning("step %d", 3)
    logging.set_verbosity(before)
    assert caplog.messages == ["step 3"]
