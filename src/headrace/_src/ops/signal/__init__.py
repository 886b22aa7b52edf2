"""Sound and signals: `tf.signal` and `tf.audio`."""
