"""`scipy.special`. Those of its functions whose values SciPy computes, such as `gammaln`, need SciPy when called."""

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, Axis, Function, as_operand
from minigrad.nn import softmax as softmaxes
from minigrad.ops import reductions
from minigrad.ops.define import as_float
from minigrad.ops.elementwise import held_constant


def logsumexp(a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False) -> Array:
    """log(sum(b * exp(a))) over `axis`, without overflow. `return_sign` gives the log of the sum's size, and its sign.

    >>> logsumexp([1000.0, 0.0], b=[1.0, 5.0]).item()
    1000.0
    """
    if b is None and not return_sign:
        return reductions.logsumexp(a, axis, keepdims)
    a, b = as_float(a), 1.0 if b is None else as_operand(b)
    counted = np.where(b == 0, -np.inf, held_constant(a)) + np.zeros(np.shape(b), a.dtype)
    peak = np.max(counted, axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    with np.errstate(all="ignore"):
        # A weight of 0 has a gradient too, so its term stays in unless it would make 0 times infinity.
        is_left_out = (b == 0) & ~np.isfinite(np.exp(held_constant(a) - peak))
        total = np.sum(b * np.exp(np.where(is_left_out, 0, a - peak)), axis, keepdims=keepdims)
        result = np.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (result, np.sign(total)) if return_sign else result


def softmax(x: Array, axis: Axis = None) -> Array:
    """exp(x), scaled to sum to 1 over `axis`. As in SciPy, and unlike in `mg.softmax`, that is by default every axis.

    >>> softmax(np.zeros((2, 2)))[0]
    array([0.25, 0.25])
    """
    return softmaxes.softmax(x, axis)


def log_softmax(x: Array, axis: Axis = None) -> Array:
    """`log(softmax(x, axis))`, accurate for very unlikely entries too."""
    return softmaxes.log_softmax(x, axis)


def _ufunc(name: str) -> Function:
    """What SciPy's ufunc of this name does to a tensor, as a function that takes plain arrays too."""

    def call(*operands: Array) -> Array:
        return NUMPY[f"scipy.special.{name}"](*map(as_operand, operands))

    call.__name__, call.__qualname__, call.__doc__ = name, name, f"`scipy.special.{name}`, for arrays and tensors."
    return call


expit, log_expit, logit = map(_ufunc, ["expit", "log_expit", "logit"])
erf, erfc, erfinv, erfcinv = map(_ufunc, ["erf", "erfc", "erfinv", "erfcinv"])
ndtr, log_ndtr, ndtri = map(_ufunc, ["ndtr", "log_ndtr", "ndtri"])
gamma, gammaln, psi, beta, betaln = map(_ufunc, ["gamma", "gammaln", "psi", "beta", "betaln"])
xlogy, xlog1py = map(_ufunc, ["xlogy", "xlog1py"])
digamma = psi
