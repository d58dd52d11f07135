"""`like=`: f's values, held to those of a reference function."""

from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.testing.adapters.backward_passes import on_numpy
from minigrad.testing.adapters.libraries import Library, Untouched
from minigrad.testing.arguments import FlatArguments, Function, named_leaves, path_name, plain, rounding_unit
from minigrad.testing.differences.probes import signed
from minigrad.testing.verdicts import GradientMismatch
from minigrad.tree import leaves, paths, tree_map


def require_like(out: Any, reference: Function, library: Library, arguments: FlatArguments, count: int) -> None:
    """Require `out` to be what `reference` gives for the first `count` arguments, apart from rounding."""

    def expected_at(x: np.ndarray) -> Any:
        args = arguments.build(x, np.float64)[:count]
        try:
            return reference(*tree_map(lambda a: a.value if isinstance(a, Untouched) else a, args))
        except (TypeError, AttributeError):  # it may be written in f's own library
            if type(library) is Library:
                raise
            return on_numpy(reference, library)(*args)

    expected = expected_at(arguments.x)
    wanted, found = (dict(zip(paths(nest), map(plain, leaves(nest)))) for nest in (expected, out))
    if found.keys() != wanted.keys():
        ours, theirs = (", ".join(named_leaves("output", nest)) or "None" for nest in (out, expected))
        raise GradientMismatch(f"f returns {ours}, but the reference returns {theirs}.")
    eps = rounding_unit(*[y.dtype for y in found.values()], *[slot.array.dtype for slot in arguments.slots])
    for k, (path, true) in enumerate(wanted.items()):
        y, name = found[path], path_name("output", out, path)
        if y.shape != true.shape:
            raise GradientMismatch(f"f's {name} has shape {y.shape}, but the reference's has shape {true.shape}.")
        wrong = (y != true) & ~(np.isnan(y) & np.isnan(true))
        if y.dtype.kind == "f" and wrong.any():
            size = np.nan_to_num(np.abs(true), posinf=0)
            allowed = max(1e-6, 30 * eps) * size + 30 * eps * max(size.max(), np.abs(arguments.x).max(initial=0), 1)
            # Where the reference itself moves with the last bits of its arguments, f may differ by as much.
            rng, around = np.random.default_rng(0), [true]
            for _ in range(4):
                with suppress(Exception):  # the step may leave its domain
                    near = expected_at(arguments.x * (1 + 4 * eps * signed(rng, arguments.x.size)))
                    around.append(plain(leaves(near)[k]).reshape(true.shape))
            wrong &= ~(
                np.abs(y - true) <= allowed + 4 * np.nan_to_num(np.ptp(np.array(around, float), axis=0), posinf=0)
            )
        if wrong.any():
            index = tuple(map(int, np.argwhere(wrong)[0]))
            raise GradientMismatch(
                f"f's value differs from the reference's, at {name}{list(index) or ''}:\n"
                f"  f                   {y[index].item():.9g}\n"
                f"  reference           {true[index].item():.9g}\n"
                f"  wrong elements      {wrong.sum()} of {wrong.size}"
            )
