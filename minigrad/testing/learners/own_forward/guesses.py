"""What each argument of a forward pass might be, written as a Python expression in the sizes N, T, D, H and Y.

A name only decides which guesses are made, and in which order. Running the code decides which one stands.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import cache
from types import CodeType, SimpleNamespace
from typing import Any
from unittest.mock import Mock

import numpy as np

from minigrad.testing.learners.functions import their_functions


class Role(Enum):
    COUNT = auto()
    RATE = auto()
    SIZE = auto()
    VOCABULARY = auto()
    PARAMETERS = auto()
    SETTINGS = auto()
    CACHE = auto()
    STATE = auto()
    TARGET = auto()
    INPUT = auto()
    WEIGHT = auto()
    BIAS = auto()
    UNKNOWN = auto()


PATTERNS = {  # the first that matches the name in lower case
    Role.COUNT: r".*(epoch|iter|seed)|(n|num|nb)_?layers",
    Role.SETTINGS: r"hps?$|.*(cfg|config|settings)",
    Role.RATE: r"lr|.*(rate|alpha|eta$|scale|std|momentum|decay|(?<!st)eps|clip|lambda|reg$|drop)",
    Role.VOCABULARY: r".*(_to_|2i|2c|2w|stoi|itos)",
    Role.SIZE: r"(n|num|nb|no)_|n(in|out|h|x|y|hid)|.*(size|dim|len|units|neurons|steps|_ct$|count|_num$|nodes|trunc)",
    Role.PARAMETERS: r"p$|.*(param|weights|model|theta)",
    Role.CACHE: r".*(cache|memo|tape)",
    Role.STATE: r"(h|a|c|s|hs)_?(0|t|t?_?1)?$|.*(prev|state|hidden|init|old)",
    Role.TARGET: r"(y|t)s?(_|$)|y(b|batch|seq|train)$|.*(target|label|true|expected)",
    Role.INPUT: r"x|.*(input|data|seq|batch)",
    Role.WEIGHT: r"[wuv]",
    Role.BIAS: r"b",
}
SIZE_HINTS = {
    "N": r"batch|^n$|^m$",
    "T": r"seq|step|time|trunc|^t(_|$)",
    "H": r"hid|unit|neuron|cell|state|mem|(^|_|^n)(h|a)(_|$)",
    "Y": r"out|class|label|(^|_|^n)y(_|$)",
    "D": r"in|vocab|feat|word|char|emb|(^|_|^n)(x|d)(_|$)",
}
LOSSES = r"(?i)loss|cost|criterion|squared|mse|entropy"
DEFAULT_SIZES = {"N": 2, "T": 5, "D": 4, "H": 3, "Y": 8}  # batch, steps, input, hidden, output: no two are alike

# Batches come before single examples, because a mean over one example passes for a sum.
SEQUENCES = [
    "normal(N, T, D)",
    "normal(T, N, D)",
    "normal(D, N, T)",
    "normal(T, D, N)",
    "indices(T)",
    "normal(T, D, 1)",
    "normal(T, D)",
    "normal(T, 1, D)",
    "normal(D, T)",
    "normal(N, T)",
    "normal(T)",
    "index_array(N, T)",
    "index_array(T, N)",
    "index_array(T)",
    "letters(T)",
]
ONE_STEP = ["normal(N, D)", "normal(D, N)", "normal(D, 1)", "normal(1, D)", "normal(D)"]
STATES = ["normal(N, H)", "normal(H, N)", "normal(H, 1)", "normal(1, H)", "normal(H)"]
TARGETS = [
    "indices(T)",
    "index_array(N, T)",
    "index_array(T, N)",
    "one_hot(T, Y)[..., None]",
    "one_hot(T, Y)",
    "one_hot(N, T, Y)",
    "one_hot(T, N, Y)",
    "one_hot(T, N, Y).swapaxes(1, 2)",
    "one_hot(T, 1, Y)",
    "one_hot(T, Y).T",
    "one_hot(N, Y)",
    "one_hot(1, Y).T",
    "index_array(N)",
    "letters(T)",
    "1",
]
DICTIONARY, AS_IT_IS = "{}", "..."  # a dict whose keys are learnt by running; the default or the global of that name
CALLED = "()"  # of a method that sets an object up


@cache
def role_of(name: str) -> Role:
    if name in ("N", "T", "D", "H"):
        return Role.SIZE
    if re.match(r"[WUV]|w_|b_", name) and not re.search(r"size|dim", name):  # as in W_input and b_hidden
        return Role.BIAS if name[0] == "b" else Role.WEIGHT
    return next((role for role, pattern in PATTERNS.items() if re.match(pattern, name.lower())), Role.UNKNOWN)


def size_hint(name: str) -> str | None:
    """The size that a name speaks of."""
    return next((size for size, pattern in SIZE_HINTS.items() if re.search(pattern, name.lower())), None)


def sizes(name: str, position: int = 0) -> list[str]:
    """Without a hint, sizes usually come as input, hidden, output."""
    if re.match(r"z_|concat", name):
        return ["D + H"]
    return list(dict.fromkeys([size_hint(name) or "DHY"[position % 3], *"DHYTN", "D + H"]))


def options(name: str, role: Role, inputs: str) -> list[str]:
    """The guesses for anything but the inputs, given the guess for those."""
    in_columns = bool(re.search(r"\(D|D, [N1]\)|indices|letters", inputs))
    is_batched = "N" in inputs
    is_read_out = bool(re.search(r"(?i)y|out|^v$|_v$", name))
    match role:
        case Role.COUNT:
            return ["2" if "layers" in name else "1"]
        case Role.RATE:
            return ["0.0" if re.search(r"drop|reg|decay|lambda|momentum", name) else "0.125"]
        case Role.SIZE:
            return sizes(name)
        case Role.VOCABULARY:
            to_index, to_letter = "{chr(97 + k): k for k in range(D)}", "{k: chr(97 + k) for k in range(D)}"
            return [to_letter, to_index] if re.match(r"i(d?x|nd|nt|2|tos)", name) else [to_index, to_letter]
        case Role.STATE:
            order = sorted(STATES, key=lambda state: (("N" in state) != is_batched, ("(H" in state) != in_columns))
            order = ["normal(H)", *order] if re.fullmatch(r"normal\((T, )?D\)", inputs) else order
            order = [state for state in order if is_batched or "N" not in state]
            pairs = [f"({state}, {state})" for state in order]  # h and c, or two layers
            return [*order, *(f"stack({pair})" for pair in pairs), *pairs]
        case Role.TARGET:
            return sorted(TARGETS, key=lambda target: ("N" in target) != is_batched)
        case Role.WEIGHT:
            fed = ["D", "H", "H + D"] if re.search(r"(?i)x|^u|ih", name) else ["H", "H + D", "D"]
            shapes = [(i, o) for o in (["Y", "D", "G"] if is_read_out else ["G", "H", "Y"]) for i in fed]
            shapes = [shape[::-1] if flip else shape for flip in (in_columns, not in_columns) for shape in shapes]
            return [
                *dict.fromkeys(f"normal({rows}, {columns})" for rows, columns in shapes),
                *options(name, Role.BIAS, inputs),
            ]
        case Role.BIAS:
            is_column = in_columns and not re.fullmatch(r"normal\(D\)", inputs)
            forms = ["normal({}, 1)", "normal({})"] if is_column else ["normal({})", "normal({}, 1)"]
            return [form.format(size) for form in forms for size in (["Y", "D", "G"] if is_read_out else "GHY")]
        case Role.PARAMETERS | Role.SETTINGS | Role.CACHE:
            return [DICTIONARY, "None", *options(name, Role.STATE, inputs)[:5]]
    return ["None", "True", *options(name, Role.STATE, inputs)[:5], "1", DICTIONARY, "[D, H, Y]"]


def made_by_their_code(name: str, namespace: Mapping[str, Any]) -> list[str]:
    """Weights from the learner's own initializer, settings from their class, or an activation or a loss of theirs."""
    guesses, role = [], role_of(name)
    for key, value in namespace.items():
        if not their_functions(value):
            continue
        parameters = inspect.signature(value).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty]
        is_activation = re.search(r"(?i)act|nonlin|func|fn", name) and re.match(r"(?i)tanh|sigmoid|relu", key)
        if role is Role.PARAMETERS and re.search(r"(?i)init|param|weight", key):
            if all(role_of(size) in (Role.SIZE, Role.UNKNOWN) for size in required):
                sizes_given = (sizes(size, position)[0] for position, size in enumerate(required))
                guesses.append(f"theirs.{key}({', '.join(sizes_given)})")
        elif role is Role.SETTINGS and role_of(key) is role:
            counts = [p.name for p in parameters if p.name in required or type(p.default) is int]
            sizes_given = (f"{size}={size_hint(size)}" for size in counts if size_hint(size))
            guesses.append(f"theirs.{key}({', '.join(sizes_given)})")
        elif is_activation or (re.search(LOSSES, name) and re.search(LOSSES, key)):
            if isinstance(value, type) and not required:
                guesses.append(f"theirs.{key}()")
            guesses.append(f"theirs.{key}")
    return sorted(guesses, key=lambda guess: "tanh" not in guess.lower())


@cache
def compiled(guess: str) -> CodeType:
    return compile(guess, __file__, "eval")


def maker(size: dict[str, int], rng: np.random.Generator, namespace: dict[str, Any]) -> Callable[[str], Any]:
    """A function that turns a guess into a value. `theirs` in a guess is the learner's namespace."""
    classes = max(2, min(size["D"], size["Y"]))
    names = size | {
        "theirs": SimpleNamespace(**{name: value for name, value in namespace.items() if callable(value)}),
        "Mock": Mock,
        "stack": np.stack,
        "normal": lambda *shape: rng.normal(0, 0.6, shape),
        "index_array": lambda *shape: rng.integers(classes, size=shape),
        "indices": lambda count: rng.integers(classes, size=count).tolist(),
        "letters": lambda count: "".join(chr(97 + k) for k in rng.integers(classes, size=(count,))),
        "one_hot": lambda *shape: np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])],
    }
    return lambda guess: eval(compiled(guess), names)
