"""Stage 1: from a function to a graph.

graph               the typed graph
symbols, tracing    what a function sees in place of arrays, and how its ops on them build a graph
record              what the compiler asks about an op, and so which ops compile
custom_ops, lines   users' primitives in a graph; the user's line of each value
scans, linearize    `scan` as an op; the gradient of a graph
recomputing         `checkpoint` in a graph
indices             what an index of integers and slices selects
"""
