"""The three ways in which a check can end."""

from dataclasses import dataclass


class GradientMismatch(AssertionError):
    """The gradient is wrong. `argument` and `index` say where, or are None if the fault is not in one place."""

    def __init__(self, message: str, argument: str | None = None, index: tuple[int, ...] | None = None) -> None:
        super().__init__(message)
        self.argument, self.index = argument, index


class Inconclusive(Exception):
    """The numbers cannot tell whether the gradient is right. The message says why."""


@dataclass(frozen=True)
class Report:
    """A check that passed.

    `uncertainty` maps each argument's name to the size of an error that could have gone unseen in its gradient, for an
    upstream gradient of about 1. `notes` says where the check was less direct than element by element.
    """

    uncertainty: dict[str, float]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        within = ", ".join(f"{name} ± {size:.0e}" for name, size in self.uncertainty.items())
        return "\n".join([f"The gradient is right: {within}.", *self.notes])
