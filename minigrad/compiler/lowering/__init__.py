"""Stage 3: from a graph to loops and matrix products."""
