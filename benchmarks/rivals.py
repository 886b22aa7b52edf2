"""Some workloads as an expert would rewrite them for JAX, Grain or PyTorch, and by hand in Numba.

Numba stands for the limit: a hand-fused native loop with no dataset, no checks and no generality.
Each function returns the workload's `run`.
"""

import numpy as np


def jax_iterator_sum(scale):
    import jax

    jax.config.update("jax_enable_x64", True)
    data = jax.numpy.arange(10)
    pull = jax.jit(lambda d, n: jax.lax.fori_loop(0, n, lambda i, t: t + d[i % 10], 0))
    return lambda: {"total": float(pull(data, 50_000 * scale))}


def jax_variable_loop(scale):
    import jax

    jax.config.update("jax_enable_x64", True)
    values = jax.numpy.asarray(np.random.default_rng(0).uniform(1, 2, 50_000 * scale))

    @jax.jit
    def track(values):
        def step(state, value):
            return (0.99 * state[0] + 0.01 * value, state[1] + 1), None

        return jax.lax.scan(step, (0.0, 0), values)[0]

    return lambda: dict(zip(("mean", "count"), map(float, track(values)), strict=True))


def jax_map_filter_batch(scale):
    import jax

    rows = np.random.default_rng(0).uniform(size=(20_000 * scale, 16)).astype(np.float32)
    rows = jax.numpy.asarray(rows)

    @jax.jit
    def total(rows):
        rows = rows * 2 - 1
        return jax.numpy.where(rows[:, :1] > -0.5, rows * rows, 0).sum()

    return lambda: {"total": float(total(rows))}


def jax_scatter_in_map(scale):
    import jax

    jax.config.update("jax_enable_x64", True)

    def fill(seed):
        table = jax.numpy.zeros((200, 2))
        return jax.lax.fori_loop(0, 200, lambda row, t: t.at[row, 0].set(1.0 * seed + row), table)

    batch = jax.jit(jax.vmap(fill))
    seeds = np.arange(200 * scale).reshape(-1, 10)
    return lambda: {"total": float(sum(np.asarray(batch(s)).sum() for s in seeds))}


def jax_call_overhead(scale):
    import jax

    add = jax.jit(lambda a, b: a + b)
    one = jax.numpy.ones(4)

    def run():
        total = jax.numpy.zeros(4)
        for _ in range(2_000 * scale):
            total = add(total, one)
        return {"total": float(np.asarray(total).sum())}

    return run


def jax_fused_rows(scale):
    import jax
    import jax.numpy as jnp

    rows = jnp.asarray(np.random.default_rng(0).normal(size=(1024, 1024)), jnp.float32)

    @jax.jit
    def block(x):
        centred = x - x.mean(-1, keepdims=True)
        x = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return jax.nn.softmax(jax.nn.gelu(x))

    def run():
        for _ in range(20 * scale):
            result = block(rows).block_until_ready()
        return {"first_column": float(np.asarray(result)[:, 0].sum())}

    return run


def jax_dense_step(scale):
    import jax
    import jax.numpy as jnp

    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(256, 784)), jnp.float32)
    y = jnp.asarray(rng.integers(0, 10, 256))
    shapes = [(784, 1024), (1024, 1024), (1024, 10)]
    start = [jnp.asarray(rng.normal(size=s) / np.sqrt(s[0]), jnp.float32) for s in shapes]

    def loss_of(w, x, y):
        logits = jax.nn.relu(jax.nn.relu(x @ w[0]) @ w[1]) @ w[2]
        return -jax.nn.log_softmax(logits)[jnp.arange(256), y].mean()

    def update(weights, x, y):
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)], loss

    step = jax.jit(update, donate_argnums=0)

    def run():
        weights = [w.copy() for w in start]
        for _ in range(10 * scale):
            weights, loss = step(weights, x, y)
        return {"loss": float(loss)}

    return run


def limit_iterator_sum(scale):
    import numba

    @numba.njit
    def pull(data, count):
        total = position = 0
        for _ in range(count):
            if position == len(data):
                position = 0
            total += data[position]
            position += 1
        return total

    data = np.arange(10)
    return lambda: {"total": float(pull(data, 50_000 * scale))}


def limit_variable_loop(scale):
    import numba

    @numba.njit
    def track(values):
        mean, count = 0.0, 0
        for value in values:
            mean = 0.99 * mean + 0.01 * value
            count += 1
        return mean, count

    values = np.random.default_rng(0).uniform(1, 2, 50_000 * scale)
    return lambda: dict(zip(("mean", "count"), map(float, track(values)), strict=True))


def limit_scatter_in_map(scale):
    import numba

    @numba.njit
    def batch(seeds):
        tables = np.zeros((len(seeds), 200, 2))
        for i, seed in enumerate(seeds):
            for row in range(200):
                tables[i, row, 0] = seed + row
        return tables

    seeds = np.arange(200 * scale).reshape(-1, 10)
    return lambda: {"total": float(sum(batch(s).sum() for s in seeds))}


def limit_map_filter_batch(scale):
    import numba

    @numba.njit(fastmath={"reassoc"})
    def total(rows):
        batch = np.empty((64, 16), np.float32)
        result, filled = 0.0, 0
        for row in rows:
            if row[0] * np.float32(2) - np.float32(1) > -0.5:
                for j in range(16):
                    batch[filled, j] = (row[j] * np.float32(2) - np.float32(1)) ** 2
                filled += 1
                if filled == 64:
                    result, filled = result + batch.sum(), 0
        return result + batch[:filled].sum()

    rows = np.random.default_rng(0).uniform(size=(20_000 * scale, 16)).astype(np.float32)
    return lambda: {"total": float(total(rows))}


def _labelled_images():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (20_000, 28, 28), dtype=np.uint8)
    return rng, images, rng.integers(0, 10, 20_000)


def _totals(batches):
    corner = label_sum = 0.0
    for x, y in batches:
        corner += float(x[:, -1, -1].sum())
        label_sum += float(y.sum())
    return {"corner": corner, "labels": label_sum}


def grain_python_loader(scale):
    import grain

    _, images, labels = _labelled_images()
    batches = (
        grain.MapDataset.source(list(zip(images, labels, strict=True)))
        .shuffle(seed=1)
        .repeat(scale)
        .map(lambda row: (row[0].astype(np.float32) / np.float32(255), row[1]))
        .batch(128)
        # Threads only slow down work that is all Python.
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    return lambda: _totals(batches)


def torch_python_loader(scale):
    import torch

    _, images, labels = _labelled_images()

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return len(images)

        def __getitem__(self, place):
            return torch.from_numpy(images[place].astype(np.float32) / 255), labels[place]

    batches = torch.utils.data.DataLoader(Images(), batch_size=128, shuffle=True)
    return lambda: _totals(batch for _ in range(scale) for batch in batches)


def limit_python_loader(scale):
    import numba

    @numba.njit
    def gather(images, picks):
        batch = np.empty((len(picks), 784), np.float32)
        for i, pick in enumerate(picks):
            for j in range(784):
                batch[i, j] = np.float32(images[pick, j]) / np.float32(255)
        return batch

    rng, images, labels = _labelled_images()
    images = images.reshape(-1, 784)

    def run():
        corner = label_sum = 0.0
        for _ in range(scale):
            order = rng.permutation(20_000)
            for first in range(0, 20_000, 128):
                picks = order[first : first + 128]
                corner += float(gather(images, picks)[:, -1].sum())
                label_sum += float(labels[picks].sum())
        return {"corner": corner, "labels": label_sum}

    return run
