"""The known slips in the gradient that flows back through time, each as a change at a site of the graph."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.testing.learners.courses.problem import GATES, columns
from minigrad.testing.learners.courses.simulator.cell_graph import Change, Slip, with_rule
from minigrad.testing.learners.report import listed

AGAIN = "The derivative of {} applies the activation again, to a value that is already activated."


def flow_slips(cell: str, order: str) -> list[Slip]:
    """Every slip for this cell. `order` is the learner's order of the gates, for the wording."""
    slips = [*carries(), *loop_bounds(), *activations("h" if cell == "rnn" else "figo"), *transposes(cell)]
    return slips if cell == "rnn" else [*slips, *cell_carries(), *cell_slopes(), *stackings(order)]


def cut(y: Any, s: Any) -> Any:
    """No gradient passes."""
    return 0 * y


def carries() -> Iterator[Slip]:
    """Slips in the gradient of h that one step hands to the one before."""
    text = "The gradient of the hidden state from the later step is not added to the upstream gradient."
    yield Slip("hidden-carry-dropped", text, ("dh",), (("carried h", cut),), loses_dh0=True)


def loop_bounds() -> Iterator[Slip]:
    """A skipped step hands back the carry that it was given."""

    def first(other: Change) -> Change:
        return lambda y, s: np.where(s.t == 0, other(y, s), y)

    text = "The backward loop skips the first step, t = 0."
    bypass = first(lambda y, s: s.h_prev)
    for output in (first(cut), bypass):  # some loops add the next upstream gradient before they go round
        changes = ("loop h", bypass), ("loop c", first(cut)), ("output", output)
        yield Slip("loop-bounds", text, ("loop",), changes, skips=0, loses_dh0=True)
    text = "The backward loop skips the last step, t = T - 1."
    yield Slip("loop-bounds", text, ("loop",), (("output", lambda y, s: y * (s.t < s.T - 1)),), skips=-1)


def slope_again(gate: str) -> Change:
    """The activation's slope, taken at its output instead of its input."""

    def change(y: Any, s: Any) -> Any:
        again = mg.sigmoid(y.data) if gate in "fio" else np.tanh(y.data)
        return s.z[gate] * (again * (1 - again) if gate in "fio" else 1 - again**2)

    return change


def activations(gates: str) -> Iterator[Slip]:
    """Wrong slopes, for every set of gates."""
    again = {gate: slope_again(gate) for gate in gates}
    missing = {gate: lambda y, s, gate=gate: s.z[gate] for gate in gates}
    for count in range(1, len(gates) + 1):
        for chosen in combinations(gates, count):
            where = "tanh" if gates == "h" else listed(chosen, "gate")
            equations = tuple(f"dz{gate}" for gate in chosen)
            text = AGAIN.format(where)
            yield Slip("derivative-of-activated", text, equations, tuple((gate, again[gate]) for gate in chosen))
            text = f"The derivative of {where} is left out."
            yield Slip("gate-derivative-missing", text, equations, tuple((gate, missing[gate]) for gate in chosen))


