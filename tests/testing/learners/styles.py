"""Right backward passes in the styles of blogs and scripts, each with slips to plant: (right text, slip, cause)."""

HEADER = """import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=0)
"""

SCRIPT = """
text = open("corpus.txt").read()
vocab_size, hidden_size = len(set(text)), 20
Wxh = np.random.randn(hidden_size, vocab_size) * 0.01
Whh = np.random.randn(hidden_size, hidden_size) * 0.01
Why = np.random.randn(vocab_size, hidden_size) * 0.01
bh = np.zeros((hidden_size, 1))

def lossFun(inputs, targets, hprev):
    hs, ps, loss = {-1: hprev}, {}, 0
    for t in xrange(len(inputs)):
        hs[t] = np.tanh(Wxh[:, [inputs[t]]] + np.dot(Whh, hs[t - 1]) + bh)
        ps[t] = softmax(np.dot(Why, hs[t]))
        loss -= np.log(ps[t][targets[t], 0])
    dWxh, dWhh, dWhy, dbh = (np.zeros_like(w) for w in (Wxh, Whh, Why, bh))
    dhnext = np.zeros_like(hprev)
    for t in reversed(range(len(inputs))):
        dy = ps[t].copy()
        dy[targets[t]] -= 1
        dWhy += np.dot(dy, hs[t].T)
        dh = np.dot(Why.T, dy) + dhnext
        dz = dh * (1 - hs[t] ** 2)
        dbh += dz
        dWxh[:, [inputs[t]]] += dz
        dWhh += np.dot(dz, hs[t - 1].T)
        dhnext = np.dot(Whh.T, dz)
    for grad in dWxh, dWhh, dWhy, dbh:
        np.clip(grad, -0.1, 0.1, out=grad)
    return loss, dWxh, dWhh, dWhy, dbh, hs[len(inputs) - 1]

print "ready to train"
"""

TRUNCATED = """
class Model:
    def __init__(self, word_dim, hidden_dim=100, bptt_truncate=1):
        self.bptt_truncate = bptt_truncate
        self.U, self.V = np.random.randn(hidden_dim, word_dim), np.random.randn(word_dim, hidden_dim)
        self.W = np.random.randn(hidden_dim, hidden_dim)

    def forward_propagation(self, x):
        s = np.zeros((len(x) + 1, len(self.W)))
        for t, word in enumerate(x):
            s[t] = np.tanh(self.U[:, word] + self.W @ s[t - 1])
        return [softmax(self.V @ s[:-1].T).T, s]

    def bptt(self, x, y):
        miss, s = self.forward_propagation(x)
        miss[np.arange(len(y)), y] -= 1
        dLdU, dLdV, dLdW = np.zeros_like(self.U), miss.T @ s[:-1], np.zeros_like(self.W)
        for t in range(len(y)):
            delta = self.V.T @ miss[t] * (1 - s[t] ** 2)
            for k in np.arange(max(0, t - self.bptt_truncate), t + 1)[::-1]:
                dLdW += np.outer(delta, s[k - 1])
                dLdU[:, x[k]] += delta
                delta = self.W.T @ delta * (1 - s[k - 1] ** 2)
        return [dLdU, dLdV, dLdW]
"""

