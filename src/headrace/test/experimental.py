"""`tf.test.experimental`."""

from headrace._src.core.devices import sync_devices
