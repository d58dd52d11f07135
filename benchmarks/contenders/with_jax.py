"""JAX: `lax.scan`, with the forward and the backward pass under one `jit`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.contenders import jax_twins
from benchmarks.contenders.base import Library, Namespace, varies
from benchmarks.draws import Draws
from benchmarks.problems import Array, Dino, Job, Loop, Nest, Plain, Step

jax.config.update("jax_enable_x64", True)  # float32 inputs stay float32
jax.config.update("jax_cpu_enable_async_dispatch", False)  # every result is waited for, so a queue only adds delay


def _cross_entropy(scores: Array, ts: Array) -> Array:
    scores = scores.reshape(-1, scores.shape[-1])
    return jnp.mean(jax.nn.logsumexp(scores, axis=1) - jnp.take_along_axis(scores, ts.reshape(-1, 1), axis=1)[:, 0])


def _time_first(nest: Nest, axis: int) -> Nest:
    """Doing it again puts time back."""
    return jax.tree.map(lambda a: jnp.swapaxes(a, 0, axis), nest)


def _job(call: Callable[[], Nest]) -> Job:
    def run() -> Nest:
        results = call()
        jax.tree.leaves(results)[-1].block_until_ready()  # the results of one compiled call are ready together
        return results

    return Job(run, run)


class Jax(Library):
    xp = Namespace(
        jnp,
        sigmoid=jax.nn.sigmoid,
        embed=lambda E, ids: E[ids],
        linear_cross_entropy=lambda h, W, b, ts: _cross_entropy(h.reshape(-1, h.shape[-1]) @ W + b, ts),
    )

    def __init__(self, hoist: bool = True, unroll: int = 1, checkpoint: bool = False) -> None:
        super().__init__(hoist)
        self.unroll, self.checkpoint = unroll, checkpoint
        self.mg = Namespace(
            jax.nn,
            gelu=partial(jax.nn.gelu, approximate=False),
            cross_entropy=_cross_entropy,
            stop_gradient=jax.lax.stop_gradient,
            grad=jax.grad,
            value_and_grad=jax.value_and_grad,
            vmap=jax.vmap,
            jacobian=jax.jacobian,
            scan=self._scan,
            cond=jax.lax.cond,
            while_loop=self._while_loop,
        )

    def constant(self, array: Nest) -> Nest:
        return jax.device_put(array)

    def repeat(self, step: Callable[[Nest, Nest], Any], state: Nest, xs: Nest, **options: Any) -> tuple[Nest, Array]:
        step = jax.checkpoint(step, prevent_cse=False) if self.checkpoint else step
        return jax.lax.scan(step, state, xs, unroll=self.unroll, **options)

    def _scan(
        self, cell: Callable[..., Any], state: Nest, xs: Nest, *params: Nest, axis: int = 1, **options: Any
    ) -> Nest:
        state, ys = self.repeat(lambda state, x: cell(state, x, *params), state, _time_first(xs, axis), **options)
        return state, _time_first(ys, axis)

    def _while_loop(
        self, goes_on: Callable[[Nest], Array], body: Callable[[Nest], Nest], state: Nest, most: int
    ) -> Nest:
        def step(state: Nest, _: None) -> tuple[Nest, None]:
            return jax.lax.cond(goes_on(state), body, lambda state: state, state), None

        return self.repeat(step, state, None, length=most)[0]

    def differentiate(self, f: Callable[..., Array], arrays: list[Nest], g: np.ndarray, phase: str = "both") -> Job:
        def both(g: Array, *arrays: Nest) -> list[Nest]:
            out, pullback = jax.vjp(f, *arrays)
            return [out, *pullback(g)]

        leaves, upstream = self.constant(arrays), self.constant(g)
        forward = jax.jit(partial(jax.vjp, f))
        if phase == "backward":
            out, pullback = forward(*leaves)
            backward = jax.jit(lambda pullback, g: pullback(g))
        calls = {
            "both": partial(jax.jit(both), upstream, *leaves),
            "forward": lambda: forward(*leaves)[:1],
            "backward": lambda: [out, *backward(pullback, upstream)],
            "no_grad": partial(jax.jit(lambda *arrays: [f(*arrays)]), *leaves),
        }
        return _job(calls[phase])

    def loop(self, p: Loop) -> Job:
        cell, state, xs, params, axis, reverse, length = p.make(jnp, self.mg, *p.sizes)
        swap = partial(_time_first, axis=axis)
        xs = swap(xs)

        def f(params: list[Nest], xs: Nest = xs) -> Array:
            return self.repeat(lambda state, x: cell(state, x, *params), state, xs, reverse=reverse, length=length)[1]

        ys = jax.eval_shape(lambda params: swap(f(params)), params)
        job = self.differentiate(f, [params, xs] if varies(xs) else [params], swap(Draws(ys.dtype).normal(*ys.shape)))

        def results() -> list[Nest]:
            ys, dparams, *dxs = job.results()
            return [swap(ys), dparams, swap(dxs)]

        return Job(job.run, results)

    def step(self, p: Step) -> Job:
        f, args = p.make(jnp, self.mg, *p.sizes)
        return _job(partial(jax.jit(f), *self.constant(args)))

    def plain(self, p: Plain) -> Job:
        loss, args = partial(getattr(jax_twins, p.make.__name__), self.repeat), p.make(np, *p.sizes)[1]
        return _job(partial(jax.jit(jax.value_and_grad(loss)), *self.constant(args)))

    def dino(self, p: Dino) -> Job:
        """One program for each length of name, which wastes no work on padding. The names are made arrays untimed."""

        def loss(w: Nest, a: Array, ids: Array) -> tuple[Array, Array]:
            inputs = jnp.pad(w["Wax"].T[ids[:-1]], ((1, 0), (0, 0))) + w["b"].T
            a, states = self.repeat(lambda a, x: (jnp.tanh(w["Waa"] @ a + x),) * 2, a, inputs)
            return len(ids) * _cross_entropy(states @ w["Wya"].T + w["by"].T, ids), a

        @partial(jax.jit, donate_argnums=0)
        def descend(carried: Nest, ids: Array) -> Nest:
            weights, a, smoothed = carried
            (value, a), grads = jax.value_and_grad(loss, has_aux=True)(weights, a, ids)
            weights = jax.tree.map(lambda w, g: w - 0.01 * jnp.clip(g, -5, 5), weights, grads)
            return weights, a, 0.999 * smoothed + 0.001 * value

        names, rng = p.names(), np.random.RandomState(1)
        np.random.RandomState(0).shuffle(names)
        examples = self.constant([np.array([*(ord(c) - ord("a") + 1 for c in name), 0]) for name in names[: p.steps]])
        shapes = {"Wax": (50, 27), "Waa": (50, 50), "Wya": (27, 50)}
        first = {name: rng.standard_normal(shape) * 0.01 for name, shape in shapes.items()}
        first |= {"b": np.zeros((50, 1)), "by": np.zeros((27, 1))}

        def train() -> Nest:
            carried = jax.tree.map(jnp.array, (first, np.zeros(50), np.zeros(())))
            for j in range(p.steps):
                carried = descend(carried, examples[j % len(examples)])
            return carried[0]

        return _job(train)
