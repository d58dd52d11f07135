"""Stage 1: from a function to a graph."""
