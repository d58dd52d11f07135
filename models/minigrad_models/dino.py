"""The character-level RNN of deeplearning.ai's "Dinosaurus Island" exercise, with its gradients from the engine.

The names follow the exercise, where vectors are columns. With V characters and n_a hidden units, `parameters` holds
Wax (n_a, V), Waa (n_a, n_a), Wya (V, n_a), b (n_a, 1) and by (V, 1).
"""

from collections.abc import Iterable, Sequence

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad_models.model import overwrite

Arrays = dict[str, np.ndarray]
MAX_NAME_LENGTH = 50
_GRADIENTS = "dWaa", "dWax", "dWya", "db", "dby"


def clip(gradients: Arrays, maxValue: float) -> Arrays:
    """A copy of the gradients dWaa, dWax, dWya, db and dby, of any shapes, with every element clipped to ±maxValue.

    >>> clip({name: np.array([-9.0, 1.0]) for name in ["dWaa", "dWax", "dWya", "db", "dby"]}, 5)["db"]
    array([-5.,  1.])
    """
    return {name: np.minimum(np.maximum(gradients[name], -maxValue), maxValue) for name in _GRADIENTS}


def sample(parameters: Arrays, char_to_ix: dict[str, int], seed: int) -> list[int]:
    """The indices of one name, up to and including its newline, which is appended after 50 characters.

    Character k is drawn with the seed `seed + 2 * k`, as in the exercise, so nearby seeds give related names.
    `char_to_ix` gives the index of each character.

    >>> shapes = {"Wax": (4, 3), "Waa": (4, 4), "Wya": (3, 4), "b": (4, 1), "by": (3, 1)}
    >>> parameters = {name: np.zeros(shape) for name, shape in shapes.items()}
    >>> sample(parameters, {"\\n": 0, "a": 1, "b": 2}, seed=0)[-1]
    0
    """
    Wax, Waa, b, Wya, by = (parameters[name] for name in ("Wax", "Waa", "b", "Wya", "by"))
    x = a = np.zeros(len(Waa))  # x is Wax times the one-hot input, which is all zeros at first
    indices: list[int] = []
    rng = np.random.RandomState()
    for k in range(MAX_NAME_LENGTH):
        a, _ = _cell(a, x + b[:, 0], Waa)
        rng.seed(seed + 2 * k)
        indices.append(int(rng.choice(len(by), p=mg.softmax(Wya @ a + by[:, 0]))))
        if indices[-1] == char_to_ix["\n"]:
            return indices
        x = Wax[:, indices[-1]]
    return [*indices, char_to_ix["\n"]]


def optimize(
    X: Sequence[int | None], Y: Sequence[int], a_prev: np.ndarray, parameters: Arrays, learning_rate: float = 0.01
) -> tuple[float, Arrays, np.ndarray]:
    """One step of gradient descent on `parameters`, in place, at the given `learning_rate`.

    X lists the indices of the characters that are read, with None for an input of zeros, and Y those that follow them.
    `a_prev` (n_a, 1) is the hidden state to start from. Returns the summed loss, the gradients clipped to ±5, and the
    last hidden state.

    >>> shapes = {"Wax": (4, 3), "Waa": (4, 4), "Wya": (3, 4), "b": (4, 1), "by": (3, 1)}
    >>> parameters = {name: np.zeros(shape) for name, shape in shapes.items()}
    >>> loss, gradients, a = optimize([None, 2, 1], [2, 1, 0], np.zeros((4, 1)), parameters)
    >>> round(loss, 3)  # 3 ln 3, since three characters are equally likely
    3.296
    """
    if len(X) != len(Y):
        raise mg.InputError(f"X and Y must have the same length, but have {len(X)} and {len(Y)}")
    V = len(parameters["by"])
    ids = np.array([[_checked(i, V) for i in indices] for indices in (X, Y)], np.intp)
    loss, gradients, a_last, learned = _descend(ids, a_prev, parameters, float(learning_rate))
    overwrite([parameters[name] for name in learned], [*learned.values()])
    return float(loss), gradients, a_last


