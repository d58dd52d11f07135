"""Writes learners' files: a right RNN or LSTM in each style, and edits that plant one bug each."""

from itertools import combinations, permutations
from types import ModuleType
from typing import NamedTuple

STYLES = ("book", "cs231n", "coursera")
ORDERS = {"book": "fgio", "cs231n": "ifog", "coursera": "figo"}

STEP = {
    "rnn": """
def step_forward(x, h_prev, c_prev, Wx, Wh, b):
    h = np.tanh(x @ Wx + h_prev @ Wh + b)
    return h, c_prev, (x, h_prev, h, Wx, Wh)

def step_backward(dh, dc_next, cache):
    x, h_prev, h, Wx, Wh = cache
    dz = dh * (1 - h**2)
    dc_prev = dc_next
""",
    "lstm": """
def step_forward(x, h_prev, c_prev, Wx, Wh, b):
    {blocks} = np.split(x @ Wx + h_prev @ Wh + b, 4, axis=1)
    f, i, o, g = sigmoid(zf), sigmoid(zi), sigmoid(zo), np.tanh(zg)
    c = f * c_prev + i * g
    h = o * np.tanh(c)
    return h, c, (x, h_prev, h, c_prev, c, f, i, o, g, Wx, Wh)

def step_backward(dh, dc_next, cache):
    x, h_prev, h, c_prev, c, f, i, o, g, Wx, Wh = cache
    tc = np.tanh(c)
    dc = dc_next + dh * o * (1 - tc**2)
    df = dc * c_prev * f * (1 - f)
    di = dc * g * i * (1 - i)
    dg = dc * i * (1 - g**2)
    do = dh * tc * o * (1 - o)
    dc_prev = dc * f
    dz = np.hstack([{stack}])
""",
}
CORE = """import numpy as np

DTYPE = np.{dtype}

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def shrink(limit, *arrays):
    size = np.sqrt(sum((array**2).sum() for array in arrays))
    return [array * min(1, limit / (size + 1e-9)) for array in arrays]
{step}    dx = dz @ Wx.T
    dh_prev = dz @ Wh.T
    return dx, dh_prev, dc_prev, x.T @ dz, h_prev.T @ dz, dz.sum(axis=0)

def run_forward(xs, h, c, Wx, Wh, b):
    xs, h, c, Wx, Wh, b = (np.asarray(array, DTYPE) for array in (xs, h, c, Wx, Wh, b))
    hs, caches = [], []
    for t in range(xs.shape[1]):
        h, c, cache = step_forward(xs[:, t], h, c, Wx, Wh, b)
        hs.append(h)
        caches.append(cache)
    return np.stack(hs, axis=1), caches

def run_backward(dhs, caches):
    N, T, H = dhs.shape
    Wx, Wh = caches[0][-2:]
    dxs = np.zeros((N, T, len(Wx)), DTYPE)
    dWx, dWh, db = np.zeros_like(Wx), np.zeros_like(Wh), np.zeros_like(Wh[0])
    dh_back, dc_back = np.zeros((N, H), DTYPE), np.zeros((N, H), DTYPE)
    for t in reversed(range(T)):
        dh = dhs[:, t].astype(DTYPE) + dh_back
        dxs[:, t], dh_back, dc_back, dWx_t, dWh_t, db_t = step_backward(dh, dc_back, caches[t])
        dWx += dWx_t
        dWh += dWh_t
        db += db_t
    dh0 = dh_back
    return dxs, dh0, dWx, dWh, db
"""
BOOK = """
class Time{CELL}:
    def __init__(self, Wx, Wh, b, stateful=False):
        self.params, self.stateful = [Wx, Wh, b], stateful
        self.grads = [np.zeros_like(p) for p in self.params]
        self.h = self.c = self.dh = None

    def set_state(self, h, c=None):
        self.h, self.c = h, c

    def forward(self, xs):
        zeros = np.zeros((len(xs), len(self.params[1])))
        h, c = (s if self.stateful and s is not None else zeros for s in (self.h, self.c))
        hs, self.caches = run_forward(xs, h, c, *self.params)
        self.h = hs[:, -1]
        return hs

    def backward(self, dhs):
        dxs, self.dh, *grads = run_backward(dhs, self.caches)
        for mine, grad in zip(self.grads, grads):
            mine[...] = grad
        return dxs
"""
CS231N = """
def {cell}_forward(x, h0, Wx, Wh, b):
    return run_forward(x, h0, np.zeros_like(h0), Wx, Wh, b)

def {cell}_backward(dh, cache):
    return run_backward(dh, cache)
"""
COURSERA = {
    "rnn": """
def rnn_forward(x, a0, p):
    hs, caches = run_forward(x.transpose(1, 2, 0), a0.T, 0 * a0.T, p["Wax"].T, p["Waa"].T, p["ba"][:, 0])
    return hs.transpose(2, 0, 1), hs @ p["Wya"].T + p["by"].T, caches

def rnn_backward(da, caches):
    dxs, dh0, dWx, dWh, db = run_backward(da.transpose(1, 2, 0), caches)
    return dict(dx=dxs.transpose(2, 0, 1), da0=dh0.T, dWax=dWx.T, dWaa=dWh.T, dba=db[:, None])
""",
    "lstm": """
def lstm_forward(x, a0, p):
    W, b = (np.vstack([p[kind + gate] for gate in "fico"]).T for kind in "Wb")
    hs, caches = run_forward(x.transpose(1, 2, 0), a0.T, 0 * a0.T, W[len(a0):], W[:len(a0)], b[0])
    return hs.transpose(2, 0, 1), hs @ p["Wy"].T + p["by"].T, None, caches

def lstm_backward(da, caches):
    dxs, dh0, dWx, dWh, db = run_backward(da.transpose(1, 2, 0), caches)
    gradients = dict(dx=dxs.transpose(2, 0, 1), da0=dh0.T)
    for gate, dW, db in zip("fico", np.split(np.vstack([dWh, dWx]).T, 4), np.split(db[:, None], 4)):
        gradients["dW" + gate], gradients["db" + gate] = dW, db
    return gradients
""",
}


