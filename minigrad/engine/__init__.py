"""The engine: tensors, the backward pass, and the transforms built on it.

Read in this order: `tensor` records a graph, `backward` walks it, `transforms` wraps the two as `vjp` and `grad`.
"""
