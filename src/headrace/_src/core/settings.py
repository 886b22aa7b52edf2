"""The switches of `tf.config` that ask for what Headrace always does."""


def enable_op_determinism() -> None:
    """Asks for what always holds: the same inputs and seeds give the same results."""


def set_jit(enabled: bool | str) -> None:
    """Changes nothing, as every `tf.function` is compiled."""
