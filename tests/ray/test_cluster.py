"""Pipelines on a real Ray cluster of three nodes, all on loopback.

This folder has no `__init__.py`, which would make it hide the package `ray`.
"""

import gc
import itertools
import os
import pickle
import secrets
import signal
import threading
import time

import numpy as np
import platformdirs
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import headrace as tf
from headrace._src.data.ray.cluster import private_settings

Dataset = tf.data.Dataset
# A killed node is noticed in seconds, and one that is only starved of CPU is not given up.
SETTINGS = {
    "worker_niceness": 0,  # Or on a busy machine, workers would hardly run.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 60_000,
    "health_check_failure_threshold": 3,
}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        # Its nodes have this environment already, and need no `uv run` of their own.
        patch.setattr("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        # The nodes have another home, and would compile everything again.
        cache = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
        patch.setenv("HEADRACE_CACHE_DIR", cache)
        with private_settings():
            cluster = Cluster()
            try:
                cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=SETTINGS)
                cluster.add_node(num_cpus=0, resources={"far": 8})
                patch.setenv("RAY_ADDRESS", cluster.address)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()


def in_python(function, x):
    return tf.ensure_shape(tf.numpy_function(function, [x], tf.int64), [])


def with_pid(x):
    return x, in_python(lambda _: np.int64(os.getpid()), x)


def listed(elements):
    return [np.asarray(x).tolist() for x in elements]


