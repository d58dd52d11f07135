"""`as_jax`: trace a function to a graph, as `jit` does, and give the graph to JAX in place of our compiler."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, cast

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable, Value, type_of
from minigrad.compiler.graphs.lines import citing, current_line
from minigrad.compiler.graphs.record import RECORDS
from minigrad.compiler.graphs.symbols import Number, Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape
from minigrad.engine.levels import Box, Options
from minigrad.engine.op import Op
from minigrad.engine.tensor import value_of
from minigrad.ops.elementwise import held_constant
from minigrad.ops.masked import Selection
from minigrad.ops.primitive import UserOp
from minigrad.transforms.tables import with_tables
from minigrad.transforms.trust.guards import is_value
from minigrad.transforms.wrapper import Wrapper
from minigrad.tree import Nest, leaves, refill, tree_map

P = ParamSpec("P")


def as_jax(f: Callable[P, Nest]) -> Callable[P, Nest]:
    """f, a NumPy function, as a function of JAX arrays that is made of JAX's own ops.

    So `jax.jit`, `jax.grad`, `jax.vmap` and sharding work on it, on any device. `as_jax(mg.grad(f))` carries minigrad's
    gradient over instead. Arrays may be in any nest, and f gets every other argument as it was given. f is traced at
    each call, so put the result under `jax.jit`. What cannot be carried over raises a `TypeError` that names it.

    >>> import jax
    >>> loss = as_jax(lambda w, x: np.sum(np.tanh(x @ w)))
    >>> jax.jit(jax.grad(loss))(np.zeros(2), np.ones((3, 2)))
    Array([3., 3.], dtype=float32)
    """
    return cast(Callable[P, Nest], _JaxFunction(f))


class _JaxFunction(Wrapper):
    def __call__(self, /, *args: Nest, **keywords: Nest) -> Nest:
        f = self.__wrapped__
        try:
            try:
                return _carried_over(f, args, keywords)
            except NotCompilable:  # perhaps because f looks traced ids up in a plain array
                if (with_lookups := with_tables(f)) is f:
                    raise
                return _carried_over(with_lookups, args, keywords)
        except NotCompilable as refusal:
            name = getattr(f, "__name__", "this function")
            message = f"as_jax cannot carry {name} over, because {refusal.reason}"
            raise TypeError(citing(message, refusal.line)) from None


def _carried_over(f: Function, args: Sequence[Nest], keywords: Options) -> Nest:
    import jax

    from minigrad.interop.jax_replay import replay

    trace, given = _JaxTrace(), leaves((args, keywords))
    arrays = {k: jax.numpy.asarray(x) for k, x in enumerate(given) if isinstance(x, jax.Array | np.ndarray)}
    symbols = {k: trace.argument(x) for k, x in arrays.items()}
    inputs = [symbol.value for symbol in symbols.values()]  # taken now, since f may write into its arguments
    positional, named = refill((args, keywords), [symbols.get(k, x) for k, x in enumerate(given)])
    result = trace.run(lambda: f(*positional, **named))
    for y in leaves(result):
        if isinstance(y, Selection):
            raise NotCompilable("it returns x[mask], whose size only a plain array can tell (use np.where)")
        if not (_is_array(y) or is_value(y) or any(y is x for x in given)):  # it may have symbols inside it
            raise NotCompilable(f"it returns an object of the class {type(y).__name__} (return arrays, in any nest)")
    graph, captured = trace.closed(inputs, [y for y in leaves(result) if _is_array(y)])
    results = iter(replay(graph, [*arrays.values(), *[np.asarray(value_of(x)) for x in captured]]))
    return tree_map(lambda y: next(results) if _is_array(y) else y, result)


def _is_array(y: object) -> bool:
    return isinstance(y, Box | np.ndarray | np.generic | float)


class _JaxTrace(Trace):
    """It also takes the ops that JAX has and our compiler lacks, such as `sort`."""

    def argument(self, x: Array) -> Symbol:
        """JAX marks as *weak* what was a Python number, which takes the dtype of the arrays that it meets."""
        is_number = x.weak_type and not x.shape
        symbol = self.input(type_of(np.array(x.dtype.type().item())) if is_number else type_of(x), weak=is_number)
        symbol.is_array = not is_number
        return symbol

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        from minigrad.interop.jax_ops import OPS

        if op.name in RECORDS or type(op) is UserOp:
            return super().apply(op, operands, options)
        if op.name not in OPS:
            self.refuse(f"it uses {op.name}, which has no counterpart in JAX")
        with np.errstate(all="ignore"):  # such an op may have no shape rule, so NumPy shows what it gives
            example = op.forward(*[_zeros_for(x) if isinstance(x, Box) else x for x in operands], **options)
        result = Symbol(Value(op, [*map(self.value, operands)], options, type_of(example), current_line()), self)
        return held_constant(result) if self.depth < mode.current().paused_below else result  # under `no_grad`

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        if random:
            self.refuse("it uses dropout, whose mask jax.jit would keep for ever (pass a mask in as an argument)")
        return super().supply(make, shape, random)


def _zeros_for(x: Box) -> Array:
    return x.dtype.type().item() if type(x) is Number else np.zeros(x.shape, x.dtype)
