"""A tensor that is assigned an item in a staged block, while names move between tensors."""

import pytest
from agreement import agrees

import headrace as tf


@agrees(0, 1)
def test_one_branch_rebinds_and_the_other_assigns(c):
    t = tf.stack([c, c])
    if c > 0:
        t = t + 1
    else:
        t[0] = 7
    return t


@agrees(0, 1)
def test_a_name_is_given_a_tensor_that_the_branch_assigned(c):
    t, pair = tf.stack([c, c]), (tf.stack([c, 5]), c)
    if c > 0:
        t[0] = 7
        pair = (t, c + 1)
    return t, pair


@agrees(0, 1, 3)
def test_a_name_is_given_a_tensor_that_the_loop_assigned(n):
    t, last = tf.stack([n, n]), tf.stack([n, 5])
    for i in tf.range(n):
        t[0] = i + 10
        last = t
    return t, last


@agrees(0, 5)
def test_a_handler_sees_a_new_tensor_as_it_was_at_the_error(i):
    t = tf.stack([i, i])
    try:
        t = t + 1
        found = tf.gather(t, i)
        t[0] = 7
        t[1] = found
    except tf.errors.InvalidArgumentError:
        t = -t
    return t


@agrees(0, 5)
def test_a_handler_sees_an_older_tensor_as_it_was_at_the_error(i):
    t, other = tf.stack([i, i]), tf.stack([i, 3])
    try:
        t[0] = 7
        other = t
        t[1] = tf.gather(t, i)
    except tf.errors.InvalidArgumentError:
        pass
    return t, other


@pytest.mark.parametrize("assigned", ["source", "sibling"])
def test_a_name_that_might_share_an_assigned_tensor_is_refused(assigned):
    @tf.function
    def program(c):
        a, b = tf.stack([c, c]), tf.stack([c, 5])
        first, second = (a if c > 0 else b), (a if c > 1 else b)
        (a if assigned == "source" else second)[0] = 7
        return first

    with pytest.raises(TypeError, match="another name"):
        program(tf.constant(2))


def test_a_handler_may_not_assign_through_a_name_that_might_be_another():
    @tf.function
    def program(i):
        t = first = tf.stack([i, i])
        try:
            t = t + tf.gather(t, i)
        except tf.errors.InvalidArgumentError:
            t[0] = 7
        return first

    with pytest.raises(TypeError, match="another name"):
        program(tf.constant(5))


@agrees(0, 5)
def test_a_copy_made_in_a_try_is_a_copy(i):
    t = first = tf.stack([i, i])
    try:
        t = tf.identity(t)
        i = tf.gather(t, i)
    except tf.errors.InvalidArgumentError:
        pass
    t[0] = 7
    return t, first


@pytest.mark.parametrize("copies_if", [True, False])
def test_a_copy_made_on_one_path_might_be_the_original(copies_if):
    @tf.function
    def program(c):
        t = first = tf.stack([c, c])
        if c > 0:
            t = tf.identity(t) if copies_if else t
        else:
            t = t if copies_if else tf.identity(t)
        t[0] = 7
        return first

    with pytest.raises(TypeError, match="another name"):
        program(tf.constant(1))


@pytest.mark.parametrize("always", [True, False])
def test_a_loop_may_not_go_on_assigning_in_an_older_tensor(always):
    @tf.function
    def program(n):
        t, fresh = tf.stack([n, n]), tf.stack([n, -n])
        for step in tf.range(n):
            t[0] += 1
            if always or step > 0:
                t = fresh
        return t

    with pytest.raises(TypeError, match="another name"):
        program(tf.constant(3))


@agrees(0, 3)
def test_a_loop_may_go_on_assigning_in_a_copy_or_swap_two_tensors(n):
    t, fresh = tf.stack([n, n]), tf.stack([n, -n])
    now, other = tf.stack([n, 1]), tf.stack([2, n])
    for _ in tf.range(n):
        t[0] += 1
        now[0] += other[1] + t[0]
        t, now, other = tf.identity(fresh), other, now
    return t, fresh, now, other
