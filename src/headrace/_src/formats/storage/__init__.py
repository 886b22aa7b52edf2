"""Where files are: on this machine's disks, or behind a URL."""
