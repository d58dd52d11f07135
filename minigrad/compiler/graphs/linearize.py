"""The gradient of a graph, found by running the engine's own backward pass on symbols."""

import threading
from collections.abc import Collection, Sequence
from contextvars import copy_context
from enum import IntEnum, auto

import numpy as np

from minigrad.compiler.graphs.graph import Graph, Value, needed_for, next_birth
from minigrad.compiler.graphs.lines import LINE, NO_LINE, LineKeeper
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Gradients
from minigrad.engine.derivatives import Recording
from minigrad.engine.op import ArrayType
from minigrad.engine.sums import Gradient, Masked, Share, Sum
from minigrad.ops.writing import replaced, updated


class Form(IntEnum):
    """What a gradient consists of. A backward graph is made for each combination that its outputs' gradients have."""

    ABSENT = auto()
    PLAIN = auto()  # an array
    MASKED = auto()  # an array, and a mask of the same shape
    FLAGGED = auto()  # an array, and one number that is the mask of all its elements


_ABSENT, _PLAIN, _MASKED, _ = Form  # each backward pass asks for these, and looking up a member of an enum is slow


def form_of(gradient: Gradient | None) -> Form:
    return _ABSENT if gradient is None else _MASKED if type(gradient) is Masked else _PLAIN


def flatten(gradients: Gradients) -> list[Array]:
    """The arrays that these gradients consist of."""
    return [part for g in gradients if g is not None for part in (g if isinstance(g, Masked) else [g])]


def unflatten(forms: Sequence[Form], arrays: Sequence[Array]) -> list[Gradient | None]:
    parts = iter(arrays)
    return [
        None if form is _ABSENT else next(parts) if form is _PLAIN else Masked(next(parts), next(parts))
        for form in forms
    ]


def in_form(g: Gradient | None, form: Form, kind: ArrayType) -> Gradient | None:
    """The gradient in a form that is at least as general as its own. One that is absent is zeros, all discarded."""
    if form is form_of(g):
        return g
    mask = np.broadcast_to(kind.dtype.type(g is not None), kind.shape if form is Form.MASKED else ())
    return Masked(np.broadcast_to(kind.dtype.type(0), kind.shape) if g is None else g, mask)


def _owned(g: Gradient | None) -> Share | None:
    """The gradient of a written array, in a form to which those of small reads are added in place."""
    if isinstance(g, Masked):
        return Masked(_owned(g.gradient), _owned(g.keep))
    return None if g is None else Sum(g.frozen(), is_written=True)


class Linearization:
    """A graph, traced again with a tape on top. Its backward pass can then be traced for any forms of gradient."""

    def __init__(self, graph: Graph, wanted: Sequence[bool]) -> None:
        self._trace, self._recording = Trace(), Recording()
        self._mode, self._lock = mode.Mode(watchers=(LineKeeper(),)), threading.Lock()
        symbols = [self._trace.input(x.type) for x in graph.inputs]
        self._boxed = [self._recording.enter(x) if want else x for x, want in zip(symbols, wanted)]
        with mode.using(self._mode):
            self._results = self._trace.inline(graph, *self._boxed)
            self._recording.finish()
            self.inputs = [x.value for x in symbols]
            self.outputs = [self._trace.value(y) for y in self._results]
        self.varies = [self._recording.node_of(y) is not None for y in self._results]
        self.fragile = [
            k for k, y in enumerate(self._results) if (node := self._recording.node_of(y)) and node.is_fragile
        ]
        self._end_of_forward = next_birth()
        self._backward: dict[tuple[Form, ...], tuple[list[Value], list[Gradient | None]]] = {}

    def backward(self, forms: Sequence[Form]) -> tuple[list[Value], list[Gradient | None]]:
        """New inputs for the outputs' gradients, flat; and the gradient of each input, made of symbols."""
        if (key := tuple(forms)) not in self._backward:
            self._backward[key] = self._traced_backward(forms)
        return self._backward[key]

    def _traced_backward(self, forms: Sequence[Form]) -> tuple[list[Value], list[Gradient | None]]:
        with self._lock, mode.using(self._mode):
            seeds = [self._seed(y.type, form) for y, form in zip(self.outputs, forms, strict=True)]
            whole = [Masked(g[0], np.broadcast_to(g[1], g[0].shape)) if isinstance(g, Masked) else g for g in seeds]
            whole = [_owned(g) if y.op in (updated, replaced) else g for y, g in zip(self.outputs, whole)]
            context = copy_context()
            context.run(LINE.set, NO_LINE)  # that of the sums of shares
            gradients = context.run(self._recording.gradients, self._boxed, self._results, whole)
            symbols = unflatten([*map(form_of, gradients)], [*map(self._trace.symbol, flatten(gradients))])
        return [x.value for x in flatten(seeds)], symbols

    def _seed(self, kind: ArrayType, form: Form) -> Gradient | None:
        if form is Form.ABSENT:
            return None
        g = self._trace.input(kind)
        if form is Form.PLAIN:
            return g
        return Masked(g, self._trace.input(kind if form is Form.MASKED else kind._replace(shape=())))

    def symbol(self, x: Array) -> Symbol:
        with self._lock, mode.using(self._mode):
            return self._trace.symbol(x)

    def to_save(self, free: Collection[Value], recomputes: bool = False) -> list[Value]:
        """The forward values that the backward pass starts from. `free` ones cost nothing to keep.

        A value is computed again if that saves an eighth of its bytes, unless a product or the like lies on the way.
        With `recomputes`, only inputs are saved.
        """
        _, gradients = self.backward([Form.PLAIN if varies else Form.ABSENT for varies in self.varies])
        values = needed_for([g.value for g in flatten(gradients)])
        forward = [value for value in values if value.birth < self._end_of_forward]
        if recomputes:
            return [value for value in forward if value in self.inputs]
        read = {arg for value in values if value.birth > self._end_of_forward for arg in value.args}
        exact = {value.args[0] for value in forward if record_of(value).keeps_operand and value in read} & read
        saved = set(free)
        sources: dict[Value, frozenset[Value]] = {}  # the cheapest set of values to save, from which each one follows
        for value in forward:
            sources[value] = frozenset([value])
            if value not in saved and value not in exact and record_of(value).is_cheap(value):
                instead = frozenset().union(*[sources[arg] for arg in value.args])
                if sum(x.nbytes for x in instead - saved) < 7 / 8 * value.nbytes or not value.size:
                    sources[value] = instead
            if value in read:
                saved |= sources[value]
        used = set().union(*[sources[value] for value in forward if value in read])
        return [value for value in forward if value in used]
