"""`searchsorted`, as a binary search that every value takes at once."""

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Record, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array
from minigrad.ops.indexing import gather


@record("searchsorted")
class Searchsorted(Record):
    def expand(self, value: Value, *args: Symbol) -> Array:
        table, x = args
        is_left = value.options["side"] == "left"
        found: Array = np.broadcast_to(x.level.symbol(np.intp(0)), x.shape)
        size = len(table)
        while size:  # the answer is from `found` to `found + size`
            half = (size + 1) // 2
            entry = gather(table, found + (half - 1))
            found = found + half * (_precedes(entry, x) if is_left else ~_precedes(x, entry))
            size -= half
        return found


def _precedes(a: Array, b: Array) -> Array:
    """NumPy sorts NaN last."""
    return (a < b) | ((b != b) & (a == a)) if a.dtype.kind == "f" else a < b
