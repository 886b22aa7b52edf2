"""Headrace's own version, and the release of TensorFlow that is its specification."""

VERSION = "0.2.0"
TENSORFLOW_VERSION = "2.22.1"
GIT_VERSION = f"headrace-{VERSION}"
