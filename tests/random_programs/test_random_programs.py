"""A quick run of the generator, and proof that it finds and shrinks what it is meant to find."""

import collections
import contextlib
import weakref

import pytest

from headrace._src.backends.cpu import linkage, reducing, single_ops
from headrace._src.passes import simplify
from headrace._src.prims import arithmetic
from random_programs.comparison import check
from random_programs.programs import program_of
from random_programs.shrinking import shrink
from random_programs.verdicts import AGREED, RAISED
from random_programs.worker import Worker


@pytest.fixture(scope="module")
def worker():
    with contextlib.closing(Worker()) as worker:
        yield worker


@pytest.mark.parametrize(
    ("size", "focus", "seeds"),
    [
        (1, None, range(100)),
        (3, None, range(20)),
        (1, "large", range(6)),
        (1, "unrolled", range(4)),
    ],
)
def test_all_three_modes_agree_and_memory_is_sound(worker, size, focus, seeds):
    require_agreement(worker, size, focus, seeds)


def test_they_agree_through_kernels_whose_code_changes_between_calls():
    with contextlib.closing(Worker(kernels=True)) as worker:
        require_agreement(worker, 2, None, range(1000, 1040))
        require_agreement(worker, 1, "large", range(1000, 1004))


def require_agreement(worker, size, focus, seeds):
    kinds = collections.Counter()
    for seed in seeds:
        program = program_of(seed, size, focus)
        verdict = worker.check(program.source)
        if verdict.is_failure:
            program, verdict = shrink(program, verdict, worker.check)
            pytest.fail(f"Seed {seed}: {verdict.kind}. {verdict.detail}\n{program.source}")
        kinds[verdict.kind] += 1
    assert kinds[AGREED] + kinds[RAISED] >= 0.75 * len(seeds)


def test_a_seed_names_one_program():
    assert program_of(7, 2).source == program_of(7, 2).source != program_of(8, 2).source


def _subtract_backwards(monkeypatch):
    monkeypatch.setattr(arithmetic.Subtract, "lanes", lambda k, x, y: y - x)


def _pad_reductions_with_zeros(monkeypatch):
    padded = reducing.padded
    monkeypatch.setattr(reducing, "padded", lambda x, lanes, fill: padded(x, lanes, fill.like(0)))


def _reuse_reads_across_writes(monkeypatch):
    track = simplify.Rewriter._track_cells

    def track_all_but_writes(self, op, effects):
        if op.primitive is not simplify.Write:
            track(self, op, effects)

    monkeypatch.setattr(simplify.Rewriter, "_track_cells", track_all_but_writes)


@pytest.mark.parametrize(
    ("plant", "hints"),
    [
        (_subtract_backwards, [" - ", "-=", "_sub"]),
        (_pad_reductions_with_zeros, ["reduce_"]),
        (_reuse_reads_across_writes, [".assign"]),
    ],
)
def test_a_planted_miscompile_is_caught_and_shrunk(monkeypatch, request, plant, hints):
    # Nothing that is compiled meanwhile may be shared with other tests.
    monkeypatch.setattr(linkage, "_loaded", weakref.WeakValueDictionary())
    request.addfinalizer(single_ops.compiled_op.cache_clear)
    with monkeypatch.context() as planted:
        plant(planted)
        programs = (program_of(seed, 2) for seed in range(1000))
        likely = (p for p in programs if any(hint in p.source for hint in hints))  # Saves time.
        program, verdict = next((p, v) for p in likely if (v := check(p.source)).is_failure)
        small, verdict = shrink(program, verdict, check)
    assert verdict.kind == "machine code differs"
    assert len(small.source) < len(program.source) and len(small.calls) <= 2
    body = small.source.partition("def program")[2].partition("specs =")[0]
    assert len(body.strip().splitlines()) <= 7, small.source
    monkeypatch.setattr(linkage, "_loaded", weakref.WeakValueDictionary())
    assert not check(small.source).is_failure


def test_a_crash_is_a_verdict_and_the_next_program_runs(worker):
    assert worker.check("import os\nos.kill(os.getpid(), 9)").kind == "crashed"
    assert worker.check(program_of(1).source).kind in (AGREED, RAISED)


def test_a_leak_is_a_verdict(worker):
    leak = "tf.__dict__.setdefault('kept', []).append(tf.function(tf.abs)(tf.ones(999)))\n"
    assert worker.check(program_of(1).source + leak).kind == "memory leaked"
