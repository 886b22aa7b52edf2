"""`tf.tpu.experimental`."""

from headrace._src.distribute.cluster import initialize_tpu_system
