"""What is timed: each problem's sizes, and the inputs that every contender gets for it."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from benchmarks.cells import CELLS

Shape = tuple[int, ...]


@dataclass
class Job:
    """One contender's way to solve one problem."""

    run: Callable[[], Any]  # the timed call
    results: Callable[[], list[Any]] | None = None  # arrays on which all contenders must agree
    rounds: int | None = None  # for calls too slow to repeat until the time is up
    during: Callable[[], AbstractContextManager[Any]] = nullcontext  # surrounds the timing
    notes: dict[str, float] = field(default_factory=dict)  # saved beside the times


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Its `str` is its row's name, under which results are saved."""

    dtype: str = "float32"
    checked: ClassVar[bool] = True  # whether its jobs have `results`

    def job(self, contender: Any) -> Job:
        return getattr(contender, type(self).__name__.lower())(self)

    def tolerance(self) -> float:
        """The relative error above which a result counts as wrong, and is not timed."""
        return 1e-4 if self.dtype == "float32" else 1e-9

    def flops(self) -> int:
        """Operations in the matrix products of one call, or 0 if they are not counted."""
        return 0

    def normal(self, shape: Shape, seed: int, scale: float = 1.0) -> np.ndarray:
        """Drawn in float32, so that a float64 run starts from exactly the same numbers."""
        values = np.random.default_rng(seed).standard_normal(shape, np.float32)
        values *= scale
        return values.astype(self.dtype, copy=False)

    def weight(self, shape: Shape, seed: int) -> np.ndarray:
        return self.normal(shape, seed, shape[0] ** -0.5 if len(shape) == 2 else 0.1)

    def _dtype_remark(self) -> str:
        return "" if self.dtype == "float32" else f", {self.dtype}"


@dataclass(frozen=True)
class Layer(Problem):
    """A cell run over a sequence from a zero state, and the gradients of the inputs and of every weight."""

    cell: str
    N: int
    T: int
    D: int
    H: int
    phase: str = "both"  # or "forward", "backward", "no_grad"
    masked: bool = False  # the rows have lengths from T / 2 to T
    last_only: bool = False  # only the last h has a gradient, which vanishes on its way back
    hoist: bool = True  # whether a peer may take the input's product out of the loop

    def __str__(self) -> str:
        remarks = {
            self.phase: self.phase != "both",
            "masked": self.masked,
            "loss at the last step": self.last_only,
            "plain loop": not self.hoist,
        }
        name = f"{self.cell} {self.N, self.T, self.D, self.H}{self._dtype_remark()}"
        return ", ".join([name, *(remark for remark, applies in remarks.items() if applies)])

    def arrays(self) -> list[np.ndarray]:
        """xs (N, T, D), then the weights."""
        shapes = CELLS[self.cell].shapes(self.D, self.H)
        return [self.normal((self.N, self.T, self.D), 0), *(self.weight(s, 2 + i) for i, s in enumerate(shapes))]

    def upstream(self) -> np.ndarray:
        return self.normal((self.N, self.H) if self.last_only else (self.N, self.T, self.H), 1)

    def state(self, convert: Callable[[np.ndarray], Any] = np.asarray) -> Any:
        parts = tuple(convert(np.zeros((self.N, self.H), self.dtype)) for _ in range(CELLS[self.cell].states))
        return parts if len(parts) > 1 else parts[0]

    def mask(self) -> np.ndarray:
        return np.arange(self.T) < np.linspace(self.T / 2, self.T, self.N)[:, None]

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
        return f"{self.name} ({self.V}, {self.D}, {self.H}; {self.N}, {steps}){self._dtype_remark()}"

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
class Update(Model):
    """Clipping a model's gradients by their norm, and one step of Adam."""

    def __str__(self) -> str:
        return f"clip and Adam, {sum(math.prod(shape) for _, shape in self.layout()):,} weights"

    def gradients(self) -> list[np.ndarray]:
        return [self.normal(shape, 100 + i) for i, (_, shape) in enumerate(self.layout())]

    def flops(self) -> int:
        return 0


@dataclass(frozen=True)
class Function(Problem):
    """The value, of shape `out`, and the gradients of `f(xp, *arrays)`. With `ids`, f also gets that many token ids."""

    f: Callable[..., Any]
    shapes: tuple[Shape, ...]
    out: Shape
    ids: int = 0

    def __str__(self) -> str:
        return (
            f"{self.f.__name__} {', '.join('×'.join(map(str, shape)) for shape in self.shapes)}{self._dtype_remark()}"
        )

    def arrays(self) -> list[np.ndarray]:
        return [self.normal(shape, 2 + i) for i, shape in enumerate(self.shapes)]

    def upstream(self) -> np.ndarray:
        return self.normal(self.out, 1)

    def constants(self) -> list[np.ndarray]:
        return [np.random.default_rng(0).integers(max(self.shapes[-1]), size=self.ids)] if self.ids else []


@dataclass(frozen=True)
class Gradcheck(Layer):
    """A library's own gradient checker, with its defaults, on the cell in a Python loop."""

    checked = False

    def __str__(self) -> str:
        return f"gradcheck {super().__str__()}"


@dataclass(frozen=True)
class Fuzz(Problem):
    examples: int
    checked = False

    def __str__(self) -> str:
        return f"fuzz rnn, {self.examples} examples"


@dataclass(frozen=True)
class Dino(Problem):
    """Training the dinosaur model: 50 hidden units, and one name a step."""

    steps: int

    def __str__(self) -> str:
        return f"dino.model, {self.steps} steps"


@dataclass(frozen=True)
class Peak(Problem):
    """The rate at which all cores can multiply and add."""

    checked = False

    def __str__(self) -> str:
        return f"FMA peak, {self.dtype}"


def made_up_names(count: int, shortest: int, longest: int) -> list[str]:
    """Lower-case names in which vowels and consonants take turns, so that there is something to learn."""
    rng = np.random.default_rng(0)
    letters = np.empty((count, longest), "U1")
    for start, choices in enumerate(("bcdfghjklmnpqrstvwxz", "aeiouy")):
        letters[:, start::2] = rng.choice(list(choices), letters[:, start::2].shape)
    return ["".join(row[:n]) for row, n in zip(letters.tolist(), rng.integers(shortest, longest + 1, count))]
