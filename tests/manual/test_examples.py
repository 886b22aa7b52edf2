"""Each example gives the right answer, from a folder of its own."""

import collections
import math
import re
import subprocess
import sys

import pytest
from manual.pages import ROOT, read


@pytest.fixture
def run(tmp_path):
    def run(name, *arguments):
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done

    return run


def figures(done):
    pairs = (line.split(": ") for line in done.stdout.splitlines())
    return {label: float(number.replace(",", "")) for label, number in pairs}


def test_every_example_has_a_test():
    examples = ROOT.glob("examples/*.py")
    assert [path.name for path in examples if f"test_{path.stem}" not in globals()] == []


def test_digits(run):
    found = figures(run("digits"))
    assert found["accuracy on held-out rows"] > 0.9 and found["steps per second"] > 0


def test_keras_digits(tmp_path):
    command = [sys.executable, "-m", "headrace", "run", ROOT / "examples" / "keras_digits.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.splitlines()[-1].removeprefix("accuracy on held-out rows: ")) > 0.9


def test_keywords(tmp_path):
    command = [sys.executable, "-m", "headrace", "run", ROOT / "examples" / "keywords.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.splitlines()[-1].removeprefix("accuracy on held-out clips: ")) > 0.9


def test_founding(run):
    done = run("founding")
    assert done.stdout.splitlines() == [
        "the first seven add up to 21",
        "Python goes on with 7",
        "returned: 3.0",
        "columns of the first batch: [9000.0, 0.0]",
    ]
    assert re.findall(r": (\d)$", done.stderr, re.MULTILINE) == ["1", "2", "3", "3"]


def test_resume(run):
    whole = run("resume", "whole", "--steps=300").stdout.splitlines()
    first = run("resume", "parts", "--steps=100").stdout.splitlines()
    second = run("resume", "parts", "--steps=300").stdout.splitlines()
    assert second == ["resumed at step 100", *whole[1:]]
    assert first[-1] != whole[-1] and whole[-1].startswith("checksum")


def test_words(run):
    counts = collections.Counter(re.findall("[a-z]+", read(ROOT / "LICENSE").lower()))
    expected = [f"{word} {count}" for word, count in counts.most_common(5)]
    assert run("words").stdout.splitlines() == expected


def test_magnet(run):
    found = figures(run("magnet"))
    exact = (1 - math.sinh(2 / 2.0) ** -4) ** 0.125  # For a lattice with no edge.
    assert found["temperature 2.0"] == pytest.approx(exact, abs=0.08)
    assert found["temperature 4.0"] < 0.3
