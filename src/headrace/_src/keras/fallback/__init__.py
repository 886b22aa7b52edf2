"""What `tf.keras` offers in a process whose Keras runs on another backend, or on TensorFlow itself.

These are the optimizers, losses, metrics and initializers of release 0.1.0, kept so that its
programs still run there. Nothing is added to them.
"""
