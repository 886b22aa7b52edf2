import os

import numpy as np
import torch
from torch.utils.data import DataLoader

import headrace as tf

Dataset = tf.data.Dataset


def check_dlpack():
    theirs = torch.arange(1000.0)
    ours = tf.experimental.dlpack.from_dlpack(theirs)
    assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()
    assert torch.from_dlpack(ours[::-1])[0] == 999
    halves = tf.experimental.dlpack.from_dlpack(torch.tensor([1.5, 2], dtype=torch.bfloat16))
    assert torch.from_dlpack(halves * 2).tolist() == [3, 4]
    assert tf.reduce_sum(torch.ones(3)) == 3


def check_training():
    inputs = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
    dataset = Dataset.from_tensor_slices((inputs, inputs @ np.float32([[2], [-1]]))).batch(16)
    loader = DataLoader(dataset.as_torch_dataset(), batch_size=None)
    model = torch.nn.Linear(2, 1)
    for _ in range(30):
        for x, y in loader:
            model.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            for weight in model.parameters():
                weight.data -= 0.1 * weight.grad
    assert len(loader) == 4 and np.allclose(model.weight.detach(), [[2, -1]], atol=0.01)


def loader_of(dataset, **options):
    return DataLoader(dataset.as_torch_dataset(), batch_size=None, num_workers=2, **options)


def check_workers_divide_the_work():
    calls = []

    def note(x):
        calls.append(x)
        return x, np.int64(os.getpid()), np.int64(len(calls))

    noted = Dataset.range(11).map(lambda x: tuple(tf.numpy_function(note, [x], [tf.int64] * 3)))
    batches = list(loader_of(noted.batch(3).prefetch(2), multiprocessing_context="fork"))
    assert [x.tolist() for x, _, _ in batches] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10]]
    assert len({int(pids[0]) for _, pids, _ in batches}) == 2
    assert max(int(counts.max()) for _, _, counts in batches) == 6


def check_epochs(**options):
    dataset = (
        Dataset.range(40).shuffle(40).map(lambda x: (x, tf.random.uniform([], dtype="double")))
    )
    loader = loader_of(dataset.batch(4), **options)
    epochs = [[torch.cat(part).tolist() for part in zip(*loader, strict=True)] for _ in range(2)]
    assert all(sorted(order) == list(range(40)) for order, _ in epochs)
    assert epochs[0][0] != epochs[1][0]
    assert len({*epochs[0][1], *epochs[1][1]}) == 80


if __name__ == "__main__":
    check_dlpack()
    check_training()
    check_workers_divide_the_work()
    check_epochs(multiprocessing_context="fork")
    check_epochs(multiprocessing_context="spawn", persistent_workers=True)
    print("all checked")
