"""`tf.train`: checkpoints and the `Example` messages. Also the home of what `tf.keras` offers."""

_lazy_names = {
    "headrace.formats.protos": [
        *("BytesList", "FloatList", "Int64List", "Feature", "Features", "Example"),
        *("FeatureList", "FeatureLists", "SequenceExample"),
    ],
    "headrace.train.checkpoints.checkpoint": ["Checkpoint", "CheckpointOptions"],
    "headrace.train.checkpoints.manager": ["CheckpointManager"],
    "headrace.train.checkpoints.reading": [
        *("get_checkpoint_state", "latest_checkpoint", "list_variables"),
        *("load_checkpoint", "load_variable"),
    ],
}
