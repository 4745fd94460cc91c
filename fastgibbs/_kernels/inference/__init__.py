"""Kernels for mean field and belief propagation, in float64."""
