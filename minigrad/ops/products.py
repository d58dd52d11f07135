"""Matrix products. One op, `contract`, has rules; `@`, `dot` and the rest name their axes and call it."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from math import prod
from string import ascii_letters

import numpy as np

from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import Batched, if_numpy_has, implements, in_common_dtype, rules
from minigrad.ops.shapes import with_ndim


@lru_cache(1024)
def _as_matmul(left: str, right: str, result: str, x_shape: Shape, y_shape: Shape) -> Function:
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


def _contract(x: np.ndarray, y: np.ndarray, left: str, right: str, result: str) -> Array:
    if x.size > 1 and y.size > 1:  # `dot` treats a single element as a factor, and skips the product if that is 0
        match left, right, result:  # the product of two matrices, and its two rules, need no rearranging
            case "ij", "jk", "ik":
                return x.dot(y)
            case "ik", "jk", "ij":
                return x.dot(y.T)
            case "ij", "ik", "jk":
                return x.T.dot(y)
    return _as_matmul(left, right, result, x.shape, y.shape)(x, y)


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
    _contract,
    rules(
        lambda g, y, left, right, result: contract(g, y, left=result, right=right, result=left),
        lambda g, x, left, right, result: contract(x, g, left=left, right=result, result=right),
    ),
    infer=_contracted_type,
    batch=_contract_batch,
)


@implements(np.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.dtype != b.dtype:
        a, b = in_common_dtype(a, b)
    of_a, of_b, result, stack = _letters(a.shape, b.shape)
    if stack:
        a, b = _stretched(a, stack), _stretched(b, stack)
    return contract(a, b, left=of_a, right=of_b, result=result)


@lru_cache(1024)
def _letters(left: Shape, right: Shape) -> tuple[str, str, str, Shape]:
    """Letters for the axes of the operands of `@` and of its result, and the shape of the stack of matrices."""
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"matmul cannot multiply shapes {left} and {right}: the inner sizes must be equal")
    sizes = np.broadcast_shapes(left[:-2], right[:-2])
    stack = ascii_letters[26:][: len(sizes)]
    rows, columns = "i" * (len(left) > 1), "k" * (len(right) > 1)
    of_a, of_b = stack[len(stack) + 2 - len(left) :] + rows + "j", stack[len(stack) + 2 - len(right) :] + "j" + columns
    return of_a, of_b, stack + rows + columns, sizes


def _stretched(x: Array, stack: Shape) -> Array:
    """x with the axes that it has before its last two at their full sizes."""
    shape = stack[len(stack) + 2 - x.ndim :] + x.shape[-2:]
    return x if shape == x.shape else np.broadcast_to(x, shape)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    return reduce(dot, arrays)


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    return np.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return matmul(as_array(a).ravel(), as_array(b).ravel())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    row, column = (np.moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    return matmul(row[..., None, :], column[..., None])[..., 0, 0]


@implements(*if_numpy_has("matvec"))
def matvec(matrices: Array, vectors: Array) -> Array:
    return matmul(matrices, vectors[..., None])[..., 0]


@implements(*if_numpy_has("vecmat"))
def vecmat(vectors: Array, matrices: Array) -> Array:
    return matmul(vectors[..., None, :], matrices)[..., 0, :]


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    a, b = with_ndim(a, b.ndim), with_ndim(b, a.ndim)
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape)])


@implements(np.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(as_array(a), axisa, -1), np.moveaxis(as_array(b), axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise Unsupported(f"numpy.cross of vectors of {a.shape[-1]} and {b.shape[-1]} elements", "Use three in each")
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
