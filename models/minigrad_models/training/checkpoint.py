"""The checkpoint: a trained model with all that is needed to use it or to go on training it, in one `.npz` file."""

import copy
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import numpy as np

import minigrad as mg
from minigrad.files import FilePath, Readers
from minigrad.nn.optimizers import State
from minigrad.tables import html_table
from minigrad_models.archive import numbered, open_npz, read_numbered, refusing_damage, write_npz
from minigrad_models.corpus.reading import MAX_ITEM_LENGTH, Reading
from minigrad_models.corpus.source import SourceFile
from minigrad_models.corpus.vocabulary import Vocabulary
from minigrad_models.rnnlm import LanguageModel
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.recipe import Recipe, check_fits

FORMAT_VERSION = 2


@dataclass(repr=False)
class Checkpoint:
    """A run of training, as `train` and `load` return it. `sample`, `predict` and `evaluate` take one.

    - `model` is the network with the best weights so far, and `latest` has those after `step` steps.
    - `history` lists the step and the loss of each validation, and `best` is the entry that `model` is from.
    - `vocabulary.tokens[i]` is the character or word with id i.
    - `reading` holds the options that read the training file, and `recipe` the sizes and the optimizer's settings.

    For example, this finds the likeliest character after "eu":

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("moons.txt").write_text("io\\neuropa\\nganymede\\ncallisto\\n")
    >>> checkpoint = train("moons.txt", "likeliest.npz", steps=2)
    >>> scores = checkpoint.model.predict(checkpoint.encode("eu")[None])
    >>> likeliest = checkpoint.vocabulary.tokens[scores[0, -1].argmax()]
    """

    reading: Reading
    recipe: Recipe
    vocabulary: Vocabulary
    fingerprint: str  # of the data, so that a run resumes only on the same
    longest: int  # tokens in the longest name or answer, its end marker included
    source: SourceFile
    readers: Readers  # of the file that this was made from, which no saved copy may go beyond
    seen: np.ndarray | None = None  # the sorted `item_keys` of the file's names, if at hand. They are never saved.
    history: list[tuple[int, float]] = field(default_factory=list)  # (step, validation loss)
    model: LanguageModel | Seq2seq = field(init=False)
    latest: LanguageModel | Seq2seq = field(init=False)
    optimizer: mg.Adam = field(init=False)
    optimizer_state: State = field(init=False)

    def __post_init__(self) -> None:
        check_fits(self.recipe.model, self.reading.task)
        self.latest = self.recipe.build(len(self.vocabulary))
        self.model = copy.deepcopy(self.latest)
        self.optimizer = mg.Adam(beta2=0.99, weight_decay=self.recipe.weight_decay)
        self.optimizer_state = self.optimizer.init(self.latest.params)

    @property
    def step(self) -> int:
        """The number of steps that the run has taken."""
        return int(self.optimizer_state["iter"])

    @property
    def best(self) -> tuple[int, float]:
        """The step that `model` is from, and its validation loss. Any trained weights beat the untrained."""
        return min(self.history[1:] or self.history, key=lambda entry: entry[1])

    @property
    def has_learned(self) -> bool:
        """Whether a validation has found the weights better than those that the run started from."""
        return self.best[1] < self.history[0][1]

    def __repr__(self) -> str:
        return "\n".join(["Checkpoint", *(f"  {name:17}{value}" for name, value in self._summary().items())])

    def _repr_html_(self) -> str:
        return html_table(["Checkpoint", ""], self._summary().items())

    def _summary(self) -> dict[str, str]:
        recipe, kind = self.recipe, "words" if self.vocabulary.of_words else "characters"
        rows = {
            "model": f"{recipe.model} with {recipe.hidden_size} {recipe.cell.upper()} units",
            "weights": f"{sum(p.size for p in self.model.params):,}",
            "task": f"{self.reading.task}, with a vocabulary of {len(self.vocabulary):,} {kind}",
            "steps": f"{self.step:,} of {recipe.steps:,}",
        }
        if self.history:
            step, loss = self.best
            rows["validation loss"] = f"{loss:.4f} at step {step:,}, from {self.history[0][1]:.4f} at the start"
        return rows

    def encode(self, text: str) -> np.ndarray:
        """The ids (T,) of the T tokens of `text`, normalised and cased as in training. Unknown tokens are refused.

        For example, `checkpoint.model.predict(checkpoint.encode("Ty")[None])` gives scores (1, 2, V).
        """
        return self.vocabulary.encode_known(self.reading.typed(text), "the text")

    def save(self, path: FilePath) -> None:
        """Write everything to `path` in the newest format, as in `load("old.npz").save("copy.npz")`."""
        parts = {name: asdict(getattr(self, name)) for name in ("reading", "recipe", "vocabulary")}
        settings = parts | {name: getattr(self, name) for name in ("fingerprint", "longest", "step", "history")}
        settings["source"] = self.source.as_settings(path)
        carried = self.latest.states if isinstance(self.latest, LanguageModel) else ()
        write_npz(
            path,
            {"format_version": np.array(FORMAT_VERSION)}
            | {"settings": np.frombuffer(json.dumps(settings).encode("ascii"), np.uint8)}
            | numbered("p", self.model.params)
            | numbered("latest", self.latest.params)
            | numbered("m", self.optimizer_state["moments"]["m"])
            | numbered("v", self.optimizer_state["moments"]["v"])
            | numbered("state", [part for layer in carried for part in layer if part is not None]),
            self.readers,
        )


