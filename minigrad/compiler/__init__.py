"""The compiler behind `scan`, and the kernels that it shares with the losses and optimizers.

A cell goes through `trace`, `derive`, `lower`, `schedule`, `generate` and `layout`; `program` ties them together.
`cache` turns source into machine code, and `script` runs it on `threads`. Only `kernels/` imports Numba.
"""
