"""Times the same pipelines on Headrace with Ray, on Ray Data and on tf.data service.

    python benchmarks/distributed.py                       # Headrace, and its consumer's costs
    python benchmarks/distributed.py --peers PEERS/bin/python --workers 4

The peers' Python needs `tensorflow` and `ray[data]`. Each system runs alone, with its workers in
other processes of this machine, and a Python loop takes the batches as NumPy arrays. A figure is
the fastest whole pass after a first one that is not timed, and each pass is checked. Ray listens on
loopback. tf.data service cannot be told to, so it runs in a network of its own, which needs Linux's
`unshare`. The output is Markdown.
"""

import argparse
import contextlib
import fcntl
import json
import os
import platform
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FILES, BATCH, WIDTH, CLASSES = 16, 256, 16, 10
LARGE = 16 << 20  # Bytes that fill a message.
IMAGE = (32, 32, 3)
IMAGE_BYTES = 1 + int(np.prod(IMAGE))
# Elements in each file or range. Files are read many times over, to keep them small.
PER_PART = {"numbers": 1_000_000, "records": 5_000, "images": 2_000}
ROUNDS = {"numbers": 1, "records": 4, "images": 8}
ABOUT = {
    "numbers": f"A range, made into {WIDTH} floats each",
    "records": f"TFRecord Examples of {WIDTH} floats, parsed and scaled",
    "images": "32×32×3 images, flipped at random and scaled",
}
SYSTEMS = {"headrace": "Headrace", "ray_data": "Ray Data", "tf_service": "tf.data service"}


def per_part(name, options):
    return max(1, round(PER_PART[name] * options.scale / CLASSES)) * CLASSES


def files_of(name, options):
    return [f"{options.folder}/{name}{number}" for number in range(FILES)] * ROUNDS[name]


def write_files(options):
    import headrace as tf

    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (per_part("images", options), IMAGE_BYTES), np.uint8)
    images[:, 0] = np.arange(len(images)) % CLASSES
    records = []
    for number in range(per_part("records", options)):
        example = tf.train.Example()
        example.features.feature["x"].float_list.value.extend(rng.random(WIDTH))
        example.features.feature["label"].int64_list.value.append(number % CLASSES)
        records.append(example.SerializeToString())
    for number in range(FILES):
        Path(files_of("images", options)[number]).write_bytes(images.tobytes())
        with tf.io.TFRecordWriter(files_of("records", options)[number]) as writer:
            for record in records:
                writer.write(record)


def tf_numbers(tf, options):
    size = per_part("numbers", options)

    def batches(part):
        stop = (part + 1) * size
        firsts = tf.data.Dataset.range(part * size, stop, BATCH)
        return firsts.map(lambda first: tf.range(first, tf.minimum(first + BATCH, stop)))

    def prepare(numbers):
        weights = np.arange(WIDTH, dtype=np.float32)
        x = tf.sqrt(tf.cast(numbers, tf.float32)[:, None] * weights + 1)
        return {"x": x, "label": numbers % CLASSES}

    return tf.data.Dataset.range(FILES).flat_map(batches).map(prepare)


