"""A traced step, taken through the compiler: the source of its two passes, and what their buffers mean."""

from math import prod
from typing import Any

import numpy as np

from minigrad.compiler.derive import derive
from minigrad.compiler.generate import generate
from minigrad.compiler.lower import Lowering, Node, zeros
from minigrad.compiler.schedule import Buffer, Outer, Schedule, Store, View, needed, schedule
from minigrad.compiler.standins import NotCompilable, Symbol, ancestors
from minigrad.compiler.trace import Space

FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def width(x: Symbol) -> int:
    """How many numbers x has for each sequence."""
    return prod(x.shape[1:])


def differs_by_row(x: Symbol) -> bool:
    """Whether a weight has a row for each sequence, unlike a bias."""
    return x.kind == "rows" and len(x.args[0].shape) == len(x.shape) and x.args[0].shape[0] > 1


class Program:
    """The operands are `state`, then `sequences`, then `weights`: leaves of the trace, in the order that arrays come.

    A buffer's key is ("in" or "d", operand), for an operand or its gradient; ("y" or "dy", k) for the k-th y;
    ("next", state) for a taped part of the state, one step on; or ("indices", start) for column numbers. Everything is
    computed in one float dtype, truth values and ids included.
    """

    def __init__(self, space: Space, outputs: tuple[Symbol, ...]) -> None:
        self.N, self.outputs, self.state = space.N, outputs, space.state
        self.traces = 0  # how many calls have reached it by tracing
        self.ys, symbols = outputs[len(self.state) :], ancestors(outputs)
        for old, new in zip(self.state, outputs):
            if old.shape[:1] != (self.N,) or old.shape != new.shape or old.dtype != new.dtype:
                raise NotCompilable("each part of its state must have a row for each sequence, and keep its shape")
            if old.dtype.kind in "iu" and any(x.kind == "input" for x in self._sources_of_ids(new)):
                raise NotCompilable("it keeps integers from its input in its state")
        floats = {x.dtype for x in symbols if isinstance(x.dtype, np.dtype) and x.dtype.kind not in "biu"}
        if not floats or not floats <= set(FLOATS):
            raise NotCompilable("it is not in float32 or float64")
        self.dtype: np.dtype[Any] = np.result_type(*floats)
        self.mixes_dtypes = any(x.dtype != self.dtype for x in outputs)
        self._ids = dict(x.args for x in symbols if x.kind == "gather")  # by table
        self.limits = [(x, len(table)) for table, ids in self._ids.items() for x in self._to_check(table, ids)]

        lower = Lowering(self.N)
        results = [lower(x) for x in outputs]
        self.sequences = [x for x in lower.nodes if x.kind == "input"]
        self.weights = [x for x in symbols if x.kind in ("rows", "matrix", "table")]
        self.operands = [*self.state, *self.sequences, *self.weights]
        self.sequence_slots = [x.args[0] for x in self.sequences]  # among the leaves of xs
        self.weight_slots = [x.args[0].args[0] for x in self.weights]  # among the values that the trace captured
        self.indices, self.index_starts = np.empty(0, self.dtype), list[int]()

        gradients = derive(space, outputs)
        self.differentiable = {*self.state, *gradients}
        self.backward, tapes = self._schedule_backward(gradients, lower, set(symbols))
        carries = [Buffer("carry", width(x), ("in", x)) for x in self.state]
        targets = [*carries, *[Buffer("sequence", width(y), ("y", k)) for k, y in enumerate(self.ys)]]
        self.forward = self._schedule(carries, list(map(Store, map(View, targets), results)), tapes, [])
        for buffer in self.backward.homes.values():
            if isinstance(buffer.key, Node):  # a tape, from now on known by the name of the forward pass's buffer
                buffer.key = self.forward.homes[buffer.key].name
        self.forward_code = generate(self.forward, backward=False)
        self.backward_code = generate(self.backward, backward=True)

    @property
    def source(self) -> str:
        return f"{self.forward_code.source}\n\n{self.backward_code.source}"

    def _sources_of_ids(self, ids: Symbol) -> set[Symbol]:
        """The argmaxes, inputs and parts of the state that these ids come from. No others can be proved in range."""
        found, stack = set(), [ids]
        while stack:
            x = stack.pop()
            if x.kind in ("getitem", "reshape", "where"):
                stack += x.args[1:] if x.kind == "where" else x.args[:1]
            elif x.kind not in ("argmax", "input", "state"):
                raise NotCompilable("it keeps or looks up integers that do not come from argmax or from its input")
            elif x not in found:
                found.add(x)
                stack += [self.outputs[x.args[0]]] if x.kind == "state" else []
        return found

    def _to_check(self, table: Symbol, ids: Symbol) -> list[Symbol]:
        """The operands whose ids the caller must check against the table's length. An argmax is checked here."""
        sources = self._sources_of_ids(ids)
        if width(ids) != 1 or len(table) > 2**24:
            raise NotCompilable("it looks up several ids for each row at once, or in a table of over 2**24 rows")
        if any(x.kind == "argmax" and width(x.args[0]) > len(table) for x in sources):
            raise NotCompilable("it looks up ids that may lie beyond the table")
        return [x for x in sources if x.kind != "argmax"]

    def _schedule(self, carries: list[Buffer], stores: list[Store], tapes: list[Node], outers: list[Outer]) -> Schedule:
        stores = [piece for store in stores for piece in store.by_piece()]
        nodes = needed(stores, tapes, outers)
        loads = {x: self._buffer(x.info, x.width, carries) for x in nodes if x.kind == "load"}
        return schedule(loads, stores, tapes, outers)

    def _buffer(self, source: Any, size: int, carries: list[Buffer]) -> Buffer:
        """The buffer behind a load."""
        if isinstance(source, Node | tuple):
            return Buffer("tape", size, source)
        if isinstance(source, np.ndarray):
            self.index_starts.append(len(self.indices))
            self.indices = np.append(self.indices, source.astype(self.dtype))
            return Buffer("rows", size, ("indices", self.index_starts[-1]))
        if source.kind in ("state", "cotangent"):
            k = source.args[0]
            return carries[k] if k < len(carries) else Buffer("sequence", size, ("dy", k - len(carries)))
        return Buffer("sequence" if source in set(self.sequences) else "rows", size, ("in", source))

    def _schedule_backward(
        self, gradients: dict[Symbol, Symbol], forward: Lowering, computed: set[Symbol]
    ) -> tuple[Schedule, list[Node]]:
        """The backward pass, and the nodes of the forward pass that it needs on tape."""
        saved: dict[Any, Node] = {}
        # A carry can be its own tape, which then has each new state as well.
        carried: dict[Node, Any] = {forward(new): ("next", x) for x, new in zip(self.state, self.outputs)}
        carried |= {forward(x): forward(x) for x in self.state}
        # A matrix's gradient is a.T @ g, perhaps narrowed to its dtype.
        products = {
            x: (g.args[0] if g.kind == "astype" else g).args for x, g in gradients.items() if x.kind == "matrix"
        }
        factors = {transposed.args[0] for transposed, _ in products.values()}

        def from_tape(x: Symbol) -> Node | None:
            if x not in computed or (x not in factors and (x.kind == "rows" or forward(x).kind == "constant")):
                return None
            value = forward(x)
            if x.kind == "tanh" and value not in carried and forward(x.args[0]) in carried:
                return None  # as in an LSTM: computing it again costs no more than a tape
            kept = carried.get(value) or forward.stored(value)
            return saved.setdefault(kept, Node("load", value.width, (), kept, value.narrow))

        lower = Lowering(self.N, from_tape)
        carries = [Buffer("carry", width(x), ("d", x)) for x in self.state]
        stores = [
            Store(View(carry), lower(gradients[x]) if x in gradients else zeros(width(x)))
            for x, carry in zip(self.state, carries)
        ]
        outers: list[Outer] = []
        for x in (*self.sequences, *self.weights):
            if x in products:
                transposed, g = products[x]
                outers.append((Buffer("matrix", width(x), ("d", x)), lower(transposed.args[0]), lower.stored(lower(g))))
            elif x in gradients:
                role, how = ("sequence", "=") if x.kind == "input" else ("rows", "+=")
                row = lower(self._ids[x]) if x.kind == "table" else None
                stores.append(Store(View(Buffer(role, width(x), ("d", x))), lower(gradients[x]), how, row))
        return self._schedule(carries, stores, [], outers), [x if type(x) is Node else forward(x[1]) for x in saved]
