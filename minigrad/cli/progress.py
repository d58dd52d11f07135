"""What a training run shows: a bar, and a line for each validation."""

import numpy as np
from rich import progress as bars
from rich.console import Console

from minigrad_models.corpus.datasets import Items
from minigrad_models.training.answers import answer_lines
from minigrad_models.training.loop import Progress
from minigrad_models.training.samples import new_names, sample


class Display:
    """A context manager that gives a `watch` function for `train`. It writes to standard error."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn()
        self._bar = bars.Progress(
            *columns, console=self._console, refresh_per_second=2, transient=True, disable=not self._console.is_terminal
        )
        self._task: bars.TaskID | None = None
        self._losses: list[float] = []

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def __call__(self, progress: Progress) -> None:
        checkpoint, recipe = progress.checkpoint, progress.checkpoint.recipe
        if self._task is None:
            weights = sum(p.size for p in checkpoint.latest.params)
            unit = "items" if isinstance(progress.held_out, Items) else "tokens"
            self._console.print(
                f"{recipe.model} with {recipe.hidden_size} {recipe.cell.upper()} units and {weights:,} weights, "
                f"{recipe.steps:,} steps, {len(progress.held_out):,} {unit} held out"
            )
            self._task = self._bar.add_task("", total=recipe.steps)
            self._bar.start()
        self._bar.update(self._task, completed=checkpoint.step)
        self._losses.append(progress.loss)
        if progress.validation_loss is not None:
            best = "*" if checkpoint.best[0] == checkpoint.step else " "
            self._console.print(
                f"step {checkpoint.step:{len(str(recipe.steps))}}  loss {np.mean(self._losses):.3f}  "
                f"validation {progress.validation_loss:.3f}{best} {_preview(progress)}"
            )
            self._losses.clear()


def _preview(progress: Progress) -> str:
    """A little of what the best weights so far can do."""
    checkpoint, held_out = progress.checkpoint, progress.held_out
    rng = np.random.default_rng(checkpoint.step)
    if not isinstance(held_out, Items):
        return repr("\n".join(sample(checkpoint, 50, rng=rng))[:50])
    if held_out.questions is None:
        names = sample(checkpoint, 50, rng=rng)
        assert checkpoint.seen is not None  # a run has read its file
        return f"{len(new_names(names, checkpoint.seen)) / len(names):4.0%} new: {', '.join(names[:3])[:60]}"
    questions = held_out.questions[rng.permutation(len(held_out))[:2]]
    asked = [checkpoint.vocabulary.decode(questions.line(i)) for i in range(len(questions.starts))]
    return "  ".join(f"{q[:30]!r} -> {a[:30]!r}" for q, a in zip(asked, answer_lines(checkpoint, questions)))
