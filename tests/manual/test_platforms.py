"""Machine code generates for CPUs and systems that this is not, and runs for older CPUs."""

import os
import platform
import re
import subprocess
import sys

import pytest
from llvmlite import binding
from manual.pages import ROOT

import headrace as tf
from headrace._src.backends.cpu.linkage import Linkage
from headrace._src.kernel import compiler, jit, target
from headrace._src.kernel.code import Code
from headrace._src.runtime import stacks

ELF_ARM, ELF_X86 = (b"\x7fELF", 18, b"\xb7\x00"), (b"\x7fELF", 18, b"\x3e\x00")
MACH_ARM = (b"\xcf\xfa\xed\xfe", 4, b"\x0c\x00\x00\x01")
# Each with the start of its object files, and the place and bytes of their processor's number.
TARGETS = {
    "arm linux": (target.Target("aarch64-unknown-linux-gnu", "generic", "+neon"), ELF_ARM),
    "arm macos": (target.Target("arm64-apple-darwin23.0.0", "apple-m1", "+neon,+crc"), MACH_ARM),
    **{
        level: (target.Target("x86_64-unknown-linux-gnu", level, target.X86_LEVELS[level]), ELF_X86)
        for level in ("x86-64", "x86-64-v3")
    },
}
# What LLVM expects of a C compiler's support library, which a Python process may not have.
SUPPORT_ROUTINE = re.compile(
    rb"__(?:aarch64_|atomic_|sync_|gnu_[fh]2|(?:trunc|extend|fix|float|u?div|u?mod|mul)\w*[fic]\d?\0)"
)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86-64's")


def check(generate, name):
    chosen, (magic, place, processor) = TARGETS[name]
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        binding.Target.from_triple(chosen.triple)
    except RuntimeError:
        pytest.skip(f"this build of llvmlite cannot generate {chosen.triple}")
    code = Code(chosen)
    generate(code)
    image = target.assemble(str(code.module), chosen, True)
    assert image.startswith(magic) and image[place:].startswith(processor)
    assert SUPPORT_ROUTINE.findall(image) == []


@pytest.mark.parametrize("name", TARGETS)
def test_the_runtime_generates(name, monkeypatch):
    monkeypatch.setattr(stacks, "_IS_MACOS", name == "arm macos")
    source = ROOT / "src"
    for path in sorted(source.glob("headrace/_src/runtime/**/[a-z]*.py")):
        kernels = jit.kernels_of(".".join(path.relative_to(source).with_suffix("").parts))
        if kernels:
            check(lambda code, kernels=kernels: [compiler.define(code, k) for k in kernels], name)


def mathematics(x):
    halves = [tf.cast(x, dtype) * 3 for dtype in (tf.float16, tf.bfloat16)]
    whole = tf.cast(x, tf.int64)
    functions = [tf.exp, tf.math.log, tf.tanh, tf.sin, tf.math.erf, tf.round, tf.nn.softmax]
    pair = tf.complex(x, x)
    return halves, whole // 7 % whole, pair * pair, tf.sin(tf.cast(x, tf.float64)), [
        function(x) for function in functions
    ]  # fmt: skip


def training(x):
    weights = tf.ones([20, 20])
    for batch in tf.data.Dataset.from_tensor_slices(x).shuffle(8).batch(4):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = tf.reduce_mean(tf.nn.relu(batch @ weights + tf.random.normal([20])))
        weights -= tape.gradient(loss, weights)
    return weights


def indexing(x):
    order = tf.argsort(x[:, 0])
    x = tf.gather(x, order)
    x[order[0], 1] = tf.strings.to_number(tf.strings.as_string(tf.argmax(x[0])))
    return tf.cumsum(x), tf.boolean_mask(x, x > 0), tf.reduce_max(x, axis=0)


@pytest.mark.parametrize("program", [mathematics, training, indexing])
def test_programs_generate(program, monkeypatch):
    linkages, lower = [], Linkage._lowered
    monkeypatch.setattr(Linkage, "_lowered", lambda *call: linkages.append(call[0]) or lower(*call))
    tf.function(program, input_signature=[tf.TensorSpec([None, 20])]).explain(tf.ones([8, 20]))
    for name in TARGETS:
        check(lambda code: lower(linkages[-1], code), name)


def with_cpu(level, *arguments):
    environment = os.environ | {"HEADRACE_CPU": level}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )


@on_x86
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3"])
def test_the_main_job_runs_on_an_older_cpu(level):
    if level == "x86-64-v3" and not target.host().has("avx2"):
        pytest.skip("this CPU is older still")
    done = with_cpu(level, ROOT / "examples" / "digits.py")
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"held-out rows: (.*)", done.stdout)[1]) > 0.9


def test_an_unknown_level_is_refused():
    done = with_cpu("z80", "-c", "import headrace as tf; tf.function(tf.exp)(tf.ones([2]))")
    assert "HEADRACE_CPU must be" in done.stderr
