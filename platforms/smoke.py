"""A first try of an installed minigrad: `scan` against `unroll`, and then the commands.

Run it in an empty folder, with MINIGRAD_CACHE naming a folder that does not exist yet. It raises on any failure.
"""

import faulthandler
import os
import platform
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.cli.main import main


def rnn(h: Any, x: Any, W: Any) -> tuple[Any, Any]:
    h = np.tanh(x + h @ W)
    return h, h


def waves(h: Any, x: Any, W: Any) -> tuple[Any, Any]:
    """Sines and powers may be calls into the platform's C library, which compiled code has to find."""
    h = np.sin(x + h @ W) + np.cos(h) * (1.5 + h * h) ** -0.7
    return h, h


def compare(cell: Callable[..., Any], dtype: type, tolerance: float, N: int, T: int, H: int) -> None:
    """Hold the loss and the gradient of `scan` to those of `unroll`."""
    rng = np.random.default_rng(0)
    xs, W = rng.normal(size=(N, T, H)).astype(dtype), (rng.normal(size=(H, H)) / H).astype(dtype)

    def loss(W: Any, loop: Callable[..., Any]) -> Any:
        return np.sum(loop(cell, np.zeros((N, H), dtype), xs, W)[1] ** 2)

    with warnings.catch_warnings(action="error"):  # scan warns when it does not compile
        compiled, unrolled = (mg.value_and_grad(loss)(W, loop) for loop in (mg.scan, mg.unroll))
    for found, wanted in zip(compiled, unrolled):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def minigrad(*arguments: str) -> None:
    """Run a command in this process, since an emulated Python is slow to start another."""
    sys.argv = ["minigrad", *arguments]
    main(standalone_mode=False)


def try_commands() -> None:
    Path("learner.py").write_text("from minigrad.handwritten import TimeRNN\n")
    minigrad("check", "learner.py")
    Path("names.txt").write_text("ada alan anita barbara donald edsger frances grace john leslie".replace(" ", "\n"))
    minigrad("train", "names.txt", "-o", "names.npz", "--steps", "20")
    minigrad("sample", "names.npz", "-n", "3", "--novel")
    Path("pairs.txt").write_text("".join(f"{i}*2~{2 * i}\n" for i in range(20)))
    minigrad("train", "pairs.txt", "-o", "pairs.npz", "--task", "pairs", "--separator", "~", "--steps", "10")
    minigrad("predict", "pairs.npz", "*")  # ~ and * must not turn into the names of files


if __name__ == "__main__":
    faulthandler.enable()
    print(platform.system(), platform.machine(), "Python", sys.version, "NumPy", np.__version__, flush=True)
    installed = {file.parts[0] for file in distribution("minigrad").files or [] if file.suffix == ".py"}
    assert installed == {"minigrad", "minigrad_models"}, f"the wheel installs {installed}"
    for cell in rnn, waves:
        for dtype, tolerance in (np.float32, 2e-3), (np.float64, 1e-10):
            compare(cell, dtype, tolerance, N=3, T=5, H=7)
            compare(cell, dtype, tolerance, N=32, T=12, H=96)
    assert any(path.is_file() for path in Path(os.environ["MINIGRAD_CACHE"]).rglob("*")), "nothing was compiled"
    print("scan agrees with unroll", flush=True)
    try_commands()
    print("The commands work", flush=True)
