"""The one training loop."""

import copy
import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import minigrad as mg
from minigrad_models.corpus.datasets import Batch, Items, Stream
from minigrad_models.rnnlm import Rnnlm
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint
from minigrad_models.training.output import Output
from minigrad_models.training.scoring import mean_loss

MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Progress:
    """What a `watch` function is told after each step. `validation_loss` is None unless the step ended with one."""

    checkpoint: Checkpoint
    held_out: Items | Stream
    loss: float
    validation_loss: float | None


Watch = Callable[[Progress], object]


def fit(checkpoint: Checkpoint, data: Items | Stream, output: Output, watch: Watch | None = None) -> None:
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


def take_step(checkpoint: Checkpoint, batch: Batch) -> float:
    """Update the latest weights on one batch. Returns its loss, or NaN, with no update, if the gradient has one."""
    model, recipe = checkpoint.latest, checkpoint.recipe
    if isinstance(model, Rnnlm):
        model.rng = np.random.default_rng([recipe.seed, 1, checkpoint.step])  # so a resumed run drops the same units
    loss = _loss_and_grads(model, batch.pieces(len(checkpoint.vocabulary), recipe.hidden_size))
    if not math.isfinite(loss + mg.clip_by_norm(model.grads, MAX_GRADIENT_NORM)):
        return math.nan
    checkpoint.optimizer.lr = recipe.rate(checkpoint.step)
    checkpoint.optimizer.update(model.params, model.grads)
    checkpoint.step += 1
    return loss


def _loss_and_grads(model: Rnnlm | Seq2seq, pieces: list[Batch]) -> float:
    """The mean loss over the `pieces` of one batch. The sum of their gradients is left in `model.grads`."""
    total = 0.0
    for i, piece in enumerate(pieces):
        earlier = [grad.copy() for grad in model.grads] if i else []
        if piece.resets_state and isinstance(model, Rnnlm):
            model.reset_state()
        total += model.forward(**piece.inputs) * piece.tokens
        model.backward(piece.weight)
        for grad, share in zip(model.grads, earlier):
            grad += share
    return total / sum(piece.tokens for piece in pieces)


def _validate(checkpoint: Checkpoint, held_out: Items | Stream) -> float:
    candidate = copy.deepcopy(checkpoint.latest)  # scoring moves a model's state, which training must carry on from
    loss = mean_loss(candidate, held_out, checkpoint).loss
    checkpoint.history.append((checkpoint.step, loss))
    if checkpoint.best[0] == checkpoint.step:
        checkpoint.model = candidate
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
