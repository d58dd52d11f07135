"""Matrix products. Only `matmul` has rules; the rest rearrange their operands and call it."""

from math import prod
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.engine.arraylike import Array, refuse
from minigrad.engine.tensor import Tensor
from minigrad.ops.define import Function, as_array, builtin, implements

LARGE = 1 << 20  # multiply-adds
MULTIPLIERS: list[Function] = [np.matmul]  # the last one does the large products: `nn/products.py` adds the compiler's


def _product(forward: Function, times: Function) -> Function:
    return builtin(forward, lambda g, out, a, b: times(g, b.mT), lambda g, out, a, b: times(a.mT, g), name="matmul")


_small = _product(np.ndarray.dot, np.dot)  # for two matrices, this is quicker than np.matmul
_any: Function = _product(lambda a, b: MULTIPLIERS[-1](a, b), lambda a, b: _any(a, b))
Labelled = tuple[Array, str]  # an operand of einsum, and a letter for each of its axes


@implements(np.matmul)
def matmul(a: Array, b: Array) -> Array:
    if type(a) is not Tensor or type(b) is not Tensor:
        a, b = as_array(a), as_array(b)
    left, right = a.shape, b.shape
    if len(left) == len(right) == 2 and left[1] == right[0]:
        outputs = left[0] * right[1]  # np.dot takes a 1 by 1 matrix for a scalar, and then makes 0 of 0 times NaN
        return (_small if left[1] > 1 and 1 < outputs < LARGE / left[1] else _any)(a, b)
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"matmul cannot multiply shapes {left} and {right}: the inner sizes must be equal")
    if len(right) == 1:
        return matmul(a, b.reshape(right[0], 1)).reshape(left[:-1])
    if len(right) == 2:  # one large product, not a stack of small ones
        return matmul(a.reshape(prod(left[:-1]), left[-1]), b).reshape((*left[:-1], right[1]))
    if len(left) == 1:
        return _any(a.reshape(1, left[0]), b).reshape((*right[:-2], right[-1]))
    return _any(a, b)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    return as_array(a).reshape(-1, 1) * as_array(b).reshape(1, -1)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"tensordot cannot pair axes {left} of shape {a.shape} with axes {right} of shape {b.shape}")
    of_a = ascii_letters[: a.ndim]
    of_b = "".join(of_a[left[right.index(i)]] if i in right else ascii_letters[a.ndim + i] for i in range(b.ndim))
    return _contract((a, of_a), (b, of_b), "".join(set(of_a) ^ set(of_b)))[0]


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    """Contracts the operands in pairs, from left to right."""
    if not isinstance(subscripts, str):
        refuse("numpy.einsum with lists of axes in place of a subscript string")
    operands = tuple(map(as_array, operands))
    np.einsum(subscripts, *[np.zeros((1,) * x.ndim) for x in operands])  # NumPy checks the syntax
    terms, result = _parse(subscripts.replace(" ", ""), operands)
    sizes: dict[str, int] = {}
    for x, term in zip(operands, terms):
        for label, n in zip(term, x.shape):
            if n != (first := x.shape[term.index(label)]):
                raise ValueError(f"einsum {subscripts!r}: a diagonal needs equal sizes, not {first} and {n}")
            if n != 1 and sizes.setdefault(label, n) != n:
                raise ValueError(f"einsum {subscripts!r}: an axis has both size {sizes[label]} and size {n}")
    labelled = [_diagonal(x, term, sizes) for x, term in zip(operands, terms)]
    total = labelled[0]
    for k in range(1, len(labelled)):
        total = _contract(total, labelled[k], result + "".join(term for _, term in labelled[k + 1 :]))
    return _arrange(total, result)


def _parse(subscripts: str, operands: tuple[Array, ...]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with `...` spelled out."""
    inputs, arrow, result = subscripts.partition("->")
    terms = inputs.split(",")
    counts = [x.ndim - len(term.replace("...", "")) for x, term in zip(operands, terms)]
    spare = "".join(c for c in ascii_letters if c not in subscripts)[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    return [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, counts)], result.replace("...", spare)


def _diagonal(x: Array, term: str, sizes: dict[str, int]) -> Labelled:
    """The operand with each letter once, at its full size."""
    shape = tuple(sizes.get(c, 1) for c in term)
    x = x if x.shape == shape else np.broadcast_to(x, shape)
    unique = "".join(dict.fromkeys(term))
    if unique != term:
        grid = np.indices([sizes.get(c, 1) for c in unique], sparse=True)
        x = x[tuple(grid[unique.index(c)] for c in term)]
    return x, unique


def _arrange(operand: Labelled, wanted: str) -> Array:
    """Sum over the letters that are not wanted, and put the others in order."""
    x, term = operand
    kept = [c for c in term if c in wanted]
    if len(kept) < len(term):
        x = x.sum(tuple(i for i, c in enumerate(term) if c not in wanted))
    return x if kept == list(wanted) else x.transpose([kept.index(c) for c in wanted])


def _contract(a: Labelled, b: Labelled, needed: str) -> Labelled:
    """Multiply two operands, and sum over the letters that are not needed later."""
    size = dict(zip(a[1] + b[1], a[0].shape + b[0].shape))
    batch = "".join(c for c in a[1] if c in b[1] and c in needed)
    inner = "".join(c for c in a[1] if c in b[1] and c not in needed)
    rows = "".join(c for c in a[1] if c not in b[1] and c in needed)
    columns = "".join(c for c in b[1] if c not in a[1] and c in needed)

    def matrices(operand: Labelled, down: str, across: str) -> Array:
        shape = [size[c] for c in batch] + [prod(size[c] for c in group) for group in (down, across)]
        return _arrange(operand, batch + down + across).reshape(shape)

    term = batch + rows + columns
    return matmul(matrices(a, rows, inner), matrices(b, inner, columns)).reshape([size[c] for c in term]), term
