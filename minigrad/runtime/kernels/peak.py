"""A kernel that does nothing but multiply and add, in registers."""

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from minigrad.runtime.kernels.memory import INT, view
from minigrad.runtime.kernels.vectors import V
from minigrad.runtime.peak import CHAINS


@intrinsic
def _churn(_: Any, x: Any, rounds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = V(builder, args[0])
        chains = [cgutils.alloca_once_value(builder, (x + i).value) for i in range(CHAINS)]
        with cgutils.for_range(builder, args[1]):
            for chain in chains:
                builder.store(x.llvm("fmuladd", x, x.new(builder.load(chain))).value, chain)
        return sum((x.new(builder.load(chain)) for chain in chains), x).value

    return x(x, INT), emit


def churn(job: Any, task: int) -> None:
    numbers = view(job, 1, 0)
    numbers[0, task, (0, 16)] = _churn(numbers[0, task, (0, 16)], job[0])
