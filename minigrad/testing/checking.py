"""`gradcheck`: from a function and its arguments to a report, or to an error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize, by_hand, by_library, linearize_on_numpy, on_numpy
from minigrad.testing.adapters.layers import PureLayer, is_layer
from minigrad.testing.adapters.libraries import Library, Untouched, library_behind, library_for
from minigrad.testing.arguments import Arguments, Function, Path, is_float, name_of, paths_of
from minigrad.testing.differences import probes
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.differences.judging import judge
from minigrad.testing.differences.layouts import Trial, Variation
from minigrad.testing.differences.reference_values import require_like
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report, first_few
from minigrad.tree import leaves, paths, tree_map

SECOND_ORDER = """The gradient is right, but the second-order check fails.
That check takes the backward pass as the function, so its outputs are the gradients, in order.
Every value that it reads must be differentiable too, which a saved intermediate result often is not.
{}"""


def gradcheck(
    f: Any,
    *args: Any,
    vjp: Function | None = None,
    order: int = 1,
    constant: Sequence[int | str] = (),
    like: Function | None = None,
    library: str | None = None,
    layouts: bool = True,
    names: Sequence[str] = (),
) -> Report:
    """Check a gradient of `f` at `args` against finite differences. There is no tolerance to choose.

        >>> x = np.array([0.5, -1.0])
        >>> gradcheck(np.sin, x, vjp=lambda g, x: (g * np.cos(x),)).unchecked
        ()

    Args:
        f: A function, or a layer: an object with `forward` and `backward`, whose weights are checked too.
        args: What to call it with. Arrays have any shape, and may be nested in tuples, lists and dicts, as may f's
            outputs. Whatever is not floating-point is held constant. With NumPy arrays the gradient under test is
            minigrad's, and with torch tensors or JAX arrays it is that library's.
        vjp: A hand-written backward pass to check instead, `vjp(g, *args)`. g is shaped like f's output, and the
            result is a tuple with one gradient per argument, shaped like it.
        order: 2 also checks the gradient of the backward pass, and so on.
        constant: The names or positions of float arguments that need no gradient.
        like: A function of the same arguments, whose values f must give. It is written in NumPy or in f's library.
        library: "torch" or "jax", to hand NumPy `args` to f as that library's arrays. A torch Function or Module
            needs none.
        layouts: Whether to try transposed, strided and broadcast arguments and upstream gradients too.
        names: What messages call the arguments. By default they use f's own names.

    Returns a `Report`. Raises `GradientMismatch` if the gradient is wrong, or `Inconclusive` if that is unclear.
    """
    __tracebackhide__ = True
    if type(order) is not int or order < 1:
        raise ValueError(f"order must be 1, 2 or a higher whole number, not {order!r}")
    with np.errstate(all="ignore"):  # steps leave domains and overflow; the results are checked instead
        chosen, unchecked = library_for(f, args, library), tuple[str, ...]()
        written: Linearize | None = None
        if vjp is None and is_layer(f):
            if order > 1:
                raise ValueError("a layer's backward pass cannot be differentiated: use order=1, or pass a function")
            if type(chosen) is not Library:
                raise TypeError("a layer with its own `backward` is checked on NumPy arrays: pass functions f and vjp=")
            layer = PureLayer(f, args)
            call, written, unchecked = layer.call, layer.linearize, layer.unchecked
        elif callable(f):
            call = chosen.prepare(f, args)
            written = by_hand(call.f, vjp) if vjp else None
        else:
            raise TypeError(f"gradcheck(f, *args) needs a function or a layer first, not {type(f).__name__}")
        names = [*names, *call.names[len(names) :]]
        declared = paths_of(constant, names)
        try:
            arguments = Arguments(call.args, names, declared + call.constant)
            report = Check(call.f, written, chosen, arguments, len(args), like, layouts).to_order(order)
        except (GradientMismatch, Inconclusive) as verdict:
            raise verdict.with_traceback(None) from verdict.__cause__  # our own frames would only bury the message
        except Exception as error:
            if type(chosen) is Library and (other := library_behind(error)):
                error.add_note(f'f was given NumPy arrays or minigrad tensors. Does it need library="{other}"?')
            raise
    notes = [
        f"No gradient was found for {name}. List it in `params`, and its gradient in `grads`." for name in unchecked
    ]
    if held := _held_constant(arguments):
        notes.append(f"Held constant: {first_few(held)}.")
    return report.adding(tuple(notes), unchecked)


def _held_constant(arguments: Arguments) -> list[str]:
    """The floats that got no gradient."""
    return [
        arguments.name(path)
        for path, x, is_varied in zip(paths(arguments.tree), leaves(arguments.tree), arguments.varied)
        if not is_varied and is_float(x.value if isinstance(x, Untouched) else x)
    ]


@dataclass
class Check:
    """Everything that is asked of one function at one point."""

    f: Function  # on the library's arrays
    written: Linearize | None  # its hand-written backward pass, or None for the library's own
    library: Library
    arguments: Arguments
    count: int  # how many of the arguments the caller gave. The others are a layer's weights.
    like: Function | None
    layouts: bool
    is_backward_pass: bool = False

    def to_order(self, order: int) -> Report:
        automatic = by_library(self.f, self.library, self.arguments.varied)
        linearize = self.written or automatic
        f, on_arrays = on_numpy(self.f, self.library), linearize_on_numpy(linearize, self.library)
        if self.like:
            out = on_arrays(*self.arguments.build(self.arguments.x))[0]
            require_like(out, self.like, self.library, self.arguments, self.count)
        ignored = self._outputs_without_gradient(linearize)
        function = FlatFunction(f, on_arrays, self.arguments, ignored)
        rng = np.random.default_rng(20)  # fixed, so that a failure can be repeated
        g = probes.signed(rng, function.size).astype(function.dtype).astype(float)
        report = judge(function, g, rng, automatic if self.written and type(self.library) is Library else None)
        if names := tuple(name_of("output", function.out, path) for path in ignored):
            report = report.adding((f"f gives {first_few(names)} no gradient, so none was sent back that way.",), names)
        if self.layouts and self.library.has_layouts:
            report = report.adding(self._vary_layouts(Trial(function, g)))
        if order == 1:
            return report
        higher = self._of_backward_pass(linearize, function.upstream(g), order - 1)
        worst = {name: max(size, higher.uncertainty[name]) for name, size in report.uncertainty.items()}
        report = replace(report, uncertainty=worst)
        return report.adding(higher.notes, tuple(f"{name} (second order)" for name in higher.unchecked))

    def _outputs_without_gradient(self, linearize: Linearize) -> list[Path]:
        if self.written or self.is_backward_pass:  # a gradient that is cut off from the graph is a fault
            return []
        args = tree_map(self.library.from_numpy, self.arguments.build(self.arguments.x))
        return self.library.outputs_without_gradient(lambda: linearize(*args)[0])

    def _vary_layouts(self, trial: Trial) -> tuple[str, ...]:
        notes = []
        for variation in trial.variations(self.count):
            try:
                is_same_function = trial.compare(variation)
            except GradientMismatch:
                raise
            except Exception:  # refusing is loud, and so does no harm
                notes.append(f"f refuses a {variation.layout.name} {variation.name}, so that layout was not checked.")
                continue
            if not is_same_function and variation.position >= 0:
                self._check_anew(variation)
                notes.append(f"f gives another output when {variation}. Its gradient is right for that output too.")
        return tuple(notes)

    def _check_anew(self, variation: Variation) -> None:
        """f is another function in this layout, rightly so if it draws a dropout mask in the order of memory."""
        old = self.arguments
        arguments = Arguments(old.tree, old.names, old.constant, partial(variation.applied, variation.layout.of))
        try:
            replace(self, arguments=arguments, layouts=False).to_order(1)
        except (GradientMismatch, Inconclusive) as verdict:
            verdict.args = (f"{verdict}\nThis happens when {variation}. That layout changes f's output too.",)
            raise

    def _of_backward_pass(self, linearize: Linearize, g: Any, order: int) -> Report:
        """Check the backward pass as a function of the arguments and the upstream gradient g."""

        def backward(*args: Any) -> list[Any]:
            return leaves(linearize(*args[:-1])[1](args[-1]))

        old = self.arguments
        extended = Arguments((*old.tree, g), [*old.names, "g"], old.constant)
        check = Check(backward, None, self.library, extended, 0, None, layouts=False, is_backward_pass=True)
        try:
            return check.to_order(order)
        except (GradientMismatch, Inconclusive) as verdict:
            verdict.args = (SECOND_ORDER.format(verdict),)
            raise
