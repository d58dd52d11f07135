"""Sorts, which NumPy does. Where only one end of an `argsort` is read, as in a beam search, only that end is sorted."""

import numpy as np

from minigrad.compiler.graphs.graph import Value, apply_op
from minigrad.compiler.graphs.record import Users, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.records.by_numpy import NeverFailing
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Option
from minigrad.engine.op import ArrayType, Op

LONG_ROW = 1024  # elements. A shorter row is sorted whole about as soon.

record("sort", "partition", "argpartition", "argsort_end")(NeverFailing)


def _argsort_end(x: np.ndarray, start: int, stop: int, **options: Option) -> np.ndarray:
    """`np.argsort(x)`, except that only the places from start to stop are filled. They are at one end of the row."""
    rows = x.reshape(-1, x.shape[-1])
    each = np.arange(len(rows))[:, None]
    chosen = np.argpartition(rows, start or stop - 1)[:, start:stop]
    chosen = chosen[each, np.argsort(rows[each, chosen])]
    ordered = rows[each, chosen]
    if not (ordered[:, :-1] < ordered[:, 1:]).all():  # only the whole sort shows where NumPy puts equal elements
        return np.argsort(x, **options)
    result = np.zeros(rows.shape, np.intp)
    result[:, start:stop] = chosen
    return result.reshape(x.shape)


argsort_end: Op = Op(
    "argsort_end",
    _argsort_end,
    infer=lambda x, **_: ArrayType(x.shape, np.dtype(np.intp)),
    batch=lambda _, x, **options: argsort_end(x, **options),
)


@record("argsort")
class Argsort(NeverFailing):
    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array | None:
        """One place more is filled than is read, so that a tie with the next element shows."""
        if (length := value.shape[-1]) < LONG_ROW or not value.size:
            return None
        first, last = _places_read(value, users)
        start, stop = (0, last + 2) if last < length // 2 else (max(0, first - 1), length)
        return argsort_end(args[0], start=start, stop=stop, **value.options) if 8 * (stop - start) <= length else None


def _places_read(value: Value, users: Users) -> tuple[int, int]:
    """The first and the last place along the last axis that anything reads, if only through slices and transposes."""
    first, last = value.shape[-1], 0
    waiting = [(value, np.broadcast_to(np.arange(first), value.shape))]
    for view, places in waiting:  # the list grows
        for user in users[view]:
            if user and user.op.name in ("getitem", "transpose"):
                waiting.append((user, apply_op(user, [places])))
            else:
                first, last = int(places.min(initial=first)), int(places.max(initial=last))
    return first, last
