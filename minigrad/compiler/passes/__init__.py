"""Stage 2: from a graph to a better graph."""
