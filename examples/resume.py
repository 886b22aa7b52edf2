"""A training run that you can kill at any moment. Started again, it ends with the same weights.

The checkpoint holds the iterator too: its place in the file, and its shuffle buffer.
"""

import argparse
import zlib
from pathlib import Path

import headrace as tf

DIGITS = Path(__file__).parent / "data" / "digits.csv.gz"
STEPS_PER_SAVE = 100


def main(folder, steps):
    rows = tf.data.experimental.CsvDataset(DIGITS, [0.0] * 64 + [0], compression_type="GZIP")
    rows = rows.map(lambda *fields: (tf.stack(fields[:-1]) / 16, fields[-1]))
    batches = iter(rows.shuffle(500, seed=0).repeat().batch(32))

    weights = tf.Variable(tf.zeros([64, 10]))
    optimizer = tf.keras.optimizers.Adam(0.01)
    checkpoint = tf.train.Checkpoint(weights=weights, optimizer=optimizer, batches=batches)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    if manager.restore_or_initialize():
        print(f"resumed at step {int(optimizer.iterations)}")

    @tf.function
    def train(batches):
        total = 0.0
        for _ in tf.range(STEPS_PER_SAVE):
            images, labels = next(batches)
            with tf.GradientTape() as tape:
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, images @ weights)
                loss = tf.reduce_mean(losses)
            optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
            total += loss
        return total / STEPS_PER_SAVE

    while optimizer.iterations < steps:
        loss = train(batches)
        manager.save()
        print(f"step {int(optimizer.iterations)}: loss {float(loss):.4f}")
    print(f"checksum of the weights: {zlib.crc32(weights.numpy()):08x}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="checkpoints", help="where to save the run")
    parser.add_argument("--steps", type=int, default=2000)
    main(**vars(parser.parse_args()))
