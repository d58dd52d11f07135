"""Running a graph as JAX's ops. Those that have a graph inside them are here, and the rest are in `jax_ops.py`."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from minigrad.compiler.graphs.control import Cond, Control, While, WhileGradient
from minigrad.compiler.graphs.custom_ops import custom
from minigrad.compiler.graphs.graph import RESULT, Graph, NotCompilable, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.engine.arraylike import Array
from minigrad.interop import jax_while
from minigrad.interop.jax_ops import FAILS, OPS
from minigrad.interop.jax_types import in_jax, is_float, varying_like


def replay(graph: Graph, args: Sequence[Array]) -> list[Array]:
    """The graph's outputs. Where minigrad would raise an error, each float among them is NaN, as is its gradient."""
    meshes = [jax.typeof(x).sharding.mesh for x in args]
    if mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None):
        # Such a mesh wants each op to say how its result is shared out. NumPy cannot, so JAX chooses.
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(lambda *args: replay(graph, args), out_sharding=jax.P())(*args)
    *outputs, failed = _run(graph, args, True)
    return [y * jnp.where(failed, jnp.nan, 1).astype(y.dtype) if is_float(y) else y for y in outputs]


def _run(graph: Graph, args: Sequence[Array], is_wanted: Array) -> list[Array]:
    """The graph's outputs, and then whether one of its checks has failed.

    `jax.vmap` runs a branch or a step even for the examples that do not take it. For those the run is not wanted, and
    its loops take no steps, since they might never end.
    """
    failures = []

    def apply(value: Value, operands: list[Array]) -> Array:
        op, options = value.op, value.options
        if op is RESULT:
            return operands[0][options["position"]]
        if op is custom:
            return _with_users_rules(operands, **options)
        if isinstance(op, Scan | Control):
            *results, failed = _compound(op, operands, is_wanted)
            failures.append(failed)
            return results
        if op.name not in OPS:
            raise NotCompilable(f"it uses {op.name}, which has no counterpart in JAX", value.line)
        if op.name in FAILS:
            failures.append(FAILS[op.name](*operands, **options))
        return in_jax(OPS[op.name](*operands, **options), value.dtype)

    args = [in_jax(x, value.dtype) for x, value in zip(args, graph.inputs, strict=True)]
    outputs = graph(*args, constant=lambda array: in_jax(array, array.dtype), apply=apply)
    return [*outputs, jnp.any(jnp.array(failures)) if failures else np.False_]


def _compound(op: Scan | Control, operands: list[Array], is_wanted: Array) -> list[Array]:
    """As `_run`, for an op with graphs inside it."""
    if isinstance(op, Scan):
        return _scan(op, operands, is_wanted)
    if isinstance(op, Cond):
        return _cond(op, operands, is_wanted)
    operands = [operands[0] * is_wanted, *operands[1:]]  # the first is the loop's test
    operands = varying_like(operands)(operands)
    if isinstance(op, While):
        return jax_while.results(_run, op, operands)
    assert isinstance(op, WhileGradient)
    return jax_while.gradients(_run, op, operands)


def _scan(scan: Scan, operands: list[Array], is_wanted: Array) -> list[Array]:
    (first, xs, constants), typed = scan.operands(operands), varying_like([*operands, jnp.asarray(is_wanted)])
    zeros = [in_jax(np.zeros(y.shape), y.dtype) for y in scan.results(scan.body.outputs).others]

    def step(state: tuple[list[Array], list[Array]], x: list[Array]) -> tuple[object, object]:
        *outputs, failed = _run(scan.body, [*state[0], *x, *constants], is_wanted)
        carries, ys, terms = scan.results(outputs)
        return typed((carries, [*map(jnp.add, state[1], terms)])), (ys, failed)

    each_step = jax.checkpoint(step) if scan.recomputes else step
    (last, sums), (ys, failures) = lax.scan(each_step, typed((first, zeros)), xs, scan.length, scan.reverse)
    return [*last, *ys, *sums, jnp.any(failures)]


def _cond(cond: Cond, operands: list[Array], is_wanted: Array) -> list[Array]:
    test, typed = operands[0] != 0, varying_like([*operands, jnp.asarray(is_wanted)])

    def branch(graph: Graph, is_taken: Array) -> list[Array]:
        return typed(_run(graph, operands[1:], is_wanted & is_taken))

    return lax.cond(test, partial(branch, cond.if_true, test), partial(branch, cond.if_false, ~test))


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
