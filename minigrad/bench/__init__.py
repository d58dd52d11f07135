"""How long does a backward pass take, and how much memory? Ask `compare` at one size, and `sweep` at several."""

from minigrad.bench.comparing import compare, passes, sweep
from minigrad.bench.memory import peak_bytes
from minigrad.bench.results import Comparison, Measurement, Sweep

__all__ = ["Comparison", "Measurement", "Sweep", "compare", "passes", "peak_bytes", "sweep"]
