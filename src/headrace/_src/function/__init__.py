"""`tf.function`: signatures, arguments, results, and the cache of traces."""
