"""Checks a learner's RNN, LSTM or GRU backward pass, and finds the line to change. docs/check.md maps the parts."""

from minigrad.testing.learners.diagnosis import diagnose
from minigrad.testing.learners.report import Check, Diagnosis

__all__ = ["Check", "Diagnosis", "diagnose"]
