"""Kernels that search for low energies. They sample no distribution."""
