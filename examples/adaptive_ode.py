"""Fitting a differential equation through a solver that chooses its own steps. It needs SciPy.

Hares and lynxes are counted 20 times, with noise. Between two counts, a `while_loop` takes as many steps as the
accuracy needs. SciPy's optimizer gets the gradient through all of them, and recovers the equation's four rates.
"""

import numpy as np
from scipy.optimize import minimize

import minigrad as mg

TRUTH = {"hare births": 1.5, "hares eaten": 1.0, "lynx births": 0.8, "lynx deaths": 2.5}
START, GAPS = np.array([2.0, 1.0]), np.full(20, 0.25)
TOLERANCE = 1e-6


def slope(y, rates):
    hares, lynxes = y
    return np.stack([hares * (rates[0] - rates[1] * lynxes), lynxes * (rates[2] * hares - rates[3])])


def advanced(y, dt, gap, rates):
    """The populations after the time `gap`, and the size of step to go on with, by Bogacki and Shampine's method."""

    def try_step(state):
        left, y, dt = state
        h = np.minimum(dt, left)
        k1 = slope(y, rates)
        k2 = slope(y + h / 2 * k1, rates)
        k3 = slope(y + 3 * h / 4 * k2, rates)
        new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        rougher = y + h * (7 * k1 + 6 * k2 + 8 * k3 + 3 * slope(new, rates)) / 24
        error = (
            mg.stop_gradient(np.max(np.abs(new - rougher))) / TOLERANCE
        )  # the choice of step is no part of the model
        left, y = mg.cond(error <= 1, lambda: (left - h, new), lambda: (left, y))
        return left, y, h * np.clip(0.9 / np.cbrt(error + 1e-9), 0.2, 5)

    return mg.while_loop(lambda state: state[0] > 0, try_step, (gap, y, dt), max_steps=100_000)[1:]


def populations(rates):
    def cell(state, gap):
        y, dt = advanced(*state, gap, rates)
        return (y, dt), y

    return mg.scan(cell, (START, 0.1), GAPS, axis=0)[1]


def misfit(logs, counts):
    """The optimizer moves the logarithms of the rates, so that they stay positive."""
    return np.mean(np.log(populations(np.exp(logs)) / counts) ** 2)


counts = populations(np.array([*TRUTH.values()])) * np.random.default_rng(0).lognormal(0, 0.02, (len(GAPS), 2))
fit = minimize(mg.jit(mg.value_and_grad(misfit)), np.log([1.0, 1.0, 1.0, 2.0]), (counts,), "L-BFGS-B", jac=True)
print(f"After {fit.nfev} runs of the solver and its gradient:")
for (name, true), found in zip(TRUTH.items(), np.exp(fit.x)):
    print(f"{name}: true {true:.3f}, fitted {found:.3f}")
