"""`gradcheck`: from a function and its arguments to a report, or to an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize, by_hand, by_library, linearize_on_numpy, on_numpy
from minigrad.testing.adapters.layers import call_of
from minigrad.testing.adapters.libraries import Library, PreparedCall, Torch, Untouched, library_behind, library_for
from minigrad.testing.arguments import ArraySlot, FlatArguments, Function, Path, is_float, path_name, paths_of, plain
from minigrad.testing.differences import probes
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.differences.forward_mode import require_right_jvp
from minigrad.testing.differences.judging import judge
from minigrad.testing.differences.layouts import Variation, compare, variations
from minigrad.testing.differences.reference_values import require_like
from minigrad.testing.differences.subsets import freeze_arguments, leave_outputs_unused
from minigrad.testing.differences.trials import Trial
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
    symmetric: Sequence[int | str] = (),
    weights: Mapping[str, Any] = {},
    like: Function | None = None,
    library: str | None = None,
    layouts: bool = True,
    subsets: bool = True,
    sample_above: int = 512,
    names: Sequence[str] = (),
) -> Report:
    """Check a gradient of `f` at `args` against finite differences. There is no tolerance to choose.

        >>> x = np.array([0.5, -1.0])
        >>> gradcheck(np.sin, x, vjp=lambda g, x: (g * np.cos(x),)).unchecked
        ()

    Args:
        f: A function, or a layer: an object with `forward` and `backward`, whose weights are checked too.
        args: What to call it with. Arrays have any shape, and may be in any nest, as may f's outputs. Whatever is not
            floating-point is held constant. With NumPy arrays the gradient under test is minigrad's, and with torch
            tensors or JAX arrays it is that library's.
        vjp: A hand-written backward pass to check instead, `vjp(g, *args)`. g is shaped like f's output, and the
            result is a tuple with one gradient per argument, shaped like it.
        order: 2 also checks the gradient of the backward pass, and so on.
        constant: The names or positions of float arguments that need no gradient.
        symmetric: Those of matrices that must stay symmetric. Only the symmetric part of their gradient is checked.
        weights: Values for a layer's or a module's weights to use in place of its own, by the names in a report.
        like: A function of the same arguments, whose values f must give. It is written in NumPy or in f's library.
        library: "torch" or "jax", to hand NumPy `args` to f as that library's arrays. A torch Function or Module
            needs none.
        layouts: Whether to try transposed, strided and broadcast arguments and upstream gradients too.
        subsets: Whether to run a torch function with some arguments frozen, and with some outputs unused.
        sample_above: An array with more elements than this is checked along random directions, and at a sample of them.
        names: What messages call the arguments. By default they use f's own names.

    Returns a `Report`. Raises `GradientMismatch` if the gradient is wrong, or `Inconclusive` if that is unclear.
    """
    __tracebackhide__ = True
    if type(order) is not int or order < 1:
        raise ValueError(f"order must be 1, 2 or a higher whole number, not {order!r}")
    with np.errstate(all="ignore"):  # steps leave domains and overflow; the results are checked instead
        chosen = library_for(f, args, library)
        call, layer = call_of(f, args, chosen, vjp)
        if layer and order > 1:
            raise ValueError("a layer's backward pass cannot be differentiated: use order=1, or pass a function")
        written = layer.linearize if layer else by_hand(call.f, vjp) if vjp else None
        unchecked = layer.unchecked if layer else ()
        names = [*names, *call.names[len(names) :]]
        held, paired = paths_of(constant, names) + call.constant, paths_of(symmetric, names, "symmetric")
        try:
            arguments = FlatArguments(call.args, names, held, paired)
            check = PointCheck(call.f, written, chosen, arguments, len(args), like, layouts, subsets, sample_above)
            if weights:
                check.require_like()  # the reference knows only the weights that f came with
                arguments = FlatArguments(_with_weights(call, len(args), weights), names, held, paired)
                check = replace(check, arguments=arguments, like=None)
            report = check.to_order(order)
        except (GradientMismatch, Inconclusive) as verdict:
            raise verdict.with_traceback(None) from verdict.__cause__  # our own frames would only bury the message
        except Exception as error:
            if type(chosen) is Library and (other := library_behind(error)):
                error.add_note(f'f was given NumPy arrays or minigrad tensors. Does it need library="{other}"?')
            raise
    notes = [
        f"No gradient was found for {name}. List it in `params`, and its gradient in `grads`." for name in unchecked
    ]
    if constants := _held_constant(arguments):
        notes.append(f"Held constant: {first_few(constants)}.")
    if matrices := [slot.name for slot in arguments.slots if slot.path in paired]:
        notes.append(f"Kept symmetric, with only the symmetric part of the gradient checked: {first_few(matrices)}.")
    return report.adding(tuple(notes), unchecked)


def _with_weights(call: PreparedCall, count: int, weights: Mapping[str, Any]) -> list[Any]:
    """The call's arguments, with these in place of its own weights, which follow the first `count`."""
    own = dict(zip(call.names[count:], call.args[count:]))
    for name, x in weights.items():
        if name not in own:
            raise ValueError(f"weights= names {name!r}, but f's weights are: {', '.join(own) or 'none'}")
        if (new := np.array(x, plain(own[name]).dtype)).shape != np.shape(own[name]):
            raise ValueError(f"weights[{name!r}] has shape {new.shape}, but f's has shape {np.shape(own[name])}")
        own[name] = new if isinstance(own[name], np.ndarray) else new[()]
    return [*call.args[:count], *own.values()]


