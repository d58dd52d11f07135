"""Code that Numba compiles. Imported only when the disk cache has no entry.

Every kernel is `kernel(job, task)`: `job` is a table of integers (addresses, strides in bytes, sizes) that also
carries the dtype, and `task` says which part of the work to do. Kernels check no bounds and raise nothing.

A function marked `@intrinsic` runs while Numba compiles. It is given its arguments' types, and returns its signature
and a function that writes its LLVM instructions.
"""
