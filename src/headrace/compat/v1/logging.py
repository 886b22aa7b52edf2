"""`tf.compat.v1.logging`: the methods of `tf.get_logger()`."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from headrace._src.ops.context import get_logger as _get_logger
from headrace._src.version_1.ops import set_verbosity

_logger = _get_logger()
debug, info, warning, error = _logger.debug, _logger.info, _logger.warning, _logger.error
warn, fatal, log = _logger.warning, _logger.critical, _logger.log
get_verbosity = _logger.getEffectiveLevel
