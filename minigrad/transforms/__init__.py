"""Functions of functions: loops, compiling, batching and checkpoints."""
