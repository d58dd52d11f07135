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
    """A check that found nothing wrong. Print it to read it.

    `uncertainty` maps each checked argument's name to the size of an error that could have gone unseen in its
    gradient, for an upstream gradient of about 1. `unchecked` names the elements and weights whose gradient could not
    be checked, such as "x[1]". `notes` says why, and where the check was less direct than element by element.
    """

    uncertainty: dict[str, float]
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __str__(self) -> str:
        within = ", ".join(f"{name} ± {size:.0e}" for name, size in self.uncertainty.items())
        verdict = f"The gradient is right: {within}."
        if self.unchecked:
            verdict = f"Not checked: {listed(self.unchecked)}.\nThe gradient is right everywhere else: {within}."
        return "\n".join([verdict, *self.notes])

    def adding(self, notes: tuple[str, ...], unchecked: tuple[str, ...] = ()) -> "Report":
        """This report with more notes and more unchecked names, each said once."""
        return Report(
            self.uncertainty, tuple(dict.fromkeys(self.notes + notes)), tuple(dict.fromkeys(self.unchecked + unchecked))
        )


def listed(names: tuple[str, ...] | list[str], most: int = 6) -> str:
    """Names for a message: the first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
