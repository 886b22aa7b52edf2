"""`tf.summary.experimental`."""

from headrace._src.summary.kinds import summary_scope, write_raw_pb
from headrace._src.summary.recording import get_step, set_step
