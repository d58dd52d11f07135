"""Says how and where a learner's gradients differ from the right ones, whatever the cause."""

import numpy as np

from minigrad.testing.learners.courses.attempt import CourseAttempt
from minigrad.testing.learners.courses.conventions import Convention
from minigrad.testing.learners.courses.problem import GATES, TOLERANCE, CourseTrial, agree, fits
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from minigrad.testing.learners.report import listed, rounded


def wrong_steps(got: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The steps at which two (N, T, size) sequences differ."""
    return np.flatnonzero(~np.all(np.abs(got - right) <= TOLERANCE * np.abs(right).max(), axis=(0, 2)))


def wrong_gates(error: np.ndarray, order: str, allowed: float) -> list[str]:
    """The column blocks of `error` that are larger than is allowed."""
    return [gate for gate, block in zip(order, np.split(error, 4, axis=-1)) if np.abs(block).max() > allowed]


def difference(convention: Convention, name: str, got: np.ndarray | None, right: np.ndarray) -> str:
    """How one wrong gradient differs."""
    if got is None:
        return "not returned"
    if got.shape != right.shape:
        numbers = "the right numbers, but " if agree(got, right) or agree(got.T, right) else ""
        return f"{numbers}shape {got.shape}, where {right.shape} belongs"
    if not np.isfinite(got).all():
        return "holds NaN or infinity"
    if not got.any():
        return "all zeros"
    if right.ndim == 2 and agree(got.T, right):
        return "the transpose of the right one"
    if agree(got, (factor := np.vdot(got, right) / np.vdot(right, right)) * right):
        return f"{factor:.4g} times the right one"
    size = np.abs(right).max()
    text = f"off by up to {rounded(100 * np.abs(got - right).max() / size)}% of its largest value"
    if convention.cell == "lstm" and convention.key(name) in ("Wx", "Wh", "b") and name in convention.names.values():
        text += f", in {listed(wrong_gates(got - right, convention.order, TOLERANCE * size), 'gate')}"
    return text


def locate(trial: CourseTrial, right: Prediction) -> tuple[str, list[str]]:
    """Where the numbers first go wrong, and the keys of the equations that are used there."""
    convention, gradients = right.convention, right.gradients()
    wrong = [name for name, got in trial.gradients.items() if not agree(got, gradients[name])]
    keys = [convention.key(name) for name in wrong]
    dx = convention.names["x"]
    if "x" in keys and len(keys) > 1 and trial.gradients[dx].shape == gradients[dx].shape:
        return in_flow(convention.batch_first(trial.gradients[dx]), convention.batch_first(gradients[dx]), right)
    wrong = [name for name in wrong if fits(trial.gradients[name], gradients[name])]
    if not wrong:
        return "", keys
    text = f"in forming {listed(wrong)}"
    if keys == ["h0"]:
        return f"{text}, after step t = 0", keys
    if (t := first_bad_share(trial, convention, wrong)) is not None:
        text += f", as soon as step t = {t} has a share in {'it' if len(wrong) == 1 else 'them'}"
    if dx in trial.gradients and "x" not in keys:
        text += f". {dx} is right, so the right gradient reaches every step"
    return text, keys


def in_flow(got: np.ndarray, dx: np.ndarray, right: Prediction) -> tuple[str, list[str]]:
    """The last step whose dx is wrong, which is the first that backward meets, and the gates that are wrong there."""
    t, Wx = wrong_steps(got, dx)[-1], right.problem.Wx
    text = f"at step t = {t}, going back from t = {right.T - 1}"
    gates = []
    if right.problem.cell == "lstm" and len(Wx) > Wx.shape[1] and np.isfinite(got[:, t]).all():
        # With more inputs than gate columns, dx = dz @ Wx.T gives the learner's dz away.
        dz = got[:, t] @ np.linalg.pinv(Wx.T)
        if agree(dz @ Wx.T, got[:, t]):
            gates = wrong_gates(dz - right.dz[:, t], GATES, 10 * TOLERANCE * np.abs(right.dz[:, t]).max())
    if gates:
        text += f", in {listed([gate for gate in right.convention.order if gate in gates], 'gate')}"
    suspects = gates or list(GATES if right.problem.cell == "lstm" else "h")
    through_c = {"f", "g", "i"} <= set(suspects)
    if t == right.T - 1:
        keys = ["dc"] * through_c + [f"dz{gate}" for gate in suspects] + ["stack"] * (len(suspects) > 1) + ["x"]
        return f"{text}. Nothing has been carried yet, so the fault is within one step", keys
    keys = ["dh_prev", "dh"] * bool({"o", "h"} & set(suspects)) + ["dc_prev", "dc"] * through_c
    text += ". The later steps are right, so look at what is handed back, and at the loop"
    return text, [*(keys or [f"dz{gate}" for gate in suspects]), "loop"]


def first_bad_share(trial: CourseTrial, convention: Convention, names: list[str]) -> int | None:
    """The first t for which an upstream gradient that ends at step t makes one of these gradients wrong."""
    steps = np.arange(trial.problem.dhs.shape[1])
    for t in range(len(steps)):
        problem = trial.problem.scaled((steps <= t)[:, None])
        got, right = CourseAttempt(convention, problem).backward(), Prediction(convention, problem)
        if not all(agree(got.get(name), right.total(name)) for name in names):
            return t
    return None
