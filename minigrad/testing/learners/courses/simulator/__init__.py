"""Names a slip by making it on purpose, and seeing whether that reproduces the numbers. It needs no source code."""
