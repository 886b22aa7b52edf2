"""An ordinary Keras program on handwritten digits. Run it with `headrace run keras_digits.py`.

The digits are by E. Alpaydin and C. Kaynak: see data/README.md.
"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

DIGITS = Path(__file__).parent / "data" / "digits.csv.gz"
TRAINING_ROWS = 1500


def main():
    tf.keras.utils.set_random_seed(0)
    table = np.loadtxt(DIGITS, delimiter=",", dtype="float32")
    images, labels = table[:, :-1].reshape(-1, 8, 8, 1), table[:, -1].astype("int32")
    rows = tf.data.Dataset.from_tensor_slices((images, labels))
    training = rows.take(TRAINING_ROWS).shuffle(TRAINING_ROWS).batch(32)
    held_out = rows.skip(TRAINING_ROWS).batch(32)

    model = tf.keras.Sequential(
        [
            tf.keras.Input([8, 8, 1]),
            layers.Rescaling(1 / 16),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        tf.keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    model.fit(training, epochs=30, shuffle=False, verbose=2)

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/digits.keras")
        loaded = tf.keras.models.load_model(f"{folder}/digits.keras")
    _, accuracy = loaded.evaluate(held_out, verbose=0)
    print(f"accuracy on held-out rows: {accuracy:.3f}")


if __name__ == "__main__":
    main()
