"""`tf.config`."""

from headrace._src.core.devices import (
    LogicalDevice,
    LogicalDeviceConfiguration,
    PhysicalDevice,
    get_logical_device_configuration,
    get_soft_device_placement,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_logical_device_configuration,
    set_soft_device_placement,
    set_visible_devices,
)
from headrace._src.distribute.cluster import connect_to_cluster as experimental_connect_to_cluster
from headrace._src.function.modes import functions_run_eagerly, run_functions_eagerly
from headrace.config import experimental, optimizer, threading

experimental_run_functions_eagerly = run_functions_eagerly
experimental_functions_run_eagerly = functions_run_eagerly
