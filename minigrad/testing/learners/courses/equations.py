"""The right equations, in the letters of each style."""

from collections.abc import Iterable

from minigrad.testing.learners.courses.conventions import Convention, Coursera

BATCH_FIRST = {
    "forward rnn": "h = tanh(x @ Wx + h_prev @ Wh + b)",
    "forward lstm": "z = x @ Wx + h_prev @ Wh + b\n{gates}\nh = o * tanh(c)",
    "loop": "for t in reversed(range(T)):  # T - 1 down to 0, both included",
    "dh": "dh = dhs[:, t] + dh_prev  # dh_prev is what step t + 1 returned, and starts at 0",
    "dzh": "dz = dh * (1 - h**2)  # h is this step's output, already through tanh",
    "dc": "dc = dc_prev + dh * o * (1 - tanh(c)**2)  # dc_prev is what step t + 1 returned, and starts at 0",
    "dzf": "dzf = dc * c_prev * f * (1 - f)  # f is already through the sigmoid",
    "dzi": "dzi = dc * g * i * (1 - i)  # i is already through the sigmoid",
    "dzg": "dzg = dc * i * (1 - g**2)  # g is already through tanh",
    "dzo": "dzo = dh * tanh(c) * o * (1 - o)  # o is already through the sigmoid",
    "dc_prev": "dc_prev = dc * f",
    "stack": "dz = np.hstack([{stack}])",
    "dh_prev": "dh_prev = dz @ Wh.T",
    "x": "dx[:, t] = dz @ Wx.T",
    "h0": "{h0} = dh_prev  # after step 0",
    "Wx": "dWx += x[:, t].T @ dz",
    "Wh": "dWh += h_prev.T @ dz",
    "b": "db += dz.sum(axis=0)",
}
COURSERA_RNN = {
    "forward rnn": "a_next = tanh(Wax @ xt + Waa @ a_prev + ba)",
    "loop": "for t in reversed(range(T_x)):  # T_x - 1 down to 0, both included",
    "dh": "da_next = da[:, :, t] + da_prev  # da_prev is what step t + 1 returned, and starts at 0",
    "dzh": "dz = da_next * (1 - a_next**2)  # a_next is already through tanh",
    "dh_prev": "da_prev = Waa.T @ dz",
    "x": "dx[:, :, t] = Wax.T @ dz",
    "h0": "da0 = da_prev  # after step 0",
    "Wx": "dWax += dz @ xt.T",
    "Wh": "dWaa += dz @ a_prev.T",
    "b": "dba += dz.sum(axis=1, keepdims=True)",
}
COURSERA_LSTM = COURSERA_RNN | {
    "forward lstm": "z = W @ np.vstack([a_prev, xt]) + b  # Wf, Wi, Wo, and Wc for g\n{gates}\na_next = o * tanh(c)",
    "dc": BATCH_FIRST["dc"].replace("dh", "da_next"),
    "dzo": BATCH_FIRST["dzo"].replace("dh", "da_next"),
    "stack": "Wf goes with dzf, Wi with dzi, Wc with dzg and Wo with dzo",
    "dh_prev": "da_prev = Wf[:, :n_a].T @ dzf + Wi[:, :n_a].T @ dzi + Wc[:, :n_a].T @ dzg + Wo[:, :n_a].T @ dzo",
    "x": "dx[:, :, t] = Wf[:, n_a:].T @ dzf + Wi[:, n_a:].T @ dzi + Wc[:, n_a:].T @ dzg + Wo[:, n_a:].T @ dzo",
    "W": "dWf += dzf @ np.vstack([a_prev, xt]).T  # likewise dWi, dWo, and dWc with dzg",
    "b": "dbf += dzf.sum(axis=1, keepdims=True)  # likewise dbi, dbo, and dbc with dzg",
}
GATE_EQUATIONS = "f, i, o = sigmoid(zf), sigmoid(zi), sigmoid(zo);  g = tanh(zg)\nc = f * c_prev + i * g"


def equations(convention: Convention, keys: Iterable[str]) -> list[str]:
    """One line to an equation."""
    table = BATCH_FIRST
    if isinstance(convention, Coursera):
        table = table | (COURSERA_RNN if convention.cell == "rnn" else COURSERA_LSTM)
    stack = ", ".join(f"dz{gate}" for gate in convention.order)
    h0 = "self.dh" if convention.name == "book" else convention.names["h0"]
    text = "\n".join(table[key] for key in dict.fromkeys(keys))
    return text.format(stack=stack, h0=h0, gates=GATE_EQUATIONS).splitlines()