UPDATES = """
class RNN:
    def __init__(self, n_in, n_out, n_hidden=64, learning_rate=0.01):
        self.Wx, self.Wh = np.random.randn(n_in, n_hidden), np.random.randn(n_hidden, n_hidden)
        self.Wy, self.learning_rate = np.random.randn(n_hidden, n_out), learning_rate

    def forward(self, X):
        self.X, self.hs = X, [np.zeros((len(X), len(self.Wh)))]
        for t in range(X.shape[1]):
            self.hs.append(np.maximum(0, X[:, t] @ self.Wx + self.hs[-1] @ self.Wh))
        self.prediction = self.hs[-1] @ self.Wy
        return self.prediction

    def backward(self, y):
        miss = 2 * (self.prediction - y) / y.size
        dWx, dWh, dWy = 0, 0, self.hs[-1].T @ miss
        dh = miss @ self.Wy.T
        for t in reversed(range(self.X.shape[1])):
            dz = dh * (self.hs[t + 1] > 0)
            dWx += self.X[:, t].T @ dz
            dWh += self.hs[t].T @ dz
            dh = dz @ self.Wh.T
        self.Wx -= self.learning_rate * dWx
        self.Wh -= self.learning_rate * dWh
        self.Wy -= self.learning_rate * dWy
"""
ADAGRAD = UPDATES.replace("* dWx", "* np.sign(dWx)").replace("* dWh", "* np.sign(dWh)")
ADAGRAD = ADAGRAD.replace("* dWy", "* np.sign(dWy)")

PEEPHOLES = """
def lstm_forward(x, a0, parameters):
    p, h, c, hs, caches = parameters, a0, np.zeros_like(a0), [], []
    for t in range(x.shape[2]):
        both, c_prev = np.vstack([h, x[:, :, t]]), c
        f = sigmoid(p["Wf"] @ both + p["bf"] + p["Pf"] @ c_prev)
        g = np.tanh(p["Wc"] @ both + p["bc"])
        c = f * c_prev + (1 - f) * g
        h = np.tanh(c)
        hs.append(h)
        caches.append((both, c_prev, f, g, h))
    return np.stack(hs, axis=2), (caches, p)

def lstm_backward(da, cache):
    caches, p = cache
    grads = {"d" + name: np.zeros_like(value) for name, value in p.items()}
    dh_next, dc_next = np.zeros_like(da[:, :, 0]), np.zeros_like(da[:, :, 0])
    for t in reversed(range(len(caches))):
        both, c_prev, f, g, h = caches[t]
        dc = dc_next + (da[:, :, t] + dh_next) * (1 - h**2)
        df = dc * (c_prev - g) * f * (1 - f)
        dg = dc * (1 - f) * (1 - g**2)
        grads["dWf"] += df @ both.T
        grads["dWc"] += dg @ both.T
        grads["dPf"] += df @ c_prev.T
        grads["dbf"] += df.sum(axis=1, keepdims=True)
        grads["dbc"] += dg.sum(axis=1, keepdims=True)
        dh_next = (p["Wf"].T @ df + p["Wc"].T @ dg)[: len(h)]
        dc_next = dc * f + p["Pf"].T @ df
    return grads
"""

ONE_STEP = """
def lstm_step_forward(x, prev_h, prev_c, Wx, Wh, b):
    H = prev_h.shape[1]
    z = x @ Wx + prev_h @ Wh + b
    i, f, o, g = sigmoid(z[:, :H]), sigmoid(z[:, H : 2 * H]), sigmoid(z[:, 2 * H : 3 * H]), np.tanh(z[:, 3 * H :])
    next_c = f * prev_c + i * g
    next_h = o * np.tanh(next_c)
    return next_h, next_c, (x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c)

def lstm_step_backward(dnext_h, dnext_c, cache):
    x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c = cache
    dc = dnext_c + dnext_h * o * (1 - np.tanh(next_c) ** 2)
    di = dc * g * i * (1 - i)
    df = dc * prev_c * f * (1 - f)
    do = dnext_h * np.tanh(next_c) * o * (1 - o)
    dg = dc * i * (1 - g**2)
    dz = np.hstack([di, df, do, dg])
    dprev_c = dc * f
    dx, dprev_h, dWx, dWh, db = dz @ Wx.T, dz @ Wh.T, x.T @ dz, prev_h.T @ dz, dz.sum(axis=0)
    return dx, dprev_h, dprev_c, dWx, dWh, db
"""

