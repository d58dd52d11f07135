"""A list of steps that is being built: a whole program's, or that of one round of a repeat."""

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.lines import NO_LINE, Line
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.lowering.steps import Body, Loop, Statement, Step, reads, writes
from minigrad.compiler.lowering.unroll import unrolled
from minigrad.compiler.lowering.views import Buffer, Content, View, dense_strides, order_of
from minigrad.compiler.passes.machine import Machine
from minigrad.compiler.passes.orders import Orders
from minigrad.engine.arraylike import Shape

MOST_SCALARS = 4000  # elements of a loop that is written out whole
SHARED_BYTES = 1 << 19  # a rearranged weight that is larger is made once for all tasks, and not by each


class Target(NamedTuple):
    """Where a value is to go, and whether it is to be added to what is there."""

    view: View
    adds: bool = False

    def store(self, body: Body, x: int) -> None:
        body.store(self.view, x, "add" if self.adds else "", is_first=not self.adds)


class Scope:
    def __init__(self, machine: Machine, orders: Orders, outer: "Scope | None" = None, rounds: int = 1) -> None:
        self.machine, self.orders, self.outer = machine, orders, outer
        self.is_task = self.in_registers = False
        self.depth: int = outer.depth + 1 if outer else 0
        self.rounds: int = rounds * (outer.rounds if outer else 1)  # how often its steps run in one call
        self.line: Line = outer.line if outer else NO_LINE
        self.steps: list[Step] = []
        self._prepared: dict[Hashable, View] = {}
        self._to_zero: dict[Content, tuple[View, Shape]] = {}

    def inside(self, scan: Scan) -> "Scope":
        """The scope of the scan's body."""
        inner = Scope(self.machine._replace(threads=1) if scan.tasks else self.machine, self.orders, self, scan.length)
        inner.is_task, inner.in_registers = scan.tasks, scan.in_registers
        return inner

    def inside_branch(self) -> "Scope":
        inner = Scope(self.machine, self.orders, self)
        inner.in_registers = self.in_registers
        return inner

    def entering(self, view: View) -> View:
        """A view of an outer scope, which holds something else in each round of this one."""
        return view._replace(holds=view.holds | {Content(self.depth)})

    def add(self, step: Step) -> None:
        if self._to_zero:
            self.zero_now([content for view in (*reads(step), *writes(step)) for content in view.holds])
        self.steps.append(step)

    def zero_later(self, view: View, shape: Shape) -> Target:
        """A target that starts as zeros. They are written just before they are needed, to be still in the cache."""
        self._to_zero[max(view.holds, key=lambda content: content.depth)] = view, shape
        return Target(view, adds=True)

    def zero_now(self, contents: Sequence[Content] | None = None) -> None:
        for content in list(self._to_zero) if contents is None else contents:
            if content in self._to_zero:
                view, shape = self._to_zero.pop(content)
                body = Body()
                body.store(view, body.number(0, view.dtype))
                self.loop(shape, body)

    def with_new_content(self, view: View) -> View:
        """The same place, for something else to be written there in this scope."""
        return view._replace(holds=frozenset([Content(self.depth), *[c for c in view.holds if c.depth < self.depth]]))

    def allocate(self, shape: Shape, dtype: np.dtype, order: Sequence[int] | None = None) -> View:
        strides = dense_strides(shape, self.orders.of(shape) if order is None else order)
        return View(Buffer(prod(shape), dtype, self.depth), 0, strides, frozenset([Content(self.depth)]))

    def is_steady(self, view: View) -> bool:
        """Whether the view holds the same in several rounds of this scope."""
        return self.rounds > 1 and self.rounds > self._home(view).rounds

    def _home(self, view: View) -> "Scope":
        """The outermost scope in which a rearranged copy of the view could be made."""
        scope, is_large = self, view.buffer.size * view.dtype.itemsize > SHARED_BYTES
        depth = view.depth
        while scope.outer and scope.depth > depth and (is_large or not scope.is_task):
            scope = scope.outer
        return scope

    def prepared(self, view: View, purpose: Hashable, make: Callable[["Scope"], View]) -> View:
        """`make(scope)`, done once, outside all the repeats in which the view stays the same."""
        home = self._home(view)
        if (view, purpose) not in home._prepared:
            home.line = self.line
            home._prepared[view, purpose] = make(home)
        return home._prepared[view, purpose]

    def copy(self, view: View, shape: Shape, target: Target) -> None:
        if view.place != target.view.place or target.adds:
            body = Body()
            target.store(body, body.load(view))
            self.loop(shape, body)

    def copied(self, view: View, shape: Shape, order: Sequence[int]) -> View:
        """A copy whose axes lie in this order."""

        def make(scope: Scope) -> View:
            scope.copy(view, shape, target := Target(scope.allocate(shape, view.dtype, order)))
            return target.view

        return self.prepared(view, (shape, *order), make)

    def unrolled_axes(self, sizes: Sequence[int]) -> list[int]:
        """The axes that a loop of these sizes has written out."""
        if self.in_registers:
            return list(range(len(sizes))) if prod(sizes) <= MOST_SCALARS else []
        return self.orders.to_unroll(sizes)

    def loop(self, shape: Shape, body: Body, sequential: int | None = None, takes_over: bool = False) -> None:
        """Add a loop over the shape. The body's carries, if it has any, go along the axis `sequential`."""
        if not prod(shape):
            return
        takes_over &= not self.in_registers
        loop, short = Loop(shape, body.statements, self.line), [] if takes_over else self.unrolled_axes(shape)
        if sequential is not None and shape[sequential] == 1 and sequential not in short:
            short.append(sequential)
        if short:
            loop = unrolled(loop, short, sequential)
            kept = [axis for axis in range(len(shape)) if axis not in short]
            sequential = kept.index(sequential) if sequential in kept else None
        loop = loop.along(sorted(self._nesting(loop), key=lambda axis: axis == sequential))
        loop.is_sequential, loop.takes_over = sequential is not None, takes_over
        if loop.sizes:
            loop.statements = [self._along_rows(statement, loop.sizes) for statement in loop.statements]
        self.add(loop)

    def _nesting(self, loop: Loop) -> list[int]:
        """The loop's axes in the order in which its largest view lies, if that suits vectors, and none of size 1."""
        axes = [axis for axis, size in enumerate(loop.sizes) if size > 1]
        if len(axes) < 2:
            return axes
        views = [*loop.views("store"), *loop.views("load")]
        extents = [view.extent(loop.sizes) for view in views]
        largest = [view for view, extent in zip(views, extents) if extent == max(extents)]
        widest = next((view for view in largest if not self.is_steady(view)), largest[0])
        order = [axis for axis in order_of(widest) if axis in axes and widest.strides[axis]]
        order[-1:-1] = [axis for axis in axes if axis not in order]
        return self.orders.of(loop.sizes, given=order)

    def _along_rows(self, load: Statement, sizes: Shape) -> Statement:
        """The statement; or, if vectors would pick its elements one by one many times over, a load from a copy."""
        view = load.view
        if view is None or load.args or abs(view.strides[-1]) <= 1 or view.buffer.is_range:
            return load
        if self.rounds * prod(sizes) < 4 * self._home(view).rounds * view.extent(sizes):
            return load
        shape = tuple(size if stride else 1 for size, stride in zip(sizes, view.strides))
        return load._replace(view=self.copied(view, shape, range(len(shape))).broadcast(shape, sizes))