class Bug(NamedTuple):
    cause: str | None
    edits: dict[str, str]

    def __str__(self):
        return " ".join(" ".join(self.edits.values()).split())


def stacked(order):
    return ", ".join(f"d{gate}" for gate in order)


def source(style, cell, *bugs, dtype="float64", order=None):
    order = order or ORDERS[style]
    step = STEP[cell].format(blocks=", ".join(f"z{gate}" for gate in order), stack=stacked(order))
    entry = {"book": BOOK, "cs231n": CS231N, "coursera": COURSERA[cell]}[style]
    text = CORE.format(step=step, dtype=dtype) + entry.format(cell=cell, CELL=cell.upper())
    for bug in bugs:
        for old, new in bug.edits.items():
            assert text.count(old) == 1, old
            text = text.replace(old, new)
    return text


def module(text):
    loaded = ModuleType("specimen")
    exec(text, vars(loaded))
    return loaded


def changed(text, *replacements):
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


def repaired(text, check):
    """The text with a check's changes made, as a learner would make them."""
    lines = text.split("\n")
    for change in reversed(check.changes):
        place = slice(change.line - 1, change.line + change.before.count("\n"))
        assert "\n".join(lines[place]) == change.before
        lines[place] = [change.after]
    return "\n".join(lines)


def before(line, statement):
    indent = line[: len(line) - len(line.lstrip())]
    return {line: f"{indent}{statement}\n{line}"}


RETURN = "    return dxs, dh0"
LOOP = "reversed(range(T))"
SLOPES = {"f": " * f * (1 - f)", "i": " * i * (1 - i)", "o": " * o * (1 - o)", "g": " * (1 - g**2)"}
AGAIN = {gate: f" * sigmoid({gate}) * (1 - sigmoid({gate}))" for gate in "fio"} | {"g": " * (1 - np.tanh(g)**2)"}
WEIGHTS = [names for count in (1, 2, 3) for names in combinations(("dWx", "dWh", "db"), count)]


