"""When a trace can stand for its function. `jit`, `scan`, `while_loop` and `cond` all follow one rule:

1. Walk what the function can reach. If any of it is not known to be transparent, do not trace.
2. Note its state, and trace once. If the state is unchanged, the trace is good until the state changes.
3. Otherwise the trace serves this one call or step, since the function has had its effects.
4. A trace that failed, or stored a symbol, is undone, and the function runs uncompiled.

    rule.py      those four steps
    reach.py     the walk
    kinds.py     the kinds of thing that the walk tells apart
    names.py     the variables and attributes that a piece of code names
    mentions.py  the attributes that the code may look up on objects that it does not name
    trusted.py   the native functions that are known to be transparent, and `pure`
    guards.py    the state that a walk found: whether it still holds, and how to put it back
    history.py   the traces and refusals that are kept for later calls
"""
