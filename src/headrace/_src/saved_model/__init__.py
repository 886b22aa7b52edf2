"""TensorFlow's SavedModel: `loading/` reads one as IR, and `writing/` writes IR as one."""
