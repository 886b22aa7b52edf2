"""`tf.distribute`: strategies."""

from headrace._src.distribute.datasets import DistributedDataset, DistributedIterator
from headrace._src.distribute.mirrored import MirroredStrategy, MultiWorkerMirroredStrategy
from headrace._src.distribute.strategy import (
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
    DistributedValues,
    HierarchicalCopyAllReduce,
    InputContext,
    NcclAllReduce,
    ReduceOp,
    ReductionToOneDevice,
)
from headrace.distribute import cluster_resolver, experimental