def load(path: FilePath) -> Checkpoint:
    """Read the checkpoint that `train` wrote to `path`, in this or an earlier version of minigrad.

    A file that is damaged, foreign or too large raises `InputError`.

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("moons.txt").write_text("io\\neuropa\\nganymede\\ncallisto\\n")
    >>> _ = train("moons.txt", "moons.npz", steps=2)
    >>> E, Wx, Wh, b, W, b_out = load("moons.npz").model.params
    """
    with refusing_damage(path, "a checkpoint from `minigrad train`"), open_npz(path) as arrays:
        if "format_version" not in arrays or "settings" not in arrays:
            raise mg.InputError(f"{path} is an .npz file, but not a checkpoint. Make one with `minigrad train`.")
        if (version := int(arrays["format_version"])) > FORMAT_VERSION:
            raise mg.InputError(
                f"{path} has the newer format version {version}, and this minigrad reads version {FORMAT_VERSION}. "
                "Upgrade minigrad to use it."
            )
        try:
            _require(version >= 1, "its format version is unknown")
            return _restored(path, version, arrays)
        except mg.InputError as error:  # these speak of options and models, but here the file is at fault
            raise ValueError(error) from error


def _restored(path: FilePath, version: int, arrays: Mapping[str, np.ndarray]) -> Checkpoint:
    settings = json.loads(arrays["settings"].tobytes())
    checkpoint = Checkpoint(
        Reading(**settings["reading"]),
        Recipe(**settings["recipe"]),
        Vocabulary(**settings["vocabulary"] | {"tokens": tuple(settings["vocabulary"]["tokens"])}),
        settings["fingerprint"],
        int(settings["longest"]),
        SourceFile() if version == 1 else SourceFile.from_settings(path, **settings["source"]),
        Readers.of(path),
        arrays["seen"].astype(np.uint64, casting="equiv").ravel() if version == 1 else None,
        [(int(step), float(loss)) for step, loss in settings["history"]],
    )
    _require(0 <= checkpoint.longest <= MAX_ITEM_LENGTH + 1, "its longest item is out of range")
    step = int(settings["step"])
    _require(0 <= step <= checkpoint.recipe.steps and bool(checkpoint.history), "its steps are out of range")
    best, latest, m, v, state = (read_numbered(prefix, arrays) for prefix in ("p", "latest", "m", "v", "state"))
    _require(all(np.isfinite(p).all() for p in best), "its weights are not finite")
    checkpoint.model.set_params(best)
    checkpoint.latest.set_params(latest)
    if step:  # before the first step, a file need not have Adam's moments
        layouts = [[(a.shape, a.dtype) for a in part] for part in (checkpoint.latest.params, m, v)]
        _require(layouts[0] == layouts[1] == layouts[2], "its optimizer state does not fit")
        checkpoint.optimizer_state |= {"iter": np.array(step, np.int64), "moments": {"m": m, "v": v}}
    if isinstance(checkpoint.latest, LanguageModel) and state:
        for k, layer in enumerate(checkpoint.latest.lstm_layers):
            layer.set_state(*state[2 * k : 2 * k + 2])
    return checkpoint


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
