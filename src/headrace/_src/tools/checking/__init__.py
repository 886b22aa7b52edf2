"""`headrace check`: the TensorFlow names in a project that Headrace lacks."""
