"""A traced step, taken through the compiler: the source of its two passes, and what their buffers mean."""

from functools import cached_property
from typing import Any

import numpy as np

from minigrad.compiler.derive import derive
from minigrad.compiler.generate import generate
from minigrad.compiler.lower import Lowering, Node, zeros
from minigrad.compiler.schedule import Buffer, Outer, Store, View, schedule
from minigrad.compiler.standins import NotCompilable, Symbol, ancestors
from minigrad.compiler.trace import Space

FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Program:
    """The operands are `state`, then `sequences`, then `weights`: leaves of the trace, in the order that arrays come.

    A buffer's key is ("in" or "d", operand), for an operand or its gradient, or ("y" or "dy", k) for the k-th y.
    """

    def __init__(self, space: Space, outputs: tuple[Symbol, ...]) -> None:
        self.N, self.outputs, self.state = space.N, outputs, space.state
        self.ys = outputs[len(self.state) :]
        for old, new in zip(self.state, outputs):
            if old.shape[:1] != (self.N,) or old.shape != new.shape or old.dtype != new.dtype or old.dtype.kind != "f":
                raise NotCompilable("each part of its state must be a float array (N, ...) that keeps its shape")
        symbols = ancestors(list(outputs))
        floats = {x.dtype for x in symbols if isinstance(x.dtype, np.dtype) and x.dtype.kind not in "biu"}
        if not floats or not floats <= set(FLOATS):
            raise NotCompilable("it is not in float32 or float64")
        self.dtype: np.dtype[Any] = np.result_type(*floats)

        self.mixes_dtypes = any(x.dtype != self.dtype for x in outputs)

        lower = Lowering(self.N)
        results = [lower(x) for x in outputs]
        if any(not x.shape for x in outputs):
            raise NotCompilable("its y has no row for each sequence")
        self.sequences = [x for x in lower.nodes if x.kind in ("input", "lookup")]
        self.weights = [x for x in symbols if x.kind in ("rows", "matrix")]
        self.scalars = [x for x in symbols if x.kind == "scalar"]
        self.operands = [*self.state, *self.sequences, *self.weights]
        self._widths = {x: int(np.prod(x.shape[1:])) for x in (*self.operands, *outputs)}

        tapes = self._plan_backward(derive(space, outputs), lower, set(symbols))
        carries = {x: Buffer("carry", self._widths[x], ("in", x)) for x in self.state}
        targets = [*carries.values(), *[Buffer("sequence", self._widths[y], ("y", k)) for k, y in enumerate(self.ys)]]
        stores = [Store(View(target), result) for target, result in zip(targets, results)]
        self.forward = schedule(self._loads(lower, carries), stores, tapes, [])
        for buffer in self.backward.homes.values():
            if buffer.role == "tape":
                buffer.key = self.forward.homes[buffer.key]
        self.forward_code = generate(self.forward, backward=False)
        self.backward_code = generate(self.backward, backward=True)

    def _loads(self, lower: Lowering, carries: dict[Any, Buffer]) -> dict[Node, Buffer]:
        """The buffer behind each leaf."""

        def buffer(x: Any, width: int) -> Buffer:
            if isinstance(x, Node):
                return Buffer("tape", width, x)
            if x.kind == "cotangent":
                k = x.args[0] - len(self.state)
                return carries[self.state[k]] if k < 0 else Buffer("sequence", width, ("dy", k))
            return (
                carries[x]
                if x.kind == "state"
                else Buffer("rows" if x.kind == "rows" else "sequence", width, ("in", x))
            )

        return {x: buffer(x.info, x.width) for x in dict.fromkeys(lower.nodes.values()) if x.kind == "load"}

    def _plan_backward(self, gradients: dict[Symbol, Symbol], forward: Lowering, computed: set[Symbol]) -> list[Node]:
        """Schedule the backward pass. Gives the nodes of the forward pass that it needs on tape."""
        saved: dict[Node, Node] = {}
        factors = {g.args[0].args[0] for x, g in gradients.items() if x.kind == "matrix"}  # its gradient is a.T @ g

        def from_tape(x: Symbol) -> Node | None:
            if x not in computed or (x not in factors and (x.kind == "rows" or forward(x).kind == "constant")):
                return None
            kept = forward.stored(forward(x))
            return saved.setdefault(kept, Node("load", kept.width, (), kept, kept.narrow))

        lower = Lowering(self.N, from_tape)
        carries = {x: Buffer("carry", self._widths[x], ("d", x)) for x in self.state}
        stores = [
            Store(View(carries[x]), lower(gradients[x]) if x in gradients else zeros(self._widths[x]))
            for x in self.state
        ]
        outers: list[Outer] = []
        for x in (*self.sequences, *self.weights):
            if x in gradients and x.kind == "matrix":
                transposed, g = gradients[x].args
                outers.append(
                    (Buffer("matrix", x.shape[1], ("d", x)), lower(transposed.args[0]), lower.stored(lower(g)))
                )
            elif x in gradients:
                role, how = ("rows", "+=") if x.kind == "rows" else ("sequence", "=")
                stores.append(Store(View(Buffer(role, self._widths[x], ("d", x))), lower(gradients[x]), how))
        self.differentiable = {*self.state, *gradients}
        self.backward = schedule(self._loads(lower, carries), stores, [], outers)
        return list(saved)

    @cached_property
    def source(self) -> str:
        return f"{self.forward_code.source}\n\n{self.backward_code.source}"
