"""What is timed: each problem's sizes, and the inputs that every contender gets for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cells import CELLS

Array = Any  # of whichever library is being timed
Nest = Any  # an array, or lists, tuples and dicts of them
Module = Any  # NumPy, or another library under NumPy's names
Contender = Any  # one of `contenders.CONTENDERS`, with a method for each kind of problem that it can solve
Shape = tuple[int, ...]
Check = Callable[[Nest], None]  # raises unless these results agree with minigrad's


class Job(NamedTuple):
    """One contender's way to solve one problem."""

    run: Callable[[], Any]  # the timed call
    results: Callable[[], Nest]  # arrays on which all contenders must agree


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Its `str` is its row's name, under which results are saved."""

    dtype: str = "float32"

    def job(self, contender: Contender) -> Job:
        return getattr(contender, type(self).__name__.lower())(self)

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        """The row's figure, which is the milliseconds that a call takes unless a subclass says otherwise."""
        from minigrad.bench.timing import durations  # not above, or importing it would count in a peer's first call

        job = self.job(contender)
        check(job.results())  # this is the warm-up too
        return 1e3 * float(np.quantile(durations(job.run, seconds=seconds), 0.25))

    def tolerance(self) -> float:
        """The relative error above which a result counts as wrong, and is not timed."""
        return 1e-4 if self.dtype == "float32" else 1e-9

    def flops(self) -> int:
        """Roughly the operations in one call's matrix products, or 0 if they are not counted."""
        return 0

    def normal(self, shape: Shape, seed: int, scale: float = 1.0) -> np.ndarray:
        """Drawn in float32, so that a float64 run starts from exactly the same numbers."""
        values = np.random.default_rng(seed).standard_normal(shape, np.float32)
        values *= scale
        return values.astype(self.dtype, copy=False)

    def weight(self, shape: Shape, seed: int) -> np.ndarray:
        return self.normal(shape, seed, shape[0] ** -0.5 if len(shape) == 2 else 0.1)


@dataclass(frozen=True)
class Layer(Problem):
    """A cell run over a sequence from a zero state, and the gradients of the inputs and of every weight."""

    cell: str
    N: int
    T: int
    D: int
    H: int
    phase: str = "both"  # or "forward", "backward", "no_grad"

    def __str__(self) -> str:
        return f"{self.cell} {self.N, self.T, self.D, self.H}" + f", {self.phase}" * (self.phase != "both")

    def arrays(self) -> list[np.ndarray]:
        """xs (N, T, D), then the weights."""
        shapes = CELLS[self.cell].shapes(self.D, self.H)
        return [self.normal((self.N, self.T, self.D), 0), *(self.weight(s, 2 + i) for i, s in enumerate(shapes))]

    def upstream(self) -> np.ndarray:
        return self.normal((self.N, self.T, self.H), 1)

    def state(self, convert: Callable[[np.ndarray], Any] = np.asarray) -> Any:
        parts = tuple(convert(np.zeros((self.N, self.H), self.dtype)) for _ in range(CELLS[self.cell].states))
        return parts if len(parts) > 1 else parts[0]

    def flops(self) -> int:
        products = sum(math.prod(shape) for shape in CELLS[self.cell].shapes(self.D, self.H) if len(shape) == 2)
        return {"both": 6, "backward": 4}.get(self.phase, 2) * self.N * self.T * products