def listed_bugs(style, cell):
    """Every variant of the causes that the checker should name."""
    yield Bug("hidden-carry-dropped", {" + dh_back": ""})
    yield Bug("hidden-carry-dropped", {"dxs[:, t], dh_back,": "dxs[:, t], _,"})
    yield Bug("state-off-by-one", {"h_prev.T @ dz": "h.T @ dz"})
    for loop in ("range(T - 1, 0, -1)", "reversed(range(T - 1))", "reversed(range(1, T - 1))"):
        yield Bug("loop-bounds", {LOOP: loop})
        yield Bug("loop-bounds", {LOOP: loop, "dxs = np.zeros(": "dxs = np.random.default_rng().random("})
    yield Bug("loop-bounds", {f"{name} += {name}_t": f"{name} += {name}_t * (t > 0)" for name in WEIGHTS[-1]})
    # Coursera's LSTM has one matrix for dWx and dWh, so a slip is in both or in neither.
    whole = [
        names for names in WEIGHTS if (style, cell) != ("coursera", "lstm") or ("dWx" in names) == ("dWh" in names)
    ]
    for names in whole:
        yield Bug("overwritten-not-accumulated", {f"{name} += ": f"{name} = " for name in names})
        for count in ("N", "T", "(N * T)"):
            yield Bug("mean-for-sum", {f"+= {name}_t": f"+= {name}_t / {count}" for name in names})
    yield Bug("mean-for-sum", {"dz.sum(axis=0)": "dz.mean(axis=0)"})
    yield Bug("mean-for-sum", {"dhs[:, t].astype(DTYPE)": "dhs[:, t].astype(DTYPE) / T"})
    yield Bug("mutates-input", {"dh = dhs[:, t].astype(DTYPE) + dh_back": "dh = dhs[:, t]; dh += dh_back"})
    yield Bug("mutates-input", {"caches[t])": "caches.pop())"})
    yield Bug("mutates-input", before(RETURN, "caches.reverse()"))
    yield Bug("mutates-input", before(RETURN, "Wh -= 100 * dWh"))
    yield from (Bug("clipped-inside-backward", edits) for edits in clippings(style, cell, whole))
    if cell == "rnn":
        yield Bug("derivative-of-activated", {"(1 - h**2)": "(1 - np.tanh(h)**2)"})
        yield Bug("gate-derivative-missing", {" * (1 - h**2)": ""})
        yield Bug("missing-transpose", {"dz @ Wh.T": "dz @ Wh"})
        yield Bug("missing-transpose", {"dz @ Wx.T": "dz @ Wx"})
        yield Bug("mutates-input", {"dz = dh * (1 - h**2)": "h **= 2; dz = dh * (1 - h)"})
    else:
        yield from lstm_bugs(ORDERS[style])


def clippings(style, cell, whole):
    for names, limit in zip([("dxs",), ("dxs", "dh0", *WEIGHTS[-1]), *whole], [5, 1e3, 5, 1, 0.25, 10, 7, 100, 0.1]):
        every = ", ".join(names) + ","
        yield before(RETURN, f"{every} = (np.clip(g, -{limit}, {limit}) for g in [{every}])")
        yield before(RETURN, f"{every} = shrink({limit}, {every})")
        if len(names) > 1 and (style, cell) != ("coursera", "lstm"):
            yield before(RETURN, f"{every} = (shrink({limit}, g)[0] for g in [{every}])")
    yield {f"+= {name}_t": f"+= np.clip({name}_t, -5, 5)" for name in WEIGHTS[-1]}
    yield {f"+= {name}_t": f"= np.clip({name} + {name}_t, -1, 1)" for name in WEIGHTS[-1]}
    yield before("    dx = dz", "dz = np.clip(dz, -1, 1)")
    yield before("    dx = dz", "dz, = shrink(5, dz)")
    yield before("        dWx +", "dh_back = np.clip(dh_back, -5, 5)")
    yield before("        dxs[:, t],", "dh = np.clip(dh, -0.5, 0.5)")


def lstm_bugs(order):
    yield Bug("cell-carry-dropped", {"dc_next + ": ""})
    yield Bug("cell-carry-dropped", {"dc_prev = dc * f": "dc_prev = (dc - dc_next) * f"})
    for carry in ("dc", "dc_next + (dc - dc_next) * f", "dc_next * f + (dc - dc_next)"):
        yield Bug("forget-gate-missing-from-carry", {"dc_prev = dc * f": f"dc_prev = {carry}"})
    yield Bug("tanh-of-cell", {"(1 - tc**2)": "(1 - c**2)"})
    for name in ("df", "di", "dg", "dc_prev"):
        yield Bug("tanh-of-cell", {f" {name} = dc *": f" {name} = (dc_next + dh * o * (1 - c**2)) *"})
    yield Bug("state-off-by-one", {"dc * c_prev": "dc * c"})
    yield Bug("state-off-by-one", {"dc * c_prev": "dc * c", "h_prev.T @ dz": "h.T @ dz"})
    yield Bug("derivative-of-activated", {"(1 - tc**2)": "(1 - np.tanh(tc)**2)"})
    yield Bug("derivative-of-activated", {"(1 - tc**2)": "(1 - np.tanh(tc)**2)", SLOPES["g"]: AGAIN["g"]})
    for gates in ("f", "i", "o", "g", "fi", "fio", "fiog"):
        yield Bug("derivative-of-activated", {SLOPES[gate]: AGAIN[gate] for gate in gates})
        yield Bug("gate-derivative-missing", {SLOPES[gate]: "" for gate in gates})
    for other in list(permutations(order))[1:]:
        yield Bug("gates-permuted", {stacked(order): stacked(other)})
    yield Bug("gates-permuted", {"dz.sum(axis=0)": f"np.hstack([{stacked(order[::-1])}]).sum(axis=0)"})
    for blocks in ((0,), (1,), (2,), (3,), (0, 1, 2, 3)):
        W = f"np.vstack([W if k in {blocks} else W.T for k, W in enumerate(np.split(Wh, 4, axis=1))])"
        yield Bug("missing-transpose", {"dz @ Wh.T": f"dz @ {W}"})
    yield Bug("mutates-input", {"tc = np.tanh(c)": "tc = np.tanh(c, out=c)"})
    yield Bug("clipped-inside-backward", before("        dWx +", "dc_back = np.clip(dc_back, -1, 1)"))


