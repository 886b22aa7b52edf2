"""Other libraries' data as datasets, and datasets as their input. Each imports its library."""
