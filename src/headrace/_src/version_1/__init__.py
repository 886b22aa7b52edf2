"""TensorFlow 1's spellings of eager ops, which `tf.compat.v1` offers."""
