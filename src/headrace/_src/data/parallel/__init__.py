"""Elements that are made ahead of their use, on worker threads."""
