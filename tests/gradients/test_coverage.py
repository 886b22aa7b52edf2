"""No gradient rule goes without a check against finite differences."""

import importlib
import pkgutil

import numpy as np
from gradient_checks import gradient_of
from gradients import test_control_flow, test_linalg_and_windows, test_rules

import headrace as tf
from headrace._src import prims
from headrace._src.autodiff.backward import Backward
from headrace._src.autodiff.steps import is_differentiable
from headrace._src.ir.primitive import all_primitives
from headrace._src.prims.cells import Read
from headrace._src.prims.replicas import AllGather, AllSum


def test_every_rule_is_checked(monkeypatch):
    for module in pkgutil.walk_packages(prims.__path__, "headrace._src.prims."):
        importlib.import_module(module.name)
    # A Variable is no input of a case. The tests of the tape check its gradients by value,
    # and those of strategies do so for exchanges.
    applied, apply = {Read, AllSum, AllGather}, Backward._apply

    def note(self, step):
        applied.add(step.primitive)
        apply(self, step)

    def trace(cases, shape_of):
        for f, *inputs in cases.values():
            arrays = [np.array(x) * 1.0 for x in inputs]
            specs = [tf.TensorSpec(shape_of(x), x.dtype) for x in arrays]
            tf.function(gradient_of(f)).get_concrete_function(*specs)

    monkeypatch.setattr(Backward, "_apply", note)
    for cases in test_rules.GROUPS.values():
        trace(cases, lambda x: [None] * x.ndim)
    for cases in (test_control_flow.CASES, *test_linalg_and_windows.GROUPS.values()):
        trace(cases, np.shape)
    assert [p for p in all_primitives() if is_differentiable(p) and p not in applied] == []
