"""The three ways in which a check can end."""

from dataclasses import dataclass

from minigrad.tables import html_table


class GradientMismatch(AssertionError):
    """Raised by `gradcheck` and `fuzz` when a gradient is wrong. Its message gives both values, and any pattern.

        >>> from minigrad.testing import gradcheck
        >>> try:
        ...     gradcheck(np.square, np.array([0.0, 3.0]), vjp=lambda g, x: g * x)
        ... except GradientMismatch as error:
        ...     print(error.argument, error.index)
        x (1,)

    Attributes:
        argument: The name of the argument whose gradient is wrong, or None if the fault is not in one argument.
        index: The wrong element's index in that argument, or None if the fault is not in one element.
        gap: How far the claimed slope is from the measured one, as a share of the larger. None for other faults.
    """

    def __init__(
        self, message: str, argument: str | None = None, index: tuple[int, ...] | None = None, gap: float | None = None
    ) -> None:
        super().__init__(message)
        self.argument, self.index, self.gap = argument, index, gap


class Inconclusive(Exception):
    """Raised by `gradcheck` and `fuzz` when the numbers cannot tell whether a gradient is right.

    The message says why: f is random, a value or a slope is not finite, or rounding hides the slopes.

        >>> from minigrad.testing import gradcheck
        >>> try:
        ...     gradcheck(np.log, -1.0)
        ... except Inconclusive as reason:
        ...     print(str(reason)[:29])
        f's output is not finite here
    """


@dataclass(frozen=True)
class Report:
    """What `gradcheck` returns when it found nothing wrong. Print it to read it.

        >>> from minigrad.testing import gradcheck
        >>> report = gradcheck(lambda x: np.sum(np.exp(x)), np.array([30.0, -30.0]))
        >>> report.unchecked
        ('x[1]',)

    Attributes:
        uncertainty: For each checked argument's name, the size of an error that could have gone unseen in its
            gradient, for an upstream gradient of about 1.
        notes: Why something was not checked, and where the check was less direct than element by element.
        unchecked: The names of the elements, weights and outputs whose gradient could not be checked.
    """

    uncertainty: dict[str, float]
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __str__(self) -> str:
        within = ", ".join(f"{name} ± {size:.0e}" for name, size in self.uncertainty.items())
        verdict = f"The gradient is right: {within}."
        if self.unchecked:
            verdict = f"Not checked: {first_few(self.unchecked)}.\nThe gradient is right everywhere else: {within}."
        return "\n".join([verdict, *self.notes])

    def _repr_html_(self) -> str:
        rows = [(name, f"right, within ± {size:.0e}") for name, size in self.uncertainty.items()]
        rows += [(first_few(self.unchecked), "not checked")] * bool(self.unchecked)
        return html_table(("gradient of", "verdict"), [*rows, *(("", note) for note in self.notes)])

    def adding(self, notes: tuple[str, ...], unchecked: tuple[str, ...] = ()) -> "Report":
        """This report with more notes and more unchecked names, each said once."""
        return Report(
            self.uncertainty, tuple(dict.fromkeys(self.notes + notes)), tuple(dict.fromkeys(self.unchecked + unchecked))
        )


def without_our_frames(error: Exception) -> Exception:
    """The error, with a traceback that begins where the checker's own calls end."""
    entry = error.__traceback__
    while entry and entry.tb_next and entry.tb_frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        entry = entry.tb_next
    return error.with_traceback(entry)


def first_few(names: tuple[str, ...] | list[str]) -> str:
    """Names for a message: the first six, and how many more there are."""
    return ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
