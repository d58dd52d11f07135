"""`compare`, `sweep` and `passes`: set each route up, hold it to the first one's results, and then time it."""

import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minigrad.bench.agreement import require_agreement
from minigrad.bench.results import Comparison, Measurement, Sweep
from minigrad.bench.routes import Route, route_named
from minigrad.bench.subject import Subject
from minigrad.bench.timing import durations, wait_until_quiet
from minigrad.errors import NotCompiledWarning
from minigrad.testing.arguments import Function, named_leaves, plain, rounding_unit
from minigrad.testing.verdicts import GradientMismatch
from minigrad.tree import Nest, leaves, pairs, refill, tree_map

PATIENCE = 3.0  # seconds after which a run starts to say what it is doing


def compare(
    f: Any,
    *args: Nest,
    vjp: Function | None = None,
    jax: bool | Function = False,
    torch: Function | None = None,
    routes: Sequence[str] | None = None,
    constant: Sequence[int | str] = (),
    seconds: float = 0.3,
    tolerance: float | None = None,
    check: bool = True,
    progress: bool = True,
) -> Comparison:
    """Time the forward and the backward pass of `f(*args)` by each route, and measure their memory.

        >>> result = compare(np.tanh, np.ones(100), vjp=lambda g, x: g / np.cosh(x) ** 2, seconds=0.01)
        >>> list(result), result["jit"].backward > 0
        (['graph', 'jit', 'by hand'], True)

    Args:
        f: A NumPy function, or a layer as in `gradcheck`. The route "graph" is minigrad's gradient of it with nothing
            compiled, and "jit" is that of `mg.jit(f)`. A torch module, or a function of tensors, has only "torch".
        args: What to call it with. Every float among them gets a gradient, as does each weight of a layer or module.
        vjp: A hand-written backward pass, `vjp(g, *args)`, for the route "by hand". A layer has its own.
        jax: True adds the route "jax", which runs `as_jax(f)`. A JAX version of f will do too.
        torch: A torch version of f, for the route "torch".
        routes: The routes to run, if not all of those. There is also "as written", in which only the `scan` and `jit`
            that f itself calls are compiled.
        constant: The names or positions of float arguments that need no gradient.
        seconds: For how long to time each route. At least three rounds are timed, unless this is 0.
        tolerance: By what share of its size an array may differ between routes. It is 1e-4 in float64 and about 1e-3
            in float32.
        check: Whether the routes must agree. Pass False if f is random.
        progress: Whether a run that has taken a few seconds says on standard error what it is measuring.

    Returns a `Comparison`. Raises `GradientMismatch`, before any timing, if the routes' results disagree.
    """
    __tracebackhide__ = True
    subject = Subject(f, args, vjp, jax, torch, constant)
    return _compared(subject, _Commentary(progress), routes, seconds, tolerance, check)


def sweep(make: Callable[[Any], tuple[Any, Sequence[Nest]]], sizes: Iterable[Hashable], **options: Any) -> Sweep:
    """`compare(f, *args, **options)` for each size, where `f, args = make(size)`.

    A size is whatever tells the cases apart: a number of steps, a length of truncation, or True and False.

    >>> result = sweep(lambda n: (np.tanh, [np.ones(n)]), [10, 100_000], routes=["graph"], seconds=0.01)
    >>> result[100_000]["graph"].peak_bytes > result[10]["graph"].peak_bytes
    True
    """
    __tracebackhide__ = True
    result, sizes, progress = Sweep(), list(dict.fromkeys(sizes)), _Commentary(options.pop("progress", True))
    if not sizes:
        raise ValueError("sweep needs at least one size")
    of_subject = {key: options.pop(key) for key in ("vjp", "jax", "torch", "constant") if key in options}
    for k, size in enumerate(sizes, 1):
        match make(size):
            case f, tuple() | list() as args:
                progress.place = f"size {size} ({k} of {len(sizes)}): "
            case _:
                raise TypeError("make(size) must return a pair (f, args), where args is a tuple or list of arguments")
        try:
            result[size] = _compared(Subject(f, args, **of_subject), progress, **options)
        except Exception as error:
            error.add_note(f"This is at size {size}.")
            raise
    return result


def passes(
    f: Any,
    *args: Nest,
    route: str | None = None,
    vjp: Function | None = None,
    jax: bool | Function = False,
    torch: Function | None = None,
    constant: Sequence[int | str] = (),
) -> tuple[Callable[[], Nest], Callable[[], Nest]]:
    """`(forward, backward)` by one of `compare`'s routes: two functions of no arguments, which have run once already.

    `forward()` gives f's output, and `backward()` its gradients for a fixed, random upstream gradient. Either can be
    called any number of times, as pytest-benchmark's `benchmark(backward)` does.

    Without `route`, it is the route of the code that you bring: a `vjp`, `jax` or `torch` version, a layer's own
    `backward`, or an f that is written in torch. For a plain function it is "jit".

    >>> forward, backward = passes(np.tanh, np.zeros(3))
    >>> forward()
    array([0., 0., 0.])
    """
    subject = Subject(f, args, vjp, jax or route == "jax", torch, constant)
    chosen = route_named(route or subject.main_route(), subject, again=True)
    with chosen.mode():
        out, pullback = chosen.forward()
        upstream = chosen.upstream(out, _random_like(tree_map(chosen.library.to_numpy, out)))
        pullback(upstream)

    def forward() -> Nest:
        with chosen.mode():
            return chosen.forward()[0]

    def backward() -> Nest:
        with chosen.mode():
            return chosen.all_gradients(pullback(upstream))

    return forward, backward


