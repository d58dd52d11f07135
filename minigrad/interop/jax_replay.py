"""Running a graph as JAX's ops. Those that have a graph inside them are here, and the rest are in `jax_ops.py`."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from minigrad.compiler.graphs.custom_ops import custom
from minigrad.compiler.graphs.graph import RESULT, Graph, NotCompilable, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.engine.arraylike import Array
from minigrad.engine.op import Op
from minigrad.interop.jax_ops import FAILS, OPS
from minigrad.tree import Nest


def replay(graph: Graph, args: Sequence[Array]) -> list[Array]:
    """The graph's outputs. If an id was out of range, every float among them is NaN, and so is every gradient."""
    meshes = [jax.typeof(x).sharding.mesh for x in args]
    if mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None):
        # Such a mesh wants each op to say how its result is shared out. NumPy cannot, so JAX chooses.
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(lambda *args: replay(graph, args), out_sharding=jax.P())(*args)
    run = _Run()
    outputs = run(graph, args)
    if not run.failures:
        return outputs
    spoiler = jnp.where(run.has_failed(), jnp.nan, 1)
    return [y * spoiler.astype(y.dtype) if jnp.issubdtype(y.dtype, jnp.floating) else y for y in outputs]


def _as_jax_has_it(x: Array, dtype: np.dtype) -> Array:
    """Unless its option `jax_enable_x64` is on, JAX has 32 bits where NumPy has 64."""
    return jnp.asarray(x).astype(jax.dtypes.canonicalize_dtype(dtype))


class _Run:
    """Call it with a graph and its arguments. It notes in `failures` whether each id was out of range."""

    def __init__(self) -> None:
        self.failures: list[Array] = []

    def has_failed(self) -> Array:
        return jnp.any(jnp.array(self.failures, bool))

    def __call__(self, graph: Graph, args: Sequence[Array]) -> list[Array]:
        args = [_as_jax_has_it(x, value.dtype) for x, value in zip(args, graph.inputs, strict=True)]
        return graph(*args, constant=lambda array: _as_jax_has_it(array, array.dtype), apply=self._apply)

    def _apply(self, value: Value, operands: list[Array]) -> Array:
        op = value.op
        if op is RESULT:
            return operands[0][value.options["position"]]
        if op is custom:
            return _with_users_rules(operands, **value.options)
        if isinstance(op, Scan):
            return self._scan(op, operands)
        if not isinstance(op, Op) or op.name not in OPS:
            raise NotCompilable(f"it uses {op.name}, which has no counterpart in JAX", value.line)
        if op.name in FAILS:
            self.failures.append(FAILS[op.name](*operands, **value.options))
        return _as_jax_has_it(OPS[op.name](*operands, **value.options), value.dtype)

    def _scan(self, scan: Scan, operands: list[Array]) -> list[Array]:
        (first, xs, constants), typed = scan.operands(operands), _varying_like(operands)
        zeros = [_as_jax_has_it(np.zeros(y.shape), y.dtype) for y in scan.results(scan.body.outputs).others]

        def step(state: tuple[list[Array], list[Array]], x: list[Array]) -> tuple[object, object]:
            run, (carries, sums) = _Run(), state
            carries, ys, terms = scan.results(run(scan.body, [*carries, *x, *constants]))
            return typed((carries, [*map(jnp.add, sums, terms)])), (ys, run.failures)

        (last, sums), (ys, failures) = lax.scan(step, typed((first, zeros)), xs, scan.length, scan.reverse)
        self.failures += map(jnp.any, failures)
        return [*last, *ys, *sums]


def _varying_like(operands: Sequence[Array]) -> Callable[[Nest], Nest]:
    """A function that changes no numbers, but lets arrays differ between devices wherever one of the operands does.

    Under `jax.shard_map` that is a part of an array's type, and a loop's state must keep its type from step to step.
    """
    never = jnp.any(jnp.array([jnp.any(x.ravel()[:0]) for x in operands], bool))
    return partial(jax.tree.map, lambda x: jnp.where(never, jnp.zeros_like(x), x))


def _with_users_rules(operands: list[Array], forward: Graph, rules: Sequence[Graph | None]) -> Array:
    """An op of `mg.primitive`. Its rules need not be the derivative of its function, so JAX must use them too."""

    @jax.custom_vjp
    def op(*operands: Array) -> Array:
        return replay(forward, operands)[0]

    def saving(*operands: Array) -> tuple[Array, tuple[Array, ...]]:
        return (out := op(*operands)), (out, *operands)

    def pull_back(saved: tuple[Array, ...], g: Array) -> tuple[Array, ...]:
        shares = [rule and replay(rule, [g, *saved])[0] for rule in rules]
        return tuple(None if share is None else _fitted(share, x) for share, x in zip(shares, saved[1:]))

    op.defvjp(saving, pull_back)
    return op(*operands)


def _fitted(share: Array, x: Array) -> Array:
    """A rule may give its gradient in a shape that x was broadcast to."""
    return jax.linear_transpose(partial(jnp.broadcast_to, shape=share.shape), x)(share.astype(x.dtype))[0]
