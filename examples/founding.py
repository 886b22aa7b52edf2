"""Three short programs that TensorFlow refuses to compile, or compiles to another meaning."""

import headrace as tf


def an_iterator_enters_a_compiled_function():
    numbers = iter(tf.data.Dataset.range(10).repeat())

    @tf.function(jit_compile=True)
    def sum_of_seven(source):
        total = 0
        for _ in range(7):
            total += next(source)
        return total

    print("the first seven add up to", int(sum_of_seven(numbers)))
    print("Python goes on with", int(next(numbers)))


def writes_and_reads_keep_their_order():
    class Counter:
        def __init__(self):
            self.count = tf.Variable(0.0)
            self.rows = tf.data.Dataset.range(3)

        @tf.function
        def run(self):
            for _ in self.rows:
                self.count.assign(self.count + 1)
                tf.print("in the loop:", self.count)
            tf.print("after it:", self.count)
            return self.count

    print("returned:", float(Counter().run()))


def a_map_sets_cells_in_place():
    def fill(value):
        def set_cell(row, table):
            table[row, 0] = value
            return row + 1, table

        return tf.while_loop(lambda row, _: row < 200, set_cell, (0, tf.zeros([200, 2])))[1]

    tables = tf.data.Dataset.range(100, output_type=tf.float32).map(fill, tf.data.AUTOTUNE)
    batch = next(iter(tables.batch(10).prefetch(tf.data.AUTOTUNE)))
    print("columns of the first batch:", tf.reduce_sum(batch, [0, 1]).numpy().tolist())


if __name__ == "__main__":
    an_iterator_enters_a_compiled_function()
    writes_and_reads_keep_their_order()
    a_map_sets_cells_in_place()
