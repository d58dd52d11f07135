"""Backward passes for the checker to judge. Each case is (f, vjp, *args); a vjp of None means the engine's."""

import math

import numpy as np

import minigrad as mg

rng = np.random.default_rng(0)
normal = rng.standard_normal
A = np.array
x5, x34, x44, w44, w43, x300 = normal(5), normal((3, 4)), normal((4, 4)), normal((4, 4)), normal((4, 3)), normal(300)
ids = A([2, 0, 2, 1])
f32 = np.float32


def pointwise(f, slope, x):
    return f, lambda g, x: (g * slope(x),), x


def summed(f, slope, x):
    return lambda x: np.sum(f(x)), lambda g, x: (g * slope(x),), x


def relu(x):
    return np.maximum(x, 0)


def sech2(x):
    return 1 - np.tanh(x) ** 2


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_vjp(g, x):
    y = softmax(x)
    return (y * (g - (g * y).sum(-1, keepdims=True)),)


def norm_layer(x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def norm_layer_vjp(g, x, eps=1e-5):
    y, sd = norm_layer(x, eps), np.sqrt(x.var(-1, keepdims=True) + eps)
    return ((g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True)) / sd,)


def scatter(g, x, index):
    dx = np.zeros_like(x)
    np.add.at(dx, index, g)
    return dx


def assigned(g, x, index):
    dx = np.zeros_like(x)
    dx[index] = g
    return dx


def sort_vjp(g, x):
    return (scatter(g, x, np.argsort(x)),)


def first_max_vjp(g, x):
    return (scatter(g, x, np.argmax(x)),)


