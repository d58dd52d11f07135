"""The table of everything that is measured: each family's rows, contenders and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from benchmarks import functions as fn
from benchmarks.cells import BUILT_IN, CELLS
from benchmarks.problems import Dino, Function, Fuzz, Generate, Gradcheck, Layer, Model, Peak, Problem, Update
from benchmarks.processes import Busy, FirstCall, Memory, NewShape, Startup, Train

ALL = 0  # as a thread count: the library's default
TOO_LARGE_FOR_ONE_THREAD = 5e9  # operations in a row
LAYERS = "builtin", "cells"
PHASES = "both", "forward", "backward", "no_grad"
Sizes = tuple[int, int, int, int]  # N, T, D, H


class Setting(NamedTuple):
    """One process of a run."""

    contender: str
    threads: int = ALL
    avx512: bool = True

    def __str__(self) -> str:
        return self.contender + ", 1 thread" * (self.threads == 1) + ", no AVX-512" * (not self.avx512)


@dataclass(frozen=True)
class Family:
    """Less is better in every `unit`. A row's ratio is the best peer's figure over ours."""

    title: str
    rows: Sequence[Problem]
    peers: tuple[str, ...] = ("torch", "jax")
    mean: float | None = None  # the target for the geometric mean of the ratios
    worst: float | None = 1.0  # and for the lowest
    limit: float | None = None  # the most that our own figure may be
    unit: str = "ms"
    ours: str = "minigrad"
    beside: tuple[str, ...] = ()  # shown, but in no ratio
    threads: int = ALL
    peers_try_one_thread: bool = True
    avx512: bool = True

    @property
    def contenders(self) -> tuple[str, ...]:
        return self.ours, *self.peers, *self.beside

    def settings(self, contender: str, row: Problem) -> list[Setting]:
        """The contender's figure is its best under these."""
        either = self.peers_try_one_thread and contender in self.peers and row.flops() < TOO_LARGE_FOR_ONE_THREAD
        return [Setting(contender, n, self.avx512) for n in sorted({self.threads, 1 if either else self.threads})]

    def measurements(self) -> Iterator[tuple[Setting, Problem]]:
        return ((s, row) for name in self.contenders for row in self.rows for s in self.settings(name, row))

    def without_avx512(self) -> "Family":
        return replace(self, title=f"{self.title}, AVX-512 off", avx512=False, mean=None, worst=1.0)


SIZES: list[Sizes] = [
    (1, 50, 32, 32),
    (16, 100, 64, 64),
    (20, 35, 100, 100),
    (128, 7, 16, 128),
    (64, 100, 128, 256),
    (20, 35, 650, 650),
]
MODELS = [
    Model("Rnnlm", 10000, 100, 100, 20, 35),
    Model("Rnnlm", 65, 64, 256, 32, 64),
    Model("Seq2seq", 13, 16, 128, 128, 7, 4),
    Model("BetterRnnlm", 10000, 650, 650, 20, 35),
]
GENERATION = [
    Generate("Rnnlm", 10000, 100, 100, 1, 100),
    Generate("Rnnlm", 65, 64, 256, 1, 100),
    Generate("BetterRnnlm", 10000, 650, 650, 1, 100),
    Generate("Seq2seq", 13, 16, 128, 1, 7, 4),
    Generate("Seq2seq", 13, 16, 128, 128, 7, 4),
    Generate("AttentionSeq2seq", 59, 16, 256, 128, 29, 10),
]
WIDE = [
    Layer("lstm", 20, 35, 100, 100, dtype="float64"),
    Layer("gru", 32, 50, 64, 256, dtype="float64"),
    Layer("lstm", 32, 60, 64, 128, masked=True),
    Layer("lstm", 1, 50, 256, 1024),
    Layer("lstm", 7, 33, 37, 53),
    Layer("gru", 13, 29, 101, 197),
    Layer("lstm", 2, 10_000, 16, 32),
    Layer("lstm", 8, 2000, 32, 64, last_only=True),
    Layer("rnn", 8, 2000, 32, 64, last_only=True),
    Model("Rnnlm", 1001, 50, 75, 9, 21, dtype="float64"),
    Model("AttentionSeq2seq", 59, 16, 256, 128, 29, 10),
]
SQUARE, CUBE = (1000, 1000), (64, 100, 128)
OPS = [
    *(Function(f, (SQUARE, SQUARE), SQUARE) for f in (fn.arithmetic, fn.selection, fn.matmul)),
    *(Function(f, (SQUARE,), SQUARE) for f in (fn.transcendental, fn.softmax, fn.reshaping)),
    Function(fn.cumsum_sort, (SQUARE,), SQUARE, dtype="float64"),  # float32 has ties, whose gradient is a convention
    Function(fn.reductions, (SQUARE,), (1000,)),
    *(Function(f, ((10000, 100),), (5000, 100), ids=5000) for f in (fn.indexing, fn.embed)),
    Function(fn.einsum, (CUBE, CUBE), (64, 100, 100)),
    Function(fn.attention, (CUBE, CUBE), CUBE),
    Function(fn.cross_entropy, ((700, 10000),), (), ids=700),
    Function(fn.linear_cross_entropy, ((700, 100), (100, 10000), (10000,)), (), ids=700),
    Function(fn.linear_cross_entropy, ((12, 16), (16, 27), (27,)), (), ids=12),
    Update("Rnnlm", 10000, 100, 100, 20, 35),
    Gradcheck("lstm", 2, 4, 3, 5, dtype="float64"),
]
STARTUP = [
    "import numpy",
    "import minigrad",
    "minigrad --help",
    "minigrad demo --help",
    "minigrad train names.txt -o new.npz --steps 1 --overwrite",
    "minigrad sample names.npz",
    "minigrad eval names.npz names.txt",
    "minigrad predict pairs.npz bab",
    "minigrad check rnn.py",
    "minigrad explain -o page.html",
]


