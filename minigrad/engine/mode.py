"""What is in force in this thread: whether ops are recorded, who watches them, and which `vmap` or `jit` is running."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.levels import Level
from minigrad.engine.sums import Gradient

if TYPE_CHECKING:
    from minigrad.engine.node import Node, Shares
    from minigrad.engine.op import Op

PullBack = Callable[["Node", Gradient], "Shares"]
Result = TypeVar("Result")


class Watcher:
    """Sees each op on tensors, forward and backward. `profile` and `detect_anomaly` are watchers."""

    needs_each_op = False  # whether `scan` and `jit` must run uncompiled, so that it sees their ops
    keeps_operands = False  # whether it holds on to the operands of ops, so that no write may overwrite one

    def forward(self, op: Op, values: Sequence[Array], run: Callable[[], Array]) -> Array:
        """Call `run`, which computes the op on these values, and give its result."""
        return run()

    def recorded(self, node: Node) -> None:
        """This node has just been added to a graph."""

    def applied(self, call: Callable[..., Array], operands: Sequence[Array], results: Sequence[Array]) -> None:
        """`call(*operands)` has just made these tensors. For an ordinary op there is one, and `call` gives no list."""

    def backward(self, pull_back: PullBack, node: Node, gradient: Gradient) -> Shares:
        """Call `pull_back(node, gradient)`, and give its result."""
        return pull_back(node, gradient)


class Mode(NamedTuple):
    paused_below: int = 0  # levels of a smaller depth record nothing
    watchers: tuple[Watcher, ...] = ()
    enclosing: Level | None = None  # the innermost `vmap`, `jit` or `scan` whose function is running
    jit: Level | None = None  # the `jit` whose function is running. It takes the ops on tensors from outside it.
    compiles: bool = True  # if not, `scan` and `jit` run as plain Python
    thread: int = 0  # the one that set this mode

    def keeps_operands(self) -> bool:
        """Whether the operands of an op may be kept although none of its rules reads them."""
        return self.jit is not None or any(watcher.keeps_operands for watcher in self.watchers)


DEFAULT = Mode()
_mode = ContextVar("mode", default=DEFAULT)
_transformed = ContextVar("transformed", default=False)  # kept apart, so that under `grad` alone the mode is DEFAULT


def current() -> Mode:
    mode = _mode.get()
    # On some builds of Python a new thread inherits its parent's context, but not the end of the parent's `with` block.
    return mode if mode is DEFAULT or mode.thread == get_ident() else DEFAULT


@contextmanager
def using(mode: Mode) -> Iterator[None]:
    token = _mode.set(mode._replace(thread=get_ident()))
    try:
        yield
    finally:
        _mode.reset(token)


def watched_by(watcher: Watcher) -> AbstractContextManager[None]:
    """A block whose ops this watcher sees too."""
    now = current()
    return using(now._replace(watchers=(*now.watchers, watcher)))


def run_inside(level: Level | None, f: Callable[..., Result], *args: Array) -> Result:
    """`f(*args)`, with this level as the enclosing one. Nothing needs undoing, so Ctrl-C cannot leave it in force."""
    context = copy_context()
    context.run(_mode.set, current()._replace(enclosing=level, thread=get_ident()))
    return context.run(run_transformed, True, f, *args)


def run_transformed(is_transformed: bool, f: Callable[..., Result], *args: Array) -> Result:
    """`f(*args)`, during which `in_transform()` gives this answer."""
    context = copy_context()
    context.run(_transformed.set, is_transformed)
    return context.run(f, *args)


def in_transform() -> bool:
    """Whether the function of some transform is running. `minigrad.numpy` then makes arrays that take tensors."""
    return _transformed.get()


@contextmanager
def no_grad() -> Iterator[None]:
    """Stop recording in this thread, as a `with` block or a decorator. Nothing is kept for backward.

    The results are constants. A call of `mg.grad` inside the block still gives its gradient.

    >>> w = mg.tensor([1.0], requires_grad=True)
    >>> with mg.no_grad():
    ...     (2 * w).requires_grad
    False
    """
    with using(current()._replace(paused_below=Level().depth)):  # a `grad` that begins inside still records
        yield


def supply(make: Callable[[Shape], Array], shape: Shape = (), random: bool = False) -> Array:
    """`make(shape)`, for a value that comes from no operand, such as a dropout mask or a learning rate.

    Under `jit` it is made again at each call. Under `vmap`, a `random` value is made for each example.
    """
    level = current().enclosing
    return make(shape) if level is None else level.supply(make, shape, random)


def watched_forward(op: Op, values: Sequence[Array], run: Callable[[], Array]) -> Array:
    """`run()`, inside the `forward` of each watcher."""
    for watcher in current().watchers:
        run = partial(watcher.forward, op, values, run)
    return run()


def watched_backward(node: Node, gradient: Gradient) -> Shares:
    """`node.pull_back(gradient)`, inside the `backward` of each watcher."""
    pull_back: PullBack = type(node).pull_back
    for watcher in current().watchers:
        pull_back = partial(watcher.backward, pull_back)
    return pull_back(node, gradient)
