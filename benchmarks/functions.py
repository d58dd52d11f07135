"""Functions for the eager engines, each written once: a long chain of tiny ops, and a few ops on large arrays."""

from benchmarks.problems import Array, Module


def chain(xp: Module, y: Array) -> Array:
    for _ in range(1000):
        y = xp.tanh(y * 1.01 + 0.01)
    return y


def arithmetic(xp: Module, a: Array, b: Array) -> Array:
    return (a * b + a) / (b * b + 1)


def transcendental(xp: Module, a: Array) -> Array:
    return xp.log1p(xp.exp(a)) * xp.tanh(a) + xp.sigmoid(a)


def selection(xp: Module, a: Array, b: Array) -> Array:
    return xp.where(a > 0, xp.maximum(a, b), xp.clip(b, -0.5, 0.5))


def softmax(xp: Module, a: Array) -> Array:
    return xp.softmax(a, axis=-1)


def reshaping(xp: Module, a: Array) -> Array:
    left, right = xp.split(a.T, 2, axis=1)
    return xp.concatenate([right, left], axis=1).reshape(a.shape)


def matmul(xp: Module, a: Array, b: Array) -> Array:
    return a @ b
