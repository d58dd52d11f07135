"""The engine: reverse-mode differentiation. docs/architecture.md follows one expression through it.

A first reading needs five files, in this order:

    backward.py     the backward pass: a loop over the nodes of the graph, newest first
    node.py         a node, and the chain rule for the one op that made it
    op.py           an op: a NumPy function, and a rule for the gradient of each operand
    tensor.py       a tensor, and how running an op on tensors adds a node to the graph
    derivatives.py  `vjp` and `grad`, which put these together

Each of the others holds one complication, and can wait:

    levels.py       derivatives of derivatives, and how they mix with `vmap` and `jit`
    sums.py         adding up the gradients that reach one node, so that a loop over `x[t]` stays quick
    masks.py        why what `where` discards contributes exactly 0
    batching.py     `vmap`, the other level that the engine has
    compound.py     ops with several outputs, such as `scan`
    copies.py       keeping the graph's arrays apart from the caller's
    memory.py       how `a[i] = v` and `a += b` reach every name for `a`, and every view of it
    layouts.py      which elements a view shows
    writable.py     the arrays of `minigrad.numpy`, which tensors can be written into
    arguments.py    when a write to an argument cannot be followed
    arraylike.py    how `np.tanh(t)` and `t + 1` find our ops
    methods.py      `t.sum()` and the other methods of an array
    refusals.py     what cannot work, and what to write instead
    scipy_calls.py  naming a SciPy call that cannot be followed
    mode.py         `no_grad`, and the watchers behind `profile` and `detect_anomaly`
    watching.py     how those watchers, and `jit`, come between an op and a tape
"""
