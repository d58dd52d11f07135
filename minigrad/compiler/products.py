"""Matrix products as stages of a script."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np

from minigrad import buffers
from minigrad.buffers import round_up
from minigrad.compiler.cache import library
from minigrad.compiler.cpu import cpu
from minigrad.compiler.script import Arena, At, Job, Script, Stage, side_by_side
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


def is_readable(strides: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Whether a matrix has either its rows or its columns contiguous."""
    return dtype.itemsize in strides and 0 not in strides


def readable(matrix: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """`matrix` in `dtype`, as the kernel can read it."""
    return (
        matrix
        if matrix.dtype == dtype and is_readable(matrix.strides[-2:], dtype)
        else np.array(matrix, dtype, order="C")
    )


def form(matrix: np.ndarray) -> Any:
    return matrix.shape[-2:] + matrix.strides[-2:]


def packed(array: int, rows: int, columns: int) -> Matrix:
    """A matrix from `packed_once`."""
    return Matrix(At(array, in_arena=True), rows, columns, 0, 0)


def product_stage(c: Matrix, a: Matrix, b: Matrix, dtype: np.dtype[Any], count: int, adding: bool = False) -> Stage:
    """c = (or +=) a @ b, cut into at most `count` tasks along c's longer side. No size may be 0."""
    rows, columns = a.rows, b.columns
    if columns >= rows:
        unit = cpu().lanes(dtype.itemsize) if c.column_stride else cpu().panel(dtype.itemsize)
        columns = round_up(-(-columns // count), unit)
    else:
        rows = round_up(-(-rows // count), cpu().tile_rows)
    count = max(-(-a.rows // rows), -(-b.columns // columns))
    operands: Job = [a.at, a.row_stride, a.column_stride, b.at, b.row_stride, b.column_stride, c.at, c.row_stride]
    job = [*operands, a.rows, b.rows, b.columns, rows if rows < a.rows else 0, columns, int(adding), 0]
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
        script.finish()(source, out := arena.maker()())
        if _packed.setdefault(key, out) is out:
            finalize(matrix, _packed.pop, key)
    return _packed[key]


@lru_cache(1024)
def _matmul_script(a: Form, b: Form, dtype: np.dtype[Any], threads: int) -> Script:
    script, right = Script(3, threads), Matrix(At(2), *b) if b[3] else packed(2, *b[:2])
    out = Matrix(At(0), a[0], b[1], b[1] * dtype.itemsize, dtype.itemsize)
    count = product_parts(a[0] // 2, right, threads)  # a thread needs more work here: its part must come back to us
    script.add(product_stage(out, Matrix(At(1), *a), right, dtype, count))
    return script.finish()


def matmul(a: np.ndarray, b: np.ndarray, constant: bool = False) -> np.ndarray:
    """a (M, K) @ b (K, N), in float32 or float64, on our threads. Say if b is `constant`, to pack it only once."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, out = readable(a, dtype), buffers.empty((len(a), b.shape[1]), dtype)
    data = packed_once(b, dtype) if constant else readable(b, dtype)
    _matmul_script(form(a), (*b.shape, 0, 0) if constant else form(data), dtype, get_threads())(out, a, data)
    return out


@lru_cache(1024)
def _stack_script(count: int, a: Form, b: Form, steps: tuple[int, int], dtype: np.dtype[Any], threads: int) -> Script:
    script, row, lists = Script(3, threads), b[1] * dtype.itemsize, []
    moves, tasks = [*steps, a[0] * row], min(count, parts(2 * count * a[0] * a[1] * b[1], threads))
    for first, last in pairwise(count * task // tasks for task in range(tasks + 1)):
        left, right, out = (At(i, first * move) for i, move in enumerate(moves))
        one = product_stage(Matrix(out, a[0], b[1], row, dtype.itemsize), Matrix(left, *a), Matrix(right, *b), dtype, 1)
        lists.append([Stage(library("sharing", "run_stack"), 1, [last - first, *moves, *one.entries()])])
    script.add(side_by_side(lists))
    return script.finish()


def matmul_stacks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a (L, M, K) @ b (L, K, N), in float32 or float64. The threads share out the L products."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b, out = readable(a, dtype), readable(b, dtype), buffers.empty((*a.shape[:2], b.shape[2]), dtype)
    _stack_script(len(a), form(a), form(b), (a.strides[0], b.strides[0]), dtype, get_threads())(a, b, out)
    return out
