"""The tape, and the backward pass of each kind of work. Kernels are differentiated in src/compiler/grad."""
