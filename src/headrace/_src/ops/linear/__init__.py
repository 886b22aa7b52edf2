"""Linear algebra: `tf.linalg`, `einsum` and `tensordot`."""
