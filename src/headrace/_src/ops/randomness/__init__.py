"""`tf.random`: distributions of a key, and the three kinds of source for that key."""
