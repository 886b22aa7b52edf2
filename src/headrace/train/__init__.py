"""`tf.train`: checkpoints and the `Example` messages. Also the home of what `tf.keras` offers."""

import typing as _typing

from headrace.core import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace.formats.protos import (
        BytesList,
        Example,
        Feature,
        FeatureList,
        FeatureLists,
        Features,
        FloatList,
        Int64List,
        SequenceExample,
    )
    from headrace.train.averages import ExponentialMovingAverage
    from headrace.train.checkpoints.checkpoint import Checkpoint, CheckpointOptions
    from headrace.train.checkpoints.manager import CheckpointManager
    from headrace.train.checkpoints.reading import (
        get_checkpoint_state,
        latest_checkpoint,
        list_variables,
        load_checkpoint,
        load_variable,
    )

_namespaces.equip_module(__name__)
