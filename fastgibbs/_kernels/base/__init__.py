"""What all kernels share: the compiler, vectors, random streams, bits and threads."""
