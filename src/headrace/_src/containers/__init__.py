"""`TensorArray`, `Optional` and `Module`, and the lists of tensors beneath them."""
