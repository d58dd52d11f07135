"""The matrix product.

B is read in panels: strips one tile wide, stored row after row. A weight that is used at every step is packed into
panels once. Any other B is packed here, a piece at a time, unless that would not pay. A is read where it lies.
"""

from typing import Any

from numba import njit

from minigrad.runtime.job_layout import (
    A_COLUMN,
    A_ROW,
    ADDING,
    B_COLUMN,
    B_ROW,
    C_ROW,
    COLUMNS_EACH,
    DEPTH,
    ROUND,
    ROWS_EACH,
    A,
    B,
    C,
    K,
    M,
    N,
)
from minigrad.runtime.kernels.jobs import sizes
from minigrad.runtime.kernels.tiles import (
    PANEL_BYTES,
    ROWS,
    VECTORS,
    copy_row,
    copy_vector,
    has_nonzero,
    spare_panel,
    tile,
    transpose_block,
)

BLOCK_BYTES = 560_000  # of A, to stay in the second-level cache while the panels go by
SHORT = 140  # rows of a panel that fit in the nearest cache
FEW = 48  # rows of A that stay in the cache while all of a packed B goes by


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
    lanes, size = sizes(job)
    for n in range(rows):
        for k in range(0, width, lanes):
            if has_nonzero(job, address + n * stride + k * size, width - k, factor):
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
def _down_a_panel(job: Any, top: int, bottom: int, piece: Any, next_panel: Any) -> None:
    """These rows of C, from a piece of B: (its first column, columns, first term, depth, address, stride, adding).

    The tiles take turns to ask the cache for parts of the next: (address, bytes a turn, turns, bytes a term).
    """
    (j, columns, k, depth, b, stride, adding), (ahead, turn, turns, step) = piece, next_panel
    a_row, a_column, c_row = job[A_ROW], job[A_COLUMN], job[C_ROW]
    while top < bottom:
        left = bottom - top
        rows = ROWS if left >= 2 * ROWS else left if left <= ROWS else (left + 1) // 2
        a, c = job[A] + top * a_row + k * a_column, job[C] + top * c_row + j * sizes(job)[1]
        ahead, step = (ahead, step) if turns > 0 else (b, 0)
        tile(job, rows, (columns, depth, a, a_row, a_column, b, stride, c, c_row, adding, ahead, step))
        top, ahead, turns = top + rows, ahead + turn, turns - 1


@njit(inline="always")
def _packed_piece(job: Any, edge: int, first: int, last: int, k: int) -> tuple[int, int, int]:
    """The first column, the columns and the offset, of what a task has of the panel at `edge`, from term k on."""
    lanes, size = sizes(job)
    j, panel = max(edge, first), lanes * VECTORS
    return j, min(edge + panel, last) - j, (edge * job[K] + k * panel + j - edge) * size


@njit(inline="always")
def _in_one_stream(job: Any, top: int, bottom: int, first: int, last: int) -> None:
    """For few rows and a packed B, where the time goes into reading B. It is read as it lies, so needs no prefetching.

    Steps begin at one end and the other in turn: what one read last is still in the cache for the next.
    """
    panel = sizes(job)[0] * VECTORS
    lowest, highest = first // panel, (last - 1) // panel
    for i in range(lowest, highest + 1):
        edge, k = panel * (lowest + highest - i if job[ROUND] & 1 else i), 0
        while k < job[K]:
            (j, columns, place), depth = _packed_piece(job, edge, first, last, k), _even_share(job[K] - k, DEPTH)
            piece = j, columns, k, depth, job[B] + place, PANEL_BYTES, k + job[ADDING] > 0
            _down_a_panel(job, top, bottom, piece, (0, 0, 0, 0))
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

    k = start
    if job[B_COLUMN] == 0 and bottom - top <= FEW:
        _in_one_stream(job, top, bottom, first, last)
        k = job[K]

    # Otherwise a block of A stays in the cache while the panels go by. In a helper, this would compile more slowly.
    b_row, b_column, terms = job[B_ROW], job[B_COLUMN], job[K]
    panel, spare, only_packs = lanes * VECTORS, spare_panel(), job[C_ROW] == 0
    # Short panels stay in the nearest cache, but C is revisited for each. That pays for a small C, and for a larger one
    # with a transposed A, which takes a cache line for each term.
    small = (bottom - top) * (last - first) * size <= BLOCK_BYTES
    deepest = SHORT if small or (job[A_COLUMN] != size and bottom - top <= 1024) else DEPTH
    while k < terms:
        depth, adding = _even_share(terms - k, deepest), k + job[ADDING] > start
        m = top
        while m < bottom:
            height = _even_share(bottom - m, BLOCK_BYTES // (depth * size))
            in_place = not only_packs and b_column == size and (height <= ROWS or _stays_near(job[B], b_row, depth))
            for edge in range(first - (first % panel if b_column == 0 else 0), last, panel):
                j, columns, place = _packed_piece(job, edge, first, last, k)
                source, stride = job[B] + k * b_row + j * b_column, PANEL_BYTES
                if b_column == 0:
                    b = job[B] + place
                elif in_place and columns % lanes == 0:
                    b, stride = source, b_row
                else:
                    b = job[C] + place if only_packs else spare
                    _pack(job, source, depth, columns, b)
                after = source + (panel * b_column if j + panel < last else depth * b_row - (j - first) * b_column)
                if b_column == 0:
                    next_panel = b + terms * PANEL_BYTES, depth * 64, PANEL_BYTES // 64, 64
                elif b_column == size:
                    next_panel = after, 64, PANEL_BYTES // 64 + 1, b_row
                else:
                    next_panel = after, b_column, panel, size
                if not only_packs:
                    _down_a_panel(job, m, m + height, (j, columns, k, depth, b, stride, adding), next_panel)
            m += height
        k += depth

    computed = job[C] + top * job[C_ROW]
    for n in range(1, repeats + 1):
        for j in range(first, last, lanes):
            copy_vector(job, computed + j * size, last - j, computed - n * job[C_ROW] + j * size)
