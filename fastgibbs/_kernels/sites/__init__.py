"""Kernels that redraw one site at a time, on any graph."""
