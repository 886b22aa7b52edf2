"""The program representation: values, ops and regions, and the tools that read them."""