class _Commentary:
    """Whole lines, which a terminal, a notebook and a log all show. A bar's own thread would disturb the timing."""

    def __init__(self, is_wanted: bool) -> None:
        self.place, self._start = "", time.perf_counter() if is_wanted else np.inf

    def __call__(self, doing: str) -> None:
        if (elapsed := time.perf_counter() - self._start) > PATIENCE:
            print(f"{elapsed:4.0f} s  {self.place}{doing}", file=sys.stderr, flush=True)


class _WarmRoute:
    """A route after its first round. It gets the upstream gradient of the `reference`, if there is one."""

    def __init__(self, name: str, subject: Subject, reference: "_WarmRoute | None") -> None:
        start = time.perf_counter()
        self.name, self.route = name, (route := route_named(name, subject))
        with route.mode():
            out, pullback = route.forward()
            self.out: Nest = tree_map(lambda y: np.array(plain(route.library.to_numpy(y))), out)
            if reference:
                self.out = _in_order_of(reference.out, self.out)
            self.g: Nest = reference.g if reference else _random_like(self.out)
            self.upstream = route.upstream(out, tree_map(np.copy, self.g))
            given = pullback(self.upstream)
        self.first_call = time.perf_counter() - start
        self.gradients = subject.named(tree_map(route.library.to_numpy, route.gradients(given)))

    def require_like(self, other: "_WarmRoute", tolerance: float | None) -> None:
        outputs = [named_leaves("output", tree_map(lambda y: y.astype(float), trial.out)) for trial in (self, other)]
        eps = rounding_unit(*self.route.subject.dtypes, *[y.dtype for y in leaves([self.out, other.out])])
        tolerance = tolerance or max(1e-4, 3 * eps**0.5)
        require_agreement(outputs[0], outputs[1], tolerance)
        require_agreement(self.gradients, other.gradients, tolerance, rounding=min(30 * eps, 1e-3))


def _compared(
    subject: Subject,
    progress: _Commentary,
    routes: Sequence[str] | None = None,
    seconds: float = 0.3,
    tolerance: float | None = None,
    check: bool = True,
) -> Comparison:
    __tracebackhide__ = True
    names = subject.routes() if routes is None else [*dict.fromkeys([routes] if isinstance(routes, str) else routes)]
    if not names:
        raise ValueError("routes= must name at least one route")
    trials, notes = list[_WarmRoute](), list[str]()
    while names:
        progress(f"warming up {(name := names.pop(0))}")
        try:
            with _noting_warnings(notes, name):
                trials.append(_WarmRoute(name, subject, trials[0] if trials else None))
            if check and len(trials) > 1:
                trials[-1].require_like(trials[0], tolerance)
        except GradientMismatch as error:
            raise _explained(error, name, trials[0].name if trials else None) from None
        except Exception as error:
            if routes is not None or name != "graph" or not subject.is_by_hand:
                error.add_note(f'This is in the route "{name}".')
                raise
            names.remove("jit")
            reason = f"{type(error).__name__}: {error}".splitlines()[0].split(". ")[0]
            notes.append(f"graph and jit are left out, since minigrad cannot differentiate f ({reason}).")
    result = Comparison(notes=notes)
    for trial in trials:
        progress(f"timing {trial.name}")
        with warnings.catch_warnings(action="ignore"), trial.route.mode():  # they were given once, above
            times = _timed(trial.route, trial.upstream, seconds)
            result[trial.name] = Measurement.of(times, trial.route.peak_bytes(trial.upstream), trial.first_call)
    return result


@contextmanager
def _noting_warnings(notes: list[str], route: str) -> Iterator[None]:
    """Give each of the block's warnings once. If something did not compile, the table must say so too."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for warning in {str(w.message): w for w in caught}.values():
        if warning.category is NotCompiledWarning:
            notes.append(f"In the route {route}, {warning.message}")
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def _timed(route: Route, upstream: Any, seconds: float) -> np.ndarray:
    """Each backward pass follows a forward pass of its own, as it does in training."""
    pullbacks = []
    wait_until_quiet()
    route.both(upstream)  # wakes this route's threads
    return durations(lambda: pullbacks.append(route.forward()[1]), lambda: pullbacks.pop()(upstream), seconds=seconds)


def _random_like(out: Nest) -> Nest:
    """An upstream gradient. That of a lone number is 1, since a loss layer's `backward` may take no other."""
    rng, arrays = np.random.default_rng(0), [*map(plain, leaves(out))]
    if not any(y.dtype.kind == "f" for y in arrays):
        raise TypeError("f must return floating-point numbers to have a backward pass")
    if [y.shape for y in arrays] == [()]:
        return refill(out, [np.ones((), arrays[0].dtype)])
    floats = [np.where(np.isfinite(y), rng.standard_normal(y.shape), 0) for y in arrays]
    return refill(out, [g.astype(y.dtype) if y.dtype.kind == "f" else 0 * g for g, y in zip(floats, arrays)])


def _in_order_of(expected: Nest, out: Nest) -> Nest:
    """`out`, with the keys of its dicts in the expected order. It must have the same shapes to take the same g."""
    try:
        parts = [y for _, y in pairs(expected, out)]
    except ValueError as error:
        raise GradientMismatch(f"Their outputs are nested differently: {error}.") from None
    shapes = [[getattr(y, "shape", type(y).__name__) for y in each] for each in (parts, leaves(expected))]
    if shapes[0] != shapes[1]:
        raise GradientMismatch("Their outputs have the shapes {} and {}.".format(*shapes))
    return refill(expected, parts)


def _explained(error: GradientMismatch, name: str, first: str | None) -> GradientMismatch:
    lead = f'The routes "{name}" and "{first}" disagree' if first else f'The route "{name}" fails'
    advice = "`gradcheck` can tell which gradient is right. If f is random, pass check=False."
    return GradientMismatch(f"{lead}, so nothing was timed. {error}\n{advice}", error.argument, error.index)
