"""Backprop through time, taken apart: what each loss sends to each step, as arrays and as a page."""

from minigrad.explain.labels import Labels
from minigrad.explain.tracing import Trace, trace

__all__ = ["Labels", "Trace", "trace"]
