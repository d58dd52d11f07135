"""The Python side of a `NumpyCall`: arrays around the memory of compiled code."""

import ctypes
from collections.abc import Callable

import numpy as np

from minigrad.compiler.lowering.steps import NumpyCall, Operand


class Callback:
    """Compiled code calls it with the address of a table: where each operand begins, and then where the result does."""

    def __init__(self, call: NumpyCall) -> None:
        self._function, self._makers = call.function, [*map(_maker, (*call.operands, call.result))]
        self._table = ctypes.c_int64 * len(self._makers)

    def __call__(self, address: int) -> None:
        *operands, result = [make(start) for make, start in zip(self._makers, self._table.from_address(address))]
        result[...] = self._function(*operands)


def _maker(operand: Operand) -> Callable[[int], np.ndarray]:
    """From the address of the first element to the array. Strides may be negative, so others may lie before it."""
    view, shape = operand
    if 0 in shape:
        return lambda _: np.empty(shape, view.dtype)
    dtype, strides = view.dtype, [stride * view.dtype.itemsize for stride in view.strides]
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    before, memory = -sum(min(0, n) for n in reaches), ctypes.c_char * (sum(map(abs, reaches)) + dtype.itemsize)
    return lambda start: np.ndarray(shape, dtype, memoryview(memory.from_address(start - before)), before, strides)
