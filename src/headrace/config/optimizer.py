"""`tf.config.optimizer`."""


def set_jit(enabled: bool | str) -> None:
    """Changes nothing, as every `tf.function` is compiled."""
