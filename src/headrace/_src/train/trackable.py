"""What optimizers, metrics and checkpoints share with Modules."""


class Trackable:
    """An object whose attributes a checkpoint follows."""
