"""`unroll`, compiled: trace one step of the cell, and run that step many times as a program."""

from collections.abc import Sequence
from operator import index

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.linearize import Form
from minigrad.engine.arraylike import Array
from minigrad.transforms.attempts import Slot
from minigrad.transforms.loops import LoopArguments, Stopped, planned, run_loop
from minigrad.transforms.unroll import Cell, checked_loop, joined
from minigrad.tree import Nest


def scan(
    cell: Cell,
    state: Nest,
    xs: Nest,
    *params: Nest,
    mask: Array = None,
    axis: int = 1,
    reverse: bool = False,
    length: int | None = None,
) -> tuple[Nest, Nest]:
    """`(final_state, ys)` from `state, y = cell(state, xs[:, t], *params)` for each step t, by compiled code.

    It takes and gives what `unroll` does. By default xs is (N, T, ...), each part of the state is (N, ...), and ys is
    (N, T, ...). `axis` is the time axis, `reverse` runs the last step first, `length` is the number of steps if xs is
    None, and where `mask` (N, T) is false a step is skipped.

    A cell that cannot be compiled runs through `unroll`, with a `NotCompiledWarning` that says why.

    >>> mg.scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]), axis=0)
    (np.float64(6.0), array([0., 1., 3.]))
    """
    return run_loop("scan", _arguments(cell, params, state, xs, mask, axis, reverse, length))


def _arguments(
    cell: Cell, params: Sequence[Nest], state: Nest, xs: Nest, mask: Array, axis: int, reverse: bool, length: int | None
) -> LoopArguments:
    options = index(axis), bool(reverse), None if length is None else index(length)
    return LoopArguments(checked_loop, cell, params, (joined(state), joined(xs), joined(mask)), options)


def scan_source(
    cell: Cell,
    state: Nest,
    xs: Nest,
    *params: Nest,
    mask: Array = None,
    axis: int = 1,
    reverse: bool = False,
    length: int | None = None,
) -> str:
    """The code that `scan` runs for these arguments, as text: the forward pass, and then the backward pass.

    >>> source = mg.scan_source(lambda h, x: (np.tanh(h + x), h), np.zeros((2, 3)), np.ones((2, 5, 3)))
    >>> "tanh" in source
    True
    """
    arguments = _arguments(cell, params, state, xs, mask, axis, reverse, length)
    try:
        loop, steps, reach, _ = planned(arguments, arguments.call(), Slot())
        if reach is None:
            raise ValueError("scan compiles nothing for these arguments, since it has no steps to repeat")
        program, extras = steps[-1].program(loop), steps[-1].extras(reach.nodes)
        wanted = [x.dtype.kind == "f" for x in program.graph.inputs]
        for k, x in enumerate(extras, len(wanted) - len(extras)):
            wanted[k] &= type(x) is not np.ndarray or x.ndim > 0  # a number in the cell's code has no gradient
        derivative = program.derivative(tuple(wanted))
        forms = [Form.PLAIN if varies else Form.ABSENT for varies in derivative.varies]
        backward, _ = derivative.backward(tuple(forms))
    except (Stopped, NotCompilable) as error:
        raise ValueError(f"scan cannot compile this cell, because {error}") from None
    return f"# forward\n{derivative.forward.executable.text}\n\n# backward\n{backward.executable.text}"