PARAMETER_OBJECTS = """
class Param:
    def __init__(self, *shape):
        self.v, self.d = np.random.randn(*shape) * 0.1, np.zeros(shape)

class Parameters:
    def __init__(self):
        self.W_x, self.W_h, self.W_v = Param(H_size, X_size), Param(H_size, H_size), Param(X_size, H_size)

H_size, X_size = 10, 7
parameters = Parameters()

def forward(x, h_prev, p=parameters):
    h = np.tanh(p.W_x.v @ x + p.W_h.v @ h_prev)
    return h, softmax(p.W_v.v @ h)

def backward(target, dh_next, x, h_prev, h, y, p=parameters):
    dv = y - np.eye(X_size)[:, [target]]
    p.W_v.d += dv @ h.T
    dz = (p.W_v.v.T @ dv + dh_next) * (1 - h**2)
    p.W_x.d += dz @ x.T
    p.W_h.d += dz @ h_prev.T
    return p.W_h.v.T @ dz

def forward_backward(inputs, targets, h_prev):
    xs, hs, ys, loss = np.eye(X_size)[inputs, :, None], {-1: h_prev}, {}, 0
    for t in range(len(inputs)):
        hs[t], ys[t] = forward(xs[t], hs[t - 1])
        loss -= np.log(ys[t][targets[t], 0])
    dh_next = np.zeros_like(h_prev)
    for t in reversed(range(len(inputs))):
        dh_next = backward(targets[t], dh_next, xs[t], hs[t - 1], hs[t], ys[t])
    return loss, hs[len(inputs) - 1]
"""

STEP_BY_STEP = """
class Recurrent:
    def __init__(self, input_dim, hidden_dim):
        self.params = {"U": np.ones((hidden_dim, input_dim)), "W": np.eye(hidden_dim)}
        self.xs, self.hs = [], [np.zeros(hidden_dim)]

    def forward(self, x):
        self.xs.append(x)
        self.hs.append(np.tanh(self.params["U"] @ x + self.params["W"] @ self.hs[-1]))
        return self.hs[-1]

    def backward(self, deltas):
        self.grads, carry = {"U": 0, "W": 0}, 0
        for t in reversed(range(len(deltas))):
            dz = (deltas[t] + carry) * (1 - self.hs[t + 1] ** 2)
            self.grads["U"] += np.outer(dz, self.xs[t])
            self.grads["W"] += np.outer(dz, self.hs[t])
            carry = self.params["W"].T @ dz
"""

CHARACTERS = """
class LSTM:
    def __init__(self, char_to_idx, vocab_size, n_h=100, seq_len=25, epochs=10):
        self.vocab_size, self.n_h, self.seq_len = vocab_size, n_h, seq_len
        self.params = {"Wz": np.zeros((n_h, n_h + vocab_size)), "Wg": np.zeros((n_h, n_h + vocab_size))}
        self.params["Wv"] = np.zeros((vocab_size, n_h))
        self.grads = {"d" + key: np.zeros_like(value) for key, value in self.params.items()}

    def forward_backward(self, x_batch, y_batch, h_prev):
        h, kept, loss = h_prev, [], 0
        for t in range(self.seq_len):
            old, both = h, np.vstack([h, np.eye(self.vocab_size)[:, [x_batch[t]]]])
            z, g = sigmoid(self.params["Wz"] @ both), np.tanh(self.params["Wg"] @ both)
            h = z * old + (1 - z) * g
            y = softmax(self.params["Wv"] @ h)
            loss -= np.log(y[y_batch[t], 0] + 1e-8)
            kept.append((old, both, z, g, h, y))
        dh_next = np.zeros_like(h)
        for t in reversed(range(self.seq_len)):
            old, both, z, g, h, dv = kept[t]
            dv[y_batch[t]] -= 1
            self.grads["dWv"] += dv @ h.T
            dh = self.params["Wv"].T @ dv + dh_next
            dz = dh * (old - g) * z * (1 - z)
            dg = dh * (1 - z) * (1 - g**2)
            self.grads["dWz"] += dz @ both.T
            self.grads["dWg"] += dg @ both.T
            dh_next = dh * z + (self.params["Wz"].T @ dz + self.params["Wg"].T @ dg)[: self.n_h]
        return loss, h
"""

