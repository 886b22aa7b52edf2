"""`tf.train`: checkpoints and the `Example` messages."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.distribute.cluster import ClusterSpec
    from headrace._src.formats.protos import (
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
    from headrace._src.saved_model.tracking import TrackableView
    from headrace._src.train.averages import ExponentialMovingAverage
    from headrace._src.train.checkpoints.checkpoint import Checkpoint, CheckpointOptions
    from headrace._src.train.checkpoints.manager import CheckpointManager
    from headrace._src.train.checkpoints.reading import (
        checkpoints_iterator,
        get_checkpoint_state,
        latest_checkpoint,
        list_variables,
        load_checkpoint,
        load_variable,
    )
    from headrace.train import experimental

_namespaces.equip_module(__name__)