def median_vjp(g, x):
    return (scatter(g, x, np.argsort(x)[len(x) // 2]),)


def bump(size, at, by):
    return 1 + by * np.eye(1, size, at)[0]


def log_loss(x):
    return np.log(np.sum(np.exp(x - x.max()))) + x.max() - x[0]


def log_loss_vjp(g, x):
    return (g * (softmax(x) - np.eye(len(x), dtype=x.dtype)[0]),)


def checked_log(x):
    return A([math.log(v) for v in x])  # raises outside its domain


def doubles_in_place(x):
    x *= 2
    return x


def scales_g(g, x):
    g *= sech2(x)
    return (g,)


def reuses_x(g, x):
    x[...] = g * 2 * x
    return (x,)


def sorts_ids(g, x, index):
    dx = scatter(g, x, index)
    index.sort()
    return dx, None


def through_ravel(g, x):
    dx = np.zeros_like(x)
    dx.ravel()[:] = (2 * g * x).ravel()  # writes to a copy unless x is in C order
    return (dx,)


def with_cache(spoil):
    cache = {}

    def f(x):
        cache["y"] = np.exp(x)
        return cache["y"].copy()

    return f, lambda g, x: (np.multiply(cache["y"], g, out=cache["y"] if spoil else None),), x5


def only_float32(x):
    if x.dtype != f32:
        raise TypeError("expected float32")
    return np.tanh(x)


def residual(x, w):
    return x + relu(x @ w) @ w.T


def residual_vjp(g, x, w):
    da = g @ w * (x @ w > 0)
    return g + da @ w.T, x.T @ da + g.T @ relu(x @ w)


def near(*offsets):
    return A([*offsets, 0.7, -1.3])


def rounded32(x):
    return np.asarray(x).astype(f32).astype(float)


RIGHT = {
    "relu 1e-7 from the kink": pointwise(relu, lambda x: x > 0, near(1e-7, -1e-7)),
    "relu 1e-300 from the kink": pointwise(relu, lambda x: x > 0, near(1e-300, -5e-324, 1e-12)),
    "relu at the kink, slope 0": pointwise(relu, lambda x: x > 0, near(0.0, -0.0)),
    "relu at the kink, slope 1": pointwise(relu, lambda x: x >= 0, np.zeros(7)),
    "summed relu near the kink": summed(relu, lambda x: x > 0, near(1e-7, -1e-9, 1e-14, 1e-300, 0.0)),
    "summed relu on many zeros": summed(relu, lambda x: x >= 0, np.zeros(700)),
    "abs near a kink at 3": pointwise(lambda x: abs(x - 3), lambda x: np.sign(x - 3), 3 + near(1e-7, -1e-8, 0)),
    "kink under an offset": pointwise(lambda x: abs(x) + 1e8, np.sign, near(1e-7, -1e-4, 0)),
    "kink then tanh": pointwise(lambda x: np.tanh(relu(x)), lambda x: (x > 0) * sech2(x), near(-1e-3, -0.02, 1e-5)),
    "dead zone": pointwise(lambda x: x - np.clip(x, -1e-3, 1e-3), lambda x: abs(x) > 1e-3, near(0, 9e-4, 1.0001e-3)),
    "clip at its edges": pointwise(lambda x: np.clip(x, -1, 1), lambda x: abs(x) <= 1, near(1, -1, 1 + 1e-7)),
    "max near a tie": (np.max, first_max_vjp, A([1, 1 + 1e-7, 0.2, 1 - 1e-7])),
    "max at a tie, first wins": (np.max, first_max_vjp, np.ones(9)),
    "max at a wide tie, shared": (np.max, None, np.ones(600)),
    "sort near ties": (np.sort, sort_vjp, A([1, 1 + 1e-7, 1 - 1e-7, 0.2, 0.2 + 1e-9])),
    "sort at ties": (np.sort, sort_vjp, A([1.0, 0, 1, 1, 0, 0, 2, 1] * 3)),
    "weighted sort at ties": (lambda x: np.sort(x) @ x5, lambda g, x: sort_vjp(g * x5, x), np.ones(5)),
    "median of equal numbers": (np.median, median_vjp, np.ones(7)),
    "norm at 0": (np.linalg.norm, None, np.zeros(3)),
    "residual block on a padding row": (residual, residual_vjp, np.vstack([x34, np.zeros(4)]), w44),
    "floor": pointwise(np.floor, np.zeros_like, near(2 - 1e-7, 2 + 1e-7, 0.95, 3)),
    "sign near its jump": pointwise(np.sign, np.zeros_like, near(1e-7, -1e-3)),
    "slope beside a jump": pointwise(lambda x: np.where(x > 0, x + 1, 2 * x), lambda x: 2 - (x > 0), near(1e-7, -1e-7)),
    "exp at 30": pointwise(np.exp, np.exp, A([30.0, -30, 0, 29])),
    "exp at 700": pointwise(np.exp, np.exp, A([700.0, -700, 1])),
    "summed exp at 30": summed(np.exp, np.exp, A([30.0, 0.5, 28])),
    "log at 1e-4": pointwise(np.log, np.reciprocal, A([1e-4, 1, 1e4])),
    "log at 1e-30": summed(np.log, np.reciprocal, A([1e-30, 1e-12, 1e30])),
    "log that raises outside its domain": pointwise(checked_log, np.reciprocal, A([1e-4, 2.0])),
    "log near 1": pointwise(lambda x: np.log(1 - x), lambda x: 1 / (x - 1), A([1 - 1e-8, 1e-9])),
    "sqrt near 0": pointwise(np.sqrt, lambda x: 0.5 / np.sqrt(x), A([1e-10, 4])),
    "power at the edge of its domain": pointwise(lambda x: x**2.5, lambda x: 2.5 * x**1.5, A([0.0, 1])),
    "pole nearby": pointwise(np.tan, lambda x: 1 / np.cos(x) ** 2, A([np.pi / 2 - 1e-6, 0.3])),
    "reciprocal": pointwise(np.reciprocal, lambda x: -1 / x**2, A([1e-6, -1e-3, 1e6])),
    "output offset 1e8": pointwise(lambda x: np.sin(x) + 1e8, np.cos, x5),
    "summed offset 1e8": summed(lambda x: x**2 + 1e8, lambda x: 2 * x, x34),
    "many outputs offset 1e8": pointwise(lambda x: np.sin(x) + 1e8, np.cos, x300[:100]),
    "input offset 1e8": pointwise(np.sin, np.cos, 1e8 + x5),
    "square at 1e8": pointwise(np.square, lambda x: 2 * x, 1e8 + x5),
    "variance at 1e8": (np.var, lambda g, x: (g * 2 * (x - x.mean()) / x.size,), 1e8 + x5),
    "softmax at 1e8": (softmax, softmax_vjp, 1e8 + x5),
    "hidden offset": pointwise(lambda x: (np.sin(x) + 1e8) - 1e8, np.cos, x5),
    "hidden offset in one term": pointwise(lambda x: x + ((x * x + 1e8) - 1e8), lambda x: 1 + 2 * x, x5),
    "small slope under an offset": pointwise(lambda x: 1e8 + 1e-6 * x, lambda x: 1e-6, x5),
    "tiny function": pointwise(lambda x: 1e-30 * np.sin(x), lambda x: 1e-30 * np.cos(x), x5),
    "huge function": pointwise(lambda x: 1e200 * np.sin(x), lambda x: 1e200 * np.cos(x), x5),
    "tiny inputs": pointwise(np.cos, lambda x: -np.sin(x), 1e-9 * x5),
    "fast wave": pointwise(lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x), x5),
    "faint fast wave": pointwise(lambda x: x + 1e-6 * np.sin(1e6 * x), lambda x: 1 + np.cos(1e6 * x), x5),
    "steep step": pointwise(lambda x: np.tanh(1e8 * x), lambda x: 1e8 * sech2(1e8 * x), near(0, 1e-8)),
    "saturated tanh": pointwise(np.tanh, lambda x: np.cosh(x) ** -2, A([12.0, 19, -25, 300])),
    "confident loss": (log_loss, log_loss_vjp, A([1000.0, 968, -1000])),
    "stationary point": summed(lambda x: x**3, lambda x: 3 * x**2, np.zeros(3)),
    "constant by cancellation": (lambda x: softmax(x).sum(), lambda g, x: softmax_vjp(g * np.ones(5), x), x5),
    "normalising one feature": (norm_layer, norm_layer_vjp, x34[:, :1]),
    "normalising two features": (norm_layer, norm_layer_vjp, 30 * x34[:, :2]),
    "normalising equal features": (norm_layer, norm_layer_vjp, np.full((2, 3), 0.1)),
    "small beside large": (
        lambda a, b: 1e6 * a @ a + 1e-6 * b @ b,
        lambda g, a, b: (2e6 * g * a, 2e-6 * g * b),
        x5,
        x5,
    ),
    "unused argument": (lambda x, y: np.exp(x), lambda g, x, y: (g * np.exp(x), None), A([30.0]), x5),
    "ill-conditioned inverse": (
        np.linalg.inv,
        lambda g, x: (-np.linalg.inv(x).T @ g @ np.linalg.inv(x).T,),
        1 / (1 + np.add.outer(np.arange(5.0), np.arange(5.0))),
    ),
    "eight-digit constant": pointwise(lambda x: x * np.sqrt(2 / np.pi), lambda x: 0.79788456, x5),
    "float32": pointwise(np.tanh, sech2, f32(3 * x34)),
    "float32 saturated": pointwise(lambda x: np.tanh(50 * x), lambda x: 50 * sech2(50 * x), f32([0.08, 0.1, 0.2])),
    "float32 near a kink": pointwise(relu, lambda x: x > 0, f32(near(1e-7, -1e-7, 0))),
    "float32 exp at 80": pointwise(np.exp, np.exp, f32([80, 30, 0, -80])),
    "float32 softmax": (softmax, softmax_vjp, f32(5 * x34)),
    "float32 layer norm": (norm_layer, norm_layer_vjp, f32(x34 + 100)),
    "float32 only": pointwise(only_float32, sech2, f32(x34)),
    "float32 inside": pointwise(lambda x: rounded32(np.sin(f32(x))), np.cos, x5),
    "float32 loss as a Python float": (lambda x: float(log_loss(f32(x))), lambda g, x: log_loss_vjp(g, f32(x)), x5),
    "float32 rounding in the backward pass": (np.sin, lambda g, x: (rounded32(g * np.cos(f32(x))),), x5),
    "float16": pointwise(np.sin, np.cos, np.float16(x5)),
    "f works in place": (doubles_in_place, lambda g, x: (2 * g,), x5),
    "backward reads what f saved": with_cache(spoil=False),
    "repeated indices": (lambda x, i: x[i], lambda g, x, i: (scatter(g, x, i), None), x34, ids),
    "seeded noise": (lambda x: mg.dropout(x, 0.5, rng=1), None, x34),
    "mask that changes the shape": (lambda x: x[x > 0], None, near(1e-7, -1e-7)),
    "magnitudes far apart": (np.sort, sort_vjp, A([1e44, 1e-265, 1e-265])),
    "unmeasurable beside the edge of a domain": pointwise(np.arccos, lambda x: -((1 - x * x) ** -0.5), A([1e-10 - 1])),
    "sort of three zeros among others": (np.sort, None, A([[0.0, 0, 0], [-0.5, 1, -0.5], [0.5, -0.5, 0]])),
    "a tie that only float32 sees": (lambda x: np.sort(mg.sigmoid(x)), None, f32([-5e-9, 1e-8, 1])),
    "float32 loss with small slopes, as a Python float": (
        lambda x: float(f32(100) + np.sin(f32(x)).sum()),
        lambda g, x: (g * np.cos(x),),
        x5,
    ),
    "seven-digit constant in a large array": pointwise(
        lambda x: x * np.sqrt(2 / np.pi), lambda x: 0.7978846, normal(2000)
    ),
    "float32 ties nearby too": (lambda x: (y := x + 1e4) - y.max(), None, f32([1, 1])),
    "Python float": (math.sin, lambda g, x: (g * math.cos(x),), 0.3),
    "empty": pointwise(np.sin, np.cos, np.zeros((0, 3))),
    "projections over many scales": summed(np.log, np.reciprocal, np.logspace(-12, 3, 2000)),
    "projections across kinks": summed(np.abs, np.sign, np.round(normal(3000), 2)),
}

WRONG = {
    "zero for 1e-6": pointwise(lambda x: 1e-6 * x, np.zeros_like, x5),
    "zero for 1e-6 beside 1": pointwise(lambda x: x * A([1, 1e-6]), lambda x: A([1, 0]), A([0.3, 0.4])),
    "zero for 1e-6 in a sum": summed(lambda x: x * A([1, 1e-6]), lambda x: A([1, 0]), A([0.3, 0.4])),
    "zero for 1e-6 under an offset": pointwise(lambda x: 1e8 + 1e-6 * x, np.zeros_like, x5),
    "zero for 1e-30": pointwise(lambda x: 1e-30 * x, np.zeros_like, x5),
    "zero under a hidden offset": pointwise(lambda x: (x + 1e8) - 1e8, np.zeros_like, x5),
    "zero for float32 inside": pointwise(lambda x: rounded32(x) / 3, np.zeros_like, x5),
    "zero on the kink": pointwise(relu, np.zeros_like, np.zeros(3)),
    "zero for a tied median": (np.median, lambda g, x: (0 * x,), np.ones(3)),
    "zero for a fast wave": pointwise(lambda x: np.sin(1e6 * x), np.zeros_like, x5),
    "None for a used argument": (np.multiply, lambda g, x, y: (g * y, None), x5, x5),
    "0.05%": pointwise(np.tanh, lambda x: 1.0005 * sech2(x), x5),
    "0.02%": pointwise(np.tanh, lambda x: 1.0002 * sech2(x), x5),
    "0.05% in float32": pointwise(np.tanh, lambda x: 1.0005 * sech2(x), f32(x5)),
    "0.05% with float32 only": pointwise(only_float32, lambda x: 1.0005 * sech2(x), f32(x34)),
    "0.05% under an offset": pointwise(lambda x: np.sin(x) + 1e8, lambda x: 1.0005 * np.cos(x), x5),
    "0.05% at 1e8": pointwise(np.sin, lambda x: 1.0005 * np.cos(x), 1e8 + x5),
    "0.05% of exp at 30": pointwise(np.exp, lambda x: 1.0005 * np.exp(x), A([30.0])),
    "0.05% of exp at -30 beside 30": pointwise(np.exp, lambda x: np.exp(x) * A([1, 1.0005]), A([30.0, -30])),
    "0.05% of log at 1e-4": pointwise(np.log, lambda x: 1.0005 / x, A([1e-4])),
    "0.05% near a kink": pointwise(relu, lambda x: 1.0005 * (x > 0), A([1e-7, -1e-7])),
    "0.05% on a kink": pointwise(relu, lambda x: 1.0005 * (x > 0), np.zeros(2)),
    "0.05% in one of 300": summed(np.sin, lambda x: np.cos(x) * bump(300, 171, 5e-4), x300),
    "0.05% in one of 3000": pointwise(np.exp, lambda x: np.exp(x) * bump(3000, 1234, 5e-4), normal(3000)),
    "one of 3000 beside kinks": summed(abs, lambda x: np.sign(x) * bump(3000, 7, 0.1), np.arange(3000.0) % 5 - 1),
    "slow outputs among many": pointwise(
        np.exp, lambda x: np.exp(x) * (1 + (abs(x + 9) < 1)), np.linspace(-30, 30, 999)
    ),
    "small beside large": (
        lambda a, b: 1e4 * a @ a + 1e-4 * b @ b,
        lambda g, a, b: (2e4 * g * a, 1e-4 * g * b),
        x5,
        x5,
    ),
    "small beside large, blunt": (lambda a, b: 1e6 * a + 1e-6 * b, lambda g, a, b: (1e6 * g, 1.1e-6 * g), x5, x5),
    "slope in a dead zone": pointwise(lambda x: x - np.clip(x, -3, 3), np.ones_like, x5),
    "one of 50 in a tiny function": pointwise(lambda x: 1e-20 * x, lambda x: 1e-20 * bump(50, 17, 0.01), x300[:50]),
    "wrong in float32 alone": (np.sin, lambda g, x: (g * np.cos(x) * (8 / x.itemsize),), f32(x5)),
    "one slow output among many": pointwise(
        np.exp, lambda x: np.exp(x) * bump(999, 333, 0.01), np.linspace(-10, 30, 999)
    ),
    "tiny beside huge": (np.multiply, lambda g, a, b: (g * b, 1.01 * g * a), 1e-10 * x5, 1e10 * x5),
    "epsilon in the rule only": pointwise(np.log, lambda x: 1 / (x + 1e-7), A([1e-4, 1])),
    "flat shape": (np.sin, lambda g, x: ((g * np.cos(x)).ravel(),), x34),
    "extra axis": (np.sin, lambda g, x: ((g * np.cos(x))[None],), x5),
    "shape that broadcasts": (np.sum, lambda g, x: (g,), x5),
    "broadcasting not undone": (np.add, lambda g, x, b: (g, g), x34, x34[0]),
    "too few gradients": (np.add, lambda g, x, y: (g,), x5, x5),
    "gradients swapped": (np.subtract, lambda g, x, y: (-g, g), x5, x5),
    "missing transpose": (lambda x: x @ w44, lambda g, x: (g @ w44,), x34),
    "transposed result": (lambda w: x44 @ w, lambda g, w: (g.T @ x44,), w44),
    "reshape for transpose": (np.transpose, lambda g, x: (g.reshape(x.shape),), x34),
    "= for +=": (lambda x, i: x[i], lambda g, x, i: (assigned(g, x, i), None), x34, ids),
    "ignores the upstream gradient": (np.sin, lambda g, x: (np.cos(x),), x5),
    "scalar ignores the upstream gradient": (np.sum, lambda g, x: (np.ones_like(x),), x5),
    "right for all ones": (np.cumsum, lambda g, x: (np.cumsum(g)[::-1],), x5),
    "right for one-hot": (np.sin, lambda g, x: (g * g * np.cos(x),), x5),
    "right for positive": (np.sum, lambda g, x: (abs(g) * np.ones_like(x),), x5),
    "right for small": (np.sin, lambda g, x: (np.clip(g * np.cos(x), -1000, 1000),), x5),
    "right for large": (np.sin, lambda g, x: (np.where(abs(g) > 1e-6, g, 0) * np.cos(x),), x5),
    "right for dense": (np.sin, lambda g, x: (g * g / g * np.cos(x),), x5),
    "diagonal of softmax": (softmax, lambda g, x: (g * softmax(x) * (1 - softmax(x)),), x34),
    "layer norm with another epsilon": (norm_layer, lambda g, x: norm_layer_vjp(g, x, 0), x34),
    "changes the upstream gradient": (np.tanh, scales_g, x5),
    "changes its argument": (np.square, reuses_x, x5),
    "changes its indices": (lambda x, i: x[i], sorts_ids, x34, ids),
    "changes what f saved": with_cache(spoil=True),
    "assumes C order": (np.square, through_ravel, x34.T),
    "NaN": pointwise(np.abs, lambda x: x / abs(x), near(0)),
    "infinity": pointwise(np.sin, lambda x: np.cos(x) / (x != x[2]), x5),
    "overflow in the rule": pointwise(lambda x: np.logaddexp(0, x), lambda x: np.exp(x) / (1 + np.exp(x)), A([800.0])),
    "wrong side of a near kink": pointwise(relu, lambda x: x > 1e-6, near(1e-7)),
    "wrong winner of a near tie": (np.max, lambda g, x: (g * np.isclose(x, x.max()) / 2,), A([1, 1 + 1e-7, 0])),
    "wrong only on the kink": pointwise(relu, lambda x: (x > 0) + 2 * (x == 0), near(0)),
    "tie counted twice": (np.max, lambda g, x: (g * (x == x.max()),), A([2.0, 1, 2])),
    "tie counted by neither": (np.maximum, lambda g, x, y: (g * (x > y), g * (y > x)), x5, x5),
    "wrong only at 0": (np.prod, lambda g, x: (g * np.nan_to_num(np.prod(x) / x),), A([2.0, 0, 3])),
    "straight-through": pointwise(np.round, np.ones_like, x5),
    "leak left out": pointwise(lambda x: np.maximum(x, 1e-5 * x), lambda x: x > 0, x5),
    "truncated to integers": (lambda x: 2.5 * x, lambda g, x: ((2.5 * g).astype(int),), x5),
    "backward raises": (lambda x: x @ w43, lambda g, x: (g @ w43,), x34),
    "graph cut": (lambda x: x * x.detach(), None, x5),
    "wrong primitive": (mg.primitive(np.sin, lambda g, out, x: g * np.cos(out)), None, x5),
}

UNDECIDABLE = {
    "random": pointwise(lambda x: x * (rng.random(x.shape) > 0.5), np.ones_like, x5),
    "faintly random": pointwise(lambda x: x + 1e-9 * normal(x.shape), np.ones_like, x5),
    "random in the engine": (lambda x: mg.dropout(x, 0.5, rng), None, A([1.0])),
    "NaN input": pointwise(np.sin, np.cos, A([1, np.nan])),
    "infinite input and output": pointwise(np.abs, np.sign, A([1, np.inf])),
    "infinite output at the edge of a domain": pointwise(np.log, np.reciprocal, A([1.0, 0])),
    "only infinite outputs": pointwise(lambda x: x - np.inf, np.ones_like, x5),
    "steps that may be rounding": pointwise(lambda x: np.round(x * 3e5) / 3e5, np.zeros_like, x5),
    "nearly infinite input": pointwise(np.abs, np.sign, A([1, np.finfo(float).max])),
    "NaN output": pointwise(np.log, np.reciprocal, A([1.0, -1])),
    "infinite output": pointwise(np.exp, np.exp, A([1000.0])),
    "infinite slope": pointwise(np.sqrt, lambda x: 0.5 / np.sqrt(x), A([0.0, 1])),
    "infinite slope, claimed finite": pointwise(
        np.cbrt, lambda x: 0 * x + (x != 0) / 3 / np.cbrt(x + (x == 0)) ** 2, A([0.0])
    ),
    "too fast for any step": pointwise(lambda x: np.sin(1e14 * x), lambda x: 1e14 * np.cos(1e14 * x), A([1.3])),
    "on a jump": pointwise(np.sign, np.zeros_like, A([0.0, 1])),
    "drowned, then cancelled": pointwise(lambda x: (x + 1e16) - 1e16, np.ones_like, x5),
    "only just too blunt for 0.05%": pointwise(lambda x: np.sin(x) + 1e11, lambda x: 1.0005 * np.cos(x), x5),
    "drowned, right": pointwise(lambda x: x + 1e20, np.ones_like, x5),
    "drowned, wrong": pointwise(lambda x: np.sin(x) + 1e20, np.zeros_like, x5),
    "too blunt for 0.05%": pointwise(lambda x: np.sin(x) + 1e13, lambda x: 1.0005 * np.cos(x), x5),
    "no float argument": pointwise(np.sin, np.cos, np.arange(3)),
    "no float output": (np.argmax, lambda g, x: (0 * x,), x5),
    "complex": pointwise(np.sin, np.cos, x5 * 1j),
}
