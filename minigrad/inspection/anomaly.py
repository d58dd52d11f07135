"""Finding the op that made the first NaN."""

import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from traceback import extract_stack, format_list
from typing import Any

import numpy as np

from minigrad.engine.backward import Masked
from minigrad.engine.mode import MODE, using
from minigrad.engine.sums import Sum
from minigrad.engine.tensor import Op, value_of
from minigrad.ops.fusion import Bundle

LIBRARIES = (Path(__file__).parents[1], Path(np.__file__).parent)


def detect_anomaly() -> AbstractContextManager[None]:
    """Within this block, raise FloatingPointError at the first op on tensors that makes a NaN, forward or backward.

    The error names the op and your line that called it. `scan` runs as `unroll` here, so that it can.
    """
    return using(watchers=(*MODE.get().watchers, _Detector()))


class _Detector:
    wants_each_op = True  # asks fused ops to run unfused

    def __init__(self) -> None:
        self.lines: dict[
            int, tuple[Any, str]
        ] = {}  # by id of an op's result, which is held so that the id stays its own

    def __call__(self, op: Op, recorded: bool, keep: Any) -> Op:
        def forward(*args: Any) -> Any:
            with np.errstate(invalid="ignore"):
                out = op.forward(*args)
            self.lines[id(out)] = out, _users_line()
            given = any(map(_has_nan, args))
            if _has_nan(out) and not (given and op.kind in ("linear", "where")):  # moving one about may be harmless
                verb = "was given" if given else "made"
                raise FloatingPointError(f"{op.name} {verb} a NaN in the forward pass, called from\n{_users_line()}")
            return out

        def checked(rule: Any) -> Any:
            def run(g: Any, out: Any, *args: Any) -> Any:
                d = rule(g, out, *args)
                if _has_nan(np.where(keep > 0, d, 0) if keep is not None and op.kind == "elementwise" else d):
                    _, line = self.lines.get(id(value_of(out)), (None, "  a line outside detect_anomaly()"))
                    raise FloatingPointError(f"{op.name} made a NaN in the backward pass; it was called from\n{line}")
                return d

            return rule and run

        return replace(op, forward=forward, rules=[checked(rule) for rule in op.rules], joint=checked(op.joint))


def _has_nan(x: Any) -> bool:
    x = value_of(x)
    if isinstance(x, Bundle | Sum | Masked):
        return _has_nan(x.outputs if isinstance(x, Bundle) else x.dense if isinstance(x, Sum) else x.g)
    if isinstance(x, list):
        return any(map(_has_nan, x))
    return isinstance(x, np.ndarray | np.floating | float) and bool(np.any(x != x))


def _users_line() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and any(Path(frame.f_code.co_filename).is_relative_to(folder) for folder in LIBRARIES):
        frame = frame.f_back
    return format_list(extract_stack(frame, limit=1))[0].rstrip()
