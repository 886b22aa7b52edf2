"""A quick run of programs about Python's objects, and proof that they find lost gradients."""

import inspect
import textwrap

import pytest

from headrace._src.autodiff import custom, steps
from headrace._src.autodiff.cotangents import Cotangent
from headrace._src.pylang import number_calls
from random_programs.comparison import check
from random_programs.programs import program_of
from random_programs.verdicts import AGREED


def test_programs_about_objects_are_right_or_told():
    verdicts = [check(program_of(seed, 1, "objects").source) for seed in range(100)]
    assert [verdict for verdict in verdicts if verdict.is_failure] == []
    assert sum(verdict.kind == AGREED for verdict in verdicts) >= 70


@pytest.mark.parametrize(
    ("function", "cure", "fault", "hint"),
    [
        (steps.key_of, "target.argument is None", "True", "variables["),
        (custom._call_with_gradient, "variable._note_read()", "pass", "recomputed("),
        (Cotangent.mask, "not self.is_masked", "False", "root"),
        (number_calls._scalar, "bind(StopGradient, tensor)", "tensor", "* float("),
    ],
    ids=["passed and captured", "recompute_grad", "NaN at zero", "float"],
)
def test_a_lost_gradient_is_found_when_its_fault_is_put_back(
    monkeypatch, function, cure, fault, hint
):
    source, names = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert source.count(cure) == 1
    exec(compile(source.replace(cure, fault), function.__code__.co_filename, "exec"), names)
    sources = (program_of(seed, 1, "objects").source for seed in range(5000))
    likely = (x for x in sources if hint in x.partition("def program")[2])  # Saves time.
    with monkeypatch.context() as planted:
        planted.setattr(function, "__code__", names[function.__name__].__code__)
        found = next(x for x in likely if check(x).kind == "differs in silence")
    assert not check(found).is_failure
