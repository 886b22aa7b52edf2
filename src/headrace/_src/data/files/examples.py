"""The shortcuts of `tf.data.experimental` for whole files of records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data.dataset import Dataset
from headrace._src.data.files.datasets import TFRecordDataset
from headrace._src.data.methods.recipe import AUTOTUNE, require_dataset
from headrace._src.formats import tfrecord
from headrace._src.formats.file_ops import as_names
from headrace._src.ops.parsing.examples import parse_example
from headrace._src.ops.text.arguments import one_string
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call

_RECORDS_AT_ONCE = 64


@public
def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Any,
    reader: Callable[..., Dataset] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of parsed `Example`s, each a dict, or `(dict, labels)` with a `label_key`.

    By default it shuffles, and repeats for ever.
    """
    if label_key is not None and label_key not in features:
        raise ValueError(f"`label_key` must be one of {list(features)}, not {label_key!r}.")

    def read(name: Any) -> Dataset:
        return (reader or TFRecordDataset)(name, *(reader_args or ()))

    def parse(*columns: Any) -> Any:
        parsed = parse_example(columns[-1], features)  # A reader may give keys with its records.
        return parsed if label_key is None else (parsed, parsed.pop(label_key))

    readers = reader_num_threads or 1
    names = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    records = names.interleave(read, readers, 1, None if readers == 1 else readers)
    if shuffle:
        records = records.shuffle(shuffle_buffer_size, shuffle_seed)
    batches = records.repeat(num_epochs).batch(batch_size, drop_final_batch or num_epochs is None)
    ahead = AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size
    return batches.map(parse, parser_num_threads or 2).prefetch(ahead)


class TFRecordWriter:
    """Writes a whole dataset of strings as one TFRecord file."""

    @public
    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename = as_names(filename, "filename")
        self._compression = one_string(
            "" if compression_type is None else compression_type, "compression_type"
        )

    @public
    def write(self, dataset: Dataset) -> None:
        """Replaces the file by the elements of `dataset`."""
        spec = require_dataset(dataset, "`dataset`").element_spec
        if not TensorSpec([], dtypes.string).is_compatible_with(spec):
            raise TypeError(f"`dataset` must have string scalars, not {spec}.")
        records = dataset.batch(_RECORDS_AT_ONCE)
        structure, dtype = records._structure, records._handle.dtype

        def write_all(names: Any, compression: Any, handle: Any) -> list[Any]:
            given = Dataset._compose(structure, (Tensor(handle, dtype),))
            with tfrecord.TFRecordWriter(names.item(), compression.item().decode()) as writer:
                for batch in given.as_numpy_iterator():
                    for record in batch:
                        writer.write(record)
            return []

        host_call(write_all, [self._filename, self._compression, records._handle])
