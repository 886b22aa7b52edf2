"""Kernels over arrays of strings.

Each takes the context, its results, its first operands, the number of their elements, and then
any others. Results of strings start out null. It returns `DONE`, `NO_MEMORY`, or the place of the
first element that is not valid.
"""
