"""`tf.summary`: event files for TensorBoard, also from inside compiled loops."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.summary.kinds import audio, histogram, image, scalar, text, write
    from headrace._src.summary.recording import (
        SummaryWriter,
        create_file_writer,
        create_noop_writer,
        flush,
        record_if,
        should_record_summaries,
    )
    from headrace._src.tools.profiling.logdir import trace_export, trace_off, trace_on
    from headrace.summary import experimental

_namespaces.equip_module(__name__)
