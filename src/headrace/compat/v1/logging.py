"""`tf.compat.v1.logging`: the methods of `tf.get_logger()`."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from headrace._src.ops.context import get_logger as _get_logger

_logger = _get_logger()
debug, info, warning, error = _logger.debug, _logger.info, _logger.warning, _logger.error
warn, fatal, log = _logger.warning, _logger.critical, _logger.log
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
