"""Gradients: the tape, and the backward pass of each kind of work. The kernels' own are in src/compiler/grad."""