def untransposed(W: np.ndarray, gates: str) -> np.ndarray:
    """W, (H, G), with the square blocks of these gates transposed. An RNN has the one block."""
    blocks = np.split(W, W.shape[1] // len(W), axis=1)
    return np.hstack([block.T if gate in gates else block for gate, block in zip(GATES, blocks)])


def transposes(cell: str) -> Iterator[Slip]:
    """The recurrent weight, or one gate's square block of it, is used as it stands."""
    for gates in [GATES, *GATES] if cell == "lstm" else [GATES]:
        where = "" if gates == GATES else f" of gate {gates}"
        text = f"The recurrent weight{where} is not transposed on the way back. It is square, so no shape complains."

        def change(y: Any, s: Any, gates: str = gates) -> Any:
            return y + s.h_prev @ (untransposed(s.Wh, gates) - s.Wh)

        yield Slip("missing-transpose", text, ("dh_prev",), (("h @ Wh", change),))


def cell_carries() -> Iterator[Slip]:
    """Slips around `f * c_prev`. Learners who multiply dc out can make them in one of its two terms alone."""
    text = "The gradient of the cell state from the later step is not added."
    yield Slip("cell-carry-dropped", text, ("dc",), (("carried c", cut),))
    text = "The gradient of the cell state from the later step reaches the gates, but is not passed further back."
    changes = (("carried c", lambda y, s: y - s.f.detach() * s.c_prev),)
    yield Slip("cell-carry-dropped", text, ("dc", "dc_prev"), changes)

    def ungated(y: Any, s: Any) -> Any:
        return y + (1 - s.f.detach()) * s.c_prev

    text = "The gradient passed to the earlier cell state lacks the factor f"
    for site, change, where in [
        ("c", ungated, "."),
        ("carried c", ungated, ", in the term that comes from the later step."),
        ("tanh(c)", lambda y, s: y + (1 - y.data**2) * ungated(0, s), ", in the term that comes from dh."),
    ]:
        yield Slip("forget-gate-missing-from-carry", text + where, ("dc_prev",), ((site, change),))

    def ahead(y: Any, s: Any) -> Any:
        return s.f * (y - s.c_prev).detach()

    text = "The forget gate's gradient uses this step's cell state where the previous one belongs"
    for change, where in [
        (lambda y, s: y + ahead(y, s), "."),
        (lambda y, s: y + ahead(y, s) * (s.t > 0), ", at every step but t = 0."),
        (lambda y, s: y + ahead(y, s) * (s.t == 0), ", at t = 0. Is the initial c a view of an array filled later?"),
    ]:
        yield Slip("state-off-by-one", text + where, ("dzf",), (("c", change),))


def cell_slopes() -> Iterator[Slip]:
    """Wrong slopes of tanh(c): everywhere, or in one of the four formulas that dc is multiplied out into."""
    for gates, where in [("", "tanh(c)"), ("g", "every tanh"), ("figo", "every activation")]:
        changes = ("tanh(c)", slope_again("c")), *((gate, slope_again(gate)) for gate in gates)
        equations = "dc", *(f"dz{gate}" for gate in gates)
        yield Slip("derivative-of-activated", AGAIN.format(where), equations, changes)
    routes = {
        "": lambda s: s.z["c"],
        ", in the gradient of gate f": lambda s: s.f * s.c_prev.detach(),
        ", in the gradient of gate i": lambda s: s.i * s.g.detach(),
        ", in the gradient of gate g": lambda s: s.i.detach() * s.g,
        ", in the gradient of the earlier cell state": lambda s: s.f.detach() * s.c_prev,
    }
    for where, route in routes.items():

        def change(y: Any, s: Any, route: Any = route) -> Any:
            return y + (y.data**2 - s.z["c"].data ** 2) * route(s)

        text = f"1 - c**2 stands where 1 - tanh(c)**2 belongs{where}."
        yield Slip("tanh-of-cell", text, ("dc",), (("tanh(c)", change),))


def reorderings(order: str) -> Iterator[tuple[str, str]]:
    """Each other order that gradients can be stacked in: for the learner's layout, and the same swap for ours."""
    for stacked in map("".join, permutations(order)):
        if stacked != order:
            yield stacked, "".join(stacked[order.index(gate)] for gate in GATES)


def stackings(order: str) -> Iterator[Slip]:
    """The gates' gradients land in each other's columns."""
    for stacked, ours in reorderings(order):

        def change(y: Any, s: Any, ours: str = ours) -> Any:
            return with_rule(y, lambda g: g[:, columns(ours, s.H)])

        text = f"Backward stacks the gates as {', '.join(stacked)}, and forward has them as {', '.join(order)}."
        yield Slip("gates-permuted", text, ("stack",), (("stack", change),))
