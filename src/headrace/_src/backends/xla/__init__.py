"""Runs the dense part of a function on an XLA device, through jax. `tf.device` is its interface."""

try:
    import jax
except ImportError as error:
    raise ImportError(
        "XLA devices need jax. Install it with `pip install 'headrace[xla]'`."
    ) from error

from headrace._src.backends.xla.backend import device_named, devices_of
from headrace._src.backends.xla.eager import run_op
from headrace._src.backends.xla.meshes import mesh_for, step_on_mesh
from headrace._src.backends.xla.plan import plan_for
from headrace._src.backends.xla.residence import place, wait
from headrace._src.backends.xla.streams import settle
from headrace._src.backends.xla.workers import join_workers
