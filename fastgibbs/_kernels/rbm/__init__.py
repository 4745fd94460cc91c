"""Kernels for block Gibbs on an RBM."""
