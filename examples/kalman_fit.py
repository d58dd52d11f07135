"""Fitting a Kalman filter by maximum likelihood, with SciPy's optimizer and minigrad's gradient. It needs SciPy.

A damped oscillator is pushed about by random forces, and only its position is measured, with noise. From those
measurements alone, the fit recovers its frequency, its damping and the sizes of both kinds of noise.
"""

import numpy as np
from scipy.optimize import minimize

import minigrad as mg

T = 2000
TRUTH = {"frequency": 0.3, "damping": 0.05, "force noise": 0.2, "sensor noise": 0.5}
H = np.array([[1.0, 0.0]])  # a measurement sees the first of the state's two numbers


def matrices(frequency, damping, force_noise, sensor_noise):
    """F (2, 2) moves the state one step on. Q (2, 2) and R (1, 1) are the covariances of the two noises."""
    rotation = np.cos(frequency) * np.eye(2) + np.sin(frequency) * np.array([[0.0, 1.0], [-1.0, 0.0]])
    return np.exp(-damping) * rotation, force_noise**2 * np.eye(2), sensor_noise**2 * np.eye(1)


def kalman_cell(state, y, F, Q, R):
    """The state is the estimate m (2,) and its covariance P (2, 2). The output is -log p(y), less a constant."""
    m, P = state
    m, P = F @ m, F @ P @ F.T + Q
    surprise, S = y - H @ m, H @ P @ H.T + R
    gain = np.linalg.solve(S, H @ P).T
    cost = 0.5 * (surprise @ np.linalg.solve(S, surprise) + np.linalg.slogdet(S)[1])
    return (m + gain @ surprise, P - gain @ S @ gain.T), cost


def mean_cost(logs, ys):
    """The optimizer moves the logarithms of the four numbers, so that they stay positive."""
    _, costs = mg.scan(kalman_cell, (np.zeros(2), np.eye(2)), ys, *matrices(*np.exp(logs)), axis=0)
    return np.mean(costs)


rng = np.random.default_rng(0)
F, Q, R = matrices(*TRUTH.values())
x, ys = np.zeros(2), np.empty((T, 1))
for t in range(T):
    x = F @ x + np.sqrt(Q) @ rng.normal(size=2)
    ys[t] = H @ x + np.sqrt(R) @ rng.normal(size=1)

fit = minimize(mg.jit(mg.value_and_grad(mean_cost)), np.log([0.5, 0.5, 1, 1]), (ys,), "L-BFGS-B", jac=True)
print(f"After {fit.nfev} runs of the filter and its gradient:")
for (name, true), found in zip(TRUTH.items(), np.exp(fit.x)):
    print(f"{name:>12}: true {true:.3f}, fitted {found:.3f}")
