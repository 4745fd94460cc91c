"""Kernels that count statistics of data and take steps along a gradient."""
