"""The compiler behind `scan`, and the kernels that it shares with the losses and optimizers.

A cell goes through `trace`, `derive`, `lower`, `schedule` and `generate`, which `program` ties together. `plan` then
gives it sizes, with `layout` and `blocks`, and `run` calls it.
`cache` turns source into machine code, and `script` runs it on `threads`. Only `kernels/` imports Numba.
"""
