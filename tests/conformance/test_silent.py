"""Programs whose compiled result could differ from the eager one, with no error and no warning.

Each asserts the eager result.
"""

import gc
import heapq
import importlib
import os
import runpy
import sys
import types

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset
YES, NO = tf.constant(True), tf.constant(False)


def plain(values):
    return [np.asarray(value).tolist() for value in values]


def generated(generator):
    return Dataset.from_generator(generator, output_signature=tf.TensorSpec([], tf.int64))


def second_pass(tmp_path, first, second):
    """What `second` gives through a file cache that `first` has filled."""
    list(first.cache(str(tmp_path / "cache")))
    return plain(second.cache(str(tmp_path / "cache")))


# Source that changes on disk


def test_reloaded_module_runs_its_new_code(function, tmp_path, monkeypatch):
    source = tmp_path / "reloaded_model.py"
    source.write_text("def scale(x):\n    return x * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "reloaded_model", raising=False)
    module = importlib.import_module("reloaded_model")
    assert int(function(module.scale)(tf.constant(1))) == 2
    source.write_text("def scale(x):\n    return x * 700\n")
    importlib.reload(module)
    assert int(function(module.scale)(tf.constant(1))) == 700


@pytest.mark.may_refuse
def test_file_edited_after_its_import_runs_its_old_code(function, tmp_path):
    source = tmp_path / "edited_model.py"
    source.write_text("def scale(x):\n    return x * 2\n")
    scale = runpy.run_path(str(source))["scale"]
    source.write_text("def scale(x):\n    return x * 700\n")
    assert int(function(scale)(tf.constant(1))) == 2


# Gradients


def test_variable_is_an_argument_and_also_captured(function):
    weight = tf.Variable(2.0)

    @function
    def step(variables):
        with tf.GradientTape() as tape:
            loss = 3.0 * weight + 0.5 * sum(v * v for v in variables)
        return tape.gradient(loss, variables)

    assert plain(step([weight])) == [5.0]


def test_identity_of_a_variable_argument(function):
    kernel, bias = tf.Variable(4.0), tf.Variable(4.0)

    @function
    def decay(variables):
        for variable in variables:
            if variable is not bias:
                variable.assign(variable / 2)

    decay([kernel, bias])
    assert plain([kernel, bias]) == [2.0, 4.0]


def test_value_unused_on_this_path_gives_no_nan_gradient(function):
    point = tf.Variable([0.0, 0.0])

    @function
    def slope():
        with tf.GradientTape() as tape:
            length = tf.sqrt(tf.reduce_sum(point * point))
            clipped = point * 1.0
            if length > 1.0:
                clipped = point / length
            loss = tf.reduce_sum(clipped)
        return tape.gradient(loss, point)

    assert plain(slope()) == [1.0, 1.0]


def test_python_number_carries_no_gradient(function):
    scores = tf.Variable([3.0, 4.0])

    @function
    def slope():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(scores / float(tf.reduce_max(scores)))
        return tape.gradient(loss, scores)

    assert plain(slope()) == [0.25, 0.25]


@pytest.mark.may_refuse
def test_picked_variable_on_a_tape(function):
    a, b = tf.Variable(1.0), tf.Variable(2.0)

    @function
    def slope(is_first):
        chosen = a if is_first else b
        with tf.GradientTape() as tape:
            loss = 2.0 * a + 3.0 * b
        return tape.gradient(loss, chosen)

    assert plain([slope(YES), slope(NO)]) == [2.0, 3.0]


@pytest.mark.may_refuse
def test_watch_in_a_branch(function):
    head, body = tf.Variable(2.0), tf.Variable(3.0)

    @function
    def slopes(is_thawed):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(head)
            if is_thawed:
                tape.watch(body)
            loss = head * body
        return tape.gradient(loss, [head, body], unconnected_gradients="zero")

    assert plain(slopes(NO)) == [3.0, 0.0]


@pytest.mark.may_refuse
def test_source_is_the_same_tensor_as_another(function):
    @function
    def slope(x, is_scaled):
        source = x * 2.0 if is_scaled else x
        with tf.GradientTape() as tape:
            tape.watch(source)
            y = source * x
        return tape.gradient(y, source)

    assert float(slope(tf.constant(3.0), NO)) == 6.0


# Python state in branches and loops


@pytest.mark.may_refuse
def test_first_assignment_of_an_object_stays_in_its_branch(function):
    @function
    def activate(x, is_squared):
        options = types.SimpleNamespace(activation=None)
        if is_squared:
            options.activation = tf.square
        return x if options.activation is None else options.activation(x)

    assert float(activate(tf.constant(3.0), NO)) == 3.0


@pytest.mark.may_refuse
def test_first_assignment_to_lasting_state_stays_in_its_branch(function):
    class Monitor:
        reason = None

    monitor = Monitor()

    @function
    def check(loss):
        if loss > 100:
            monitor.reason = "diverged"
        return loss

    check(tf.constant(1.0))
    assert monitor.reason is None


def test_dict_update_keeps_the_order_of_its_keys(function):
    @function
    def stacked(count):
        total = tf.zeros([7], tf.int32)
        for i in tf.range(count):
            row = {}
            row.update(a=i, b=i + 1, c=i + 2, d=i + 3, e=i + 4, f=i + 5, g=i + 6)
            total += tf.stack(list(row.values()))
        return total

    assert plain(stacked(tf.constant(1))) == [0, 1, 2, 3, 4, 5, 6]


@pytest.mark.may_refuse
def test_order_of_a_dict_follows_the_path_taken(function):
    @function
    def stacked(x, is_dropped):
        parts = {"a": x, "b": x + 1, "c": x + 2}
        if is_dropped:
            del parts["a"]
            return tf.stack(list(parts.values()))
        return tf.stack(list(parts.values()))

    assert plain(stacked(tf.constant(0), NO)) == [0, 1, 2]


@pytest.mark.may_refuse
def test_entry_made_on_one_path_is_absent_on_the_other(function):
    @function
    def count_terms(x, has_penalty):
        terms = {"fit": x}
        if has_penalty:
            terms["penalty"] = x * x
        return len(terms)

    assert plain([count_terms(1.0 * tf.ones([]), test) for test in (YES, NO)]) == [2, 1]


@pytest.mark.may_refuse
def test_dict_changed_in_place_by_an_operator(function):
    @function
    def rate(is_late):
        settings = {"rate": 1.0}
        if is_late:
            settings |= {"rate": 0.5}
        return settings["rate"]

    assert plain([rate(YES), rate(NO)]) == [0.5, 1.0]


@pytest.mark.may_refuse
def test_container_changed_by_the_standard_library(function):
    @function
    def smallest(has_more):
        heap = [5, 7]
        if has_more:
            heapq.heappush(heap, 1)
        return heap[0]

    assert plain([smallest(YES), smallest(NO)]) == [1, 5]


def test_attribute_stored_by_a_hook(function):
    class Settings(dict):
        def __getattr__(self, name):
            if name not in self:
                raise AttributeError(name)
            return self[name]

        def __setattr__(self, name, value):
            self[name] = value

    @function
    def count(steps):
        state = Settings(done=0)
        for _ in tf.range(steps):
            state.done += 1
        return state.done

    assert int(count(tf.constant(3))) == 3


@pytest.mark.may_refuse
def test_state_changed_by_a_special_method(function):
    class Meter:
        def __init__(self):
            self.count = 0

        def __iadd__(self, _):
            self.count += 1
            return self

    @function
    def count(values):
        meter = Meter()
        for value in values:
            meter += value
        return meter.count

    assert int(count(tf.range(3))) == 3


def test_one_object_under_two_routes(function):
    class Stats:
        pass

    @function
    def count(steps):
        stats = Stats()
        stats.total = 0
        for _ in tf.range(steps):
            vars(stats).update(total=stats.total + 1)
            stats.total += 10
        return stats.total

    assert int(count(tf.constant(3))) == 33


@pytest.mark.may_refuse
def test_numpy_array_changed_through_a_view(function):
    @function
    def mask(is_masked):
        table = np.ones((2, 2), np.float32)
        if is_masked:
            table[0][1] = 0
        return tf.reduce_sum(table)

    assert float(mask(NO)) == 4.0


@pytest.mark.may_refuse
def test_python_iterator_serves_either_branch(function):
    @function
    def combine(x, is_plain):
        pairs = zip("ab", [x, 2 * x])
        if is_plain:
            total = sum(dict(pairs).values())
        else:
            total = 10 * sum(dict(pairs).values())
        return total

    assert int(combine(tf.constant(1), NO)) == 30


@pytest.mark.may_refuse
def test_write_to_a_file_in_a_staged_block(function, tmp_path):
    path = str(tmp_path / "records")

    @function
    def fill(writer, count):
        for _ in tf.range(count):
            writer.write(b"row")

    with tf.io.TFRecordWriter(path) as writer:
        fill(writer, tf.constant(3))
    assert len(list(tf.data.TFRecordDataset(path))) == 3


# Lists of staged length


@pytest.mark.may_refuse
def test_staged_list_is_compared(function):
    @function
    def is_clean(values):
        faults = []
        for value in values:
            if value < 0:
                faults.append(value)
        return faults == []

    assert bool(is_clean(tf.constant([1, 2])))


@pytest.mark.may_refuse
def test_staged_list_inside_another_container(function):
    @function
    def sizes(values):
        groups = {"even": [], "odd": []}
        for value in values:
            if value % 2 == 0:
                groups["even"].append(value)
            else:
                groups["odd"].append(value)
        return list(map(len, groups.values()))

    assert plain(sizes(tf.range(5))) == [3, 2]


@pytest.mark.may_refuse
def test_list_of_another_class_or_by_a_kept_method(function):
    class History(list):
        pass

    @function
    def count(steps):
        history = History()
        for step in tf.range(steps):
            history.append(step)
        return len(history)

    assert int(count(tf.constant(3))) == 3


@pytest.mark.may_refuse
def test_loop_sees_changes_to_its_list(function):
    @function
    def visits(start):
        pending = [start]
        if start > 0:
            pending.append(start - 1)
        count = 0
        for depth in pending:
            count += 1
            if depth > 1:
                pending.append(depth - 2)
        return count

    assert int(visits(tf.constant(3))) == 4


@pytest.mark.may_refuse
def test_item_of_a_staged_list_is_changed_later(function):
    @function
    def total(count):
        rows = []
        for i in tf.range(count):
            rows.append({"score": i})
        for row in rows:
            row["score"] += 10
        return sum(row["score"] for row in rows)

    assert int(total(tf.constant(3))) == 33


@pytest.mark.beyond
@pytest.mark.may_refuse
def test_item_assigned_in_a_tensor_of_a_staged_list(function):
    @function
    def first(count):
        rows = [tf.zeros([2])]
        for _ in tf.range(count):
            rows.append(tf.ones([2]))
        rows[0][0] = 9.0
        return rows[0]

    assert plain(first(tf.constant(1))) == [9.0, 0.0]


@pytest.mark.may_refuse
def test_none_on_one_path_is_found_in_a_list(function):
    @function
    def has_gap(x, is_known):
        values = [1 if is_known else None, 2]
        return None in values

    assert bool(has_gap(tf.constant(1), NO))


# Objects that a tensor picks


@pytest.mark.may_refuse
def test_write_through_a_chain_of_picks(function):
    @function
    def tally(kind):
        low, middle, high = {"n": 0}, {"n": 0}, {"n": 0}
        if kind == 0:
            bucket = low
        elif kind == 1:
            bucket = middle
        else:
            bucket = high
        bucket["n"] += 1
        return low["n"], middle["n"], high["n"]

    assert plain(tally(tf.constant(1))) == [0, 1, 0]


@pytest.mark.may_refuse
def test_picked_list_is_extended_in_place(function):
    @function
    def sizes(is_left):
        left, right = [1], [2]
        side = left if is_left else right
        side += [3]
        return len(left), len(right)

    assert plain(sizes(YES)) == [2, 1]


@pytest.mark.may_refuse
def test_write_through_a_name_that_a_loop_carries(function):
    @function
    def turns(count):
        white, black = [0], [10]
        mover, waiter = white, black
        for _ in tf.range(count):
            mover[0] += 1
            mover, waiter = waiter, mover
        return white[0], black[0]

    assert plain(turns(tf.constant(3))) == [2, 11]


@pytest.mark.may_refuse
def test_write_through_a_sorted_or_filtered_list(function):
    @function
    def refill(x):
        tanks = [{"level": x}, {"level": -x}]
        sorted(tanks, key=lambda tank: tank["level"])[0]["level"] += 10
        return [tank["level"] for tank in tanks]

    assert plain(refill(tf.constant(1))) == [1, 9]


@pytest.mark.may_refuse
def test_write_to_a_picked_object_of_another_kind(function):
    class Gain:
        def __init__(self):
            self.factor = 1.0

        def __call__(self, x):
            return self.factor * x

    @function
    def boost(x, is_first):
        first, second = Gain(), Gain()
        chosen = first if is_first else second
        chosen.factor = 3.0
        return chosen(x)

    assert float(boost(tf.constant(1.0), YES)) == 3.0


@pytest.mark.may_refuse
def test_pick_sees_a_later_change(function):
    @function
    def level(is_first):
        first, second = {"level": 1}, {"level": 2}
        chosen = first if is_first else second
        first["level"] = 9
        return chosen["level"]

    assert int(level(YES)) == 9


@pytest.mark.may_refuse
def test_two_names_made_in_a_block_share_an_object(function):
    @function
    def through_other(x):
        if x > 0:
            state = {"h": x}
            current = state
        else:
            state = {"h": -x}
            current = state
        state["h"] = x * 10
        return current["h"]

    assert int(through_other(tf.constant(1))) == 10


@pytest.mark.may_refuse
def test_identity_or_class_of_a_pick(function):
    class Drop:
        def __call__(self, x):
            return x * 0

    class Keep:
        def __call__(self, x):
            return x

    layers = [Drop(), Keep()]

    @function
    def at_test_time(x, place):
        layer = layers[place]
        return x if isinstance(layer, Drop) else layer(x)

    assert int(at_test_time(tf.constant(5), tf.constant(0))) == 5


@pytest.mark.may_refuse
def test_variable_on_one_path_is_read_when_used(function):
    scale = tf.Variable(1.0)

    @function
    def scaled(x, is_learned):
        factor = scale if is_learned else x
        scale.assign_add(1.0)
        return factor * 1.0

    assert float(scaled(tf.constant(5.0), YES)) == 2.0


# Numbers, strings and shapes


@pytest.mark.may_refuse
def test_python_int_past_32_bits(function):
    @function
    def total(numbers):
        result = 0
        for number in numbers:
            result += int(number)
        return result

    assert int(total(Dataset.from_tensors(2_000_000_000).repeat(3))) == 6_000_000_000


def test_dimension_past_32_bits_does_not_wrap(function):
    with pytest.raises(tf.errors.InvalidArgumentError):
        function(lambda x: tf.shape(x))(tf.zeros(tf.constant([2**31 + 5, 0], tf.int64), tf.int8))


def test_number_is_not_broadcast_on_its_own_path(function):
    @function
    def total(is_vector):
        weights = 1.0
        if is_vector:
            weights = tf.ones([3])
        return tf.reduce_sum(weights)

    assert float(total(NO)) == 1.0


@pytest.mark.may_refuse
def test_path_formatted_from_a_staged_number(function, tmp_path):
    @function
    def dump(count):
        for i in range(count):
            tf.io.write_file(f"{tmp_path}/part{i}.txt", "x")

    dump(tf.constant(2))
    assert sorted(os.listdir(tmp_path)) == ["part0.txt", "part1.txt"]


@pytest.mark.may_refuse
def test_formatted_string_is_used_by_python(function):
    weights = {"level0": 1.0, "level1": 2.0}

    @function
    def weight(is_deep):
        level = 1 if is_deep else 0
        return weights.get(f"level{level}", 0.0)

    assert float(weight(YES)) == 2.0


def test_picked_string_is_formatted_as_a_string(function):
    @function
    def tag(is_training):
        phase = "train" if is_training else "test"
        return tf.constant(f"{phase}/loss")

    assert tag(YES).numpy() == b"train/loss"


def test_unknown_dimension_under_a_name(function):
    @function
    def total(batches, offsets):
        result = 0
        for batch in batches:
            rows = batch.shape[0]
            result += tf.reduce_sum(offsets[:rows])
        return result

    assert int(total(Dataset.range(5).batch(3), tf.ones([9], tf.int32))) == 5


def test_unknown_dimension_other_than_the_first(function):
    @function
    def count_wide(batches):
        count = 0
        for batch in batches:
            if batch.shape[1] == 4:
                count += 1
        return count

    assert int(count_wide(Dataset.range(1, 5).map(tf.range).padded_batch(2))) == 1


@pytest.mark.may_refuse
def test_whole_shape_or_rank_is_tested(function):
    @function
    def is_balanced(x):
        return tf.boolean_mask(x, x > 0).shape == tf.boolean_mask(x, x < 0).shape

    assert not bool(is_balanced(tf.constant([1, 2, -1])))


# What lasts between calls


@pytest.mark.may_refuse
def test_mutable_table_made_by_a_function_starts_empty(function):
    @function
    def count_distinct(ids):
        seen = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
        seen.insert(ids, ids)
        return seen.size()

    calls = [count_distinct(tf.constant(ids, tf.int64)) for ids in ([1, 2], [3, 3])]
    assert plain(calls) == [2, 1]


@pytest.mark.may_refuse
def test_iterator_kept_on_an_object(function):
    rows = Dataset.range(2)
    feed = types.SimpleNamespace(iterator=iter(rows))

    @function
    def take():
        try:
            return next(feed.iterator)
        except StopIteration:
            feed.iterator = iter(rows)
            return next(feed.iterator)

    assert plain([take() for _ in range(5)]) == [0, 1, 0, 1, 0]


@pytest.mark.may_refuse
def test_tensor_kept_on_an_object(function):
    class Stopper:
        best = tf.constant(9.0)

    stopper = Stopper()

    @function
    def has_improved(loss):
        if loss < stopper.best:
            stopper.best = loss
            return True
        return False

    assert plain([has_improved(tf.constant(loss)) for loss in (1.0, 5.0)]) == [True, False]


@pytest.mark.may_refuse
def test_rollback_takes_the_newest_checkpoint(function, tmp_path):
    weight = tf.Variable(1.0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(weight=weight), str(tmp_path), 3)
    manager.save()

    @function
    def roll_back():
        manager.restore_or_initialize()

    roll_back()
    weight.assign(2.0)
    manager.save()
    weight.assign(-1.0)
    roll_back()
    assert float(weight) == 2.0


@pytest.mark.may_refuse
def test_one_container_is_passed_twice(function):
    @function
    def count(counters):
        counters["encoder"]["calls"] += 1
        counters["decoder"]["calls"] += 1

    shared = {"calls": tf.constant(0)}
    count({"encoder": shared, "decoder": shared})
    assert int(shared["calls"]) == 2


def test_callback_sees_its_closure_as_it_was(function):
    @function
    def add_all(x):
        for k in range(3):
            x = tf.py_function(lambda value: value + k, [x], tf.int32)
        return x

    assert int(add_all(tf.constant(0))) == 3


def test_end_of_next_is_not_an_op_error(function):
    @function
    def take(iterator):
        try:
            return next(iterator)
        except tf.errors.OpError:
            return tf.constant(-1, tf.int64)
        except StopIteration:
            return tf.constant(-2, tf.int64)

    assert int(take(iter(Dataset.range(0)))) == -2


# File caches that another pipeline made


@pytest.mark.beyond
def test_cache_notices_a_number_read_before_a_store(tmp_path):
    def build(hot):
        def rows():
            row = np.zeros(3, np.int64)
            row[hot] = 1
            yield row.argmax()

        return generated(rows)

    assert second_pass(tmp_path, build(0), build(2)) == [2]


@pytest.mark.beyond
def test_cache_tells_parts_of_a_mapped_file_apart(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(4))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")

    def build(part):
        return generated(lambda: iter(part)).snapshot(str(tmp_path / "snapshots"))

    assert [plain(build(rows[:2])), plain(build(rows[2:]))] == [[0, 1], [2, 3]]


@pytest.mark.beyond
def test_cache_notices_other_containers(tmp_path):
    def build(pairs):
        return generated(lambda: [a + b for a, b in pairs])

    assert second_pass(tmp_path, build({(1, 2)}), build({(3, 4)})) == [7]


@pytest.mark.beyond
def test_cache_notices_another_seed(tmp_path):
    def build(seed):
        return Dataset.range(20).shuffle(20, seed=tf.constant(seed, tf.int64))

    assert second_pass(tmp_path, build(1), build(2)) == plain(build(2))


# Delayed restores


def test_delayed_restore_outlives_its_checkpoint_object(tmp_path):
    path = tf.train.Checkpoint(heads={"a": tf.Variable(5.0)}).save(str(tmp_path / "c"))
    checkpoint = tf.train.Checkpoint(heads={})
    checkpoint.restore(path)
    heads = checkpoint.heads
    del checkpoint
    gc.collect()
    heads["a"] = tf.Variable(0.0)
    assert float(heads["a"]) == 5.0


def test_delayed_restore_of_a_variable_used_before_it_is_listed(tmp_path):
    saved, model = tf.Module(), tf.Module()
    saved.kernels, model.kernels = [tf.Variable(5.0)], []
    checkpoint = tf.train.Checkpoint(model=model)
    checkpoint.restore(tf.train.Checkpoint(model=saved).save(str(tmp_path / "c")))
    kernel = tf.Variable(0.0)
    kernel.assign(1.0)
    model.kernels.append(kernel)
    assert float(kernel) == 5.0
