"""Images: `tf.image` and the codecs."""