SEPARATE_FUNCTIONS = """
def init_weights(hidden_size, vocab_size):
    return np.ones((hidden_size, vocab_size)), np.eye(hidden_size), np.ones((vocab_size, hidden_size))

def forward_pass(inputs, params):
    U, V, W = params
    outputs, states = [], [np.zeros((len(V), 1))]
    for x in inputs:
        states.append(np.tanh(U @ x + V @ states[-1]))
        outputs.append(softmax(W @ states[-1]))
    return outputs, states

def clip_norm(grads, limit=0.25):
    return [grad * min(1, limit / np.linalg.norm(grad)) for grad in grads]

def backward_pass(inputs, outputs, states, targets, params):
    U, V, W = params
    d_U, d_V, d_W, d_next = 0, 0, 0, 0
    for t in reversed(range(len(outputs))):
        d_o = outputs[t] - targets[t]
        d_W += d_o @ states[t + 1].T
        d_f = (W.T @ d_o + d_next) * (1 - states[t + 1] ** 2)
        d_U += d_f @ inputs[t].T
        d_V += d_f @ states[t].T
        d_next = V.T @ d_f
    return clip_norm((d_U, d_V, d_W))
"""

NOTEBOOK = """
def init_params(n_in, n_hid, n_out):
    P = {"V": np.ones((n_hid, n_out))}
    for k in "fg":
        P["W" + k], P["U" + k] = np.ones((n_in, n_hid)), np.eye(n_hid)
    return P

def forward(P, xb):
    c, tape = np.zeros((len(xb), len(P["V"]))), []
    for x in xb.swapaxes(0, 1):
        f, g = sigmoid(x @ P["Wf"] + c @ P["Uf"]), np.tanh(x @ P["Wg"] + c @ P["Ug"])
        tape.append((x, c, f, g, f * c + g))
        c = f * c + g
    return c @ P["V"], c, tape

def backward(P, guess, yb, final, history):
    G = {k: np.zeros_like(v) for k, v in P.items()}
    G["V"], dc = final.T @ (guess - yb), (guess - yb) @ P["V"].T
    for x, c_old, f, g, c in history[::-1]:
        dz = {"f": dc * c_old * f * (1 - f), "g": dc * (1 - g**2)}
        dc = dc * f
        for k in "fg":
            G["W" + k] += x.T @ dz[k]
            G["U" + k] += c_old.T @ dz[k]
            dc += dz[k] @ P["U" + k].T
    return G

def train(P, X, Y):
    out, last, steps = forward(P, X)
    return backward(P, out, Y, last, steps)
"""

ATTACHED = """
from dataclasses import dataclass

@dataclass
class Config:
    n_in: int
    hidden: int = 64

class LSTM:
    def __init__(self, cfg):
        self.H, shape = cfg.hidden, (cfg.n_in + cfg.hidden, cfg.hidden)
        self.Wf, self.Wg = np.ones(shape), np.ones(shape)

    def __call__(self, xs):
        h = c = np.zeros((xs.shape[1], self.H))
        self.steps, hs = [], []
        for x in xs:
            z, c_prev = np.hstack([x, h]), c
            f, g = sigmoid(z @ self.Wf), np.tanh(z @ self.Wg)
            c = f * c_prev + g
            h = np.tanh(c)
            self.steps.append((z, c_prev, f, g, h))
            hs.append(h)
        return np.stack(hs)

def lstm_bwd(self, dout):
    self.dWf = self.dWg = dh = dc = 0
    for dy, (z, c_prev, f, g, h) in zip(dout[::-1], self.steps[::-1]):
        dc = dc + (dh + dy) * (1 - h**2)
        df = dc * c_prev * f * (1 - f)
        dg = dc * (1 - g**2)
        self.dWf, self.dWg = self.dWf + z.T @ df, self.dWg + z.T @ dg
        dh = (df @ self.Wf.T + dg @ self.Wg.T)[:, -self.H :]
        dc = dc * f

LSTM.backward = lstm_bwd
"""