def wait_until_gone(pids):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_elements_of_every_kind_arrive_from_the_cluster_in_ray_address(cluster):
    def element(x):
        return {
            "text": tf.strings.as_string(tf.range(x % 3)),
            "image": tf.fill([64, 64], tf.cast(x, tf.bfloat16)),
            "ragged": tf.RaggedTensor.from_row_lengths(tf.range(x), [x // 2, x - x // 2]),
            "any rank": tf.numpy_function(lambda n: np.ones([2] * (n % 3), bool), [x], tf.bool),
        }

    local = Dataset.range(40).map(element)
    remote = local.apply(tf.ray.distribute(1, shards=3))
    assert remote.element_spec == local.element_spec
    for got, wanted in zip(remote, local, strict=True):
        assert got.pop("ragged").to_list() == wanted.pop("ragged").to_list()
        assert listed(got.values()) == listed(wanted.values())
    assert ray.get_runtime_context().gcs_address == cluster.address
    with pytest.raises(ValueError, match="has joined"):
        next(iter(local.apply(tf.ray.distribute(address="127.0.0.1:1"))))


def test_a_compiled_loop_takes_many_elements_for_each_call_of_python(monkeypatch):
    from headrace._src.data.ray.link import Link

    calls, receive = [], Link.receive
    monkeypatch.setattr(Link, "receive", lambda *args: calls.append(1) or receive(*args))
    dataset = Dataset.range(1_000_000).map(lambda x: 3 * x).apply(tf.ray.distribute(2))

    @tf.function
    def misplaced(iterator, first, stop):
        count = 0
        for place in tf.range(first, stop, dtype=tf.int64):
            count += tf.cast(next(iterator) != 3 * place + 1, tf.int32)
        return count

    iterator = iter(dataset.map(lambda x: x + 1).prefetch(2))
    assert next(iterator) == 1
    assert misplaced(iterator, 1, 1_000_000) == 0
    assert not list(iterator)
    assert len(calls) < 1000


def augmented():
    numbers = Dataset.range(24).shuffle(24, seed=1)
    noisy = numbers.map(lambda x: (x, tf.random.uniform([], 0, 1 << 60, tf.int64, seed=2)))
    return noisy.apply(tf.ray.distribute(1, shards=3))


def test_seeds_fix_the_elements_and_no_shard_or_epoch_repeats_a_draw():
    tf.random.set_seed(5)
    dataset = augmented()
    first, (second, third) = listed(dataset), np.reshape(listed(dataset.repeat(2)), (2, 24, 2))
    orders = [tuple(x for x, _ in epoch) for epoch in (first, second, third)]
    assert len(set(orders)) == 3
    assert all(sorted(order) == list(range(24)) for order in orders)
    assert len({draw for _, draw in [*first, *second, *third]}) == 72
    tf.random.set_seed(5)
    assert listed(augmented()) == first


def test_shards_agree_on_a_shuffle_before_take_and_a_cache_outlasts_its_worker():
    chosen = Dataset.range(30).shuffle(30).take(29)
    cached = chosen.map(lambda x: (x, tf.random.uniform([], 0, 1 << 60, tf.int64))).cache()
    dataset = cached.map(lambda x, draw: (draw, *with_pid(x)))
    dataset = dataset.apply(tf.ray.distribute(1, shards=2))
    first = listed(dataset)
    assert len({x for _, x, _ in first}) == 29
    wait_until_gone({pid for *_, pid in first})
    assert [row[:2] for row in listed(dataset)] == [row[:2] for row in first]


def test_consumers_have_disjoint_shares_and_see_variables_as_each_pass_starts():
    scale = tf.Variable(1, dtype=tf.int64)
    rows = Dataset.from_tensor_slices(np.arange(500)).map(lambda x: x * scale).batch(8)
    first, second = (
        rows.apply(tf.ray.distribute(1, shards=2, num_consumers=2, consumer_index=index))
        for index in range(2)
    )
    assert listed(pickle.loads(pickle.dumps(first))) == listed(rows.shard(2, 0))
    assert listed(second) == listed(rows.shard(2, 1))
    scale.assign(2)
    assert listed(second) == listed(rows.shard(2, 1))


def test_the_iterator_saves_and_restores(tmp_path):
    def build(shards=2):
        noisy = Dataset.range(300).shuffle(50).map(lambda x: (x, tf.random.uniform([])))
        return noisy.apply(tf.ray.distribute(1, shards=shards)).repeat(2).batch(4)

    def rest(iterator):
        return [listed(batch) for batch in iterator]

    iterator = iter(build())
    unstarted, head = iterator.get_state(), rest(itertools.islice(iterator, 5))
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "checkpoint")
    tail = rest(iterator)
    resumed = iter(build())
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert rest(resumed) == tail
    resumed.set_state(unstarted)
    assert rest(resumed) == head + tail
    with pytest.raises(tf.errors.InvalidArgumentError, match="2 shards"):
        iter(build(3)).set_state(unstarted)


def test_threads_and_generators_run_in_workers_and_survive_a_new_connection():
    def part(number):
        return Dataset.from_generator(lambda n: range(n, 400, 4), tf.int64, [], args=[number])

    rows = Dataset.range(4).shuffle(4).interleave(part, 2, num_parallel_calls=2)
    noisy = rows.map(lambda x: (in_python(np.int64, x), tf.random.uniform([])), 2).prefetch(2)
    iterator = iter(noisy.apply(tf.ray.distribute(1, shards=2)))
    got = listed(itertools.islice(iterator, 5))
    ray.shutdown()
    got += listed(iterator)
    assert sorted(x for x, _ in got) == list(range(400))
    assert len({draw for _, draw in got}) > 390


def test_a_shutdown_waits_while_dropped_workers_are_being_ended(monkeypatch):
    """They are ended by a timer, which once could fire in the middle of `ray.shutdown`."""
    has_begun, connected, kill = threading.Event(), [], ray.kill

    def slow_kill(actor):
        has_begun.set()
        time.sleep(0.5)
        connected.append(ray.is_initialized())
        if connected[-1]:
            kill(actor)

    monkeypatch.setattr(ray, "kill", slow_kill)
    monkeypatch.setattr("headrace._src.data.ray.job._SECONDS_BETWEEN_PASSES", 0.01)
    rows = Dataset.range(3).apply(tf.ray.distribute(1))
    assert listed(rows) == [0, 1, 2] and has_begun.wait(60)
    ray.shutdown()
    assert connected and all(connected)


@pytest.mark.parametrize("kind", ["OutOfMemoryError", "NodeDiedError"])
def test_a_worker_that_ray_gives_up_is_replaced(monkeypatch, kind):
    get, calls = ray.get, itertools.count()

    def get_or_fail(request):
        if next(calls) == 1:
            raise getattr(ray.exceptions, kind)("lost")
        return get(request)

    monkeypatch.setattr(ray, "get", get_or_fail)
    assert listed(Dataset.range(30).apply(tf.ray.distribute(1))) == list(range(30))


def test_errors_arrive_at_their_places_with_the_users_line_and_class():
    class BadRowError(Exception):
        def __init__(self, row, reason):
            super().__init__(f"row {row} is {reason}")
            self.row = int(row)

    def fetch(row):
        if row == 40:
            raise BadRowError(row, "torn")
        return row

    def checked(x):
        tf.debugging.assert_none_equal(x, np.int64(7), message="unlucky")
        return in_python(fetch, x)

    iterator = iter(Dataset.range(50).map(checked).apply(tf.ray.distribute(1, shards=2)))
    assert listed(itertools.islice(iterator, 7)) == list(range(7))
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)unlucky.*assert_none_equal"):
        next(iterator)
    assert listed(itertools.islice(iterator, 32)) == list(range(8, 40))
    with pytest.raises(BadRowError, match="(?s)row 40 is torn.*raise BadRowError") as caught:
        tf.function(lambda: next(iterator))()
    assert isinstance(caught.value, tf.errors.UnknownError)
    assert caught.value.row == 40
    assert listed(iterator) == list(range(41, 50))


