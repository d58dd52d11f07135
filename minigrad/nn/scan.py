"""`unroll`, compiled."""

from minigrad.nn.unroll import unroll as scan

__all__ = ["scan"]
