"""The functions and classes that are known to be transparent, though their code is native or is not walked.

Something is *transparent* if what it does depends on its arguments alone. Nothing that touches files, clocks, the
environment or a source of randomness belongs here. What is missing by mistake only makes a function run uncompiled.
"""

import sys
import types
import weakref
from collections.abc import Callable
from functools import lru_cache, partial, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

from minigrad.engine.arraylike import NUMPY

F = TypeVar("F", bound=Callable[..., Any])

_LISTED = {
    "builtins": """abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict divmod enumerate
        filter float format frozenset getattr hasattr hash hex int isinstance issubclass iter len list map max min
        next object oct ord pow print property range repr reversed round set setattr slice sorted staticmethod str sum
        super tuple type vars zip""",
    "abc": "ABC ABCMeta abstractmethod",
    "argparse": "Namespace _AttributeHolder",
    "collections": "Counter OrderedDict defaultdict deque",
    "contextlib": "_GeneratorContextManager ExitStack contextmanager nullcontext suppress",
    "copy": "copy deepcopy",
    "dataclasses": "asdict astuple field fields is_dataclass replace",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "functools": "cached_property partial reduce wraps",
    "logging": "critical debug error exception getLogger info log warning",
    "types": "MappingProxyType SimpleNamespace",
    "warnings": "warn",
    "numpy": """angle apply_along_axis apply_over_axes arange array array2string array_equiv asanyarray asarray
        ascontiguousarray asfortranarray bartlett bincount blackman broadcast broadcast_shapes can_cast choose compress
        copyto corrcoef cumulative_prod cumulative_sum diag_indices diag_indices_from digitize dtype ediff1d einsum_path
        empty errstate extract eye fill_diagonal finfo fromfunction fromiter full geomspace hamming hanning histogram
        histogram2d histogramdd i0 identity iinfo indices intersect1d iscomplex isdtype isin isneginf isposinf isreal
        isrealobj isscalar issubdtype iterable ix_ kaiser lexsort logspace may_share_memory nanargmax nanargmin
        nancumprod nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile nanstd nanvar ndarray ndenumerate
        ndindex nditer ones piecewise place poly polyadd polyder polyfit polyint polymul promote_types put
        put_along_axis putmask ravel_multi_index require resize roots setdiff1d shares_memory tri tril_indices
        tril_indices_from trim_zeros triu_indices triu_indices_from union1d unique unravel_index unwrap vander vectorize
        zeros c_ index_exp mgrid ogrid r_ s_""",
    "numpy.lib.stride_tricks": "as_strided sliding_window_view",
    "numpy.random": "Generator",  # for annotations. Making one takes a bit generator, and those are not listed.
}
_WHOLE_MODULES = set(
    """_bisect _heapq _operator cmath enum itertools math numbers operator typing
    numpy.exceptions numpy.fft numpy.linalg numpy.typing""".split()
)
_OURS = tuple(f"minigrad.{name}" for name in "compiler engine errors hiding nn numpy ops scipy transforms tree".split())

# A generator's state is watched if one of these is named. Its other attributes, such as `seed`, are not transparent.
DRAWS = frozenset(
    """beta betavariate binomial bytes chisquare choice choices dirichlet exponential expovariate f gamma gammavariate
    gauss geometric getrandbits gumbel hypergeometric integers laplace logistic lognormal lognormvariate logseries
    multinomial multivariate_normal negative_binomial normal normalvariate pareto permutation permuted poisson power
    rand randint randn random random_sample randrange rayleigh sample shuffle standard_cauchy standard_exponential
    standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf""".split()
)


def is_ours(module: object) -> bool:
    """Whether this module of minigrad's holds transparent code alone. Those that save, time or draw pages do not."""
    return isinstance(module, str) and module.startswith(_OURS)


def is_trusted(x: Any) -> bool:
    """Whether calling x, or anything that it has as an attribute, depends on the arguments alone."""
    if id(x) in _listed(len(sys.modules)) or x is NotImplemented:
        return True
    if isinstance(x, np.ufunc):  # NumPy's and SciPy's. One from `np.frompyfunc` has only object types.
        return any("O" not in types for types in x.types)
    if (
        isinstance(x, type)
        and issubclass(x, (BaseException, np.number, np.bool_))
        and x.__module__ in ("builtins", "numpy")
    ):
        return True
    if x is np.generic or isinstance(x, (types.GenericAlias, types.UnionType)) or type(x).__module__ == "typing":
        return True
    if isinstance(x, (types.MethodDescriptorType, types.WrapperDescriptorType)):
        return is_trusted(x.__objclass__)
    is_defined = isinstance(x, (type, types.FunctionType, types.BuiltinFunctionType, type(np.sum)))
    return is_defined and _home_of(x) in _WHOLE_MODULES


def _home_of(x: Any) -> object:
    """The module that defined x. A wrapper may have taken the `__module__` of what it wraps."""
    if (
        isinstance(x, types.FunctionType)
        and x.__closure__
        and not str(x.__globals__.get("__name__")).startswith("numpy")
    ):
        return None
    return getattr(x, "__module__", None)


@lru_cache(1)
def _listed(_modules: int) -> dict[int, object]:
    """By id. It is made again once more modules have been imported, since we import none for its sake."""
    found = [*NUMPY]
    for module, names in _LISTED.items():
        found += [getattr(sys.modules.get(module), name, None) for name in names.split()]
    return {id(x): x for x in found}


_promised: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
promises = [0]  # how many have been made. Each may lift a refusal.


def pure(f: F) -> F:
    """A decorator that promises that whatever minigrad cannot see into makes no difference to f's results.

    `jit` and `scan` then compile f, and functions that call it, even if it uses an `lru_cache`, a table of pandas or
    another library. They read those once, during the trace. What they can see, such as a global number, is still
    watched.

    >>> from functools import lru_cache
    >>> @mg.pure
    ... @lru_cache
    ... def weights(n):
    ...     return np.linspace(0, 1, n)
    >>> mg.jit(lambda x: x @ weights(len(x)))(np.ones(3))
    np.float64(1.5)
    """
    if not callable(f):
        raise TypeError(f"pure needs a function, got {type(f).__name__}")
    if not type(f).__weakrefoffset__:
        f = cast(F, update_wrapper(partial(f), f, updated=()))
    _promised[id(f)] = f
    promises[0] += 1
    return f


def is_pure(x: object) -> bool:
    """`lru_cache` may have been applied before the promise, or after it."""
    return id(x) in _promised or (hasattr(type(x), "cache_info") and is_pure(x.__wrapped__))  # type: ignore[attr-defined]
