"""A contraction as steps: calls of the tuned kernel for a product of matrices, or else a multiply and a sum."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from minigrad.buffers import round_up
from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.steps import Body, Parallel, Product, Repeat, Step, Task
from minigrad.compiler.lowering.views import Counter, View
from minigrad.compiler.passes.machine import ranges, tasks_for

SMALL = 512  # multiply-adds. A stack of products that are no larger is quicker as one loop.
NARROW = 8  # columns. With fewer, the kernel's vectors had better run along the rows.


class Factor(NamedTuple):
    """An operand or the result, with a letter for each axis of its view."""

    view: View
    letters: str

    def stride(self, letter: str) -> int:
        return self.view.strides[self.letters.index(letter)] if letter in self.letters else 0

    def in_order(self, letters: Sequence[str]) -> list[str]:
        return sorted(letters, key=lambda letter: -abs(self.stride(letter)))


def letter_sizes(product: Value) -> dict[str, int]:
    """The size of each axis of a contraction, by its letter."""
    return dict(zip(product.options["left"] + product.options["right"], product.args[0].shape + product.args[1].shape))


class Contraction:
    def __init__(self, scope: Scope, value: Value) -> None:
        self.scope, self.value, self.sizes = scope, value, letter_sizes(value)
        self.result: str = value.options["result"]

    def size(self, letters: Sequence[str]) -> int:
        return prod(self.sizes[letter] for letter in letters)

    def letters(self, x: Factor, y: Factor, in_y: bool, in_result: bool) -> list[str]:
        """Those of x's letters that are, or are not, in y and the result. Axes of size 1 do not count."""
        return [c for c in x.letters if (c in y.letters, c in self.result) == (in_y, in_result) and self.sizes[c] != 1]

    def suits_kernel(self, x: Factor, y: Factor) -> bool:
        stack, inner = self.letters(x, y, True, True), self.letters(x, y, True, False)
        rows, columns = self.letters(x, y, False, True), self.letters(y, x, False, True)
        if self.value.dtype not in (np.float32, np.float64) or not inner or not self.size([*self.sizes]):
            return False
        if self._is_unrolled(rows, inner, columns) or (stack and self.size(inner + rows + columns) <= SMALL):
            return False
        matrix = x if rows else y  # with a vector for the other, the kernel gains only if the matrix is packed once
        return bool(rows and columns) or (bool(rows or columns) and not stack and self.scope.is_steady(matrix.view))

    def _is_unrolled(self, *sides: list[str]) -> bool:
        """Whether, as a loop, the product would be left with at most one of its three sides."""
        letters = [*self.sizes]
        short = {letters[axis] for axis in self.scope.unrolled_axes([*self.sizes.values()])}
        return bool(short) and sum(not short.issuperset(side) for side in sides) <= 1

    def as_loop(self, x: Factor, y: Factor, target: Target | None) -> View:
        scope, value, body, letters = self.scope, self.value, Body(), [*self.sizes]
        largest = max((x, y), key=lambda factor: self.size(factor.letters))
        follows = set(self.result) <= set(largest.letters) and not scope.is_steady(largest.view)
        order = [self.result.index(c) for c in largest.in_order(self.result)] if follows else None
        target = target or Target(scope.allocate(value.shape, value.dtype, scope.orders.of(value.shape, order)))
        if not self.size(letters) and not target.adds:
            scope.zero_later(target.view, value.shape)
        a, b, c = (f.view.strided(map(f.stride, letters)) for f in (x, y, Factor(target.view, self.result)))
        term = body.apply("product", value.dtype, body.load(a), body.load(b))
        is_summed = target.adds or self.size(letters) > value.size
        body.store(c, term, "add" if is_summed else "", is_first=not target.adds)
        scope.loop(tuple(self.sizes.values()), body)
        return target.view

    def merged(self, factor: Factor, down: Sequence[str], across: Sequence[str]) -> View | None:
        """The factor as one matrix, if its strides allow. A side of size 1 is given the stride 1."""
        strides = []
        for group in down, across:
            view = factor.view.strided(map(factor.stride, group))
            if (flat := view.reshaped(tuple(self.sizes[c] for c in group), (self.size(group),))) is None:
                return None
            strides.append(flat.strides[0] if group else 1)
        return factor.view.strided(strides)

    def order(self, factor_letters: str, wanted: Sequence[str]) -> list[int]:
        return sorted(
            range(len(factor_letters)),
            key=lambda i: wanted.index(factor_letters[i]) if factor_letters[i] in wanted else -1,
        )

    def as_matrix(self, factor: Factor, down: list[str], across: list[str], contiguous: bool) -> tuple[Factor, View]:
        """The factor, or a copy of it, as one matrix. It may be asked to have its rows or its columns contiguous."""
        matrix = self.merged(factor, down, across)
        if matrix is None or (contiguous and (1 not in matrix.strides or 0 in matrix.strides)):
            shape = tuple(self.sizes[c] for c in factor.letters)
            sides = sorted((down, across), key=lambda side: -min([abs(factor.stride(c)) for c in side], default=0))
            copy = self.scope.copied(factor.view, shape, self.order(factor.letters, sides[0] + sides[1]))
            factor = Factor(copy, factor.letters)
            matrix = self.merged(factor, down, across)
        assert matrix is not None
        return factor, matrix

    def on_kernel(self, x: Factor, y: Factor, target: Target | None) -> View:
        scope, value = self.scope, self.value
        c = Factor(target.view if target else scope.allocate(value.shape, value.dtype), self.result)
        rows, columns = self.letters(x, y, False, True), self.letters(y, x, False, True)
        innermost = c.in_order(rows + columns)[-1]
        along, other = (columns, rows) if innermost in columns else (rows, columns)
        if (innermost in rows) != (
            self.size(along) < NARROW <= self.size(other) // 2
        ):  # the kernel's b has the columns
            x, y, rows, columns = y, x, columns, rows
        stack = self.letters(x, y, True, True)
        rows, columns, summed = c.in_order(rows), c.in_order(columns), self.letters(x, y, True, False)

        def to_copy(inner: list[str]) -> int:
            return sum(self.size(factor.letters) for factor in (x, y) if self.merged(factor, inner, []) is None)

        inner = min(x.in_order(summed), y.in_order(summed), key=to_copy)
        made, matrix = c, self.merged(c, rows, columns)
        if matrix is None or matrix.strides[1] != 1:
            rows, columns = x.in_order(rows), y.in_order(columns)
            made = Factor(
                scope.allocate(value.shape, value.dtype, self.order(self.result, rows + columns)), self.result
            )
            matrix = self.merged(made, rows, columns)
        assert matrix is not None
        (x, a), (y, b) = self.as_matrix(x, rows, inner, False), self.as_matrix(y, inner, columns, True)

        sizes = self.size(rows), self.size(inner), self.size(columns)
        counters = [Counter(self.sizes[letter]) for letter in stack]
        a, b, matrix = (
            view._replace(moves=(*view.moves, *zip(counters, map(factor.stride, stack))))
            for view, factor in ((a, x), (b, y), (matrix, made))
        )
        is_packed = scope.is_steady(b)
        if is_packed:
            b = self.packed(y, b, stack, counters, *sizes[1:])
        adds = made is c and target is not None and target.adds
        # With few rows, the time goes into reading b.
        work = 2 * max(sizes[0], 16) * sizes[1] * sizes[2]
        _add_stack(scope, Product(a, b, matrix, sizes, scope.line, adds, is_packed), counters, work)
        if target and made is not c:
            scope.copy(made.view, value.shape, target)
        return target.view if target else made.view

    def packed(self, y: Factor, b: View, stack: list[str], counters: list[Counter], K: int, N: int) -> View:
        """b in the panels that the kernel reads, made once for all the rounds in which it stays the same."""
        shape = (*[counter.count for counter in counters], K, round_up(N, self.scope.machine.panel(b.dtype.itemsize)))

        def moving(panels: View) -> View:
            return panels.strided(panels.strides[-2:])._replace(moves=tuple(zip(counters, panels.strides)))

        def pack(scope: Scope) -> View:
            panels = scope.allocate(shape, b.dtype, range(len(shape)))
            _add_stack(
                scope, Product(None, b, moving(panels), (1, K, N), scope.line), counters, 16 * K * N * b.dtype.itemsize
            )
            return panels

        return moving(self.scope.prepared(y.view, ("packed", b.strides, *map(y.stride, stack), shape), pack))


def _add_stack(scope: Scope, product: Product, counters: list[Counter], work: int) -> None:
    """The product, for each round of the counters. Threads share out the rounds, or else each product."""
    threads = scope.machine.threads
    steps: list[Step] = [product]
    for counter in reversed(counters):
        steps = [Repeat(counter, range(counter.count), steps)]
    tasks = tasks_for(work * prod(counter.count for counter in counters), threads)
    if isinstance(outermost := steps[0], Repeat) and 1 < tasks <= counters[0].count:
        parts = [Repeat(counters[0], rounds, outermost.steps) for rounds in ranges(counters[0].count, tasks)]
        steps = [Parallel([Task([part], {}) for part in parts])]
    else:
        product.tasks = tasks_for(work, threads)
    scope.add(steps[0])


def lower_product(scope: Scope, value: Value, operands: Sequence[View], target: Target | None) -> View:
    """Add the steps for a contraction of these views, and give the view of its result."""
    contraction = Contraction(scope, value)
    x, y = Factor(operands[0], value.options["left"]), Factor(operands[1], value.options["right"])
    return (contraction.on_kernel if contraction.suits_kernel(x, y) else contraction.as_loop)(x, y, target)
