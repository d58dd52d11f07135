"""What runs compiled code: executables, the disk cache, threads and the kernels. Only this package knows Numba."""
