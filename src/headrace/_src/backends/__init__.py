"""What runs optimised IR: our own machine code on the CPU, or XLA on a device."""
