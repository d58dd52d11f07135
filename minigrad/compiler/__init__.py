"""The compiler: a function -> a graph -> loops -> source. It runs nothing.

docs/compiler.md follows one cell through every stage. Each stage is a folder, whose `__init__.py` lists its files:

    graphs/      from a function to a graph
    passes/      from a graph to a better graph
    lowering/    from that to loops and matrix products
    source/      from a loop to LLVM's assembly language

`rolling/` belongs to the first: it turns the traced steps of a Python loop into a scan. `schedule.py` calls the
middle two in their order. What the stages need to know of each op is in `records/`.
"""

import minigrad.compiler.records  # noqa: F401
