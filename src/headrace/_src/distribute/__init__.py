"""`tf.distribute`: strategies, which today have one replica."""
