"""`tf.data.experimental`."""

import typing as _typing

from headrace._src import namespaces as _namespaces
from headrace._src.containers.optional import Optional
from headrace._src.data.engine.stage import INFINITE as INFINITE_CARDINALITY
from headrace._src.data.engine.stage import UNKNOWN as UNKNOWN_CARDINALITY
from headrace._src.data.engine.user_function import enable_debug_mode
from headrace._src.data.experimental import (
    Counter,
    RandomDataset,
    Reducer,
    assert_cardinality,
    at,
    bucket_by_sequence_length,
    cardinality,
    choose_from_datasets,
    copy_to_device,
    dense_to_ragged_batch,
    dense_to_sparse_batch,
    enumerate_dataset,
    from_list,
    from_variant,
    get_next_as_optional,
    get_single_element,
    get_structure,
    group_by_reducer,
    group_by_window,
    ignore_errors,
    load,
    map_and_batch,
    pad_to_cardinality,
    parallel_interleave,
    parse_example_dataset,
    prefetch_to_device,
    rejection_resample,
    sample_from_datasets,
    save,
    scan,
    shuffle_and_repeat,
    snapshot,
    take_while,
    to_variant,
    unbatch,
    unique,
)
from headrace._src.data.methods.recipe import AUTOTUNE
from headrace._src.data.options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ServiceOptions,
    ThreadingOptions,
)

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.data.files.datasets import CsvDataset
    from headrace._src.data.files.examples import TFRecordWriter, make_batched_features_dataset
    from headrace._src.data.files.named_columns import make_csv_dataset
    from headrace._src.data.vocabularies import (
        DatasetInitializer,
        index_table_from_dataset,
        table_from_dataset,
    )

_namespaces.equip_module(__name__)
