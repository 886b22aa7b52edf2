"""The implementation. Only the namespaces beside this folder are public."""
