"""`tf.autograph.experimental`."""

from headrace._src.pylang.autograph import Feature
from headrace._src.pylang.conversion import do_not_convert, set_loop_options
