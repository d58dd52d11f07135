"""Stage 3: from a graph to steps, which are loops, matrix products, and repeats of other steps.

views, steps        where values lie; the loop form
lower               steps for each op, added to a `scope`, with its result made where `routes` sends it
products, repeats   the steps of a matrix product, and those of a scan
branches            those of a cond
unroll, registers   a loop's short axes written out; a tiny scan as one loop over time
fuse, merging       which loops become one, and how
recompute           large values that are cheaper to make again than to store
share_loops         large loops shared among the threads
stretches           a very long loop in parts, between which Ctrl-C is heard
in_place, arena     which buffers can be one; a place in memory for each
to_kernel           parts a loop from its sizes, so that one kernel serves many shapes
"""
