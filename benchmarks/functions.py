"""Functions without recurrence, each written once: a long chain of tiny ops, and each family of ops."""

from typing import Any

Array = Any


def chain(xp: Any, y: Array) -> Array:
    for _ in range(1000):
        y = xp.tanh(y * 1.01 + 0.01)
    return y


def arithmetic(xp: Any, a: Array, b: Array) -> Array:
    return (a * b + a) / (b * b + 1)


def transcendental(xp: Any, a: Array) -> Array:
    return xp.log1p(xp.exp(a)) * xp.tanh(a) + xp.sigmoid(a)


def selection(xp: Any, a: Array, b: Array) -> Array:
    return xp.where(a > 0, xp.maximum(a, b), xp.clip(b, -0.5, 0.5))


def reductions(xp: Any, a: Array) -> Array:
    return a.sum(axis=0) + xp.amax(a, axis=1) + xp.var(a, axis=1)


def softmax(xp: Any, a: Array) -> Array:
    return xp.softmax(a, axis=-1)


def cumsum_sort(xp: Any, a: Array) -> Array:
    return xp.sort(xp.cumsum(a, axis=-1))


def reshaping(xp: Any, a: Array) -> Array:
    left, right = xp.split(a.T, 2, axis=1)
    return xp.concatenate([right, left], axis=1).reshape(a.shape)


def indexing(xp: Any, a: Array, ids: Array) -> Array:
    return a[ids]


def embed(xp: Any, E: Array, ids: Array) -> Array:
    return xp.embed(E, ids)


def matmul(xp: Any, a: Array, b: Array) -> Array:
    return a @ b


def einsum(xp: Any, a: Array, b: Array) -> Array:
    return xp.einsum("nik,njk->nij", a, b)


def attention(xp: Any, queries: Array, memory: Array) -> Array:
    return xp.attention(queries, memory)


def cross_entropy(xp: Any, logits: Array, ids: Array) -> Array:
    return xp.cross_entropy(logits, ids)


def linear_cross_entropy(xp: Any, h: Array, W: Array, b: Array, ids: Array) -> Array:
    return xp.linear_cross_entropy(h, W, b, ids)
