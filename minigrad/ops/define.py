"""What the files beside this one use to define ops, and to enter them in the table that NumPy's calls look up."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import Parameter, signature
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import NUMPY, Array, ArrayLike, Function, as_array
from minigrad.engine.levels import Box, Option
from minigrad.engine.memory import is_followed, view_of
from minigrad.engine.op import ArrayType, Kind, Op, Rule
from minigrad.engine.refusals import Unsupported
from minigrad.engine.writable import writable
from minigrad.tree import leaves

F = TypeVar("F", bound=Function)
Batched = Sequence[bool]  # for each operand of a batching rule: whether its first axis is the batch
Dtypes = Callable[..., Sequence[np.dtype]]

# The NumPy functions whose results may share memory with their arguments.
_GIVE_VIEWS = """reshape ravel transpose matrix_transpose swapaxes moveaxis rollaxis expand_dims squeeze broadcast_to
broadcast_arrays split array_split hsplit vsplit dsplit unstack flip fliplr flipud rot90 real real_if_close diagonal
sliding_window_view einsum astype diag nan_to_num diff matrix_power""".split()


def rules(*functions: Function | None) -> tuple[Rule | None, ...]:
    """The `rules` of an `Op`: a function for each operand, or None for one with no gradient."""
    return tuple(None if function is None else Rule(function) for function in functions)


def elementwise(
    forward: Function,
    *gradients: Function | None,
    name: str = "",
    dtypes: Dtypes | None = None,
    kind: Kind = Kind.ELEMENTWISE,
) -> Op:
    """An op that treats each element on its own, with a rule for each operand. All such ops broadcast and batch alike.

    A ufunc knows its own `dtypes`, and is entered in the table here. Any other function, such as `np.i0`, is not: call
    the op from a function under `implements`. Its `dtypes` are by default those of `np.exp`, which has one operand.
    The compiler knows an op by its `name`, so two ops of one name must compute the same values.
    """
    dtypes_of = dtypes or dtypes_like(forward if isinstance(forward, np.ufunc) else np.exp)

    def infer(*operands: ArrayType, **options: Option) -> ArrayType:
        shape = np.broadcast_shapes(*[x.shape for x in operands])
        return ArrayType(shape, dtypes_of(*[x.dtype for x in operands], **options)[-1])

    def batch(batched: Batched, *operands: Array, **options: Option) -> Array:
        return op(*aligned(batched, operands), **options)

    name = name or forward.__name__.lstrip("_")
    op = Op(name, forward, rules(*gradients), kind, infer=infer, batch=batch, dtypes=dtypes_of)
    if isinstance(forward, np.ufunc):
        NUMPY[forward] = op
    return op


def dtypes_like(ufunc: np.ufunc) -> Dtypes:
    return lambda *dtypes, **_: ufunc.resolve_dtypes((*dtypes, None))


def aligned(batched: Batched, operands: Sequence[Array]) -> list[Array]:
    """The operands, with axes of size 1 added after the batch axis, so that they broadcast as one example's would."""
    ndim = max(np.ndim(x) - is_batched for x, is_batched in zip(operands, batched))
    return [
        x.reshape(x.shape[:1] + (1,) * (ndim + 1 - x.ndim) + x.shape[1:]) if is_batched and x.ndim <= ndim else x
        for x, is_batched in zip(operands, batched)
    ]


def all_batched(batched: Batched, operands: Sequence[Array]) -> list[Array]:
    """The operands, with those that lack the batch axis repeated along one."""
    size = next(len(x) for x, is_batched in zip(operands, batched) if is_batched)
    return [x if is_batched else np.broadcast_to(x, (size, *np.shape(x))) for x, is_batched in zip(operands, batched)]


def blank(shape: Sequence[int]) -> np.ndarray:
    """An array of this shape that takes no memory. Rearranging it shows what shape NumPy would give, or its error."""
    return np.empty(shape, [])


def implements(*functions: Function) -> Callable[[F], F]:
    """Make the decorated function what these NumPy functions do when they meet a tensor."""

    def register(ours: F) -> F:
        for function in functions:
            entry = ours if isinstance(function, np.ufunc) else _in_any_spelling(function, ours)
            NUMPY[function] = entry if function.__name__ in _GIVE_VIEWS else _as_new_array(entry)
        return ours

    return register


def _as_new_array(ours: Function) -> Function:
    return lambda *args, **options: as_new(ours(*args, **options), args)


def as_new(result: Array, args: Sequence[Array]) -> Array:
    """NumPy copies even where our function need not, as in a roll by 0. So a write must not reach an argument."""
    if not isinstance(result, Box):
        return result
    if is_followed(result) or any(result is x for x in leaves(args)):
        return writable(result.frozen())
    result.place = None
    return result


def as_view(a: Array, numpys: Function, ours: Function) -> Array:
    """`ours(a)`, which is to be a view of a exactly where `numpys(a)` is one, although it is computed otherwise."""
    return view_of(a, lambda x: numpys(x) if type(x) is np.ndarray else _alone(ours(x)))


def _alone(x: Array) -> Array:
    return x.bare() if isinstance(x, Box) else x


def if_numpy_has(name: str) -> list[Function]:
    """For `implements`: a function that only some of the NumPy versions that we support have."""
    return [getattr(np, name)] if hasattr(np, name) else []


def _in_any_spelling(function: Function, ours: Function) -> Function:
    """`ours`, which lists only the options that it supports, made to read a call as NumPy's `function` does."""

    def call(*args: Array, **options: Option) -> Array:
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
            args = ()
        first, out = next(iter(supported)), given.pop("out", None)
        if first not in given and not args:  # NumPy's name for the array varies between its aliases
            args = (given.pop(next(iter(given))),)
        for name in given.keys() - supported.keys():
            raise Unsupported(f"numpy.{function.__name__} with {name}=", "Write the call without it")
        if supported[first].kind is Parameter.VAR_POSITIONAL:
            args = given.pop(first, args)
        return ours(*args, **given) if out is None else NUMPY["out"](out, ours(*args, **given))

    return call


def _is_default(parameter: Parameter | None, value: Option) -> bool:
    return parameter is not None and type(value) is type(parameter.default) and value == parameter.default


def is_float(x: object) -> bool:
    """Whether x is a floating-point number, array or tensor: something that can have a gradient."""
    return isinstance(x, float) or (isinstance(x, (np.ndarray, np.generic, ArrayLike)) and x.dtype.kind == "f")


def as_float(x: object) -> Array:
    """`as_array`, with integers and booleans as float64: they would wrap around when subtracted."""
    array = as_array(x)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def cast(a: Array, dtype: DTypeLike | None) -> Array:
    """a in this dtype, or as it is for None. Unlike `astype`, it adds no op if there is nothing to change."""
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


def in_common_dtype(*arrays: Array) -> Sequence[Array]:
    """The arrays, all in the dtype that NumPy would promote them to."""
    dtypes = {x.dtype for x in arrays}
    if len(dtypes) == 1:
        return arrays
    dtype = np.result_type(*dtypes)
    return [cast(x, dtype) for x in arrays]
