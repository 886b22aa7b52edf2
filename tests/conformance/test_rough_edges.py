"""Programs that work eagerly and must not fail without a fix; a leak; shared files."""

import gc
import os
import resource
import signal
import weakref

import pytest

import headrace as tf

YES, NO = tf.constant(True), tf.constant(False)


def test_optimizer_step_given_the_model_and_its_variables(function):
    model, optimizer = tf.Module(), tf.keras.optimizers.SGD(0.25)
    model.weight = tf.Variable(2.0)

    @function
    def step(model, variables):
        with tf.GradientTape() as tape:
            loss = model.weight**2
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))

    step(model, model.trainable_variables)
    assert float(model.weight) == 1.0


@pytest.mark.may_refuse
def test_negative_staged_exponent(function):
    @function
    def series(count):
        total = 0.0
        for i in range(count):
            total += 2**-i
        return total

    assert float(series(tf.constant(3))) == 1.75


@pytest.mark.may_refuse
def test_getattr_default_for_an_attribute_of_one_path(function):
    class Extras:
        pass

    @function
    def bonus(is_set):
        extras = Extras()
        if is_set:
            extras.bonus = 1
        return getattr(extras, "bonus", 7)

    assert int(bonus(NO)) == 7


@pytest.mark.may_refuse
def test_key_error_for_an_entry_of_one_path(function):
    @function
    def bonus(is_set):
        extras = {}
        if is_set:
            extras["bonus"] = 1
        try:
            return extras["bonus"]
        except KeyError:
            return 7

    assert int(bonus(NO)) == 7


@pytest.mark.may_refuse
def test_dict_with_an_entry_of_one_path_is_returned(function):
    @function
    def logs(x, is_verbose):
        found = {"loss": x}
        if is_verbose:
            found["norm"] = x * x
        return found

    assert list(logs(tf.constant(1.0), NO)) == ["loss"]


@pytest.mark.may_refuse
def test_isinstance_of_a_value_that_may_be_none(function):
    @function
    def is_given(x, is_kept):
        mask = x if is_kept else None
        return isinstance(mask, tf.Tensor)

    assert not bool(is_given(tf.constant(1.0), NO))


@pytest.mark.may_refuse
def test_del_in_a_staged_list(function):
    @function
    def window(values):
        recent = []
        for value in values:
            recent.append(value)
            if len(recent) > 2:
                del recent[0]
        return tf.stack(recent)

    assert window(tf.range(4)).numpy().tolist() == [2, 3]


@pytest.mark.may_refuse
def test_one_iterator_zipped_with_itself(function):
    @function
    def pairs(values):
        rows, total = iter(values), 0
        for a, b in zip(rows, rows):
            total += a * b
        return total

    assert int(pairs(tf.range(5))) == 6


@pytest.mark.may_refuse
def test_percent_d_of_a_staged_int(function):
    @function
    def label(is_many):
        return tf.constant("%d rows" % (5 if is_many else 1))

    assert label(YES).numpy() == b"5 rows"


def test_object_whose_generator_refers_to_it_is_freed():
    class Loader:
        def __init__(self):
            spec = tf.TensorSpec([], tf.int32)
            self.rows = tf.data.Dataset.from_generator(self.generate, output_signature=spec)

        def generate(self):
            yield 1

    loader = Loader()
    list(loader.rows)
    watcher = weakref.ref(loader)
    del loader
    gc.collect()
    assert watcher() is None


def wide_rows():
    return tf.data.Dataset.range(300).map(lambda i: tf.fill([2000], i))


@pytest.mark.beyond
def test_full_disk_under_a_cache_loses_no_element(tmp_path):
    rows = wide_rows().cache(str(tmp_path / "cache")).ignore_errors()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        count = len(list(rows))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert count == 300


@pytest.mark.beyond
def test_parent_and_child_both_finish_a_pass_that_writes_a_cache(tmp_path):
    iterator = iter(wide_rows().cache(str(tmp_path / "cache")))
    for _ in range(100):
        next(iterator)
    child = os.fork()
    if not child:
        try:
            list(iterator)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert len(list(iterator)) == 200


@pytest.mark.beyond
def test_checkpoint_is_read_while_another_process_overwrites_it(tmp_path):
    path, weights = str(tmp_path / "best"), [tf.Variable(tf.zeros([5000])) for _ in range(4)]
    checkpoint = tf.train.Checkpoint(weights=weights)
    checkpoint.write(path)
    child = os.fork()
    if not child:
        try:
            for step in range(150):
                for weight in weights:
                    weight.assign(tf.fill([5000], float(step)))
                checkpoint.write(path)
        finally:
            os._exit(0)
    failures = []
    while not os.waitpid(child, os.WNOHANG)[0]:
        try:
            checkpoint.read(path)
        except tf.errors.OpError as error:
            failures.append(type(error).__name__)
    assert not failures
