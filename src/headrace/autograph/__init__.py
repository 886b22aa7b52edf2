"""`tf.autograph`: control over source conversion."""

from headrace._src.pylang.autograph import set_verbosity, to_code, to_graph
from headrace.autograph import experimental
