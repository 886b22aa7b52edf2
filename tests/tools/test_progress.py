import io

import pytest
from tqdm import tqdm, trange

import headrace as tf

Dataset = tf.data.Dataset


class Screen(io.StringIO):
    @property
    def last(self):
        """The final state of the last bar, which must have been closed."""
        assert self.getvalue().endswith("\n")
        return self.getvalue().rpartition("\r")[2]


def test_a_dataset_tells_its_length_if_it_has_one():
    numbers = Dataset.range(10)
    for dataset, total in [(numbers.batch(4), 3), (numbers.filter(lambda x: x > 4), None)]:
        bar = tqdm(dataset, file=Screen())
        assert bar.total == total and len(list(bar)) == bar.n == (total or 5)
    endless = tqdm(numbers.repeat(), file=Screen())
    assert endless.total is None and next(iter(endless)) == 0


@pytest.mark.parametrize(
    ("items", "shown"),
    [
        (lambda n: Dataset.range(n), "| 5/5 "),
        (lambda n: Dataset.range(n).filter(lambda x: x >= 0), "5it "),
        (lambda n: tf.range(n), "| 5/5 "),
        (lambda n: range(n), "| 5/5 "),
        (lambda n: [0, 1, 2, 3, 4], "| 5/5 "),
    ],
)
def test_a_loop_shows_its_bar_on_every_call(function, items, shown):
    screen = Screen()

    @function
    def add_up(n):
        total = tf.constant(0, tf.int64)
        for x in tqdm(items(n), desc="adding", file=screen):
            total += x
        return total

    for calls in (1, 2):
        assert add_up(tf.constant(5, tf.int64)) == 10
        assert screen.last.startswith("adding: ") and shown in screen.last
        assert screen.getvalue().count("\n") == calls


def test_a_long_loop_seldom_returns_to_python():
    updates = []

    class Counting(tqdm):
        def update(self, n=1):
            updates.append(n)
            return super().update(n)

    screen = Screen()

    @tf.function
    def count(dataset):
        bar = Counting(dataset, file=screen)
        for place, x in enumerate(bar):
            bar.set_postfix(half=x / 2, place=place)

    count(Dataset.range(1_000_001))
    assert sum(updates) == 1_000_001 and 2 < len(updates) < 1000
    assert "half=5e+5, place=1e+6" in screen.last.replace("1000000", "1e+6")


def test_updates_by_hand_and_early_ends(function):
    screen = Screen()

    @function
    def halve(n):
        with tqdm(total=n if tf.inside_function() else int(n), file=screen) as bar:
            bar.set_description("halving")
            while n > 1:
                bar.update(n - n // 2 if tf.inside_function() else int(n - n // 2))
                n //= 2
        return n

    assert halve(tf.constant(100)) == 1
    assert screen.last.startswith("halving:  99%")


def test_the_bar_closes_at_a_break_and_at_an_error():
    screen = Screen()

    @tf.function
    def search(n, stop):
        for i in trange(n, file=screen):
            tf.debugging.assert_less(i, 7)
            if i == stop:
                break

    search(tf.constant(10), tf.constant(3))
    assert "| 4/10 " in screen.last
    with pytest.raises(tf.errors.InvalidArgumentError):
        search(tf.constant(10), tf.constant(9))
    assert "| 7/10 " in screen.last


def test_gradients_pass_through_a_loop_with_a_bar(function):
    screen = Screen()

    @function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tqdm(tf.range(3), file=screen):
                y *= x
        return tape.gradient(y, x)

    assert slope(tf.constant(2.0)) == 32 and "| 3/3 " in screen.last
    assert screen.getvalue().count("\n") == 1
