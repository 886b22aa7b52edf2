"""`tf.config.experimental`."""

from headrace._src.core.device_facts import get_device_details, get_memory_info
from headrace._src.core.devices import LogicalDeviceConfiguration as VirtualDeviceConfiguration
from headrace._src.core.devices import (
    get_logical_device_configuration as get_virtual_device_configuration,
)
from headrace._src.core.devices import (
    get_memory_growth,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_memory_growth,
    set_visible_devices,
)
from headrace._src.core.devices import (
    set_logical_device_configuration as set_virtual_device_configuration,
)
from headrace._src.core.settings import (
    enable_op_determinism,
    enable_tensor_float_32_execution,
    tensor_float_32_execution_enabled,
)
