"""Finding the op that made the first NaN."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from linecache import getline
from weakref import WeakKeyDictionary

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import Example
from minigrad.engine.compound import HubOutput, Linearized
from minigrad.engine.node import Node, Shares
from minigrad.engine.op import Kind, Op
from minigrad.engine.sums import Gradient, Masked, Piece, Sum
from minigrad.engine.tensor import Tensor
from minigrad.errors import users_line


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Within this block, raise FloatingPointError at the first op on tensors that makes a NaN, forward or backward.

    The error names the op and your line that called it. `scan` and `jit` run uncompiled here, so that it can.

    >>> with mg.detect_anomaly():
    ...     slope = mg.grad(np.sqrt)(4.0)
    """
    with mode.watched_by(_Detector()):
        yield


class _Detector(mode.Watcher):
    needs_each_op = True

    def __init__(self) -> None:
        self.lines: WeakKeyDictionary[Node, tuple[str, int]] = WeakKeyDictionary()

    def forward(self, op: Op, values: Sequence[Array], run: Callable[[], Array]) -> Array:
        with np.errstate(invalid="ignore"):
            out = run()
        if not _has_nan(out):
            return out
        was_given = _has_nan(list(values))
        if was_given and _only_passes_on(op):  # it may yet be discarded
            return out
        verb = "was given" if was_given else "made"
        raise FloatingPointError(f"{op.name} {verb} a NaN in the forward pass, called from\n{_quoted(*users_line())}")

    def recorded(self, node: Node) -> None:
        self.lines[node] = users_line()

    def backward(self, pull_back: mode.PullBack, node: Node, gradient: Gradient) -> Shares:
        shares = pull_back(node, gradient)
        if node.op and type(node) is not HubOutput and _has_nan([share for _, share in shares]):
            line = _quoted(*self.lines[node]) if node in self.lines else "  a line outside detect_anomaly()"
            raise FloatingPointError(f"{node.op.name} made a NaN in the backward pass; it was called from\n{line}")
        return shares


def _only_passes_on(op: Op) -> bool:
    return op.kind is Kind.MOVES or op.name in ("where", "stop_gradient")


def _has_nan(x: object) -> bool:
    """For a value, a gradient in any of its forms, or a list of them."""
    match x:
        case Tensor(value=inner) | Example(batch=inner) | Masked(gradient=inner) | Piece(values=inner):
            return _has_nan(inner)
        case Sum():
            return _has_nan([x.dense, *x.pieces])
        case Linearized():
            return _has_nan(list(x.outputs))
        case list():
            return any(map(_has_nan, x))
    return isinstance(x, np.ndarray | np.floating | float) and bool(np.any(x != x))


def _quoted(file: str, number: int) -> str:
    return f'  File "{file}", line {number}\n    {getline(file, number).strip()}'.rstrip()
