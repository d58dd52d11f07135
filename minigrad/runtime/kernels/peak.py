"""A kernel that does nothing but multiply and add, in registers."""

from functools import reduce
from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from minigrad.runtime.fields import CHAINS
from minigrad.runtime.kernels.memory import INT, rows_at
from minigrad.runtime.kernels.vectors import multiply_add


@intrinsic
def _churn(_: Any, x: Any, rounds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        chains = [
            cgutils.alloca_once_value(builder, builder.fadd(x, x.type([float(i)] * x.type.count)))
            for i in range(CHAINS)
        ]
        with cgutils.for_range(builder, args[1]):
            for chain in chains:
                builder.store(multiply_add(builder, x, x, builder.load(chain)), chain)
        return reduce(builder.fadd, map(builder.load, chains))

    return x(x, INT), emit


def churn(job: Any, task: int) -> None:
    numbers = rows_at(job, job[1], job[2])
    numbers[0, task, (0, 16)] = _churn(numbers[0, task, (0, 16)], job[0])
