"""`tf.autograph`: control over source conversion."""

from types import SimpleNamespace

from headrace._src.staging.conversion import do_not_convert, set_loop_options

experimental = SimpleNamespace(do_not_convert=do_not_convert, set_loop_options=set_loop_options)

__all__ = ["experimental"]
