"""The ways to define an op: `primitive` for users, and `builtin` and `implements` for the files beside this one."""

from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, signature
from typing import Any, TypeVar

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, ArrayLike, refuse
from minigrad.engine.memory import read_only, snapshot
from minigrad.engine.tensor import Op, Tensor, value_of

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


def builtin(forward: Function, *rules: Any, name: str = "", joint: Any = None, kind: Any = "other") -> Function:
    """An op with one rule `(g, out, *args) -> gradient` per argument. A ufunc is also registered with NumPy."""
    apply = Op(name or forward.__name__.lstrip("_"), forward, rules, joint, kind).apply
    if isinstance(forward, np.ufunc):
        NUMPY[forward] = apply
    return apply


def implements(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function what these NumPy functions do when they meet a tensor."""

    def register(ours: F) -> F:
        NUMPY.update({f: ours if isinstance(f, np.ufunc) else _in_any_spelling(f, ours) for f in functions})
        return ours

    return register


def _in_any_spelling(function: Function, ours: Function) -> Function:
    """`ours`, which lists only the options that it supports, made to read a call as NumPy's `function` does."""

    def call(*args: Any, **options: Any) -> Array:
        try:
            return ours(*args, **options)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # the arguments fitted; the trouble lies deeper
                raise
        supported, given = signature(ours).parameters, dict(options)
        with suppress(ValueError):  # older NumPy has no signatures for its C functions
            theirs = signature(function)
            given = theirs.bind(*args, **options).arguments
            given |= given.pop("kwargs", {})
            given = {k: v for k, v in given.items() if k in supported or not _is_default(theirs.parameters.get(k), v)}
        for name in given.keys() - supported.keys():
            refuse(f"numpy.{function.__name__} with {name}=")
        return ours(**given)

    return call


def _is_default(parameter: Parameter | None, value: Any) -> bool:
    return parameter is not None and type(value) is type(parameter.default) and value == parameter.default


def as_array(x: Any) -> Array:
    """Tensors as they are; lists and numbers as arrays."""
    return x if isinstance(x, ArrayLike) else np.asarray(x)


def is_float(x: Any) -> bool:
    """Whether x is a floating-point number, array or tensor: something that can have a gradient."""
    return isinstance(x, float) or (isinstance(x, (np.ndarray, np.generic, Tensor)) and x.dtype.kind == "f")


def as_float(x: Any) -> Array:
    """`as_array`, with integers and booleans as float64: they would wrap around when subtracted."""
    x = as_array(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def primitive(forward: Function, *rules: Function | None) -> Function:
    """Your own op: `forward(*args)` on arrays, and one rule `(g, out, *args) -> gradient` per argument.

    g has the shape of `out`. A rule's result has its argument's shape, or a shape that the argument was broadcast to.
    Give None for an argument with no gradient. Keywords go to `forward` and to each rule. Rules written in the NumPy
    calls that minigrad supports can be differentiated again, and compiled by `scan`.

    This is `builtin`, guarded: the functions see read-only arrays, and what they return is copied.
    """
    name = getattr(forward, "__name__", "primitive").replace("<lambda>", "primitive")

    def guard(f: Function, what: str, options: dict[str, Any]) -> Function:
        def guarded(*args: Any) -> Array:
            result = f(*map(read_only, args), **options)
            if isinstance(result, ArrayLike) and (f is not forward or type(result) is not Tensor):
                return result
            if result is None or isinstance(result, tuple):
                raise TypeError(f"{what} must return one array, got {result!r:.60}")
            return np.asarray(snapshot(result))

        return guarded

    def call(*args: Any, **options: Any) -> Array:
        for i, x in enumerate(args):
            if type(x) is Tensor and x.requires_grad and i >= len(rules):
                raise TypeError(f"{name} has no rule for argument {i}. Give it one, or None if it has no gradient")
        options = snapshot(options)
        guarded = [
            guard(rule, f"rule {i} of {name}", options) if rule else _no_gradient for i, rule in enumerate(rules)
        ]
        out = Op(name, guard(forward, name, options), guarded, kind="user").apply(*args)
        return value_of(out).copy() if type(out) is Tensor and out.dtype.kind != "f" else out

    call.__name__, call.__doc__ = name, forward.__doc__
    return call


def _no_gradient(*args: Any) -> None:
    return None
