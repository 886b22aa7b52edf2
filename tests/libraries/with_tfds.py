"""Prepares a data set from local pictures with tensorflow-datasets, and loads it."""

import socket
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image


def refuse(*arguments, **options):
    raise AssertionError(f"The network was asked for {arguments}.")


socket.getaddrinfo = socket.socket.connect = refuse
tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()
root = Path(sys.argv[1])
for number in range(12):
    folder = root / "pictures" / ("train" if number < 9 else "test") / ("even", "odd")[number % 2]
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((4, 5, 3), number, np.uint8)).save(folder / f"{number}.png")


class Pictures(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=(None, None, 3)),
            "label": tfds.features.ClassLabel(names=["even", "odd"]),
            "caption": tfds.features.Text(),
            "counts": tfds.features.Sequence(np.int32),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
        )

    def _split_generators(self, manager):
        return {x: self._generate_examples(root / "pictures" / x) for x in ("train", "test")}

    def _generate_examples(self, folder):
        for file in folder.glob("*/*.png"):
            n = int(file.stem)
            example = {"image": file, "label": file.parent.name, "caption": f"n°{n}"}
            yield n, example | {"counts": list(range(n))}


def load(**options):
    return tfds.load("pictures", data_dir=root / "prepared", try_gcs=False, **options)


def numbers(pairs):
    found = [(int(image[0, 0, 0]), int(label)) for image, label in pairs]
    assert all(number % 2 == label for number, label in found)
    return sorted(number for number, _ in found)


splits, info = load(with_info=True, as_supervised=True, shuffle_files=True)
assert info.splits["train"].num_examples == len(splits["train"]) == 9
assert numbers(splits["train"]) == list(range(9)) and numbers(splits["test"]) == [9, 10, 11]

first, rest = map(numbers, load(split=["train[:4]", "train[4:]+test"], as_supervised=True))
assert len(first) == 4 and sorted(first + rest) == list(range(12))

whole = tfds.as_numpy(load(split="test", batch_size=-1))
assert whole["image"].shape == (3, 4, 5, 3) and whole["counts"].shape == (3, 11)
assert sorted(x.decode() for x in whole["caption"]) == ["n°10", "n°11", "n°9"]


@tf.function
def total(examples):
    count = 0
    for example in examples:
        count += tf.size(example["counts"])
    return count


assert total(load(split="train")) == sum(range(9))