def test_workers_wait_for_their_consumer_and_end_with_its_iterator(tmp_path):
    log = tmp_path / "log"

    def note(x):
        with open(log, "a") as file:
            file.write(".")
        return np.int64(os.getpid())

    dataset = Dataset.counter().map(lambda x: (in_python(note, x), tf.fill([1 << 18], x)))
    iterator = iter(dataset.apply(tf.ray.distribute(1)))
    kept = list(itertools.islice(iterator, 120))  # More than a node's object store holds.
    time.sleep(1)
    assert len(log.read_text()) < 150
    pid = int(kept[0][0])
    del iterator
    gc.collect()
    wait_until_gone([pid])
    assert [int(row[-1]) for _, row in kept] == list(range(120))


def test_each_element_arrives_once_and_in_order_when_a_worker_and_a_node_are_killed(cluster):
    # The buffer is too large to be saved with each message, so recovery replays some elements.
    def build():
        tf.random.set_seed(3)
        rows = Dataset.range(2000).map(lambda x: tf.fill([1 << 14], x)).shuffle(16)
        marked = rows.map(lambda row: (row, tf.random.uniform([]), with_pid(row[0])[1]))
        options = {"resources": {"far": 1}}
        spread = marked.apply(tf.ray.distribute(2, shards=3, actor_options=options))
        return spread.map(lambda row, draw, pid: (row[-1], draw, pid))

    def take(count=None):
        got.extend(listed(itertools.islice(iterator, count)))
        return {int(pid) for *_, pid in got[-3:]}

    wanted = [row[:2] for row in listed(build())]
    assert sorted(x for x, _ in wanted) == list(range(2000))
    got, iterator = [], iter(build())
    first_pids = take(30)
    os.kill(int(got[0][2]), signal.SIGKILL)
    (doomed,) = cluster.worker_nodes
    second_pids = take(900)
    assert len(second_pids) == 2
    assert second_pids != first_pids
    cluster.add_node(num_cpus=0, resources={"far": 8})
    cluster.remove_node(doomed, allow_graceful=False)

    assert not take() & second_pids
    assert [row[:2] for row in got] == wanted


def test_an_element_that_kills_every_worker_is_reported(tmp_path):
    poison = tmp_path / "poison"
    poison.touch()
    dataset = Dataset.range(3).map(
        lambda x: in_python(lambda n: os._exit(1) if poison.exists() else n, x)
    )
    iterator = iter(dataset.apply(tf.ray.distribute(1)))
    with pytest.raises(tf.errors.UnavailableError, match="died at element 0 of shard 0"):
        next(iterator)
    poison.unlink()
    assert listed(iterator) == [0, 1, 2]
