"""`tf.distribute`: strategies, which spread a step over replicas."""
