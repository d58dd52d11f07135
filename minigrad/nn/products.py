"""The engine's larger matrix products, on the compiler's kernel and threads."""

import numpy as np

from minigrad.compiler.cpu import X86
from minigrad.compiler.products import matmul, matmul_stacks
from minigrad.compiler.program import FLOATS
from minigrad.ops.products import LARGE, MULTIPLIERS


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.matmul` for the engine. BLAS is as quick on tiny, thin and huge matrices, and may be quicker off x86."""
    (M, K), N, stack = a.shape[-2:], b.shape[-1], a.shape[:-2]
    suits = X86 and M >= 8 and N >= 8 and 1 << 12 <= M * K * N <= 1 << 28 and stack == b.shape[:-2]
    if not suits or a.size * N < LARGE or a.dtype not in FLOATS or b.dtype not in FLOATS:
        return np.matmul(a, b)
    if not stack:
        return matmul(a, b)
    return matmul_stacks(a.reshape(-1, M, K), b.reshape(-1, K, N)).reshape(*stack, M, N)


MULTIPLIERS.append(_multiply)
