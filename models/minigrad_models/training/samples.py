"""`sample`: new names or text from a checkpoint."""

import os
from collections.abc import Callable

import numpy as np

from minigrad import InputError
from minigrad.files import FilePath
from minigrad_models.corpus.datasets import item_keys
from minigrad_models.corpus.reading import check_length
from minigrad_models.corpus.source import read_again
from minigrad_models.corpus.vocabulary import END, UNKNOWN
from minigrad_models.model import Rng
from minigrad_models.rnnlm import LanguageModel, keeping_state
from minigrad_models.sampling import Sampler
from minigrad_models.training.checkpoint import Checkpoint

_DEFAULT_COUNT = {"names": 10, "text": 500, "words": 100}
_NAMES_AT_ONCE = 256
_PATIENCE = 2000  # draws in a row that bring no new name, before `novel` gives up


def sample(
    checkpoint: Checkpoint,
    n: int | None = None,
    *,
    prefix: str = "",
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    novel: bool = False,
    training_file: FilePath | None = None,
    rng: Rng = None,
) -> list[str]:
    """New names or text from the best weights of `checkpoint`, as a list of lines.

    A model of names gives `n` names that begin with `prefix`. Any other gives a text in which `n` characters or words
    follow `prefix`.

    `n` is by default 10 names, 500 characters or 100 words. A `temperature` below 1 favours likely tokens, and 0 always
    takes the likeliest. `top_k` draws among that many of the likeliest only, and `top_p` among the fewest whose
    probabilities add up to it. `rng` makes the draws repeatable.

    With `novel`, the names differ from each other and from all in the training file, which is read again for this.
    `training_file` says where that file is, if it has moved.

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("moons.txt").write_text("io\\neuropa\\nganymede\\ncallisto\\n")
    >>> checkpoint = train("moons.txt", "moons.npz", steps=2)
    >>> [name[:2] for name in sample(checkpoint, 3, prefix="eu", novel=True, rng=np.random.default_rng(0))]
    ['eu', 'eu', 'eu']
    """
    model, task, vocabulary = checkpoint.model, checkpoint.reading.task, checkpoint.vocabulary
    if not isinstance(model, LanguageModel):
        raise InputError("this model was trained on pairs, so it answers questions. Use `minigrad predict`.")
    if novel and task != "names":
        raise InputError(f"--novel is for models of names, and this one was trained with --task {task}. Leave it out.")
    if training_file is not None and not novel:
        raise InputError("--training-file tells --novel where the known names are. Add --novel, or leave it out.")
    n = _DEFAULT_COUNT[task] if n is None else n
    if n < 0:
        raise InputError(f"n must not be negative, but is {n}")
    prompt = np.concatenate([[END], vocabulary.encode_known(checkpoint.reading.typed(prefix), "the prefix")])
    draw = Sampler(len(vocabulary), [UNKNOWN], temperature, top_k, rng, top_p)
    if task != "names":
        with keeping_state(model):
            model.reset_state()
            drawn = model.continuation(prompt[None], n, draw)[0]
        return vocabulary.decode([*prompt[1:], *drawn]).split("\n")

    check_length(prefix, "the prefix")
    blank = [END, UNKNOWN, vocabulary.ids.get(" ", END)]  # no name is empty, or begins with a space
    draw_first = draw if len(prompt) > 1 else Sampler(len(vocabulary), blank, temperature, top_k, rng, top_p)

    def draw_names(count: int) -> list[str]:
        with keeping_state(model):
            model.reset_state()
            first = model.continuation(np.tile(prompt, (count, 1)), 1, draw_first, END)
            endings = np.hstack([first, model.continuation(first, 2 * checkpoint.longest, draw, END)])
        return [vocabulary.decode([*prompt[1:], *ids]).split("\n")[0].strip() for ids in endings.tolist()]

    if novel:
        return _novel_names(n, draw_names, _names_seen(checkpoint, training_file))
    return [name for done in range(0, n, _NAMES_AT_ONCE) for name in draw_names(min(n - done, _NAMES_AT_ONCE))]


def _novel_names(n: int, draw_names: Callable[[int], list[str]], seen: np.ndarray) -> list[str]:
    """The first `n` different names that are drawn and were not `seen`."""
    names: dict[str, None] = {}  # a set that keeps its order
    fruitless = 0
    while len(names) < n:
        before = len(names)
        names |= dict.fromkeys(new_names(draw_names(_NAMES_AT_ONCE), seen))
        fruitless = 0 if len(names) > before else fruitless + _NAMES_AT_ONCE
        if fruitless > _PATIENCE:
            raise InputError(
                f"the model gave only {len(names):,} of {n:,} new names, and then {fruitless:,} known ones in a row. "
                "Ask for fewer, raise --temperature, --top-k or --top-p, or leave out --novel."
            )
    return list(names)[:n]


def _names_seen(checkpoint: Checkpoint, training_file: FilePath | None) -> np.ndarray:
    """The sorted `item_keys` of the names that `checkpoint` was trained on."""
    if training_file is None and checkpoint.seen is not None:
        return checkpoint.seen
    source = checkpoint.source
    places = [place for place in source.places if os.path.isfile(place)] if training_file is None else [training_file]
    for place in places:
        if columns := read_again(place, checkpoint.reading, source.encoding, checkpoint.fingerprint):
            return np.unique(item_keys(columns[0]))
    if places:
        raise InputError(
            f"--novel needs the names that the model was trained on, but {places[0]} has changed or is another file. "
            "Give a copy of the original with --training-file, or leave out --novel."
        )
    was = f"is not at {os.fspath(source.places[0])!r}" if source.places else "this checkpoint does not name"
    raise InputError(f"--novel reads the training file, which {was}. Say where it is with --training-file.")


def new_names(names: list[str], seen: np.ndarray) -> list[str]:
    """Those of `names` whose `item_keys` are not in the sorted array `seen`."""
    keys = item_keys(names)
    known = np.searchsorted(seen, keys, "right") > np.searchsorted(seen, keys, "left")
    return [name for name, is_known in zip(names, known) if not is_known]
