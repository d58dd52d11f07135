"""Layers, torch and JAX, each made to look like a NumPy function with a backward pass."""
