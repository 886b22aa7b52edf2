"""`tf.profiler.experimental`."""

from headrace._src.tools.profiling.logdir import Profile, ProfilerOptions, Trace, start, stop
