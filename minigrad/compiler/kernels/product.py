"""The matrix product.

B is read in panels: strips one tile wide, stored row after row. A weight that is used at every step is packed into
panels once. Any other B is packed here, a piece at a time, unless that would not pay. A is read where it lies.
"""

from typing import Any

from numba import njit

from minigrad.compiler.fields import (
    A_COLUMN,
    A_ROW,
    ADDING,
    B_COLUMN,
    B_ROW,
    C_ROW,
    COLUMNS_EACH,
    DEPTH,
    REVERSED,
    ROWS_EACH,
    A,
    B,
    C,
    K,
    M,
    N,
)
from minigrad.compiler.kernels.lanes import constant, sum_lanes, whole
from minigrad.compiler.kernels.maths import not_equal
from minigrad.compiler.kernels.memory import rows_at, sizes
from minigrad.compiler.kernels.tiles import (
    PANEL_BYTES,
    ROWS,
    VECTORS,
    copy_row,
    spare_panel,
    tile,
    transpose_block,
)

BLOCK_BYTES = 560_000  # of A, to stay in the second-level cache while the panels go by
SHORT = 140  # rows of a panel that fit in the nearest cache
FEW = 48  # rows of A


@njit(inline="always")
def _even_share(total: int, most: int) -> int:
    """The size of a part, when `total` is cut into equal parts of at most `most`."""
    return total if total <= most else -(-total // -(-total // most))


@njit(inline="always")
def _stays_near(b: int, b_row: int, depth: int) -> bool:
    """Whether a panel would stay in the nearest cache unpacked: it is short, aligned, and spread over the sets."""
    return depth <= SHORT and (b | b_row) % 64 == 0 and b_row % 512 != 0


@njit(inline="always")
def _leading_zeros(job: Any, address: int, stride: int, rows: int, width: int, factor: float) -> int:
    """How many of the first rows are 0 throughout, once multiplied by `factor`."""
    x = rows_at(job, address, stride)
    for n in range(rows):
        others = constant(job, 0.0)
        for k in range(0, width, sizes(job)[0]):
            others = others + not_equal(x[0, n, (k, width - k)] * factor, 0.0)
        if whole(sum_lanes(others)):
            return n
    return rows


@njit(inline="always")
def _pack(job: Any, source: int, depth: int, columns: int, panel: int) -> None:
    """Copy a piece of B, whose rows or whose columns are contiguous, into a panel."""
    (lanes, size), b_row, b_column = sizes(job), job[B_ROW], job[B_COLUMN]
    if b_column == size:
        for i in range(depth):
            copy_row(job, source + i * b_row, columns, panel + i * PANEL_BYTES)
    else:
        for v in range(0, columns, lanes):
            for i in range(0, depth, lanes):
                corner = source + v * b_column + i * size
                transpose_block(job, corner, b_column, columns - v, depth - i, panel + i * PANEL_BYTES + v * size)


@njit(inline="always")
def _part(job: Any, top: int, bottom: int, first: int, last: int, start: int, streams: bool) -> None:
    """These rows and columns of C, from term `start` on. A B that `streams` by in order needs no prefetching."""
    lanes, size = sizes(job)
    panel, spare = lanes * VECTORS, spare_panel()
    a_row, a_column, b_row, b_column = job[A_ROW], job[A_COLUMN], job[B_ROW], job[B_COLUMN]
    c_row, terms = job[C_ROW], job[K]

    # Short panels stay in the nearest cache, but C is revisited for each. That pays for a small C, and for a larger one
    # with a transposed A, which takes a cache line for each term.
    small = not streams and (bottom - top) * (last - first) * size <= BLOCK_BYTES
    deepest, k = SHORT if small or (a_column != size and bottom - top <= 1024) else DEPTH, start
    while k < terms:
        depth, adding = _even_share(terms - k, deepest), k + job[ADDING] > start
        m = top
        while m < bottom:
            height = _even_share(bottom - m, BLOCK_BYTES // (depth * size))
            in_place = c_row != 0 and b_column == size and (height <= ROWS or _stays_near(job[B], b_row, depth))
            for edge in range(first - (first % panel if b_column == 0 else 0), last, panel):
                j = max(edge, first)  # a task may begin in the middle of a packed panel
                columns, place = min(edge + panel, last) - j, (edge * terms + k * panel + j - edge) * size
                source = job[B] + k * b_row + j * b_column
                stride = PANEL_BYTES
                if b_column == 0:
                    b = job[B] + place
                elif in_place and columns % lanes == 0:
                    b, stride = source, b_row
                else:
                    b = spare if c_row else job[C] + place
                    _pack(job, source, depth, columns, b)
                # While this panel is used, the tiles take turns to ask the cache for parts of the next.
                if streams:
                    ahead, turn, turns, step = b, 0, 0, 0
                elif b_column == 0:
                    ahead, turn, turns, step = b + terms * PANEL_BYTES, depth * 64, PANEL_BYTES // 64, 64
                elif b_column == size:
                    ahead, turn, turns, step = source + PANEL_BYTES, 64, PANEL_BYTES // 64 + 1, b_row
                else:
                    ahead, turn, turns, step = source + panel * b_column, b_column, panel, size
                n = m
                while c_row and n < m + height:
                    left = m + height - n
                    rows = ROWS if left >= 2 * ROWS else left if left <= ROWS else (left + 1) // 2
                    a, c = job[A] + n * a_row + k * a_column, job[C] + n * c_row + j * size
                    tile(job, rows, (columns, depth, a, a_row, a_column, b, stride, c, c_row, adding, ahead, step))
                    turns -= 1
                    ahead, step = (ahead + turn, step) if turns > 0 else (b, 0)
                    n += rows
            m += height
        k += depth


def product(job: Any, task: int) -> None:
    """One task's part of C = A @ B. If C_ROW is 0, it packs B into C instead."""
    top, bottom, first, last = 0, job[M], 0, job[N]
    if job[ROWS_EACH]:
        top = task * job[ROWS_EACH]
        bottom = min(bottom, top + job[ROWS_EACH])
    else:
        first = task * job[COLUMNS_EACH]
        last = min(last, first + job[COLUMNS_EACH])

    # A first state is usually 0. Rows of A that are 0 give equal rows of C, and terms that are 0 add nothing. But 0
    # times infinity is NaN, so one such row is computed, and terms are left out only where B is finite.
    (lanes, size), repeats, start = sizes(job), 0, 0
    if job[C_ROW] and bottom - top > ROWS:
        if job[A_COLUMN] == size and not job[ADDING]:
            repeats = max(0, _leading_zeros(job, job[A] + top * job[A_ROW], job[A_ROW], bottom - top, job[K], 1.0) - 1)
        elif job[A_ROW] == size and job[B_COLUMN] == size:
            start = _leading_zeros(job, job[A] + top * size, job[A_COLUMN], job[K] - 1, bottom - top, 1.0)
            start = _leading_zeros(job, job[B] + first * size, job[B_ROW], start, last - first, 0.0)
    top += repeats

    # With few rows, the time goes into reading a weight. So it is read a whole panel at a time, and from one end and
    # the other in turn: what one step read last is still in the cache for the next.
    streams = job[B_COLUMN] == 0 and bottom - top <= FEW
    width = lanes * VECTORS if streams else last
    lowest, highest = first // width, (last - 1) // width
    for i in range(lowest, highest + 1):
        edge = width * (lowest + highest - i if job[REVERSED] else i)
        _part(job, top, bottom, max(first, edge), min(last, edge + width), start, streams)
    c = rows_at(job, job[C] + first * size, job[C_ROW])
    for n in range(top - repeats, top):
        for k in range(0, last - first, lanes):
            c[0, n, (k, last - first - k)] = c[0, top, (k, last - first - k)]