@dataclass(frozen=True)
class Model(Problem):
    """The loss of one batch and every weight's gradient, without dropout. A Seq2seq has `answer` steps of output."""

    name: str
    V: int
    D: int
    H: int
    N: int
    T: int
    answer: int = 0

    def __str__(self) -> str:
        steps = f"{self.T} in, {self.answer} out" if self.answer else self.T
        return f"{self.name} ({self.V}, {self.D}, {self.H}; {self.N}, {steps})"

    def layout(self) -> list[tuple[str, Shape]]:
        """The role and shape of each of the model's `params`."""
        V, D, H = self.V, self.D, self.H
        lstm = list(zip(("Wx", "Wh", "b"), CELLS["lstm"].shapes(D, H)))
        if self.name == "BetterRnnlm":
            return [("E", (V, D)), *lstm, *lstm, ("by", (V,))]
        features = 2 * H if self.name == "AttentionSeq2seq" else H
        return [("E", (V, D)), *lstm] * (2 if self.answer else 1) + [("W", (features, V)), ("by", (V,))]

    def arrays(self) -> list[np.ndarray]:
        return [
            self.normal(s, i, 0.5) if role == "E" else self.weight(s, i) for i, (role, s) in enumerate(self.layout())
        ]

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Token ids xs and ts, batch first."""
        rng = np.random.default_rng(0)
        xs, ts = (rng.integers(self.V, size=(self.N, T)) for T in (self.T, self.answer + 1 if self.answer else self.T))
        return xs, ts

    def flops(self) -> int:
        lstm, output = (self.D + self.H) * 4 * self.H, self.H * self.V
        if self.answer:
            return 6 * self.N * (self.T * lstm + self.answer * (lstm + output))
        return 6 * self.N * self.T * ((2 if self.name == "BetterRnnlm" else 1) * lstm + output)


@dataclass(frozen=True)
class Generate(Model):
    """T ids sampled from a language model, or a Seq2seq's best answers. Contenders must agree on the best ids."""

    def __str__(self) -> str:
        return super().__str__().replace(" (", ".generate (" if self.N == 1 else ".generate_batch (")

    def flops(self) -> int:
        return 0


@dataclass(frozen=True)
class Function(Problem):
    """The value and the gradients of `f(xp, *arrays)`, whose `count` arguments and result all have one shape."""

    f: Callable[..., Array]
    shape: Shape
    count: int = 1

    def __str__(self) -> str:
        return f"{self.f.__name__} {'×'.join(map(str, self.shape))}"

    def arrays(self) -> list[np.ndarray]:
        return [self.normal(self.shape, 2 + i) for i in range(self.count)]

    def upstream(self) -> np.ndarray:
        return self.normal(self.shape, 1)


@dataclass(frozen=True)
class Written(Problem):
    """A problem that a function of `loops.py` or a file like it makes, at its default sizes or at these."""

    make: Callable[..., Any]
    sizes: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.make.__name__} {self.sizes or ''}".strip()


class Loop(Written):
    """The outputs of a `scan`, and the gradients of its params and of its inputs, if those are floats."""


class Step(Written):
    """One call of a whole function under `jit`."""


class Plain(Written):
    """The value and the gradient of a loss that is a Python loop, under `jit`."""


@dataclass(frozen=True)
class Mamba(Problem):
    """A Mamba-style layer in a torch model, forward and backward: its scan alone, or with the products around it."""

    N: int
    T: int
    D: int
    S: int
    whole: bool

    def __str__(self) -> str:
        return f"{'whole layer' if self.whole else 'scan alone'} {self.N, self.T, self.D, self.S}"


@dataclass(frozen=True)
class Dino(Problem):
    """Training the dinosaur model: 50 hidden units, and one name a step."""

    steps: int

    def __str__(self) -> str:
        return f"dino.model, {self.steps} steps"

    def names(self) -> list[str]:
        return made_up_names(1000, 7, 17)


def made_up_names(count: int, shortest: int, longest: int) -> list[str]:
    """Lower-case names in which vowels and consonants take turns, so that there is something to learn."""
    rng = np.random.default_rng(0)
    letters = np.empty((count, longest), "U1")
    for start, choices in enumerate(("bcdfghjklmnpqrstvwxz", "aeiouy")):
        letters[:, start::2] = rng.choice(list(choices), letters[:, start::2].shape)
    return ["".join(row[:n]) for row, n in zip(letters.tolist(), rng.integers(shortest, longest + 1, count))]
