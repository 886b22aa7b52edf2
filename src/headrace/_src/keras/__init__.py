"""Keras 3 on Headrace: what its TensorFlow backend needs, and what makes its training fast."""
