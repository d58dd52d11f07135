"""Matrix products as stages of a script."""

from functools import lru_cache
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np

from minigrad import buffers
from minigrad.compiler.cache import library
from minigrad.compiler.cpu import cpu
from minigrad.compiler.script import Arena, At, Job, Script, Stage
from minigrad.compiler.threads import get_threads, parts


class Matrix(NamedTuple):
    """A matrix in a script. Strides count bytes; a column stride of 0 marks one that is packed into panels."""

    at: At
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    @property
    def T(self) -> "Matrix":
        return Matrix(self.at, self.columns, self.rows, self.column_stride, self.row_stride)


Form = tuple[int, int, int, int]  # a Matrix without its place


def readable(matrix: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """`matrix` in `dtype`, with either its rows or its columns contiguous."""
    if matrix.dtype == dtype and dtype.itemsize in matrix.strides and 0 not in matrix.strides:
        return matrix
    return np.array(matrix, dtype, order="C")


def form(matrix: np.ndarray) -> Any:
    return matrix.shape + matrix.strides


def packed(array: int, rows: int, columns: int) -> Matrix:
    """A matrix from `packed_once`."""
    return Matrix(At(array, in_arena=True), rows, columns, 0, 0)


def round_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def product_stage(c: Matrix, a: Matrix, b: Matrix, dtype: np.dtype[Any], count: int, adding: bool = False) -> Stage:
    """c = (or +=) a @ b, cut into at most `count` tasks along c's longer side. No size may be 0."""
    rows, columns = a.rows, b.columns
    if columns >= rows:
        unit = cpu().lanes(dtype.itemsize) if b.column_stride and c.column_stride else cpu().panel(dtype.itemsize)
        columns = round_up(-(-columns // count), unit)
    else:
        rows = round_up(-(-rows // count), cpu().tile_rows)
    count = max(-(-a.rows // rows), -(-b.columns // columns))
    operands: Job = [a.at, a.row_stride, a.column_stride, b.at, b.row_stride, b.column_stride, c.at, c.row_stride]
    job = [*operands, a.rows, b.rows, b.columns, rows if rows < a.rows else 0, columns, int(adding)]
    return Stage(library("product", "product", dtype), count, job)


def product_parts(rows: int, b: Matrix, threads: int) -> int:
    return parts(2 * max(rows, 16) * b.rows * b.columns, threads)  # with few rows, the time goes into reading b


def packing(into: Arena, b: Matrix, dtype: np.dtype[Any], threads: int) -> tuple[Matrix, Stage]:
    """b packed into panels, for a matrix that will be used many times; and the stage that does it."""
    size = b.rows * round_up(b.columns, cpu().panel(dtype.itemsize)) * dtype.itemsize
    panels = Matrix(into.take(size), b.rows, b.columns, 0, 0)
    return panels, product_stage(panels, Matrix(b.at, 1, 0, 0, 0), b, dtype, parts(size * 16, threads))


_packed: dict[tuple[int, np.dtype[Any]], np.ndarray] = {}


def packed_once(matrix: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """The packed form of a matrix that never changes, kept for as long as the matrix lives."""
    key = id(matrix), dtype
    if key not in _packed:
        script, arena, source = Script(2, get_threads()), Arena(1), readable(matrix, dtype)
        script.add(packing(arena, Matrix(At(0), *form(source)), dtype, get_threads())[1])
        script.finish()(source, out := arena.allocate())
        if _packed.setdefault(key, out) is out:
            finalize(matrix, _packed.pop, key)
    return _packed[key]


@lru_cache(1024)
def _matmul_script(a: Form, b: Form, dtype: np.dtype[Any], threads: int) -> Script:
    script, right = Script(3, threads), Matrix(At(2), *b) if b[3] else packed(2, *b[:2])
    out = Matrix(At(0), a[0], b[1], b[1] * dtype.itemsize, dtype.itemsize)
    script.add(product_stage(out, Matrix(At(1), *a), right, dtype, product_parts(a[0], right, threads)))
    return script.finish()


def matmul(a: np.ndarray, b: np.ndarray, constant: bool = False) -> np.ndarray:
    """a (M, K) @ b (K, N), in float32 or float64, on our threads. Say if b is `constant`, to pack it only once."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, out = readable(a, dtype), buffers.empty((len(a), b.shape[1]), dtype)
    data = packed_once(b, dtype) if constant else readable(b, dtype)
    _matmul_script(form(a), (*b.shape, 0, 0) if constant else form(data), dtype, get_threads())(out, a, data)
    return out
