"""Ops that users define."""

from functools import partial

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, as_array
from minigrad.engine.batching import Example
from minigrad.engine.copies import read_only, snapshot
from minigrad.engine.levels import Box, Option, is_box
from minigrad.engine.memory import current
from minigrad.engine.op import Op, Rule
from minigrad.engine.tensor import Tensor, outside, value_of
from minigrad.tree import NESTS, is_nest, leaves, tree_map


class UserOp(Op):
    """An op of `primitive`. It has no shape rule, so `jit` and `scan` trace its functions."""

    __slots__ = ()


def primitive(forward: Function, *rules: Function | None) -> Function:
    """Your own op: `forward(*args)`, which takes plain arrays and gives one, and a rule for each argument.

    Each of the `rules` is called as `rule(g, out, *args)`, where `out` is the op's result, and g is the gradient with
    respect to it, of the same shape. The rule gives its argument's gradient, in that argument's shape or in one that
    the argument was broadcast to. Give None for an argument with no gradient. Keywords go to `forward` and to each
    rule. Rules written in the NumPy calls that minigrad supports can be differentiated again. If `forward` is too,
    `scan` and `jit` can compile the op.

    >>> cube = mg.primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> mg.grad(cube)(2.0)
    array(12.)
    """
    name = getattr(forward, "__name__", "primitive").replace("<lambda>", "primitive")

    def call(*args: Array, **options: Option) -> Array:
        args = tuple(map(_as_argument, args))
        for i, x in enumerate(args[len(rules) :], len(rules)):
            if _needs_gradient(x):
                raise TypeError(f"{name} has no rule for argument {i}. Give it one, or None if it has no gradient")
        options = tree_map(snapshot, options)
        guarded = [
            None if rule is None else _as_rule(_guarded(rule, f"rule {i} of {name}", options))
            for i, rule in enumerate(rules)
        ]
        out = UserOp(name, _closed(_guarded(forward, name, options), name), guarded)(*args)
        return value_of(out) if type(out) is Tensor and out.dtype.kind != "f" else out

    call.__name__, call.__doc__ = name, forward.__doc__
    return call


def _as_argument(x: Array) -> Array:
    """Anything like an array as an array, a list as a copy, and settings such as strings as they are."""
    x = current(x)
    if is_nest(x):
        if not any(map(_needs_gradient, leaves(x))):
            return tree_map(snapshot, x)
        if not isinstance(x, NESTS):
            raise TypeError(f"an op's rules cannot reach the fields of a {type(x).__name__}. Pass each as an argument")
        return as_array(x)
    return as_array(x) if hasattr(x, "__array__") and not isinstance(x, (np.generic, type)) else x


def _needs_gradient(x: Array) -> bool:
    x = outside(x)
    return _needs_gradient(x.batch) if type(x) is Example else type(x) is Tensor


def _closed(forward: Function, name: str) -> Function:
    """`forward`, which is given no tensors. If it gives one, it has read a tensor that no rule accounts for."""

    def checked(*args: Array) -> Array:
        result = outside(forward(*args))
        if type(result) in (Tensor, Example):
            raise TypeError(f"{name} reads a tensor that is not among its positional arguments. Pass it as one")
        return result

    return checked


def _guarded(f: Function, what: str, options: dict[str, Option]) -> Function:
    """f, made safe: it sees read-only arrays, and what it returns is copied."""

    def guarded(*args: Array) -> Array:
        is_transformed = any(map(is_box, args))  # if not, f may hand the arrays that it makes to any library
        result = current(mode.run_transformed(is_transformed, partial(f, **options), *map(read_only, args)))
        if result is None or isinstance(result, tuple):
            raise TypeError(f"{what} must return one array, got {result!r:.60}")
        return result if isinstance(result, Box) else np.array(as_array(result))

    return guarded


def _as_rule(rule: Function) -> Rule:
    return Rule(lambda g, out, operands: rule(g, out, *operands), reads=("out", "operands"))
