"""The table of everything that is measured: each family's rows and contenders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks import functions as fn
from benchmarks import loops
from benchmarks.cells import BUILT_IN, CELLS
from benchmarks.control import CONTROL
from benchmarks.plain import PLAIN
from benchmarks.problems import Dino, Function, Generate, Layer, Loop, Mamba, Model, Plain, Problem, Step
from benchmarks.processes import Busy, FirstCall, Memory, Rounding, Train
from benchmarks.short_axes import SHORT
from benchmarks.steps import STEPS
from benchmarks.untuned import UNTUNED

Sizes = tuple[int, int, int, int]  # N, T, D, H
Columns = Mapping[str, tuple[str, ...]]  # a column's title, and the contenders of which it shows the best


@dataclass(frozen=True)
class Family:
    """Less is better in every `unit`. A row's ratio is the best peer's figure over ours."""

    title: str
    rows: Sequence[Problem]
    peers: Columns
    ours: Columns = field(default_factory=lambda: {"minigrad": ("minigrad",)})
    unit: str = "ms"
    slow: bool = False  # it runs only when asked for, and only with the processor's widest vectors

    @property
    def is_speed(self) -> bool:
        """Whether its figures are times of calls, for which peers also try one thread."""
        return self.unit == "ms"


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
ARRAYS = [
    *(Function(f, (1000, 1000), 2) for f in (fn.arithmetic, fn.selection, fn.matmul)),
    *(Function(f, (1000, 1000)) for f in (fn.transcendental, fn.softmax, fn.reshaping)),
]

TORCH = {"torch": ("torch",)}
JAX = {"JAX": ("jax", "jax-hoisted")}
JAX_PLAIN = {"JAX": ("jax",)}
JAX_LOOPS = {"JAX": ("jax", "jax-unrolled", "jax-checkpoint")}
EAGER = {"torch": ("torch-plain-loop",), "autograd": ("autograd",), "MyGrad": ("mygrad",)}
WITH_JIT = {"minigrad": ("minigrad",), "under jit": ("minigrad-jit",)}


def families(sizes: Sequence[Sizes] = SIZES, phase: str = "both") -> dict[str, Family]:
    """Every family by its name on the command line, with the layers at these sizes and in this phase."""
    built_in = [Layer(cell, *s, phase) for cell in BUILT_IN for s in sizes]
    users = [Layer(cell, *s, phase) for cell in CELLS if cell not in BUILT_IN for s in sizes]
    single = [Layer(cell, *SIZES[0]) for cell in CELLS]
    eager = [Layer(cell, *s) for cell in ("lstm", "rnn") for s in sizes[:4]]
    small = [Loop(make, dtype="float64") for make in loops.SMALL]
    steps = [*map(Step, STEPS)]
    first = [Layer("peephole", 16, 20, 32, 32), *steps]
    lengths = [Layer("lstm", 16, T, 64, 64) for T in (10, 100, 1000, 10_000)]
    matrix = [Loop(loops.selective_ssm, (8, T, 256, 64)) for T in (512, 2048)]
    return {
        "builtin": Family("RNN, GRU and LSTM layers", built_in, TORCH | JAX),
        "cells": Family("Cells that users write", users, {"torch": ("torch-loop",)} | JAX),
        "single": Family(
            "One sequence, under jit", single, {"JAX": (*JAX["JAX"], "jax-unrolled")}, {"minigrad": ("minigrad-jit",)}
        ),
        "loops": Family("Loops of sequence models", [*map(Loop, loops.MEMORY)], JAX_LOOPS, WITH_JIT),
        "small": Family("Small loops of science", small, JAX_LOOPS, WITH_JIT),
        "steps": Family("Whole functions under jit", steps, JAX_LOOPS),
        "short": Family("Short last axes, under jit", [Step(f, dtype=dtype) for f, dtype in SHORT], JAX_LOOPS),
        "plain": Family("Python loops, under jit", [Plain(f, dtype=dtype) for f, dtype in PLAIN], JAX_LOOPS),
        "control": Family("Loops that stop, and branches", [Step(f, dtype="float64") for f in CONTROL], JAX_LOOPS),
        "untuned": Family("Loops never tuned to", [Step(f, dtype=dtype) for f, dtype in UNTUNED], JAX_LOOPS),
        "models": Family("Model steps", MODELS, TORCH | JAX),
        "generate": Family("Generation", GENERATION, TORCH),
        "dino": Family("The dinosaur model", [Dino(300, dtype="float64")], JAX_LOOPS),
        "torch": Family(
            "A Mamba-style layer inside torch",
            [Mamba(8, 128, 128, 16, whole) for whole in (False, True)],
            {"torch": ("mamba-loop",), "torch.compile": ("mamba-compiled",)},
            {"minigrad": ("mamba-minigrad",)},
        ),
        "chain": Family("Tiny ops, uncompiled", [Function(fn.chain, (8,), dtype="float64")], EAGER),
        "unroll": Family("Python loops, uncompiled", eager, EAGER, {"minigrad": ("minigrad-unroll",)}),
        "cold": Family("First call", [FirstCall(p, cached=False) for p in first], JAX_PLAIN, unit="s"),
        "cached": Family("First call in a later process", [FirstCall(p, True) for p in first], JAX_PLAIN, unit="s"),
        "arrays": Family("Large arrays, uncompiled", ARRAYS, TORCH, slow=True),
        "sweep": Family("Time against length", lengths, TORCH | JAX, slow=True),
        "train": Family("minigrad train", [Train(400)], TORCH, unit="s", slow=True),
        "memory": Family("Peak memory", [*map(Memory, [*MODELS, *lengths[2:]])], TORCH, unit="MB", slow=True),
        "matrix": Family("Peak memory of a matrix state", [*map(Memory, matrix)], JAX_LOOPS, unit="MB", slow=True),
        "busy": Family("A busy neighbour", [*map(Busy, [lengths[1], *MODELS[:3]])], TORCH, unit="× slower", slow=True),
        "accuracy": Family(
            "float32 error", [*map(Rounding, [*built_in[1::3], *MODELS])], TORCH, unit="1e-7", slow=True
        ),
    }
