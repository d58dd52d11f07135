"""Running a program on arrays."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from minigrad import buffers
from minigrad.compiler.plan import Plan
from minigrad.compiler.products import packed_once, readable
from minigrad.compiler.program import Program
from minigrad.compiler.threads import get_threads
from minigrad.ops.fusion import Bundle

_plan = lru_cache(512)(Plan)


def run(
    program: Program, T: int, scalars: list[float], constant: list[int], wanted: list[bool], *arrays: Any
) -> Bundle:
    """The final state and the ys, from one array for each operand. `constant` has the ids of immutable ones."""
    dtype, training = program.dtype, True in wanted
    inputs = [np.array(scalars, dtype), program.indices]
    strides: list[Any] = []
    for x, array in zip(program.operands, arrays):
        if x.kind != "matrix":
            inputs.append(np.ascontiguousarray(array, dtype))
        elif not training and id(array) in constant:
            inputs.append(packed_once(array, dtype))
            strides.append(None)
        else:
            inputs.append(readable(array, dtype))
            strides.append(inputs[-1].strides)
    plan = _plan(program, T, tuple(strides), tuple(wanted), get_threads())
    inputs.append(plan.tapes.allocate())
    outputs = [buffers.empty(shape, dtype) for shape in plan.output_shapes]
    plan.forward(*inputs, *outputs)
    if program.mixes_dtypes:
        outputs = [out.astype(x.dtype, copy=False) for x, out in zip(program.outputs, outputs)]
    return Bundle(outputs, partial(_pull, plan, inputs), inputs[-1:]) if training else Bundle(outputs)


def _pull(plan: Plan, inputs: list[np.ndarray], gs: list[Any]) -> list[Any] | None:
    """The operands' gradients from the outputs'; or None if one is not finite.

    A zero that stands for a missing or discarded gradient here may meet an infinite slope that the engine would have
    passed by. So the engine has the last word on such a pass.
    """
    dtype = plan.program.dtype
    ds = [None if shape is None else buffers.empty(shape, dtype) for shape in plan.gradient_shapes]
    given = [g if g is None else np.ascontiguousarray(g, dtype) for g in gs]
    alarms = np.zeros(len(plan.split.tasks), dtype)
    plan.backward(tuple([g is None for g in gs]))(*inputs, *given, *ds, alarms)
    return None if any(alarms.tolist()) else ds