ONE_OUTPUT = """
class Net:
    def __init__(self, n_in, n_hidden):
        self.U, self.W, self.v = np.ones((n_hidden, n_in)), np.eye(n_hidden), np.ones(n_hidden)

    def train_step(self, xs, lr=0.01):
        hs = [np.zeros(len(self.v))]
        for x in xs:
            hs.append(np.tanh(self.U @ x + self.W @ hs[-1]))
        self.last, miss = hs[-1].copy(), self.v @ hs[-1] - 1
        dh, dU, dW = miss * self.v, 0, 0
        for t in reversed(range(len(xs))):
            dz = dh * (1 - hs[t + 1] ** 2)
            dU, dW, dh = dU + np.outer(dz, xs[t]), dW + np.outer(dz, hs[t]), dz @ self.W
        self.U -= lr * dU
        self.W -= lr * dW
        self.v -= lr * miss * self.last
        return miss**2 / 2
"""

STYLES = {
    "script": (
        SCRIPT,
        [
            ("Whh.T, dz", "Whh, dz", "missing-transpose"),
            ("np.dot(Whh.T, dz)", "np.zeros_like(dz)", "hidden-carry-dropped"),
            ("dWhh += ", "dWhh = ", "overwritten-not-accumulated"),
            ("dz, hs[t - 1].T", "dz, hs[t].T", "state-off-by-one"),
            ("1 - hs[t] ** 2", "1 - np.tanh(hs[t]) ** 2", "derivative-of-activated"),
            (" * (1 - hs[t] ** 2)", "", "gate-derivative-missing"),
            ("reversed(range(len(inputs)))", "reversed(range(1, len(inputs)))", "loop-bounds"),
            ("        dhnext = np.dot", "    dhnext = np.dot", None),
        ],
    ),
    "truncated": (
        TRUNCATED,
        [("delta, s[k - 1]", "delta, s[k]", "state-off-by-one"), ("return [dLdU", "    return [dLdU", None)],
    ),
    "updates": (UPDATES, [("dz @ self.Wh.T", "dz @ self.Wh", "missing-transpose")]),
    "adagrad": (ADAGRAD, [("self.hs[t].T", "self.hs[t + 1].T", "state-off-by-one")]),
    "peepholes": (PEEPHOLES, [("dc = dc_next + ", "dc = ", "cell-carry-dropped")]),
    "one step": (
        ONE_STEP,
        [
            ("[di, df, do, dg]", "[df, di, dg, do]", "gates-permuted"),
            ("dprev_c = dc * f", "dprev_c = dc", "forget-gate-missing-from-carry"),
            ("1 - np.tanh(next_c) ** 2", "1 - next_c ** 2", "tanh-of-cell"),
            ("dz.sum(", "dz.mean(", "mean-for-sum"),
        ],
    ),
    "parameter objects": (PARAMETER_OBJECTS, [("dz @ h_prev.T", "dz @ h.T", "state-off-by-one")]),
    "step by step": (STEP_BY_STEP, [("(deltas[t] + carry)", "deltas[t]", "hidden-carry-dropped")]),
    "characters": (CHARACTERS, [("dh_next = dh * z", "dh_next = dh", None)]),
    "separate functions": (SEPARATE_FUNCTIONS, [("V.T @ d_f", "V @ d_f", "missing-transpose")]),
    "notebook": (NOTEBOOK, [("dc * c_old * f", "dc * c * f", "state-off-by-one")]),
    "attached": (
        ATTACHED,
        [
            ("dc * (1 - g**2)", "dc * g * (1 - g)", None),
            ("f * (1 - f)", "(1 - f**2)", None),
            ("-self.H :]", ": self.H]", None),
            ("self.H :]\n        dc = dc * f", "self.H :]", "forget-gate-missing-from-carry"),
        ],
    ),
    "one output": (ONE_OUTPUT, []),
}
