"""Checks a learner's RNN or LSTM backward pass, and names the slip that reproduces a wrong one."""

from minigrad.testing.learners.diagnosis import diagnose
from minigrad.testing.learners.report import Check, Diagnosis

__all__ = ["Check", "Diagnosis", "diagnose"]
