"""A tiny reverse-mode autograd engine on NumPy."""

from minigrad.errors import InputError

__all__ = ["InputError"]
