"""Kernels that frame, checksum and parse what files hold. None trusts the bytes that it reads."""
