"""A keyword spotter, from WAV files to a trained model. Run it with `headrace run keywords.py`.

Usage: keywords.py [FOLDER]. The folder has a subfolder for each word, with 16-bit recordings of up
to a second at 16 kHz, as Speech Commands does. With no folder, it synthesises four noisy "words".
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

RATE = 16_000
VOWELS = {"a": (730, 1090), "i": (270, 2290), "u": (300, 870)}  # Two resonances, in hertz.


def synthesise(folder):
    """A buzz that glides from one vowel to another, at any pitch, pace and moment."""
    rng, seconds = np.random.default_rng(0), np.arange(RATE) / RATE
    for word in ("ai", "ia", "au", "ui"):
        for take in range(60):
            progress = np.clip((seconds - rng.uniform(0, 0.4)) / rng.uniform(0.3, 0.6), 0, 1)
            tones = rng.uniform(100, 220) * np.arange(1, 25)[:, None]
            peaks = [a + (b - a) * progress for a, b in zip(*map(VOWELS.get, word), strict=True)]
            levels = sum(1 / (1 + ((tones - peak) / 120) ** 2) for peak in peaks)
            voice = np.sin(np.pi * progress) * (levels * np.sin(2 * np.pi * tones * seconds)).sum(0)
            sound = 0.1 * voice + rng.normal(0, 0.01, RATE)
            wav = tf.audio.encode_wav(sound[:, None].astype("float32"), RATE)
            tf.io.write_file(f"{folder}/{word}/{take}.wav", wav)


def log_mel(path):
    """`[time, 32 bands]`: 32 ms of sound, every 16 ms."""
    audio, rate = tf.audio.decode_wav(tf.io.read_file(path), 1, desired_samples=RATE)
    tf.debugging.assert_equal(rate, RATE, "The recordings must have 16,000 samples a second.")
    spectrum = tf.abs(tf.signal.stft(audio[:, 0], frame_length=512, frame_step=256))
    bands = tf.signal.linear_to_mel_weight_matrix(32, 257, RATE, 80, 4000)
    return tf.math.log(spectrum @ bands + 1e-3)


def train(folder):
    tf.keras.utils.set_random_seed(0)
    files = np.random.permutation(sorted(map(str, Path(folder).glob("[!_]*/*.wav"))))
    words, labels = np.unique([Path(file).parent.name for file in files], return_inverse=True)
    clips = tf.data.Dataset.from_tensor_slices((files, labels))
    clips = clips.map(lambda path, label: (log_mel(path), label), tf.data.AUTOTUNE)
    held_out = clips.take(len(files) // 5).batch(32)
    training = clips.skip(len(files) // 5).cache().shuffle(1000).batch(32)

    model = tf.keras.Sequential(
        [
            tf.keras.Input(held_out.element_spec[0].shape[1:]),
            layers.LayerNormalization(),
            layers.Conv1D(32, 9, strides=2, activation="relu"),
            layers.Conv1D(32, 9, activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dense(len(words), activation="softmax"),
        ]
    )
    model.compile(
        tf.keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    model.fit(training, epochs=15, shuffle=False, verbose=2)
    guess = words[np.argmax(model(log_mel(files[0])[None]))]
    print(f"a held-out {words[labels[0]]!s} is heard as {guess!s}")
    print(f"accuracy on held-out clips: {model.evaluate(held_out, verbose=0)[1]:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            synthesise(scratch)
        train(sys.argv[1] if sys.argv[1:] else scratch)
