"""Tools for a program's author: the name checker, the profiler, and eager against compiled."""
