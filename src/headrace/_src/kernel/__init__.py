"""The typed subset of Python that becomes LLVM, and the JIT that loads it."""
