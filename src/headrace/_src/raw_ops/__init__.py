"""TensorFlow's op names, and the public ops that compute them here.

The table serves both `tf.raw_ops` and the loader of SavedModels. See `table.py`.
"""
