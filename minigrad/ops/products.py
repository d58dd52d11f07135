"""Matrix products. One op, `contract`, has rules; `@`, `dot`, `tensordot` and `einsum` name their axes and call it."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.engine.arraylike import Array, Shape, Unsupported, as_array
from minigrad.engine.op import ArrayType, Op
from minigrad.ops.define import Batched, implements, rules

Labelled = tuple[Array, str]  # an operand of einsum, and a letter for each of its axes


@lru_cache(1024)
def _as_matmul(left: str, right: str, result: str, x_shape: Shape, y_shape: Shape) -> Callable[..., Array]:
    """A function that does this contraction as one `np.matmul`, which is far quicker than `np.einsum`."""
    size = dict(zip(left + right, x_shape + y_shape))
    stack = [c for c in result if c in left and c in right]
    rows, columns = [c for c in result if c not in right], [c for c in result if c not in left]
    inner = [c for c in left if c not in result]

    def matrices(letters: str, down: list[str], across: list[str]) -> tuple[list[int], list[int]]:
        shape = [size[c] for c in stack] + [prod(size[c] for c in group) for group in (down, across)]
        return [letters.index(c) for c in stack + down + across], shape

    (x_axes, x_matrices), (y_axes, y_matrices) = matrices(left, rows, inner), matrices(right, inner, columns)
    made = stack + rows + columns
    made_shape, axes = [size[c] for c in made], [made.index(c) for c in result]

    def multiply(x: np.ndarray, y: np.ndarray) -> Array:
        product = x.transpose(x_axes).reshape(x_matrices) @ y.transpose(y_axes).reshape(y_matrices)
        return product.reshape(made_shape).transpose(axes)

    return multiply


def _contracted_type(x: ArrayType, y: ArrayType, left: str, right: str, result: str) -> ArrayType:
    size = dict(zip(left + right, x.shape + y.shape))
    return ArrayType(tuple(size[c] for c in result), x.dtype)


def _contract_batch(batched: Batched, x: Array, y: Array, left: str, right: str, result: str) -> Array:
    n = next(c for c in ascii_letters if c not in left + right)
    return contract(x, y, left=n * batched[0] + left, right=n * batched[1] + right, result=n + result)


# `np.einsum(f"{left},{right}->{result}", x, y)`, where x and y have one dtype, a letter has one size, and each letter
# is in at least two of the three strings, once. The rules are the same op, with the strings changing places.
contract: Op = Op(
    "matmul",
    lambda x, y, left, right, result: _as_matmul(left, right, result, x.shape, y.shape)(x, y),
    rules(
        lambda g, y, left, right, result: contract(g, y, left=result, right=right, result=left),
        lambda g, x, left, right, result: contract(x, g, left=left, right=result, result=right),
    ),
    infer=_contracted_type,
    batch=_contract_batch,
)


def _in_common_dtype(a: Array, b: Array) -> tuple[Array, Array]:
    if a.dtype == b.dtype:
        return a, b
    dtype = np.promote_types(a.dtype, b.dtype)
    return a if a.dtype == dtype else a.astype(dtype), b if b.dtype == dtype else b.astype(dtype)


@implements(np.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = _in_common_dtype(as_array(a), as_array(b))
    left, right = a.shape, b.shape
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"matmul cannot multiply shapes {left} and {right}: the inner sizes must be equal")
    stack = ""  # letters for the axes before the last two
    if len(left) > 2 or len(right) > 2:
        sizes = np.broadcast_shapes(left[:-2], right[:-2])
        stack = ascii_letters[26:][: len(sizes)]
        a, b = _stretched(a, sizes), _stretched(b, sizes)
    rows, columns = "i" * (len(left) > 1), "k" * (len(right) > 1)
    of_a, of_b = stack[len(stack) + 2 - len(left) :] + rows + "j", stack[len(stack) + 2 - len(right) :] + "j" + columns
    return contract(a, b, left=of_a, right=of_b, result=stack + rows + columns)


def _stretched(x: Array, stack: Shape) -> Array:
    """x with the axes that it has before its last two at their full sizes."""
    shape = stack[len(stack) + 2 - x.ndim :] + x.shape[-2:]
    return x if shape == x.shape else np.broadcast_to(x, shape)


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
    return _contract((a, of_a), (b, of_b), "".join(c for c in of_a + of_b if (c in of_a) != (c in of_b)))[0]


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    """Contracts the operands in pairs, from left to right."""
    if not isinstance(subscripts, str):
        raise Unsupported("numpy.einsum with lists of axes in place of a subscript string")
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
    """Multiply two operands, and sum over the letters that are not needed later, which come in the order of `needed`."""
    left = "".join(c for c in a[1] if c in b[1] or c in needed)
    right = "".join(c for c in b[1] if c in a[1] or c in needed)
    result = "".join(dict.fromkeys(c for c in needed if c in left + right))
    x, y = _in_common_dtype(a[0], b[0])
    x, y = _in_common_dtype(_arrange((x, a[1]), left), _arrange((y, b[1]), right))
    return contract(x, y, left=left, right=right, result=result), result
