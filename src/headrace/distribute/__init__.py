"""`tf.distribute`: strategies, with one replica."""

from headrace._src.distribute.strategy import (
    MirroredStrategy,
    MultiWorkerMirroredStrategy,
    OneDeviceStrategy,
    ReplicaContext,
    Strategy,
    StrategyExtended,
    TPUStrategy,
    experimental_set_strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
from headrace._src.distribute.values import (
    CrossDeviceOps,
    DistributedDataset,
    DistributedIterator,
    DistributedValues,
    HierarchicalCopyAllReduce,
    InputContext,
    NcclAllReduce,
    ReduceOp,
    ReductionToOneDevice,
)
from headrace.distribute import cluster_resolver, experimental
