"""The ops of `tf.io` that turn strings into tensors."""
