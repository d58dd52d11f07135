"""A kernel that does nothing but multiply and add, in registers."""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minigrad.runtime.fields import CHAINS
from minigrad.runtime.kernels.jobs import INT
from minigrad.runtime.kernels.vectors import load, multiply_add, store, vector_type


@intrinsic
def _churn(_: Any, job: Any, address: Any, rounds: Any) -> Any:
    kind = vector_type(job.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, address, rounds = args
        x = load(builder, kind, address)
        starts = [builder.fadd(x, kind([float(i)] * kind.count)) for i in range(CHAINS)]
        chains = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, rounds):
            for chain in chains:
                builder.store(multiply_add(builder, x, x, builder.load(chain)), chain)
        store(builder, reduce(builder.fadd, map(builder.load, chains)), address)

    return types.void(job, INT, INT), emit


def churn(job: Any, task: int) -> None:
    """The job is the number of rounds, the address of a vector for each task, and the bytes from one to the next."""
    _churn(job, job[1] + task * job[2], job[0])
