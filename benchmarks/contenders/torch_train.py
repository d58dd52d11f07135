"""`minigrad train --task text` in torch, with the same first weights, batches, schedule, validations and saves."""

import sys

import torch
import torch.nn.functional as F

from benchmarks.contenders.with_torch import Torch
from minigrad_models.corpus.reading import Reading
from minigrad_models.training.loop import MAX_GRADIENT_NORM
from minigrad_models.training.run import start


def train(file: str, output: str, steps: int) -> float:
    """Returns the best validation loss."""
    checkpoint, data = start(file, Reading("text"), steps=steps)
    recipe, (training, held_out), library = checkpoint.recipe, data.split(), Torch()
    torch.manual_seed(recipe.seed)
    first = checkpoint.latest.params
    own = [first[0], *library.to_own("lstm", first[1:4]), first[4].T.copy(), first[5]]
    E, *lstm, W, b = params = [library.constant(w).requires_grad_() for w in own]
    betas = checkpoint.optimizer.beta1, checkpoint.optimizer.beta2
    adam = torch.optim.AdamW(params, betas=betas, weight_decay=recipe.weight_decay, fused=True)

    def forward(inputs: dict, state: tuple | None, dropout: float) -> tuple[torch.Tensor, tuple]:
        xs, ts = (torch.from_numpy(inputs[name].T.astype("int64", order="C")) for name in ("xs", "ts"))
        zeros = torch.zeros(xs.shape[1], recipe.hidden_size)
        (h, c), hs = library.recur("lstm", state or (zeros, zeros), F.embedding(xs, E), lstm)
        scores = F.linear(F.dropout(hs, dropout), W, b)
        return F.cross_entropy(scores.flatten(0, 1), ts.flatten(), ignore_index=-1), (h.detach(), c.detach())

    def validate() -> float:
        total, state = 0.0, None
        with torch.inference_mode():
            for batch in held_out.scoring_batches():
                loss, state = forward(batch.inputs, state, 0.0)
                total += loss.item() * batch.tokens
        torch.save((params, adam.state_dict()), output)
        return total / len(held_out)

    best, state = validate(), None
    for step, batch in zip(range(steps), training.training_batches(recipe.batch_size, recipe.seed, 0)):
        loss, state = forward(batch.inputs, None if batch.resets_state else state, recipe.dropout)
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(params, MAX_GRADIENT_NORM, foreach=True)
        adam.param_groups[0]["lr"] = recipe.rate(step)
        adam.step()
        if recipe.validates_after(step + 1):
            best = min(best, validate())
    return best


if __name__ == "__main__":
    print(f"validation loss {train(sys.argv[1], sys.argv[2], int(sys.argv[3])):.4f}")
