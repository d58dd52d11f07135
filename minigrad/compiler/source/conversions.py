"""Converting vectors from one dtype to another, as `astype` does."""

import math

import numpy as np

from minigrad.compiler.source.builder import BOOL, F16, F32, I32, I64, U64, Vector, select
from minigrad.compiler.source.maths.floats import bias, bits, bits_of, fabs, fraction_bits

U32 = np.dtype(np.uint32)
HALF_FRACTION, HALF_BIAS, HALF_SIGN, HALF_INFINITY, HALF_NAN = 10, 15, 0x8000, 0x7C00, 0x7E00


def convert(x: Vector, dtype: np.dtype) -> Vector:
    """`x.astype(dtype)`."""
    if x.dtype == dtype:
        return x
    if x.dtype == F16:
        return convert(_from_half(x), dtype)
    if dtype == F16:
        return _to_half(x if x.dtype.kind == "f" else convert(x, F32))
    if dtype == BOOL:
        return x != 0
    if x.dtype.kind == dtype.kind == "f":
        return x.convert("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
    if dtype.kind == "f":
        return x.convert("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)
    if x.dtype.kind == "f":
        return _to_integer(x, dtype)
    if x.dtype != BOOL and dtype.itemsize <= x.dtype.itemsize:
        return x.convert("trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast", dtype)
    return x.convert("sext" if x.dtype.kind == "i" else "zext", dtype)


def _to_integer(x: Vector, dtype: np.dtype) -> Vector:
    """NumPy leaves a number that does not fit to the processor, and LLVM leaves it undefined. This follows x86."""
    if dtype == U64:
        return convert(_to_integer(select(x >= 2.0**63, x - 2.0**64, x), I64), dtype)
    signed = I32 if np.can_cast(dtype, I32) else I64
    limit = 2.0 ** (8 * signed.itemsize - 1)
    return convert(select(fabs(x) < limit, x, -limit).convert("fptosi", signed), dtype)


def _from_half(x: Vector) -> Vector:
    """A float16 as a float32."""
    whole = x.convert("zext", U32)
    size, single = whole & HALF_SIGN - 1, x.builder.constant(0, F32)
    moved = size << fraction_bits(single) - HALF_FRACTION
    normal = moved + (bias(single) - HALF_BIAS << fraction_bits(single))
    denormal = bits(size.convert("sitofp", F32) * 2.0**-24)
    result = select(size < 1 << HALF_FRACTION, denormal, normal)
    result = select(size < HALF_INFINITY, result, moved | bits_of(math.inf, single))
    return (result | (whole & HALF_SIGN) << 16).view(F32)


def _to_half(x: Vector) -> Vector:
    """The nearest float16, with ties going to the even one."""
    size, dropped = fabs(x), fraction_bits(x) - HALF_FRACTION
    rebiased = bits(size) - (bias(x) - HALF_BIAS << fraction_bits(x))
    normal = (rebiased + ((rebiased >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped
    rounder = 2.0 ** (fraction_bits(x) - 24)  # floats of this size are as far apart as denormal float16s
    denormal = bits(size + rounder) - bits_of(rounder, x)
    result = select(size < 2.0**-14, denormal, select(size < 2.0**16, normal, HALF_INFINITY))
    sign = (bits(x) >> 8 * x.dtype.itemsize - 16) & HALF_SIGN
    return (select(x != x, HALF_NAN, result) | sign).convert("trunc", F16)
