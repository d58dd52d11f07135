"""The one training loop."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.nn.optimizers import State
from minigrad_models.corpus.datasets import Dataset, TokenBatch
from minigrad_models.model import Params
from minigrad_models.rnnlm import LanguageModel
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint
from minigrad_models.training.output import Output
from minigrad_models.training.scoring import mean_loss

MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Progress:
    """What `train` tells its `watch` function after each step.

    `checkpoint` is the run so far, and `loss` is that of the step's batch. `held_out` is the part of the data that is
    kept for validation. `validation_loss` is the loss on it, or None if this step was not followed by a validation.

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("moons.txt").write_text("io\\neuropa\\nganymede\\ncallisto\\n")
    >>> _ = train("moons.txt", "moons.npz", steps=2, watch=lambda progress: print(progress.checkpoint.step))
    1
    2
    """

    checkpoint: Checkpoint
    held_out: Dataset
    loss: float
    validation_loss: float | None


Watch = Callable[[Progress], object]


def fit(checkpoint: Checkpoint, data: Dataset, output: Output, watch: Watch | None = None) -> None:
    """Train `checkpoint` on `data` to the end of its recipe, saving it to `output` after each validation.

    Ctrl-C lets the step finish, saves, and then raises KeyboardInterrupt with a sentence for the user.
    """
    recipe = checkpoint.recipe
    training, held_out = data.split()
    if not checkpoint.history:
        _validate(checkpoint, held_out)
    batches = training.training_batches(recipe.batch_size, recipe.seed, checkpoint.step)
    starting_loss = loss = checkpoint.history[0][1]
    with _deferred_interrupt() as interrupted, np.errstate(all="ignore"):  # overflow is reported below, once
        while not (interrupted or _is_done(checkpoint)):
            loss = take_step(checkpoint, next(batches))
            validation_loss = None
            if math.isfinite(loss) and recipe.validates_after(checkpoint.step):
                validation_loss = _validate(checkpoint, held_out)
            if not math.isfinite(loss + (validation_loss or 0)):
                raise mg.InputError(
                    f"the loss turned NaN or infinite at step {checkpoint.step:,}. {output.content} "
                    f"Start again with a --learning-rate below {recipe.learning_rate:g}."
                )
            if validation_loss is not None:
                output.save(checkpoint, is_last=False)
            if watch:
                watch(Progress(checkpoint, held_out, loss, validation_loss))
        if not interrupted and loss < starting_loss:  # with very few items, a sound run may never help those held out
            output.guards_old_model = False
        output.save(checkpoint, is_last=True)
    if interrupted:
        saved = "and saved. To go on, run this again with --resume and without --overwrite."
        unsaved = f"with nothing better than its starting weights. {output.content}"
        raise KeyboardInterrupt(f"Stopped after step {checkpoint.step} {saved if output.holds_this_run else unsaved}")
    if not output.holds_this_run:
        raise mg.InputError(
            f"the run ended with nothing better than its starting weights, so {output.content} "
            "Try more --steps or a lower --learning-rate, or give -o another name."
        )


def take_step(checkpoint: Checkpoint, batch: TokenBatch) -> float:
    """Update the latest weights on one batch, and return its loss.

    If the loss or the gradient is not finite, the result is NaN. Then, and after an error, the weights and the
    optimizer's state are as they were.
    """
    model, recipe, adam = checkpoint.latest, checkpoint.recipe, checkpoint.optimizer
    if isinstance(model, LanguageModel) and model.rng is not None:
        # So a resumed run drops the same units. The generator stays the same object, or `jit` would trace again.
        model.rng.bit_generator.state = np.random.PCG64([recipe.seed, 1, checkpoint.step]).state
    loss, grads = _loss_and_grads(model, batch.pieces(len(checkpoint.vocabulary), recipe.hidden_size))
    adam.lr = recipe.rate(checkpoint.step)
    norm, params, state = _descend(adam, model.params, grads, checkpoint.optimizer_state)
    if not math.isfinite(loss + norm):
        return math.nan
    model.set_params(params)
    checkpoint.optimizer_state = state
    return loss


@mg.jit
def _descend(adam: mg.Adam, params: Params, grads: Params, state: State) -> tuple[Array, list[Array], State]:
    """Clipping and Adam. They are compiled apart from the gradient, so that all shapes of batch share them."""
    grads, norm = mg.clipped(grads, MAX_GRADIENT_NORM)
    return norm, *adam.step(params, grads, state)


def _loss_and_grads(model: LanguageModel | Seq2seq, pieces: list[TokenBatch]) -> tuple[float, list[np.ndarray]]:
    """The mean loss over the `pieces` of one batch, and the sum of their gradients."""
    total, sums = 0.0, list[np.ndarray]()
    for piece in pieces:
        if piece.resets_state and isinstance(model, LanguageModel):
            model.reset_state()
        loss, grads = model.loss_and_grads(**piece.inputs, dout=piece.weight)
        total += loss * piece.tokens
        sums = [*map(np.add, sums, grads)] if sums else grads
    return total / sum(piece.tokens for piece in pieces), sums


def _validate(checkpoint: Checkpoint, held_out: Dataset) -> float:
    loss = mean_loss(checkpoint.latest, held_out, checkpoint).loss
    checkpoint.history.append((checkpoint.step, loss))
    if checkpoint.best[0] == checkpoint.step:
        checkpoint.model.set_params(checkpoint.latest.params)
    return loss


def _is_done(checkpoint: Checkpoint) -> bool:
    """Whether all steps are taken, or the run may stop early and its last four validations were clearly worse."""
    floor = checkpoint.best[1] + 0.05
    overfits = all(loss > floor for _, loss in checkpoint.history[-4:])
    return checkpoint.step >= checkpoint.recipe.steps or (checkpoint.recipe.stop_early and overfits)


@contextmanager
def _deferred_interrupt() -> Iterator[list[int]]:
    """Gives a list that Ctrl-C, or a polite kill, adds to instead of breaking into a half-made update."""
    received: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in signals}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
