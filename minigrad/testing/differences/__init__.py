"""Finite differences: slopes with error bars, and the verdict on a backward pass that is held to them."""
