"""All Numba code. Kernels trust their arguments: the layers above check them."""
