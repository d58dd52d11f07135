"""Looking inside a computation: where a NaN came from, where the time went, and what the graph is."""
