"""The compiler: a function -> a graph -> loops -> a schedule -> source. It runs nothing.

docs/compiler.md follows one cell through every stage.
"""
