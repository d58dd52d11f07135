"""Stage 2: from a graph to a better graph.

simplify, prune     fewer and simpler ops
masks               the masks of a backward scan that are sure to discard nothing
tapes               the gradient of a while loop as two loops, with a tape between them
invariants          what is the same at every step leaves its scan
arrange             tasks, tiles and chunks for each scan, by `parallel_axes`, `hoist` and `machine`
orders              the order of each value's axes in memory
"""
