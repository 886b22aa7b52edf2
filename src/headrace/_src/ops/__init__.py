"""TensorFlow's public functions, composed of primitives."""
