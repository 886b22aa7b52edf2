"""`tf.profile`: where a pipeline's or a function's time goes."""
