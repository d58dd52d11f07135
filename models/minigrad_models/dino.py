"""The character-level RNN of deeplearning.ai's "Dinosaurus Island" exercise, with its gradients from the engine.

The names follow the exercise, where vectors are columns. With V characters and n_a hidden units, `parameters` holds
Wax (n_a, V), Waa (n_a, n_a), Wya (V, n_a), b (n_a, 1) and by (V, 1).
"""

from collections.abc import Iterable, Sequence

import numpy as np

import minigrad as mg
from minigrad_models.model import Array

Arrays = dict[str, np.ndarray]
MAX_NAME_LENGTH = 50
_ORDER = "Wax", "Waa", "b", "Wya", "by"


def clip(gradients: Arrays, maxValue: float) -> Arrays:
    """A copy of the gradients dWaa, dWax, dWya, db and dby with every element clipped to ±maxValue."""
    return {f"d{name}": np.clip(gradients[f"d{name}"], -maxValue, maxValue) for name in _ORDER}


def sample(parameters: Arrays, char_to_ix: dict[str, int], seed: int) -> list[int]:
    """The indices of one name, up to and including its newline, which is appended after 50 characters.

    Character k is drawn with the seed `seed + 2 * k`, as in the exercise, so nearby seeds give related names.
    """
    Wx, Wh, b, W, by = _as_rows(parameters)
    x, a = np.zeros(len(Wx)), np.zeros(len(Wh))
    indices: list[int] = []
    rng = np.random.RandomState()
    for k in range(MAX_NAME_LENGTH):
        a, _ = mg.rnn_cell(a, x, Wx, Wh, b)
        rng.seed(seed + 2 * k)
        indices.append(int(rng.choice(len(x), p=mg.softmax(a @ W + by))))
        if indices[-1] == char_to_ix["\n"]:
            return indices
        x = _one_hot(indices[-1:], len(x))[0]
    return [*indices, char_to_ix["\n"]]


def optimize(
    X: Sequence[int | None], Y: Sequence[int], a_prev: np.ndarray, parameters: Arrays, learning_rate: float = 0.01
) -> tuple[float, Arrays, np.ndarray]:
    """One step of SGD on `parameters`, in place, for inputs X (None is a zero input) and targets Y.

    Returns the summed loss, the gradients clipped to ±5, and the last hidden state, (n_a, 1) like `a_prev`.
    """
    xs, ts = _one_hot(X, len(parameters["by"]))[None], np.array([Y])

    def summed_loss(Wx: Array, Wh: Array, b: Array, W: Array, by: Array) -> tuple[Array, Array]:
        a_last, hs = mg.scan(mg.rnn_cell, a_prev.T, xs, Wx, Wh, b)
        return mg.linear_cross_entropy(hs, W, by, ts, reduction="sum"), a_last

    loss, pullback, a_last = mg.vjp(summed_loss, *_as_rows(parameters), has_aux=True)
    gradients = clip({f"d{name}": np.atleast_2d(g).T for name, g in zip(_ORDER, pullback(1.0))}, 5)
    for name in _ORDER:
        parameters[name] -= learning_rate * gradients[f"d{name}"]
    return float(loss), gradients, a_last.T


def model(
    data_x: str | Iterable[str],
    ix_to_char: dict[int, str],
    char_to_ix: dict[str, int],
    num_iterations: int = 35000,
    n_a: int = 50,
    dino_names: int = 7,
    vocab_size: int = 27,
    verbose: bool = False,
) -> tuple[Arrays, str]:
    """Train on the names `data_x`, one a step. Every 2,000 steps, print the smoothed loss and `dino_names` samples.

    Returns the parameters and the last name printed, with its newline. `verbose` also shows the first example.
    """
    names = [name.strip() for name in (data_x.split("\n") if isinstance(data_x, str) else data_x) if name.strip()]
    _check_names(names, char_to_ix, vocab_size)
    np.random.RandomState(0).shuffle(names)
    rng = np.random.RandomState(1)
    shapes = {"Wax": (n_a, vocab_size), "Waa": (n_a, n_a), "Wya": (vocab_size, n_a)}
    parameters = {name: rng.standard_normal(shape) * 0.01 for name, shape in shapes.items()}
    parameters |= {"b": np.zeros((n_a, 1)), "by": np.zeros((vocab_size, 1))}

    a, smoothed, last_dino_name = np.zeros((n_a, 1)), dino_names * np.log(vocab_size), ""
    for j in range(num_iterations):
        indices = [char_to_ix[char] for char in names[j % len(names)]]
        X, Y = [None, *indices], [*indices, char_to_ix["\n"]]
        if verbose and j == 0:
            print(f"single_example = {names[0]}\nX = {X}\nY = {Y}")
        loss, _, a = optimize(X, Y, a, parameters)
        smoothed = 0.999 * smoothed + 0.001 * loss
        if j % 2000 == 0:
            print(f"Iteration: {j}, Loss: {smoothed:f}")
            for seed in range(dino_names):
                name = "".join(ix_to_char[i] for i in sample(parameters, char_to_ix, seed))
                last_dino_name = name[0].upper() + name[1:]
                print(last_dino_name, end="")
            print()
    return parameters, last_dino_name


def _as_rows(parameters: Arrays) -> tuple[np.ndarray, ...]:
    """Views of the parameters, in `_ORDER`, for the engine's convention that a vector is a row."""
    Wax, Waa, b, Wya, by = (parameters[name] for name in _ORDER)
    return Wax.T, Waa.T, b[:, 0], Wya.T, by[:, 0]


def _one_hot(indices: Sequence[int | None], V: int) -> np.ndarray:
    rows = np.zeros((len(indices), V))
    for t, index in enumerate(indices):
        if index is not None:
            if not 0 <= index < V:
                raise mg.InputError(f"a character's index must be from 0 to {V - 1}, but got {index}")
            rows[t, index] = 1
    return rows


def _check_names(names: list[str], char_to_ix: dict[str, int], vocab_size: int) -> None:
    if not names:
        raise mg.InputError("data_x holds no names")
    if unknown := sorted(set("\n".join([*names, ""])) - set(char_to_ix)):
        raise mg.InputError(f"char_to_ix lacks {unknown}. Build it from the same lower-cased text as data_x.")
    if vocab_size != len(char_to_ix):
        raise mg.InputError(f"char_to_ix has {len(char_to_ix)} characters: pass vocab_size={len(char_to_ix)}")
