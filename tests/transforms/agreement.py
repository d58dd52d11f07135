"""Holding `scan` to `unroll` and `jit(f)` to f, and making sure that compiled code gave the result."""

import logging
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np

import minigrad as mg
from minigrad.compiler.graphs.graph import Graph
from minigrad.runtime.executable import Executable
from minigrad.tree import leaves, tree_map


@contextmanager
def executions():
    """A list that gains the executable each time that one has given a result, which must be its native code's."""
    ran, interpreted, call, interpret = [], set(), Executable.__call__, Graph.__call__

    def noted(graph, *args, **options):
        if args and all(type(x) is np.ndarray for x in args):
            interpreted.add(id(graph))
        return interpret(graph, *args, **options)

    def counted(executable, *args):
        interpreted.discard(id(executable.graph))
        results = call(executable, *args)
        assert id(executable.graph) not in interpreted, "NumPy gave this result, and not compiled code"
        ran.append(executable)
        return results

    with patch.object(Executable, "__call__", counted), patch.object(Graph, "__call__", noted):
        yield ran


@contextmanager
def compiled(times=1):
    """Compiled code must run in the block. Warnings are errors too, so nothing in it may run uncompiled."""
    with executions() as ran:
        yield ran
    assert len(ran) >= times, f"compiled code ran {len(ran)} times, not {times}"


def python_while(goes_on, body, state):
    while goes_on(state):
        state = body(state)
    return state


def trace_counter():
    """A function to call in a traced one, and a list that grows at each trace. Logging acts only during a trace."""
    log, traces = logging.Logger("traces"), []
    log.addFilter(traces.append)
    return partial(log.warning, "traced"), traces


@mg.pure
def normal(*shape, seed=0, dtype=np.float64):
    """Scaled so that a product with a matrix of this shape stays near 1."""
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return (values / np.sqrt(max(shape[0], 1)) if len(shape) == 2 else values).astype(dtype)


def results(loop, cell, state, xs, params, each_pass=nullcontext, **options):
    """The outputs, and the gradients of every float argument. Both passes run in an `each_pass` block."""
    args = state, xs, params
    floats = [x for x in leaves(args) if _is_float_array(x)]

    def run(*floats):
        source = iter(floats)
        state, xs, params = tree_map(lambda x: next(source) if _is_float_array(x) else x, args)
        return loop(cell, state, xs, *params, **options)

    with each_pass():
        out, pullback = mg.vjp(run, *floats)
    seeds = iter(range(1, 999))
    upstream = tree_map(lambda y: normal(*np.shape(y), seed=next(seeds)), out)
    with each_pass():
        return leaves([out, pullback(upstream)])


def _is_float_array(x):
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def assert_same(got, expected, tolerance=1e-12):
    got, expected = ([np.asarray(x) for x in leaves(nest)] for nest in (got, expected))
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected]
    for a, b in zip(got, expected):
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=1)
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=tolerance * scale)


def assert_scan_equals_unroll(cell, state, xs, *params, tolerance=1e-12, compiles=True, **options):
    """Outputs and gradients agree, and `scan` has them from compiled code, forward and backward."""
    got = results(mg.scan, cell, state, xs, params, compiled if compiles else nullcontext, **options)
    assert_same(got, results(mg.unroll, cell, state, xs, params, **options), tolerance)
    return got


def compiled_scan(*args, **options):
    """`scan`, which must run compiled code."""
    with compiled():
        return mg.scan(*args, **options)


def compiled_grad(loss, argnums, *args):
    """The gradient of a loss whose forward and backward passes must each run compiled code."""
    with compiled(times=2):
        return mg.grad(loss, argnums)(*args)


def assert_jit_equals(f, *args, jitted=None, tolerance=1e-12):
    """`jit(f)` gives what f does, as the same kinds of thing, from one run of compiled code."""
    with compiled() as ran:
        got = (jitted or mg.jit(f))(*args)
    assert len(ran) == 1
    expected = f(*args)
    assert tree_map(type, got) == tree_map(type, expected)
    assert_same(*tree_map(lambda y: y.data if isinstance(y, mg.Tensor) else y, (got, expected)), tolerance)
    return got


def lstm_arguments(N, T, D, H, dtype=np.float64):
    state = normal(N, H, dtype=dtype), normal(N, H, seed=1, dtype=dtype)
    return state, *[
        normal(*s, seed=2 + i, dtype=dtype) for i, s in enumerate([(N, T, D), (D, 4 * H), (H, 4 * H), (4 * H,)])
    ]
