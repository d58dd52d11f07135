"""Naming the SciPy function that asked a tensor for its plain numbers, and what to call in its place."""

import sys
from collections.abc import Iterator
from functools import reduce
from inspect import currentframe
from traceback import walk_stack
from types import FrameType, FunctionType

from minigrad.engine.refusals import Unsupported

_DENSITIES = "norm multivariate_normal t gamma beta dirichlet".split()
IN_MINIGRAD_SCIPY = {
    *[f"stats.{name}.{function}" for name in _DENSITIES for function in ("pdf", "logpdf")],
    *[f"stats.{name}.{function}" for name in ("poisson", "bernoulli") for function in ("pmf", "logpmf")],
    *"stats.norm.cdf stats.norm.logcdf special.logsumexp special.softmax special.log_softmax".split(),
    *[f"linalg.{name}" for name in "solve_triangular cho_factor cho_solve expm block_diag".split()],
}
_IN_NUMPY = {f"linalg.{name}" for name in "solve inv pinv det cholesky qr eigh eigvalsh svd svdvals norm".split()}
_STEP_BY_STEP = "Write the solver's steps in NumPy, in a Python loop or with mg.scan"
_OTHERS = {
    "integrate.odeint": _STEP_BY_STEP,
    "integrate.solve_ivp": _STEP_BY_STEP,
    "integrate.trapezoid": "Use np.trapezoid",
    "signal.convolve": "For vectors, use np.convolve",
    "signal.correlate": "For vectors, use np.correlate",
}


def refusal_to_convert(otherwise: str) -> TypeError:
    """The error for a tensor that cannot become a plain array. It says `otherwise`, unless SciPy is who asked."""
    names = [name for frame in _scipys_frames() for name in _public_names(frame)]
    if not names:
        return TypeError(otherwise)
    name = names[-1]  # the outermost is the one that the user called
    if name in IN_MINIGRAD_SCIPY:
        instead = f"Use ours, which has the same arguments: from minigrad.scipy import {name.partition('.')[0]}"
    elif name in _IN_NUMPY:
        instead = f"Use np.{name}"
    else:
        instead = _OTHERS.get(name, "Write its formula in NumPy, or add it with mg.primitive")
    return Unsupported(f"scipy.{name}", instead)


def _scipys_frames() -> Iterator[FrameType]:
    """Those that lie between here and the user's code, innermost first."""
    has_met_scipy = False
    for frame, _ in walk_stack(currentframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "scipy":
            has_met_scipy = True
            yield frame
        elif package not in ("numpy", "functools", "contextlib") and (has_met_scipy or package != "minigrad"):
            return


def _public_names(frame: FrameType) -> Iterator[str]:
    """What users call the frame's function, such as "stats.norm.pdf", or the function that it wraps."""
    code, variables, module = frame.f_code, frame.f_locals, frame.f_globals["__name__"]
    candidates = [(module, code.co_name)]
    # A distribution, such as `norm`, is the one object of a class such as `norm_gen`, whose base is some `rv_` class.
    if "self" in variables and not (owner := type(variables["self"]).__name__).startswith("rv_"):
        owner = owner.removesuffix("_gen").removesuffix("_frozen")
        candidates.append((module, owner if code.co_name.startswith("__") else f"{owner}.{code.co_name}"))
    wrapped = [variables.get(name) for name in code.co_freevars]
    candidates += [(f.__module__, f.__name__) for f in wrapped if isinstance(f, FunctionType)]
    for home, name in candidates:
        package = home.partition("._")[0]
        found = reduce(lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(package))
        if package.startswith("scipy.") and callable(found) and "._" not in f".{name}":
            yield f"{package.removeprefix('scipy.')}.{name}"
