"""The compiler: a function -> a graph -> loops -> a schedule -> source. It runs nothing.

docs/compiler.md follows one cell through every stage. The files, in the order of those stages:

    graphs/: from a function to a graph
        graph               the typed graph
        symbols, tracing    what a function sees in place of arrays, and how its ops on them build a graph
        supported           which ops compile
        custom_ops, lines   users' primitives in a graph; the user's line of each value
        scans, linearize    `scan` as an op; the gradient of a graph
    passes/: from a graph to a better graph (`schedule.optimise`)
        simplify, prune     fewer and simpler ops, with `rewrite` and `factorisations` for those that have no loop
        invariants          what is the same at every step leaves its scan
        arrange             tasks, tiles and chunks for each scan, by `parallel_axes`, `hoist` and `machine`
    lowering/: from that to steps (`schedule.schedule`)
        views, steps        where values lie; the loop form
        lower               a step for each op, with `routes`, `scope`, `products` and `tiny`
        fuse, share_loops   fewer loops; large ones shared among the threads
        in_place, memory    which buffers can be one; a place in the arena for each
    From a loop to LLVM source
        describe            parts a loop from its sizes, so that one kernel serves many shapes
        source/             writes that kernel: `loop` the nest of loops, and `elementwise` each op
"""