def unlisted_bugs(style, cell):
    """Wrong backward passes that no listed cause describes. Many are near misses of one."""
    edits = [
        {" + dh_back": " - dh_back"},
        {" + dh_back": " + 0.5 * dh_back"},
        {" + dh_back": " + 0.999 * dh_back"},
        {" + dh_back": " + dh_back * (t % 16 != 15)"},
        {" + dh_back": " + dh_back * (t != 2)"},
        {"dhs[:, t].astype(DTYPE)": "dhs[:, -1]"},
        {"dhs[:, t].astype(DTYPE)": "dhs[:, t] * (t == T - 1)"},
        {"dhs[:, t].astype(DTYPE)": "np.tanh(dhs[:, t])"},
        {LOOP: "range(T)"},
        {LOOP: "reversed(range(2, T))"},
        {LOOP: "[t for t in reversed(range(T)) if t != 2]"},
        {"caches[t])": "caches[t - 1])"},
        {"dxs[:, t],": "dxs[:, t - 1],"},
        {"dh0 = dh_back": "dh0 = 0 * dh_back"},
        {"dh0 = dh_back": "dh0 = dh"},
        {"dh0 = dh_back": "dh0 = dh_back / N"},
        {"dWh += dWh_t": "dWh += dWh_t * (t > 0)"},
        {"dWh += dWh_t": "dWh -= dWh_t"},
        {"dWh += dWh_t": "pass"},
        {"dWx += dWx_t": "dWx += 1.0005 * dWx_t"},
        {"dWx += dWx_t": "dWx += dWx_t / 5"},
        {"db += db_t": "db += db_t / 2"},
        {"db += db_t": "db += db_t / H"},
        {"db += db_t": "db += db_t * np.nan"},
        {"db += db_t": "db += db_t * np.inf"},
        {"dz.sum(axis=0)": "dz[0]"},
        before(RETURN, "dWh = np.tanh(dWh)"),
        before(RETURN, "dWh = np.maximum(dWh, 0)"),
        before(RETURN, "dWh = dWh / np.linalg.norm(dWh)"),
        before(RETURN, "dWh = dWh + 1e-3 * Wh"),
        before(RETURN, "dWh = dWh * np.random.default_rng().normal(1, 0.1)"),
    ]
    if cell == "rnn":
        edits += [{"(1 - h**2)": slope} for slope in ("(1 - h)", "(1 + h**2)", "h * (1 - h)", "(1 - h)**2")]
        edits += [{"h_prev.T @ dz": "dz.T @ h_prev"}, {"dz @ Wh.T": "dh @ Wh.T"}, {"dz.sum(": "dh.sum("}]
    else:
        edits += [{"dc_prev = dc * f": f"dc_prev = dc * {factor}"} for factor in ("i", "(1 - f)", "f * f")]
        edits += [{" * (1 - tc**2)": slope} for slope in ("", " * (1 - tc)", " * (1 - h**2)")]
        edits += [{SLOPES[gate]: f" * (1 - {gate})"} for gate in "fiog"]
        edits += [{SLOPES["g"]: " * g * (1 - g)"}, {SLOPES["o"]: " * (1 - o**2)"}, {"dh * o * (": "dh * ("}]
        edits += [{"do = dh * tc": "do = dc * tc"}, {"do = dh * tc": "do = dh * c"}, {"dc * g * i": "dc * i * i"}]
        edits += [{stacked(ORDERS[style]): stacked(ORDERS[style].replace("f", "i"))}]
    return [Bug(None, edit) for edit in edits]
