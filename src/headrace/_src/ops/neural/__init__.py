"""The building blocks of neural networks: `tf.nn`."""
