"""Calling the kernels of `kernels/rows.py`. Ids and targets must have been checked: the kernels trust them."""

from functools import lru_cache
from typing import Any

import numpy as np

from minigrad.buffers import ADDERS, LINE, round_up
from minigrad.compiler.cache import library
from minigrad.compiler.program import FLOATS
from minigrad.compiler.script import At, Job, Script, Stage
from minigrad.compiler.threads import get_threads, parts


def _view(array: int, row_stride: int) -> Job:
    return [At(array), 0, 0, row_stride]


@lru_cache(1024)
def _softmax_script(M: int, V: int, dtype: np.dtype[Any], threads: int, keeps: bool, scaled: bool) -> Script:
    script, row, size = Script(7, threads), V * dtype.itemsize, dtype.itemsize
    tasks, spare = parts(M * V * 60, threads), round_up(row, LINE)
    slopes = _view(3, row) if keeps else [script.scratch[-1].take(tasks * spare), spare, 0, 0]  # a row for each task
    views = [*_view(1, row), *_view(2, 0), *slopes, *_view(4, size), *_view(5, size), *_view(6 if scaled else 5, size)]
    script.add(Stage(library("rows", "softmax", dtype), tasks, [M, -(-M // tasks), V, At(0), *views, scaled]))
    return script.finish()


def softmax_loss(
    logits: np.ndarray, bias: np.ndarray, targets: np.ndarray, slopes: Any = None, scales: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The losses (M,) and totals (M,) of logits (M, V) + bias (V,).

    `slopes` (M, V) gets their gradient times the totals; or, given `scales` (M,), times those.
    """
    dtype = logits.dtype
    losses, totals = np.empty(len(logits), dtype), np.empty(len(logits), dtype)
    inputs = np.ascontiguousarray(targets, np.int64), *[np.ascontiguousarray(x, dtype) for x in (logits, bias)]
    script = _softmax_script(*logits.shape, dtype, get_threads(), slopes is not None, scales is not None)
    script(*inputs, slopes, losses, totals, None if scales is None else np.ascontiguousarray(scales, dtype))
    return losses, totals


@lru_cache(1024)
def _add_rows_script(count: int, width: int, dtype: np.dtype[Any], threads: int) -> Script:
    script, row = Script(3, threads), width * dtype.itemsize
    script.add(Stage(library("rows", "add_rows", dtype), 1, [count, width, At(0), *_view(1, row), *_view(2, row)]))
    return script.finish()


def _add_rows(table: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> None:
    rows = np.ascontiguousarray(rows, table.dtype).reshape(ids.size, table[0].size)
    ids = np.ascontiguousarray(ids, np.int64) % len(table)  # an index may count from the end
    _add_rows_script(*rows.shape, table.dtype, get_threads())(ids, rows, table)


ADDERS.update(dict.fromkeys(FLOATS, _add_rows))
