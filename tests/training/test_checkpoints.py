"""Saving and restoring objects."""

import collections
import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from training import exchange

import headrace as tf

DATA = Path(__file__).parent / "data"
Checkpoint = tf.train.Checkpoint
SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def module(**parts):
    made = tf.Module()
    for name, part in parts.items():
        setattr(made, name, part)
    return made


@pytest.fixture
def save(tmp_path):
    return lambda *root, **objects: Checkpoint(*root, **objects).save(tmp_path / "run")


def test_restores_what_tensorflow_saved():
    def stage(*shape):
        bias = tf.Variable(tf.zeros(shape[1:], tf.float64))
        return module(weight=tf.Variable(tf.zeros(shape)), bias=bias)

    mill = module(
        stages=[stage(2, 3), stage(3, 1)],
        counts={"turns": tf.Variable(0, dtype=tf.int64), "stops": tf.Variable([0, 0])},
        labels=tf.Variable(["", "", ""]),
        gain=tf.Variable(tf.zeros([3], tf.bfloat16)),
        running=tf.Variable(False),
    )
    path = tf.train.latest_checkpoint(DATA / "mill")
    Checkpoint(mill=mill, step=tf.Variable(0)).restore(path).assert_consumed()
    assert mill.stages[1].weight.numpy().tolist() == [[0.5], [-0.25], [2]]
    assert mill.counts["turns"].numpy() == 2**40 + 1
    assert mill.labels.numpy().tolist() == [b"oats", b"", "blé".encode()]
    assert mill.gain.numpy().tolist() == [1.5, -0.0078125, 256]
    assert mill.running.numpy()
    assert (f"mill/stages/0/weight{SUFFIX}", [2, 3]) in tf.train.list_variables(path)
    assert tf.train.load_variable(DATA / "mill", f"step{SUFFIX}") == 12


def test_takes_over_a_training_run_from_tensorflow(tmp_path):
    theirs, ours = DATA / "adam" / "state", exchange.save(tf, tmp_path / "state")
    exchange.restore(tf, theirs)
    exchange.restore(tf, ours)
    assert tf.train.list_variables(ours) == tf.train.list_variables(theirs)


def test_every_dtype_and_shape_comes_back(save):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32"
    names += " float64 complex64 complex128"
    values = [tf.cast([[0, 1, 2], [3, 4, 5]], name) for name in names.split()]
    values += [tf.transpose(values[3]), tf.zeros([0, 3]), tf.constant([], tf.string)]
    values += [tf.constant(b"\0\xff" * 200), *map(tf.constant, range(1100))]
    path = save(all=[tf.Variable(value) for value in values])
    blanks = [tf.Variable(tf.zeros_like(value)) for value in values]
    Checkpoint(all=blanks).restore(path).assert_consumed()
    for blank, value in zip(blanks, values, strict=True):
        np.testing.assert_array_equal(blank.numpy(), value.numpy(), strict=True)


def test_keys_are_the_shortest_paths(save):
    shared = tf.Variable(1)
    pair = collections.namedtuple("Pair", "left right")(tf.Variable(2), "text")
    root = module(deep=[{"a.b/c": tf.Variable(3), "tied": shared}], pair=pair, shared=shared)
    root.itself = root
    keys = [key.removesuffix(SUFFIX) for key, _ in tf.train.list_variables(save(root))]
    assert keys[1:] == ["deep/0/a..b.Sc", "pair/left", "save_counter", "shared"]


def test_status_tells_what_is_missing(save):
    path = save(a=tf.Variable(1), b=tf.Variable(2))
    fewer = Checkpoint(a=tf.Variable(0)).restore(path).expect_partial()
    fewer.assert_existing_objects_matched().assert_nontrivial_match()
    with pytest.raises(AssertionError, match="no object took: b"):
        fewer.assert_consumed()
    other = Checkpoint(c=tf.Variable(0)).restore(path)
    with pytest.raises(AssertionError, match="these objects: c"):
        other.assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="No object matches"):
        other.assert_nontrivial_match()
    with pytest.raises(AssertionError, match="None"):
        Checkpoint().restore(None).assert_consumed()


@pytest.mark.parametrize("misfit", [[0, 0], 0.0])
def test_misfit_is_refused_by_name_and_changes_nothing(save, misfit):
    path = save(a=tf.Variable(1), z=[tf.Variable(2)])
    checkpoint = Checkpoint(a=tf.Variable(0), z=[tf.Variable(misfit)])
    with pytest.raises(ValueError, match="run-1 does not fit at z/0"):
        checkpoint.restore(path)
    assert (checkpoint.a.numpy(), checkpoint.save_counter.numpy()) == (0, 0)


