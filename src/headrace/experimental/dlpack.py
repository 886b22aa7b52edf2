"""`tf.experimental.dlpack`: tensors that share their memory with another library's."""

from headrace._src.tensor.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
