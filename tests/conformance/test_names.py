"""Every promised name exists, with TensorFlow's aliases, argument names, order and defaults."""

import json
from pathlib import Path

import pytest
from conformance.record_signatures import find, listed_names, parameters_of

import headrace as tf

TENSORFLOW = json.loads(Path(__file__).with_name("signatures.json").read_text())
MADE_ONLY_BY_OPS = {"DType", "Tensor", "RaggedTensor", "data.Dataset", "experimental.Optional"}
MADE_ONLY_BY_OPS |= {"distribute.ReplicaContext", "distribute.Strategy"}


def test_every_listed_name_is_recorded():
    assert list(TENSORFLOW) == listed_names()


@pytest.mark.parametrize("name", TENSORFLOW)
def test_a_name_exists_under_each_alias(name):
    item = find(tf, name)
    assert [alias for alias in TENSORFLOW[name]["aliases"] if find(tf, alias) is not item] == []


def _matches(ours, theirs):
    name, _, default = theirs.partition("=")
    if default in ("", "...") or name == "name":  # Required, a private marker, or only a label.
        return ours.partition("=")[0] == name
    return ours == theirs


@pytest.mark.parametrize(
    "name",
    [n for n, facts in TENSORFLOW.items() if facts["parameters"] and n not in MADE_ONLY_BY_OPS],
)
def test_a_call_written_for_tensorflow_fits(name):
    """Ours may add optional arguments at the end, and may name what TensorFlow's stars take."""
    ours, theirs = parameters_of(find(tf, name)), list(TENSORFLOW[name]["parameters"])
    while theirs and theirs[-1] in ("*", "**"):
        theirs.pop()
    assert len(ours) >= len(theirs) and all(map(_matches, ours, theirs)), (ours, theirs)
    assert all("=" in extra or "*" in extra for extra in ours[len(theirs) :])
