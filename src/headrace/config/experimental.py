"""`tf.config.experimental`."""

from headrace._src.core.devices import (
    get_memory_growth,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_memory_growth,
    set_visible_devices,
)
from headrace._src.core.settings import enable_op_determinism
