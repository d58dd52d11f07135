"""Which ops compile."""

from collections.abc import Sequence

from minigrad.compiler.source.elementwise import can_compute
from minigrad.engine.compound import Compound
from minigrad.engine.op import ArrayType, Op

LARGEST_FACTORISATION = 32  # rows of a matrix. Its elimination is written out row by row.
FACTORISATIONS = {"solve", "det", "cofactors", "slogdet_sign", "slogdet_log", "cholesky"}
STRUCTURAL = {"reshape", "transpose", "broadcast_to", "getitem", "place", "concatenate", "gather", "scatter"}
COMBINING = {"sum", "max", "min", "cumsum", "argmax", "argmin", "matmul"}
OTHERS = {"custom", "stop_gradient", "checked_ids", *STRUCTURAL, *COMBINING, *FACTORISATIONS}


def is_left_to_numpy(op: Op | Compound, args: Sequence[ArrayType]) -> bool:
    """Whether LAPACK does this op better. It can then stand between compiled parts of a function, but not in a loop."""
    return op.name in FACTORISATIONS and args[0].shape[-1] > LARGEST_FACTORISATION


def refusal(op: Op, args: Sequence[ArrayType]) -> str | None:
    """Why this op cannot be compiled on these arguments, or None if it can."""
    if op.name in OTHERS:
        return None
    if op.dtypes is None:
        return f"it uses {op.name}, which has no compiled form"
    if not can_compute(op.name, tuple([arg.dtype for arg in args])):
        return f"it uses {op.name} on {' and '.join(str(arg.dtype) for arg in args)}, which has no compiled form"
    return None
