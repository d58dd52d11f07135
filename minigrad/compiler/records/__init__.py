"""One `Record` for each op that compiles. Importing a file enters its records in the table that the stages look up."""

from minigrad.compiler.records import (  # noqa: F401
    assembling,
    by_numpy,
    compounds,
    elementwise,
    factorisations,
    look_ups,
    products,
    rearranging,
    reductions,
    running,
    searching,
    sorting,
    writing,
)
