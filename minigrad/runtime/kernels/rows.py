"""Kernels that go through a matrix row by row: softmax with its loss, the gradient of an embedding, and chores."""

from math import inf
from typing import Any

from minigrad.runtime.fields import ADD, CHECK, COPY, SUM
from minigrad.runtime.kernels.lanes import constant, max_lanes, sum_lanes, within
from minigrad.runtime.kernels.maths import exp, greater, log, where
from minigrad.runtime.kernels.memory import flush_denormals, sizes, skip, soon, table_at, view

BLOCK = 1024  # a long row is summed this many columns at a time, which keeps the rounding error small


def softmax(job: Any, task: int) -> None:
    """For each row of logits + bias: its loss, and its gradient as `slopes / total`. `slopes` may be `logits`.

    With `scales`, the slopes come out finished: divided by the total, and times the row's scale.
    """
    rows, each, width, targets = job[0], job[1], job[2], table_at(job, job[3])
    logits, bias, slopes = view(job, 4, 0), view(job, 8, 0), view(job, 12, task)
    losses, totals, scales, has_scales = view(job, 16, 0), view(job, 20, 0), view(job, 24, 0), job[28]
    lanes, zero, lowest = sizes(job)[0], constant(job, 0.0), constant(job, -inf)
    before = flush_denormals(1)
    for n in range(task * each, min(rows, (task + 1) * each)):
        peak, total, target = lowest, zero, targets[n]
        for k in range(0, width, lanes):
            j = k, width - k
            x = within(j, logits[0, n, j] + bias[0, 0, j], lowest)
            peak = where(greater(x, peak), x, peak)  # quicker than `maximum`; NaN still reaches the total
        peak = max_lanes(peak)
        score = logits[0, n, target] + bias[0, 0, target] - peak
        for start in range(0, width, BLOCK):
            part = zero
            for k in range(start, min(width, start + BLOCK), lanes):
                j = k, width - k
                e = exp(logits[0, n, j] + bias[0, 0, j] - peak)
                slopes[0, n, j] = e
                soon(logits, (0, n + 1, k))
                part = part + within(j, e, zero)
            total = total + part
        total = sum_lanes(total)
        slopes[0, n, target] = slopes[0, n, target] - total
        losses[0, n, 0] = log(total) - score
        totals[0, n, 0] = total
        if has_scales:
            factor = scales[0, n, 0] / total
            for k in range(0, width, lanes):
                j = k, width - k
                slopes[0, n, j] = slopes[0, n, j] * factor
    flush_denormals(before)


def add_rows(job: Any, task: int) -> None:
    """table[ids[n]] += rows[n], for each n."""
    count, width, ids, rows, table = job[0], job[1], table_at(job, job[2]), view(job, 3, 0), view(job, 7, 0)
    for n in range(count):
        for k in range(0, width, sizes(job)[0]):
            j = k, width - k
            table[0, ids[n], j] = table[0, ids[n], j] + rows[0, n, j]


def chores(job: Any, task: int) -> None:
    """This task's columns of each chore; see `compiler/chores.py`."""
    tasks, lanes, zero = job[1], sizes(job)[0], constant(job, 0.0)
    for i in range(job[0]):
        chore = skip(job, 2 + 11 * i)
        kind, rows, width, target, source = chore[0], chore[1], chore[2], view(chore, 3, 0), view(chore, 7, 0)
        first, last = width * task // tasks, width * (task + 1) // tasks
        if SUM <= kind <= ADD:
            for k in range(first, last, lanes):
                j = k, last - k
                total = target[0, 0, j] if kind == ADD else zero
                for n in range(rows):
                    total = total + source[0, n, j]
                target[0, 0, j] = total
            continue
        total = zero
        for n in range(rows):
            for k in range(first, last, lanes):
                j = k, last - k
                if kind == CHECK:
                    total = total + source[0, n, j] * zero
                else:
                    target[0, n, j] = source[0, n, j] if kind == COPY else zero
        if kind == CHECK:
            target[0, 0, 0] = target[0, 0, 0] + sum_lanes(total)
