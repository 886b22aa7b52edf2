"""Counts are exact. Times are sampled, so tests look only at sleeps that dwarf all else."""

import json
import subprocess
import sys
import time
from html.parser import HTMLParser

import pytest

import headrace as tf

Dataset = tf.data.Dataset
NAP = 0.05


def nap(x):
    time.sleep(NAP)
    return x


def slow(x):
    y = tf.numpy_function(nap, [x], tf.int64)  # </code><script>alert("$1$")</script> & \x1b
    return tf.ensure_shape(y, [])


def counts(profile):
    return [(row.name, row.elements) for row in profile.stages]


@pytest.fixture(scope="module")
def slow_profile():
    dataset = Dataset.range(20).filter(lambda x: x % 2 == 0)
    dataset = dataset.map(slow)
    return tf.profile(dataset.batch(4))


def test_a_pipeline_has_its_stages_and_its_bottleneck(slow_profile):
    assert counts(slow_profile) == [("range", 20), ("filter", 10), ("map", 10), ("batch", 3)]
    worst, line = slow_profile.bottleneck, slow_profile.lines[0]
    assert worst is slow_profile.stages[2] and worst.seconds >= worst.waiting > 5 * NAP
    assert line.name.startswith("y = tf.numpy_function(nap") and line.elements == 10
    assert f"Bottleneck: `map` at test_profile.py:{worst.line}" in str(slow_profile)


def test_the_picture_stands_alone_and_keeps_text_as_text(slow_profile, tmp_path):
    tags, texts = set(), []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    slow_profile.save(tmp_path / "profile.html")
    Page().feed((tmp_path / "profile.html").read_text())
    assert "table" in tags and not tags & {"script", "src", "href", "link"}
    assert slow_profile.lines[0].name in texts
    assert slow_profile._repr_html_() in slow_profile.to_html()
    with pytest.raises(ValueError, match="must end in"):
        slow_profile.save(tmp_path / "profile.png")


def test_the_trace_nests_lines_in_stages(slow_profile):
    events = json.loads(slow_profile.to_chrome_trace())["traceEvents"]
    longest = {}
    for event in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["dur"]):
        longest[event["name"]] = event
    line = longest[slow_profile.lines[0].name]
    around = [
        e for e in events if e["ph"] == "X" and e["ts"] <= line["ts"] < e["ts"] + e["dur"] - 1
    ]
    assert [event["name"] for event in around] == ["batch", "map", line["name"]]


def test_a_function_is_profiled_by_line_and_is_unchanged_afterwards():
    total = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def train(dataset):
        for x in dataset:
            total.assign_add(x)
            tf.numpy_function(nap, [x], tf.int64)
        return total

    dataset = Dataset.range(4).flat_map(lambda n: Dataset.range(n))
    before = train.explain(dataset)
    profile = tf.profile(train, dataset)
    assert profile.result == 4 and train(dataset) == 8
    assert counts(profile) == [("range", 4), ("range", 6), ("flat_map", 6)]
    assert profile.bottleneck.name == "tf.numpy_function(nap, [x], tf.int64)"
    assert train.explain(dataset) == before and "border" not in before and "reach" not in before
    assert train.experimental_get_tracing_count() == 1


def test_a_block_counts_only_its_own_elements_and_can_blame_python():
    iterator = iter(Dataset.range(100))
    for _ in range(2):
        next(iterator)
        with tf.profile() as profile:
            for _ in range(4):
                nap(next(iterator))
            with pytest.raises(RuntimeError, match="already"), tf.profile():
                pass
        assert counts(profile) == [("range", 4)]
        assert profile.bottleneck.name == "Python, outside compiled code"
    assert next(iterator) == 10


def test_the_stage_behind_a_queue_is_blamed():
    profile = tf.profile(Dataset.range(12).map(slow, num_parallel_calls=2).batch(2).prefetch(1))
    assert counts(profile) == [("range", 12), ("map", 12), ("batch", 6), ("prefetch", 6)]
    assert profile.bottleneck.name == "map"


def test_an_error_ends_the_profile():
    with pytest.raises(ValueError, match="never ends"):
        tf.profile(Dataset.range(3).repeat())
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.profile(Dataset.range(3).map(lambda x: tf.gather([1], x)))
    assert counts(tf.profile(Dataset.range(3))) == [("range", 3)]


def test_the_command(tmp_path):
    script = "import sys, tensorflow as tf\nlist(tf.data.Dataset.range(int(sys.argv[2])))\nexit(3)"
    (tmp_path / "a.py").write_text(script)
    command = [sys.executable, "-m", "headrace", "profile", "-o", "p.txt", "a.py", "-o", "1234"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "1,234" in done.stderr
    assert (tmp_path / "p.txt").read_text() in done.stderr


def test_the_helpers_of_a_parallel_interleave_have_the_users_line():
    rows = Dataset.range(2).interleave(lambda _: Dataset.range(2).map(slow), 2, 1, 2)
    table = str(tf.profile(rows.prefetch(1)))
    assert "functools.py" not in table