def tf_records(tf, options):
    features = {
        "x": tf.io.FixedLenFeature([WIDTH], tf.float32),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(records):
        parsed = tf.io.parse_example(records, features)
        return {"x": parsed["x"] * 2 - 1, "label": parsed["label"]}

    names = tf.data.Dataset.from_tensor_slices(files_of("records", options))
    return names.flat_map(tf.data.TFRecordDataset).batch(BATCH).map(parse)


def tf_images(tf, options):
    def augment(records):
        rows = tf.io.decode_raw(records, tf.uint8)
        x = tf.image.random_flip_left_right(tf.reshape(rows[:, 1:], [-1, *IMAGE]))
        return {"x": tf.cast(x, tf.float32) * (1 / 255), "label": rows[:, 0]}

    names = tf.data.Dataset.from_tensor_slices(files_of("images", options))
    records = names.flat_map(lambda path: tf.data.FixedLengthRecordDataset(path, IMAGE_BYTES))
    return records.batch(BATCH).map(augment)


def tf_pipeline(tf, name, options):
    """For TensorFlow and Headrace alike. Functions take whole batches, which suits TensorFlow."""
    return {"numbers": tf_numbers, "records": tf_records, "images": tf_images}[name](tf, options)


def ray_data_pipeline(ray, name, options):
    """Functions take whole blocks, which is faster here than batches."""

    def prepare(block):
        weights = np.arange(WIDTH, dtype=np.float32)
        x = np.sqrt(block["id"].astype(np.float32)[:, None] * weights + 1)
        return {"x": x, "label": block["id"] % CLASSES}

    def scale(block):
        return {"x": np.stack(block["x"]).astype(np.float32) * 2 - 1, "label": block["label"]}

    def augment(block):
        for content in block["bytes"]:
            rows = np.frombuffer(content, np.uint8).reshape(-1, IMAGE_BYTES)
            x = rows[:, 1:].reshape(-1, *IMAGE).copy()
            flips = np.random.default_rng().random(len(x)) < 0.5
            x[flips] = x[flips, :, ::-1]
            yield {"x": x * np.float32(1 / 255), "label": rows[:, 0]}

    if name == "numbers":
        numbers = ray.data.range(FILES * per_part(name, options), override_num_blocks=4 * FILES)
        return numbers.map_batches(prepare, batch_size=None)
    if name == "records":
        return ray.data.read_tfrecords(files_of(name, options)).map_batches(scale, batch_size=None)
    return ray.data.read_binary_files(files_of(name, options)).map_batches(augment, batch_size=None)


def rate(name, options, batches):
    """Elements a second. `batches()` starts a pass."""
    total, times = FILES * ROUNDS[name] * per_part(name, options), []
    for _ in range(1 + options.passes):
        began, rows, labels = time.perf_counter(), 0, []
        for batch in batches():
            rows += len(batch["x"])
            labels.append(batch["label"].tobytes())
        times.append(time.perf_counter() - began)
        counts = np.bincount(np.frombuffer(b"".join(labels), batch["label"].dtype))
        if rows != total or counts.tolist() != [total // CLASSES] * CLASSES:
            raise RuntimeError(f"{name} gave {rows} elements of {total}, with labels {counts}.")
    return total / min(times[1:])


def run_headrace(options):
    import headrace as tf

    spread = tf.ray.distribute(options.workers, address="local")
    rates = {
        name: rate(name, options, tf_pipeline(tf, name, options).apply(spread).as_numpy_iterator)
        for name in options.pipelines
    }
    return rates | {"costs": consumer_costs(tf, spread, options)}


def consumer_costs(tf, spread, options):
    """Seconds of the consuming thread's CPU time, in a compiled loop."""

    @tf.function
    def drain(iterator, count):
        for _ in tf.range(count):
            next(iterator)

    def seconds_each(element_of, count):
        count = tf.constant(max(8, int(count * options.scale)))
        iterator = iter(tf.data.Dataset.range(1 << 60).map(element_of).apply(spread))
        drain(iterator, count)
        began = time.thread_time()
        drain(iterator, count)
        return (time.thread_time() - began) / int(count)

    def slow(number):
        """Slow enough to have a message to itself, and large enough for the object store."""
        tf.numpy_function(lambda: time.sleep(0.06), [], [])
        return tf.fill([1 << 14], number)

    message = seconds_each(slow, 100)
    large = seconds_each(lambda number: tf.fill([LARGE // 8], number), 150)
    return {
        "message": message,
        "byte": large / LARGE,
        "scalar": seconds_each(lambda number: number, 20_000_000),
        "string": seconds_each(tf.strings.as_string, 4_000_000),
    }


def run_ray_data(options):
    import ray

    ray.init("local", num_cpus=options.workers, include_dashboard=False, resources={"TPU": 0})
    ray.data.DataContext.get_current().enable_progress_bars = False

    def batches_of(name):
        dataset = ray_data_pipeline(ray, name, options)
        return lambda: dataset.iter_batches(batch_size=BATCH)

    return {name: rate(name, options, batches_of(name)) for name in options.pipelines}


TF_WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
server = service.WorkerServer(service.WorkerConfig(sys.argv[1], "localhost:%port%"))
print(flush=True)
sys.stdin.read()
"""


def run_tf_service(options):
    set_flags, is_up = 0x8914, 1  # A new network's loopback starts out down.
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", is_up))
    import tensorflow as tf

    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    command = [sys.executable, "-c", TF_WORKER, dispatcher.target.split("://")[1]]
    spread = service.distribute("distributed_epoch", dispatcher.target, compression=None)
    with contextlib.ExitStack() as stack:
        for _ in range(options.workers):
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            worker.stdout.readline()

        def batches_of(name):
            dataset = tf_pipeline(tf, name, options).prefetch(tf.data.AUTOTUNE).apply(spread)
            return dataset.prefetch(tf.data.AUTOTUNE).as_numpy_iterator

        return {name: rate(name, options, batches_of(name)) for name in options.pipelines}


def measured(system, options):
    """Runs a system in a process of its own."""
    from headrace._src.data.ray.cluster import private_settings

    python = sys.executable if system == "headrace" else options.peers
    command = [python, __file__, *sys.argv[1:], "--system", system, "--folder", options.folder]
    if system == "tf_service":
        command = ["unshare", "--map-root-user", "--net", *command]
    with private_settings() if system == "ray_data" else contextlib.nullcontext():
        run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{SYSTEMS[system]} failed:\n{run.stderr[-4000:]}")
    return json.loads(Path(options.folder, system).read_text())


def report(results, options):
    print(f"{options.workers} workers, {os.cpu_count()} CPUs, {platform.platform()}\n")
    ours, *peers = results.values()
    titles = [
        "Elements a second",
        *map(SYSTEMS.get, results),
        *["Against the faster"][: len(peers)],
    ]
    print("|", " | ".join(titles), "|\n|---|" + "---:|" * (len(titles) - 1))
    for name in options.pipelines:
        cells = [ABOUT[name], *(f"{each[name]:,.0f}" for each in results.values())]
        cells += [f"{ours[name] / max(each[name] for each in peers):.1f}×"] if peers else []
        print("|", " | ".join(cells), "|")
    costs = ours["costs"]
    message, scalar, string = costs["message"], costs["scalar"], costs["string"]
    byte = costs["byte"]
    print(f"""
| The consumer's cost | CPU time | It saturates at |
|---|---:|---:|
| A message | {message * 1e6:,.0f} µs | {1 / message:,.0f} messages a second |
| A byte of a 16 MB message | {byte * 1e9:.2f} ns | {1e-9 / byte:.1f} GB a second |
| An int64 element | {scalar * 1e9:.0f} ns | {1e-6 / scalar:.0f} million a second |
| A short string element | {string * 1e9:.0f} ns | {1e-6 / string:.1f} million a second |""")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peers", metavar="PYTHON", help="one with tensorflow and ray[data]")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--passes", type=int, default=2, help="timed passes of each pipeline")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    parser.add_argument("--pipelines", nargs="+", choices=list(ABOUT), default=list(ABOUT))
    parser.add_argument("--system", choices=list(SYSTEMS), help=argparse.SUPPRESS)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.system:
        runs = {"headrace": run_headrace, "ray_data": run_ray_data, "tf_service": run_tf_service}
        Path(options.folder, options.system).write_text(json.dumps(runs[options.system](options)))
        return
    with tempfile.TemporaryDirectory() as options.folder:
        write_files(options)
        systems = SYSTEMS if options.peers else ["headrace"]
        report({system: measured(system, options) for system in systems}, options)


if __name__ == "__main__":
    main()
