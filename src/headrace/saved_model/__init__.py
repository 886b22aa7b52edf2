"""`tf.saved_model`: models that need no source, and that TensorFlow and its servers can load."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.saved_model.layout import (
        ASSETS_DIRECTORY,
        CLASSIFY_INPUTS,
        CLASSIFY_METHOD_NAME,
        CLASSIFY_OUTPUT_CLASSES,
        CLASSIFY_OUTPUT_SCORES,
        DEFAULT_SERVING_SIGNATURE_DEF_KEY,
        GPU,
        PREDICT_INPUTS,
        PREDICT_METHOD_NAME,
        PREDICT_OUTPUTS,
        REGRESS_INPUTS,
        REGRESS_METHOD_NAME,
        REGRESS_OUTPUTS,
        SAVED_MODEL_FILENAME_PB,
        SAVED_MODEL_FILENAME_PBTXT,
        SAVED_MODEL_SCHEMA_VERSION,
        SERVING,
        TPU,
        TRAINING,
        VARIABLES_DIRECTORY,
        VARIABLES_FILENAME,
        Asset,
        LoadOptions,
        SaveOptions,
        contains_saved_model,
    )
    from headrace._src.saved_model.loading.objects import load
    from headrace._src.saved_model.writing.saving import save

_namespaces.equip_module(__name__)
