"""JAX: `lax.scan`, with the forward and the backward pass under one `jit`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from timeit import repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.contenders.base import Array, Library, Namespace
from benchmarks.problems import Job, Layer, Model

jax.config.update("jax_enable_x64", True)  # float32 inputs stay float32
jax.config.update("jax_cpu_enable_async_dispatch", False)  # every result is waited for, so a queue only adds delay


def _linear_cross_entropy(h: Array, W: Array, b: Array, ts: Array) -> Array:
    scores = h.reshape(-1, h.shape[-1]) @ W + b
    return jnp.mean(jax.nn.logsumexp(scores, axis=1) - jnp.take_along_axis(scores, ts.reshape(-1, 1), axis=1)[:, 0])


def _faster(*jobs: Job) -> Job:
    """Taking the input's product out of the loop helps JAX at some sizes and hurts it at others."""
    return min(jobs, key=lambda job: min(repeat(job.run, number=1, repeat=3)))


class Jax(Library):
    xp = Namespace(
        jnp,
        sigmoid=jax.nn.sigmoid,
        softmax=jax.nn.softmax,
        embed=lambda E, ids: E[ids],
        linear_cross_entropy=_linear_cross_entropy,
    )

    def constant(self, array: np.ndarray) -> Array:
        return jnp.asarray(array)

    def loop(self, step: Callable[[Any, Array], Any], state: Any, xs: Array) -> tuple[Any, Array]:
        return jax.lax.scan(step, state, xs)

    def layer(self, p: Layer) -> Job:
        layer = super().layer
        return _faster(layer(p), layer(replace(p, hoist=False))) if p.hoist else layer(p)

    def model(self, p: Model) -> Job:
        arrays, one = p.arrays(), np.ones((), p.dtype)
        return _faster(*(self.differentiate(self.loss(p, hoist), arrays, one) for hoist in (True, False)))

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        def both(g: Array, *arrays: Array) -> list[Array]:
            out, pullback = jax.vjp(f, *arrays)
            return [out, *pullback(g)]

        leaves, upstream = [self.constant(a) for a in arrays], self.constant(g)
        forward = jax.jit(partial(jax.vjp, f))
        if phase == "backward":
            out, pullback = forward(*leaves)
            backward = jax.jit(lambda pullback, g: pullback(g))
        calls: dict[str, Callable[[], Any]] = {
            "both": partial(jax.jit(both), upstream, *leaves),
            "forward": lambda: forward(*leaves)[:1],
            "backward": lambda: [out, *backward(pullback, upstream)],
            "no_grad": partial(jax.jit(lambda *arrays: [f(*arrays)]), *leaves),
        }

        def run() -> Any:
            results = calls[phase]()
            results[-1].block_until_ready()  # the results of one compiled call are ready together
            return results

        return Job(run, lambda: [np.asarray(a) for a in run()])
