"""`tf.data.experimental`."""

import typing as _typing

from headrace.core import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace.data.files.datasets import CsvDataset
    from headrace.data.files.named_columns import make_csv_dataset

_namespaces.equip_module(__name__)
