"""`tf.distribute.cluster_resolver`."""

from headrace._src.distribute.cluster import (
    ClusterResolver,
    TFConfigClusterResolver,
    TPUClusterResolver,
)
