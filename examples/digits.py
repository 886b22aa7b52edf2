"""Trains a classifier of handwritten digits, read from a CSV file, an epoch per compiled call.

The digits are by E. Alpaydin and C. Kaynak: see data/README.md.
"""

import time
from pathlib import Path

import headrace as tf

DIGITS = Path(__file__).parent / "data" / "digits.csv.gz"
PIXELS, CLASSES, BATCH, EPOCHS, TRAINING_ROWS = 64, 10, 32, 40, 1500


class Classifier(tf.Module):
    def __init__(self, hidden=128):
        super().__init__()
        initial = tf.keras.initializers.GlorotUniform()
        self.kernel = tf.Variable(initial([PIXELS, hidden]))
        self.bias = tf.Variable(tf.zeros([hidden]))
        self.head = tf.Variable(initial([hidden, CLASSES]))

    def __call__(self, images):
        return tf.nn.relu(images @ self.kernel + self.bias) @ self.head


def parse(line):
    """A line of the file as an image and its label."""
    *pixels, label = tf.io.decode_csv(line, [0.0] * PIXELS + [0])
    return tf.stack(pixels) / 16, label


def main():
    tf.random.set_seed(0)
    rows = tf.data.TextLineDataset(DIGITS, compression_type="GZIP").map(parse)
    training = rows.take(TRAINING_ROWS).cache().shuffle(TRAINING_ROWS).batch(BATCH)
    held_out = rows.skip(TRAINING_ROWS).batch(BATCH)

    model = Classifier()
    optimizer = tf.keras.optimizers.Adam(3e-3)
    loss_of = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    accuracy = tf.keras.metrics.SparseCategoricalAccuracy()

    @tf.function(jit_compile=True)
    def train_epoch():
        for images, labels in training:
            with tf.GradientTape() as tape:
                noisy = images + tf.random.normal(tf.shape(images), stddev=0.15)
                loss = loss_of(labels, model(noisy))
            gradients = tape.gradient(loss, model.trainable_variables)
            optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))

    @tf.function(jit_compile=True)
    def evaluate():
        for images, labels in held_out:
            accuracy.update_state(labels, model(images))
        return accuracy.result()

    train_epoch()  # The first call compiles.
    first_steps, began = int(optimizer.iterations), time.perf_counter()
    for _ in range(EPOCHS - 1):
        train_epoch()
    speed = (int(optimizer.iterations) - first_steps) / (time.perf_counter() - began)
    print(f"accuracy on held-out rows: {float(evaluate()):.3f}")
    print(f"steps per second: {speed:,.0f}")


if __name__ == "__main__":
    main()
