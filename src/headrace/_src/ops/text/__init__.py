"""`tf.strings` and `tf.lookup`."""