@mg.jit
def _descend(
    ids: Array, a_prev: Array, parameters: Arrays, learning_rate: float
) -> tuple[Array, Arrays, Array, Arrays]:
    """`optimize` as a pure function that also gives the new parameters. `ids` (2, T) is X over Y, with -1 for None."""
    weights = {name: w for name, w in parameters.items() if f"d{name}" in _GRADIENTS}
    (loss, a_last), grads = mg.value_and_grad(_loss, has_aux=True)(weights, ids[0], ids[1], a_prev)
    gradients = clip({f"d{name}": g for name, g in grads.items()}, 5)
    return loss, gradients, a_last, {name: w - learning_rate * gradients[f"d{name}"] for name, w in weights.items()}


def _loss(p: Arrays, X: Array, Y: Array, a_prev: Array) -> tuple[Array, Array]:
    """The summed cross-entropy of one name, and the last state (n_a, 1)."""
    inputs = mg.embed(p["Wax"].T, np.maximum(X, 0)) * (X >= 0)[:, None] + p["b"].T  # Wax @ x + b, for each one-hot x
    a_last, states = mg.scan(_cell, a_prev[:, 0], inputs, p["Waa"], axis=0)
    return mg.linear_cross_entropy(states, p["Wya"].T, p["by"][:, 0], Y, reduction="sum"), a_last[:, None]


def _cell(a: Array, x: Array, Waa: Array) -> tuple[Array, Array]:
    a = np.tanh(Waa @ a + x)
    return a, a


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

    >>> ix_to_char, char_to_ix = {0: "\\n", 1: "a", 2: "b"}, {"\\n": 0, "a": 1, "b": 2}
    >>> parameters, last_name = model(["abba", "baba"], ix_to_char, char_to_ix, 1, dino_names=0, vocab_size=3)
    Iteration: 0, Loss: 0.005494
    <BLANKLINE>
    """
    names = [name.strip() for name in (data_x.split("\n") if isinstance(data_x, str) else data_x) if name.strip()]
    _check_names(names, char_to_ix, vocab_size)
    np.random.RandomState(0).shuffle(names)
    rng = np.random.RandomState(1)
    shapes = {"Wax": (n_a, vocab_size), "Waa": (n_a, n_a), "Wya": (vocab_size, n_a)}
    parameters = {name: rng.standard_normal(shape) * 0.01 for name, shape in shapes.items()}
    parameters |= {"b": np.zeros((n_a, 1)), "by": np.zeros((vocab_size, 1))}

    spelled = [[char_to_ix[char] for char in name] for name in names[:num_iterations]]
    examples = [np.array([[-1, *indices], [*indices, char_to_ix["\n"]]], np.intp) for indices in spelled]
    a, smoothed, last_dino_name = np.zeros((n_a, 1)), dino_names * np.log(vocab_size), ""
    for j in range(num_iterations):
        if verbose and j == 0:
            Y = examples[0][1].tolist()
            print(f"single_example = {names[0]}\nX = {[None, *Y[:-1]]}\nY = {Y}")
        loss, _, a, parameters = _descend(examples[j % len(names)], a, parameters, 0.01)
        smoothed = 0.999 * smoothed + 0.001 * loss
        if j % 2000 == 0:
            print(f"Iteration: {j}, Loss: {smoothed:f}")
            for seed in range(dino_names):
                name = "".join(ix_to_char[i] for i in sample(parameters, char_to_ix, seed))
                last_dino_name = name[0].upper() + name[1:]
                print(last_dino_name, end="")
            print()
    return parameters, last_dino_name


def _checked(index: int | None, V: int) -> int:
    if index is not None and not 0 <= index < V:
        raise mg.InputError(f"a character's index must be from 0 to {V - 1}, but got {index}")
    return -1 if index is None else index


def _check_names(names: list[str], char_to_ix: dict[str, int], vocab_size: int) -> None:
    if not names:
        raise mg.InputError("data_x holds no names")
    if unknown := sorted(set("\n".join([*names, ""])) - set(char_to_ix)):
        raise mg.InputError(f"char_to_ix lacks {unknown}. Build it from the same lower-cased text as data_x.")
    if vocab_size != len(char_to_ix):
        raise mg.InputError(f"char_to_ix has {len(char_to_ix)} characters: pass vocab_size={len(char_to_ix)}")
