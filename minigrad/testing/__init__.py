"""Is this backward pass right? Ask `gradcheck` at one point, `fuzz` at many, or `diagnose` about a learner's file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from minigrad.testing.checking import gradcheck
from minigrad.testing.learners import diagnose
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report

if TYPE_CHECKING:
    from minigrad.testing import strategies
    from minigrad.testing.fuzzing.running import fuzz

__all__ = ["GradientMismatch", "Inconclusive", "Report", "diagnose", "fuzz", "gradcheck", "strategies"]


def __getattr__(name: str) -> Any:
    # Hypothesis is slow to import, and only these two need it.
    if name == "fuzz":
        return import_module("minigrad.testing.fuzzing.running").fuzz
    if name == "strategies":
        return import_module("minigrad.testing.strategies")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
