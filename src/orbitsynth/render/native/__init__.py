"""A path tracer in Numba for the CPU and CUDA, with the same material model as the Cycles scene."""
