"""Running a program on arrays."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from operator import attrgetter, call
from typing import Any

import numpy as np

from minigrad.compiler.plan import Plan
from minigrad.compiler.products import is_readable, packed_once
from minigrad.compiler.program import Program
from minigrad.compiler.threads import get_threads
from minigrad.engine.tensor import Tensor
from minigrad.ops.fusion import Bundle

_layout = attrgetter("dtype", "shape", "strides")
Fixes = list[tuple[int, Callable[[np.ndarray, Any], np.ndarray]]]  # for the operands that cannot be read as they lie


@lru_cache(512)
def _prepared(
    program: Program, T: int, kinds: Sequence[type], wanted: Sequence[bool], threads: int, *layouts: Any
) -> tuple[Plan, Fixes]:
    fixes: Fixes = []
    forms: list[Any] = []  # of the matrices
    for i, (x, (dtype, shape, strides)) in enumerate(zip(program.operands, layouts)):
        dense = tuple([prod(shape[k + 1 :]) * program.dtype.itemsize for k in range(len(shape))])
        fits = is_readable(strides, dtype) if x.kind == "matrix" else strides == dense
        if x.kind == "matrix" and kinds[i] is Tensor and True not in wanted:
            fixes.append((i, packed_once))
            strides = None
        elif dtype != program.dtype or not shape or not fits:
            fixes.append((i, np.ascontiguousarray))
            strides = dense
        forms += [strides] * (x.kind == "matrix")
    return Plan(program, T, forms, wanted, threads), fixes


def run(
    program: Program, T: int, scalars: list[float], kinds: Sequence[type], wanted: Sequence[bool], *arrays: Any
) -> Bundle:
    """The final state and the ys, from one array for each operand. Those whose kind was Tensor are immutable."""
    plan, fixes = _prepared(program, T, kinds, wanted, get_threads(), *map(_layout, arrays))
    inputs = [np.array(scalars, plan.dtype) if scalars else None, program.indices, *arrays, plan.make_tapes()]
    for i, fix in fixes:
        inputs[2 + i] = fix(arrays[i], plan.dtype)
    outputs = [*map(call, plan.make_outputs)]
    plan.forward(*inputs, *outputs)
    if program.mixes_dtypes:
        outputs = [out.astype(x.dtype, copy=False) for x, out in zip(program.outputs, outputs)]
    return Bundle(outputs, partial(_pull, plan, inputs), inputs[-1:]) if True in wanted else Bundle(outputs)


def _pull(plan: Plan, inputs: list[Any], gs: list[Any]) -> list[Any] | None:
    """The operands' gradients from the outputs'; or None if one is not finite.

    A zero that stands for a missing or discarded gradient here may meet an infinite slope that the engine would have
    passed by. So the engine has the last word on such a pass.
    """
    ds, alarms = [*map(call, plan.make_gradients)], plan.make_alarms()
    given = [g if g is None else np.ascontiguousarray(g, plan.dtype) for g in gs]
    plan.backward(*map(type, given))(*inputs, *given, *ds, alarms)
    return None if any(alarms.tolist()) else ds