def _held_constant(arguments: FlatArguments) -> list[str]:
    """The floats that got no gradient."""
    return [
        arguments.name(path)
        for path, x, is_varied in zip(paths(arguments.tree), leaves(arguments.tree), arguments.varied)
        if not is_varied and is_float(x.value if isinstance(x, Untouched) else x)
    ]


@dataclass
class PointCheck:
    """Everything that is asked of one function at one point."""

    f: Function  # on the library's arrays
    written: Linearize | None  # its hand-written backward pass, or None for the library's own
    library: Library
    arguments: FlatArguments
    count: int  # how many of the arguments the caller gave. The others are a layer's weights.
    like: Function | None
    layouts: bool
    subsets: bool
    sample_above: int
    is_backward_pass: bool = False

    def require_like(self) -> None:
        if self.like:
            linearize = self.written or by_library(self.f, self.library, self.arguments.varied)
            out = linearize_on_numpy(linearize, self.library)(*self.arguments.build(self.arguments.x))[0]
            require_like(out, self.like, self.library, self.arguments, self.count)

    def to_order(self, order: int) -> Report:
        automatic = by_library(self.f, self.library, self.arguments.varied)
        linearize = self.written or automatic
        f, on_arrays = on_numpy(self.f, self.library), linearize_on_numpy(linearize, self.library)
        self.require_like()
        ignored = self._outputs_without_gradient(linearize)
        function = FlatFunction(f, on_arrays, self.arguments, self.sample_above, ignored)
        rng = np.random.default_rng(20)  # fixed, so that a failure can be repeated
        g = probes.signed(rng, function.size).astype(function.dtype).astype(float)
        report = judge(function, g, rng, automatic if self.written and type(self.library) is Library else None)
        if names := tuple(path_name("output", function.out, path) for path in ignored):
            report = report.adding((f"f gives {first_few(names)} no gradient, so none was sent back that way.",), names)
        if self.layouts and self.library.has_layouts:
            report = report.adding(self._vary_layouts(Trial(function, g)))
        if isinstance(self.library, Torch) and not (self.written or self.is_backward_pass):
            report = report.adding(self._vary_subsets(Trial(function, g)) if self.subsets else ())
            report = report.adding(self._check_jvp(function, self.library, linearize, rng))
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
        for variation in variations(trial, self.count):
            try:
                is_same_function = compare(trial, variation)
            except GradientMismatch:
                raise
            except Exception:  # refusing is loud, and so does no harm
                notes.append(f"f refuses a {variation.layout.name} {variation.name}, so that layout was not checked.")
                continue
            if not is_same_function and variation.position >= 0:
                self._check_anew(variation)
                notes.append(f"f gives another output when {variation}. Its gradient is right for that output too.")
        return tuple(notes)

    def _vary_subsets(self, trial: Trial) -> tuple[str, ...]:
        def linearize_for(slots: Sequence[ArraySlot]) -> Linearize:
            varied = [any(slot.path == path for slot in slots) for path in paths(self.arguments.tree)]
            return linearize_on_numpy(by_library(self.f, self.library, varied), self.library)

        leave_outputs_unused(trial)
        return tuple(freeze_arguments(trial, linearize_for))

    def _check_jvp(
        self, function: FlatFunction, torch: Torch, linearize: Linearize, rng: np.random.Generator
    ) -> tuple[str, ...]:
        args = self.arguments.build(self.arguments.x)
        with torch.mode(args):
            if not torch.has_own_jvp(linearize(*tree_map(torch.from_numpy, args))[0]):
                return ()
        try:
            require_right_jvp(function, partial(torch.push_forward, self.f), rng)
        except NotImplementedError:
            return ("A jvp was not checked, since another op in f has none.",)
        return ("The jvp agrees with the backward pass.",)

    def _check_anew(self, variation: Variation) -> None:
        """f is another function in this layout, rightly so if it draws a dropout mask in the order of memory."""
        old, arrange = self.arguments, partial(variation.applied, variation.layout.of)
        arguments = FlatArguments(old.tree, old.names, old.constant, old.symmetric, arrange)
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
        extended = FlatArguments((*old.tree, g), [*old.names, "g"], old.constant, old.symmetric)
        plain_check = replace(self, written=None, count=0, like=None, layouts=False, subsets=False)
        check = replace(plain_check, f=backward, arguments=extended, is_backward_pass=True)
        try:
            return check.to_order(order)
        except (GradientMismatch, Inconclusive) as verdict:
            verdict.args = (SECOND_ORDER.format(verdict),)
            raise
