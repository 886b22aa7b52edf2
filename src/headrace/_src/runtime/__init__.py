"""What compiled code calls at run time, written in the kernel subset."""
