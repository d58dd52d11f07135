"""`einsum` and `tensordot`, as a series of products of two operands."""

from collections.abc import Sequence
from functools import partial
from string import ascii_letters
from types import EllipsisType

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.engine.arraylike import Array, Ints, as_array
from minigrad.ops.define import as_new, as_view, implements, in_common_dtype
from minigrad.ops.products import contract

Labelled = tuple[Array, str]  # an operand, and a letter for each of its axes


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: int | Sequence[Ints] = 2) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"tensordot cannot pair axes {left} of shape {a.shape} with axes {right} of shape {b.shape}")
    of_a = ascii_letters[: a.ndim]
    of_b = "".join(of_a[left[right.index(i)]] if i in right else ascii_letters[a.ndim + i] for i in range(b.ndim))
    return _contract((a, of_a), (b, of_b), "".join(c for c in of_a + of_b if (c in of_a) != (c in of_b)))[0]


@implements(np.einsum)
def einsum(subscripts: str | Array, *operands: Array, optimize: object = False) -> Array:
    """Contracts the operands in pairs, from left to right."""
    if not isinstance(subscripts, str):
        subscripts, operands = _from_lists(subscripts, *operands)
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
    if len(operands) == 1 and result and set(terms[0]) == set(result):  # nothing is summed, so NumPy gives a view
        moved = lambda x: _arrange(_diagonal(x, terms[0], sizes), result)  # noqa: E731
        return as_view(operands[0], partial(np.einsum, f"{terms[0]}->{result}"), moved)
    labelled = [_diagonal(x, term, sizes) for x, term in zip(operands, terms)]
    total = labelled[0]
    for k in range(1, len(labelled)):
        total = _contract(total, labelled[k], result + "".join(term for _, term in labelled[k + 1 :]))
    return as_new(_arrange(total, result), operands)


def _from_lists(*args: Array) -> tuple[str, tuple[Array, ...]]:
    """The subscripts and operands of einsum's other spelling, `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def letters(axes: Sequence[int | EllipsisType]) -> str:
        return "".join("..." if isinstance(axis, EllipsisType) else sorted(ascii_letters)[axis] for axis in axes)

    inputs = ",".join(map(letters, args[1::2]))
    return f"{inputs}->{letters(args[-1])}" if len(args) % 2 else inputs, args[:-1:2]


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
    for c in dict.fromkeys(term):
        while term.count(c) > 1:
            x, term = np.diagonal(x, 0, term.index(c), term.index(c, term.index(c) + 1)), term.replace(c, "", 2) + c
    return x, term


def _arrange(operand: Labelled, wanted: str) -> Array:
    """Sum over the letters that are not wanted, and put the others in order."""
    x, term = operand
    kept = [c for c in term if c in wanted]
    if len(kept) < len(term):
        x = x.sum(tuple(i for i, c in enumerate(term) if c not in wanted), x.dtype)
    return x if kept == list(wanted) else x.transpose([kept.index(c) for c in wanted])


def _contract(a: Labelled, b: Labelled, needed: str) -> Labelled:
    """Multiply two operands, and sum over all letters but the `needed` ones, which come out in that order."""
    left = "".join(c for c in a[1] if c in b[1] or c in needed)
    right = "".join(c for c in b[1] if c in a[1] or c in needed)
    result = "".join(dict.fromkeys(c for c in needed if c in left + right))
    x, y = in_common_dtype(a[0], b[0])
    x, y = in_common_dtype(_arrange((x, a[1]), left), _arrange((y, b[1]), right))
    return contract(x, y, left=left, right=right, result=result), result
