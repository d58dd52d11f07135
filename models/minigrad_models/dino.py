"""The character-level RNN of deeplearning.ai's "Dinosaurus Island" exercise, with its gradients from the engine.

The names follow the exercise, where vectors are columns. With V characters and n_a hidden units, `parameters` holds
Wax (n_a, V), Waa (n_a, n_a), Wya (V, n_a), b (n_a, 1) and by (V, 1).
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

import minigrad as mg
from minigrad_models.model import Array

Arrays = dict[str, np.ndarray]
MAX_NAME_LENGTH = 50
_GRADIENTS = "dWaa", "dWax", "dWya", "db", "dby"


def clip(gradients: Arrays, maxValue: float) -> Arrays:
    """A copy of the gradients dWaa, dWax, dWya, db and dby with every element clipped to ±maxValue.

    Each has the shape of its parameter. For example, `clip(gradients, 5)["dWaa"]` is (n_a, n_a), from -5 to 5.
    """
    return {name: np.minimum(np.maximum(gradients[name], -maxValue), maxValue) for name in _GRADIENTS}


def sample(parameters: Arrays, char_to_ix: dict[str, int], seed: int) -> list[int]:
    """The indices of one name, up to and including its newline, which is appended after 50 characters.

    Character k is drawn with the seed `seed + 2 * k`, as in the exercise, so nearby seeds give related names.
    `char_to_ix` gives the index of each character.

        name = "".join(ix_to_char[i] for i in sample(parameters, char_to_ix, seed=0))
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

        loss, gradients, a = optimize([None, 20, 18], [20, 18, 0], np.zeros((n_a, 1)), parameters)
    """
    if len(X) != len(Y):
        raise mg.InputError(f"X and Y must have the same length, but have {len(X)} and {len(Y)}")
    V = len(parameters["by"])
    steps = _one_hot(X, V)[None], _one_hot(Y, V)[None]
    (a_last, losses), pullback = mg.vjp(partial(mg.scan, _step, a_prev.T, steps), *_as_rows(parameters))
    dWx, dWh, db, dW, dby = pullback((None, np.ones(losses.shape)))
    gradients = clip({"dWax": dWx.T, "dWaa": dWh.T, "db": db[:, None], "dWya": dW.T, "dby": dby[:, None]}, 5)
    for name, gradient in gradients.items():
        parameters[name[1:]] -= learning_rate * gradient
    return float(losses.sum()), gradients, a_last.T


@mg.pure
def _step(
    a: Array, one_hots: tuple[Array, Array], Wx: Array, Wh: Array, b: Array, W: Array, by: Array
) -> tuple[Array, Array]:
    """The new state and the cross-entropy of one character. With the loss inside the cell, a name is one `scan`."""
    x, y = one_hots
    a, _ = mg.rnn_cell(a, x, Wx, Wh, b)
    scores = a @ W + by
    scores = scores - scores.max(axis=1, keepdims=True)
    return a, np.log(np.exp(scores).sum(axis=1)) - (scores * y).sum(axis=1)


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

    `data_x` is a list of names, or a text with one a line. `ix_to_char` and `char_to_ix` map between its `vocab_size`
    characters, the newline included, and their indices. A model of `n_a` hidden units takes `num_iterations` steps.
    Returns the parameters and the last name printed, with its newline. `verbose` also shows the first example.

        parameters, last_name = model(names, ix_to_char, char_to_ix, num_iterations=22001)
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
    """Views of Wax, Waa, b, Wya and by for the engine's convention that a vector is a row."""
    p = parameters
    return p["Wax"].T, p["Waa"].T, p["b"][:, 0], p["Wya"].T, p["by"][:, 0]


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
