"""`fuzz`: `gradcheck` on shapes and values that Hypothesis draws and shrinks."""

import sys
from collections.abc import Mapping
from typing import Any

import hypothesis
import numpy as np
from hypothesis.strategies import SearchStrategy
from numpy.typing import DTypeLike

from minigrad.testing.adapters.libraries import as_dtype, library_for
from minigrad.testing.arguments import Function
from minigrad.testing.fuzzing.examples import Examples, Sizes
from minigrad.testing.fuzzing.identity import identity
from minigrad.testing.fuzzing.reproduction import Caller
from minigrad.testing.fuzzing.search import FuzzFinding, FuzzSearch, Tally
from minigrad.testing.fuzzing.target import FuzzTarget


def fuzz(
    f: Any,
    shapes: str | SearchStrategy[Mapping[str, Any]],
    vjp: Function | None = None,
    *,
    like: Function | None = None,
    library: str | None = None,
    sizes: Sizes | None = None,
    dtype: DTypeLike = np.float64,
    ties: bool = True,
    weights: bool = True,
    layouts: bool = True,
    subsets: bool = True,
    order: int = 1,
    max_examples: int | None = None,
    settings: hypothesis.settings | None = None,
) -> Tally:
    """Run `gradcheck` on many arguments that fit `shapes`, and shrink any failure to the smallest example.

        >>> fuzz(np.matmul, "x: N D, W: D H", vjp=lambda g, x, W: (g @ W.T, x.T @ g), max_examples=5).passed
        5

    Args:
        f: A function or a layer.
        shapes: Each argument's name and sizes, in the language that `strategies.arguments` describes; or any
            Hypothesis strategy of a dict of arguments. If the names are those of f's parameters, each goes to its
            parameter. Otherwise they are passed in the order given.
        vjp: A hand-written backward pass, `vjp(g, *args)`. Without one, the library's own gradient is checked.
        like: A function of the same arguments, whose values f must give. It is written in NumPy or in f's library.
        library: "torch" or "jax", if f takes that library's arrays. A torch Function or Module needs none.
        sizes: For any named size, a number or a pair (least, most). The others run from 1 to 6, and in a few
            examples one of them is 9, 17, 33 or 65.
        dtype: The dtype of the float arguments that name none.
        ties: Whether some examples are made of small round numbers, and so have zeros and equal elements.
        weights: Whether to draw the weights of a layer or a torch module too. Its own are never changed.
        layouts: Whether to try transposed, strided and broadcast arguments and upstream gradients too.
        subsets: Whether to run a torch function with some arguments frozen, and with some outputs unused.
        order: 2 also checks the gradient of the backward pass.
        max_examples: How many examples to try. By default Hypothesis's current profile decides.
        settings: Hypothesis settings to use in place of that profile.

    Returns a `Tally`. Raises `GradientMismatch` for the smallest failing example, with lines to paste that repeat the
    failure, and `Inconclusive` if more than half of the examples were.
    """
    __tracebackhide__ = True
    if isinstance(shapes, SearchStrategy) and (sizes or not ties or as_dtype(dtype) != np.float64):
        raise TypeError("sizes=, dtype= and ties= go with a string of shapes. A strategy draws what it draws.")
    source = shapes if isinstance(shapes, SearchStrategy) else Examples(shapes, sizes, dtype, ties)
    library_for(f, (), library)  # a wrong name is no example's fault
    caller, chosen = sys._getframe(1), _settings(settings, max_examples)
    options = {"vjp": vjp, "like": like, "library": library, "layouts": layouts, "subsets": subsets, "order": order}
    target = FuzzTarget(f, options, Caller(caller))
    what = identity((f, *options.values(), shapes, str(sizes), as_dtype(dtype).name, ties, weights))
    search = FuzzSearch(target, chosen, f"{caller.f_code.co_qualname} {what}", weights and hasattr(f, "forward"))
    failure = (
        _failure_among(source, search) if isinstance(source, Examples) else search.draw(source, chosen.max_examples)
    )
    tally = search.finished(failure)
    if hypothesis.Phase.generate in chosen.phases and not tally.passed:
        if isinstance(shapes, SearchStrategy):
            raise ValueError("The strategy gave no example. Do its filters reject everything?")
        raise ValueError(f"No sizes make every axis of {shapes!r} at least 1. Widen them with sizes=.")
    return tally


def _failure_among(examples: Examples, search: FuzzSearch) -> FuzzFinding | None:
    """Up to a quarter of the examples have a long axis. A failure among the small ones is reported before any other."""
    count = search.settings.max_examples
    room = count // 4 if hypothesis.Phase.generate in search.settings.phases else 0
    with_long_axis = search.try_long_axes(examples, room)
    if small := search.draw(examples.strategy(), count - len(search.with_long_axes)):
        return small
    if with_long_axis:
        return search.shrink_long_axis(examples, with_long_axis)
    return search.try_large_values(examples, room // 2)


def _settings(given: hypothesis.settings | None, max_examples: int | None) -> hypothesis.settings:
    base = given or hypothesis.settings()
    return hypothesis.settings(
        base,
        max_examples=base.max_examples if max_examples is None else max_examples,
        deadline=None,  # one example is hundreds of calls of f
        phases=[phase for phase in base.phases if phase is not hypothesis.Phase.explain],
        suppress_health_check=list(hypothesis.HealthCheck),  # they advise on strategies, and these are ours
    )