def families(sizes: Sequence[Sizes] = SIZES, phase: str = "both") -> dict[str, Family]:
    """Every family by its name on the command line, with the rows of the cells at these sizes and in this phase."""
    lstm = [Layer("lstm", *s) for s in sizes]
    built_in = [Layer(c, *s, phase) for c in BUILT_IN for s in sizes]
    users = [Layer(c, *s, phase) for c in CELLS if c not in BUILT_IN for s in sizes]
    phases = [replace(row, phase=part) for row in lstm[:5] for part in PHASES[1:]]
    eager = [Layer(c, *s, hoist=False) for c in ("lstm", "rnn") for s in sizes[:4]]
    sweep = [Layer("lstm", 16, T, 64, 64) for T in (10, 100, 1000, 10_000)]
    long = [replace(sweep[0], T=T, phase=part) for part in ("both", "no_grad") for T in (1000, 4000)]
    new_cell = Layer("peephole", 16, 20, 32, 32, hoist=False)  # or JAX would compile two forms
    chain = Function(fn.chain, ((8,),), (8,), dtype="float64")
    torch, eager_peers = ("torch",), ("torch-unrolled", "autograd", "mygrad")
    plain = partial(Family, worst=None, peers_try_one_thread=False)
    return {
        "builtin": Family("Built-in cells", built_in, mean=2, worst=1.1),
        "cells": Family("Users' cells", users, ("torch-unrolled", "jax"), mean=3, worst=1.5),
        "models": Family("Model steps", MODELS, mean=1.7, worst=1.1),
        "generate": Family("Generation", GENERATION, torch, mean=2, worst=1.5),
        "chain": Family("A chain of tiny ops", [chain], ("torch", "autograd", "mygrad"), mean=1.3),
        "unroll": Family("unroll", eager, eager_peers, mean=1, ours="unroll", beside=("handwritten",)),
        "dino": Family("dino.model", [Dino(300, dtype="float64")], ("numpy",), mean=2),
        "train": Family("minigrad train", [Train(400)], torch, mean=1.7, peers_try_one_thread=False),
        "phases": Family("Forward and backward apart", phases),
        "one-thread": Family("One thread", [*lstm, *MODELS], threads=1),
        "sweep": Family("Time against T", sweep, unit="µs a step"),
        "wide": Family("Other sizes", WIDE),
        "ops": Family("Ops, the optimizer and gradcheck", OPS, torch),
        "accuracy": Family("float32 error", [*built_in, *MODELS], torch, worst=0.5, unit="× 1e-7"),
        "memory": plain("Peak memory", [*map(Memory, MODELS), *map(Memory, long)], torch, unit="MB", worst=1.0),
        "busy": plain("A busy neighbour", [*map(Busy, [*lstm[1:3], *MODELS[:3]])], torch, unit="× slower", limit=2.5),
        "cold": plain("A new cell's first call", [FirstCall(new_cell, False)], ("jax",), limit=5000),
        "cached": plain("Its first call in a later process", [FirstCall(new_cell, True)], ("jax",), limit=1000),
        "new-shape": plain("Its first call at a new shape", [NewShape(new_cell)], ("jax",)),
        "startup": plain("Start-up, and fuzz", [*map(Startup, STARTUP), Fuzz(50)], ()),
        "peak": plain("FMA peak", [Peak(), Peak(dtype="float64")], (), unit="GFLOP/s"),
    }


def documented() -> dict[str, Family]:
    """The families of docs/benchmarks.md, by the names of their markers."""
    every = families()
    return every | {f"{name}-avx2": every[name].without_avx512() for name in LAYERS}
