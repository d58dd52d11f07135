"""A row of the op table, and how to draw arguments for it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from minigrad.testing import strategies
from minigrad.testing.fuzzing.shapes import parse


def signed(axes, ndim):
    """Each of these axes, counted from the front or from the back."""
    return st.tuples(*[st.sampled_from([axis, axis - ndim]) for axis in axes])


def one_axis(x):
    return st.integers(-x.ndim, x.ndim - 1) if x.ndim else st.nothing()


# A lambda's parameters of these names are drawn to suit its first array.
EXTRAS = {
    "axis": one_axis,
    "axes": lambda x: st.none() | one_axis(x) | hnp.valid_tuple_axes(x.ndim),
    "order": lambda x: st.permutations(range(x.ndim)).flatmap(lambda axes: signed(axes, x.ndim)),
    "keepdims": lambda x: st.booleans(),
    "offset": lambda x: st.integers(-3, 3),
    "basic": lambda x: hnp.basic_indices(x.shape, allow_newaxis=True),
    "fancy": lambda x: hnp.integer_array_indices(x.shape, result_shape=st.just((2, 3))) if x.size else st.just([]),
}


class Row(NamedTuple):
    shapes: str  # of the arrays that `call` takes, in the language of `fuzz`. The sizes A, B, C and K may also be 0.
    call: Callable  # runs on arrays and on tensors alike, and gives an array or a nest of them
    compiles: bool = True  # whether the call and its gradient trace without `NotCompilable`
    batches: bool = True  # whether it runs under `vmap`
    op: Callable | None = None  # the function that the row is there for
    differentiable: bool = True  # if not, it gives plain results
    id: str = ""

    @property
    def size_names(self):
        return list(dict.fromkeys(name for spec in parse(self.shapes) for name in spec.sizes))

    def examples(self, sizes=(1, 3), dtype=np.float64):
        """A strategy for `(f, args)`, where `f(*args)` is the call, with its other options drawn and filled in.

        `sizes` is the range of all the named sizes, or a dict with a range or a number for each.
        """
        sizes = sizes if isinstance(sizes, dict) else dict.fromkeys(self.size_names, sizes)
        is_lambda = getattr(self.call, "__name__", "") == "<lambda>"
        extras = [name for name in inspect.signature(self.call).parameters if name in EXTRAS] if is_lambda else []

        def with_options(example):
            args = list(example.values())
            options = st.fixed_dictionaries({name: EXTRAS[name](args[0]) for name in extras})
            return options.map(lambda drawn: (partial(self.call, **drawn), args))

        return strategies.arguments(self.shapes, sizes=sizes, dtype=dtype).flatmap(with_options)


def eager(*rows):
    """These rows, marked as not compiling."""
    return [Row(*row)._replace(compiles=False) for row in rows]


def needs_numbers(*rows):
    """These rows, marked as neither compiling nor batching, because a result's shape depends on the values."""
    return [Row(*row)._replace(compiles=False, batches=False) for row in rows]


def rows_of(table, differentiable):
    return [
        Row(*row)._replace(op=op, differentiable=differentiable, id=f"{op.__name__}-{k}")
        for op, rows in table.items()
        for k, row in enumerate(rows)
    ]