def test_what_cannot_be_saved_is_refused(save, tmp_path):
    with pytest.raises(ValueError, match="`step` cannot be saved"):
        Checkpoint(step=3)
    with pytest.raises(ValueError, match=r"key \(1, 2\)"):
        save(grid={(1, 2): tf.Variable(0)})
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        Checkpoint().restore(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


class Lazy(tf.Module):
    """Makes its Variables in its first call."""

    def __init__(self):
        super().__init__()
        self.terms = []

    def __call__(self, x):
        if not self.terms:
            self.scale = tf.Variable(x * 0)
            self.terms.append(tf.Variable(0.0))
        return x * self.scale + self.terms[0]


def test_restore_waits_for_a_modules_variables(function, save, tmp_path):
    path = save(model=module(scale=tf.Variable(3.0), terms=[tf.Variable(0.5)]))
    model = Lazy()
    status = Checkpoint(model=model).restore(path)
    for file in tmp_path.iterdir():
        file.unlink()
    call = function(lambda x: model(x))
    assert call(tf.constant(2.0)).numpy() == 6.5
    status.assert_consumed()
    model.scale.assign(1.0)
    assert call(tf.constant(2.0)).numpy() == 2.5


def test_waiting_keeps_nothing_alive(save):
    model = Lazy()
    Checkpoint(model=model).restore(save(model=module(terms=[tf.Variable(0.5)])))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def start_training(function):
    weight, noise = tf.Variable([1.0, -2.0]), tf.random.Generator.from_seed(1)
    optimizer, mean = tf.optimizers.Adam(0.1), tf.metrics.Mean()

    @function
    def train(steps):
        for _ in tf.range(steps):
            optimizer.apply([weight + noise.normal([2])], [weight])
            mean.update_state(weight)

    return Checkpoint(weight=weight, noise=noise, optimizer=optimizer, mean=mean), train


def test_resumed_run_is_bit_identical_though_slots_are_made_later(function, tmp_path):
    unbroken, train = start_training(function)
    train(tf.constant(4))
    path = unbroken.save(tmp_path / "run")
    train(tf.constant(5))

    resumed, train = start_training(function)
    status = resumed.restore(path)
    train(tf.constant(5))
    status.assert_consumed()
    assert resumed.weight.numpy().tobytes() == unbroken.weight.numpy().tobytes()
    assert resumed.mean.result().numpy() == unbroken.mean.result().numpy()


def test_slots_of_another_kind_of_optimizer_are_refused(save):
    weight, adam, rmsprop = tf.Variable(1.0), tf.optimizers.Adam(), tf.optimizers.RMSprop()
    adam.build([weight])
    rmsprop.build([weight])
    with pytest.raises(ValueError, match="this RMSprop has 3"):
        Checkpoint(optimizer=rmsprop).restore(save(optimizer=adam))


def test_mutable_table_is_replaced(save):
    def table(keys):
        made = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1)
        made.insert(keys, list(range(len(keys))))
        return made

    restored = table(["c", "a"])
    Checkpoint(table=restored).restore(save(table=table(["a", "b"]))).assert_consumed()
    assert restored.lookup(tf.constant(["a", "b", "c"])).numpy().tolist() == [0, 1, -1]


class Source:
    """Saves itself as iterators do."""

    def __init__(self, place):
        self.place = place

    def _save_state(self):
        if self.place is None:
            raise tf.errors.FailedPreconditionError("It is a generator.")
        return self.place

    def _prepare_restore(self, state):
        if len(state) != len(self.place):
            raise tf.errors.InvalidArgumentError("it is another pipeline.")
        return lambda: setattr(self, "place", state)


def test_pipelines_save_their_own_state_or_refuse(save, tmp_path):
    with pytest.raises(tf.errors.FailedPreconditionError):
        save(data=Source(None))
    assert not list(tmp_path.iterdir())
    path = save(a=Source(b"1"), b=Source(b"22"))
    first = Source(b"0")
    with pytest.raises(tf.errors.InvalidArgumentError, match="run-1 does not fit at b: it is"):
        Checkpoint(a=first, b=Source(b"0")).restore(path)
    assert first.place == b"0"
    Checkpoint(a=first).restore(path)
    assert first.place == b"1"


def test_saves_and_restores_in_program_order(function, tmp_path):
    step = tf.Variable(0)
    checkpoint = Checkpoint(step=step)
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, max_to_keep=None)

    @function
    def run():
        for _ in tf.range(3):
            manager.save(step.assign_add(10))
        checkpoint.restore(tmp_path / "ckpt-20").assert_consumed()
        return step + 1

    assert run().numpy() == 21
    saved = [tf.train.load_variable(path, f"step{SUFFIX}") for path in manager.checkpoints]
    assert saved == [10, 20, 30]


def names(paths):
    return sorted(Path(path).name for path in paths)


def test_manager_goes_on_after_a_restart_in_a_moved_directory(tmp_path):
    def run(directory):
        step = tf.Variable(0)
        manager = tf.train.CheckpointManager(
            Checkpoint(step=step), directory, 2, init_fn=lambda: step.assign(100)
        )
        manager.restore_or_initialize()
        for _ in range(2):
            step.assign_add(1)
            manager.save()
        return step.numpy(), names(manager.checkpoints)

    assert run(tmp_path / "old") == (102, ["ckpt-1", "ckpt-2"])
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert run(moved) == (104, ["ckpt-3", "ckpt-4"])
    assert {name.split(".")[0] for name in names(moved.iterdir())} == {
        "checkpoint",
        "ckpt-3",
        "ckpt-4",
    }


def test_manager_saves_at_intervals_and_keeps_some_for_good(tmp_path, monkeypatch):
    step = tf.Variable(0)
    monkeypatch.setattr("time.time", lambda: 1e6 + 600.0 * int(step))
    manager = tf.train.CheckpointManager(
        Checkpoint(step=step), tmp_path, 1, 1, step_counter=step, checkpoint_interval=3
    )
    for _ in range(14):
        manager.save(step.assign_add(1))
    assert names(manager.checkpoints) == ["ckpt-13"]
    assert names(tmp_path.glob("*.index")) == ["ckpt-13.index", "ckpt-7.index"]


@pytest.mark.parametrize("start", [{}, {"inner": None}])
def test_a_dict_that_is_filled_and_dropped_is_restored_whenever_garbage_is_collected(save, start):
    parts = dict(start)
    Checkpoint(parts=parts).restore(save(parts={"inner": {"late": tf.Variable(4.0)}}))
    inner = parts["inner"] = {}
    del parts
    gc.collect()
    late = inner["late"] = tf.Variable(0.0)
    del inner
    gc.collect()
    assert late == 4.0
