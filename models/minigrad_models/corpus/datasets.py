"""Each task's token ids: how a part is held out, and how they are cut into batches.

A dataset is `Items` or a `TokenStream`. Each has `split`, which always gives the same part to train on and the same
part to validate on, `training_batches`, which never ends, and `scoring_batches`, which holds every target exactly once.

The batch of a training step depends on the seed and the step's number alone, so a run can resume at any step.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.reading import Columns
from minigrad_models.corpus.text import in_chunks
from minigrad_models.corpus.vocabulary import END, Vocabulary
from minigrad_models.model import IGNORED, rounded_up

_ROWS_AT_ONCE, _TOKENS_AT_ONCE = 256, 8192  # outside training, where any grouping gives the same result
_FLOATS_AT_ONCE = 2**26  # what a model may hold for one piece of a batch


@dataclass(frozen=True)
class TokenBatch:
    """`inputs` are the arguments of a model's `forward`, and the loss is a mean over `tokens` targets."""

    inputs: dict[str, Any]
    tokens: int
    resets_state: bool = False
    weight: float = 1.0  # its tokens over those of an average batch, so that every token counts the same
    continues: bool = False  # whether the next batch may go on from this one's state, which needs all of its rows

    def pieces(self, V: int, H: int) -> list["TokenBatch"]:
        """This batch in groups of rows that fit in memory, for a model of V tokens and H units. Most are one piece.

        The loss of the batch is the mean of its pieces' losses, weighted by their `tokens`.
        """
        xs, ts = self.inputs["xs"], self.inputs["ts"]
        has_questions = "mask" in self.inputs
        asked, answered = xs.shape[1] * has_questions, ts.shape[1]
        # Each target has V scores, each step its gates and states, and attention a weight for each pair of steps.
        floats_a_row = 2 * V * answered + 16 * H * (asked + answered) + 4 * asked * answered
        rows = max(_FLOATS_AT_ONCE // floats_a_row, 1)
        if rows >= len(ts) or self.continues:
            return [self]
        pieces = []
        for start in range(0, len(ts), rows):
            part = slice(start, start + rows)
            inputs = {name: a[part] if isinstance(a, np.ndarray) else a for name, a in self.inputs.items()}
            tokens = int(np.sum(ts[part, int(has_questions) :] != IGNORED))  # an answer's start marker is no target
            pieces.append(replace(self, inputs=inputs, tokens=tokens, weight=self.weight * tokens / self.tokens))
        return pieces


@dataclass(frozen=True)
class Lines:
    """Line i is `ids[starts[i]:][:lengths[i]]`, whose last id is END."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, lines: list[str], vocabulary: Vocabulary) -> "Lines":
        ids = ids_of(lines, vocabulary)
        stops = np.flatnonzero(ids == END) + 1
        lengths = np.diff(stops, prepend=0)
        return cls(ids, stops - lengths, lengths)

    def __getitem__(self, rows: np.ndarray) -> "Lines":
        return Lines(self.ids, self.starts[rows], self.lengths[rows])

    def line(self, i: int) -> np.ndarray:
        """The ids of line i, without its END."""
        return self.ids[self.starts[i] :][: self.lengths[i] - 1]

    def as_questions(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Ids (N, T), each line reversed as the book advises, and the mask of what is not padding, if any is."""
        back = self.lengths[:, None] - 2 - np.arange(_padded_length(self.lengths - 1))
        mask = back >= 0
        return self.ids[self.starts[:, None] + back * mask].astype(np.int32), None if mask.all() else mask

    def as_answers(self) -> np.ndarray:
        """Ids (N, T): END as the start marker, then each line, then IGNORED."""
        steps = np.arange(-1, _padded_length(self.lengths))
        ids = self.ids.take(self.starts[:, None] + steps, mode="wrap")  # an END stands before every line
        return np.where(steps < self.lengths[:, None], ids.astype(np.int32), IGNORED)

    def packed(self) -> np.ndarray:
        """Ids (N, T) with several lines end to end in each row, so that only a few IGNORED are needed to even them."""
        lines = self[np.argsort(-self.lengths, kind="stable")]
        total = int(lines.lengths.sum())
        N = max(min(-(-len(lines.lengths) // 3), total // int(lines.lengths[0])), 1)
        filled, places = [(0, n) for n in range(N)], []
        for length in lines.lengths.tolist():  # the longest line left goes to the emptiest row
            places.append(heapq.heapreplace(filled, (filled[0][0] + length, filled[0][1])))
        T = max(filled)[0]
        # For each token, how far it is from the start of its line.
        offsets = np.arange(total) - np.repeat(np.cumsum(lines.lengths) - lines.lengths, lines.lengths)
        ids = np.full(N * T, IGNORED)
        positions = np.repeat([n * T + t for t, n in places], lines.lengths) + offsets
        ids[positions] = self.ids[np.repeat(lines.starts, lines.lengths) + offsets]
        return ids.reshape(N, T)


def _padded_length(lengths: np.ndarray) -> int:
    """Rows that need padding anyway get a little more, so that batches come in fewer shapes."""
    longest = int(lengths.max())
    return longest if lengths.min() == longest else rounded_up(longest, 4)


def ids_of(lines: list[str], vocabulary: Vocabulary) -> np.ndarray:
    """The ids of `lines`, with END after each. They take two bytes each, which is enough for any vocabulary."""
    return np.concatenate([vocabulary.encode(chunk + "\n").astype(np.int16) for chunk in in_chunks(lines)])


def item_keys(items: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each item."""
    return np.fromiter((blake2b(item.encode(), digest_size=8).digest() for item in items), "S8").view("<u8")


@dataclass(frozen=True)
class Items:
    """Independent items: names, or pairs if there are `questions`. Equal names or questions have equal `keys`."""

    targets: Lines
    questions: Lines | None
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def split(self) -> tuple["Items", "Items"]:
        keys, firsts = np.unique(self.keys, return_index=True)
        if len(keys) < 2:
            raise InputError("training needs at least 2 different items, one of them to validate on. Add more lines.")
        held = min(max(len(keys) // 10, 1), 1000)  # hashes are as good as random, so take the lowest
        return self[np.flatnonzero(self.keys >= keys[held])], self[firsts[:held]]

    def distinct(self) -> "Items":
        """The first of each group of equal names or questions."""
        return self[np.unique(self.keys, return_index=True)[1]]

    def training_batches(self, size: int, seed: int, first_step: int) -> Iterator[TokenBatch]:
        per_epoch = -(-len(self) // size)
        mean_tokens = self.targets.lengths.sum() / per_epoch
        for epoch in count(first_step // per_epoch):
            rng = np.random.default_rng([seed, 0, epoch])
            order = rng.permutation(len(self))
            if self.questions is not None:  # questions of like length share a batch, which saves padding
                order = order[np.lexsort((self.questions.lengths[order], np.arange(len(self)) // (8 * size)))]
            groups = np.array_split(order, per_epoch)
            for group in rng.permutation(per_epoch)[max(first_step - epoch * per_epoch, 0) :]:
                yield self[groups[group]]._batch(mean_tokens, rows=len(groups[0]))

    def scoring_batches(self) -> Iterator[TokenBatch]:
        lengths = self.targets.lengths + (self.questions.lengths if self.questions else 0)
        return (self[rows]._batch(1) for rows in by_length(lengths))

    def __getitem__(self, rows: np.ndarray) -> "Items":
        return Items(self.targets[rows], self.questions and self.questions[rows], self.keys[rows])

    def _batch(self, mean_tokens: float, rows: int = 0) -> TokenBatch:
        """Pairs are made up to so many `rows` with questions that have no targets, so that there are fewer shapes."""
        tokens = int(self.targets.lengths.sum())
        if self.questions is not None:
            filled = self[np.arange(max(rows, len(self))) % len(self)]
            assert filled.questions is not None
            (xs, mask), ts = filled.questions.as_questions(), filled.targets.as_answers()
            ts[len(self) :, 1:] = IGNORED
            return TokenBatch({"xs": xs, "ts": ts, "mask": mask}, tokens, False, tokens / mean_tokens)
        ts = self.targets.packed()
        xs = np.full(ts.shape, END)
        np.copyto(xs[:, 1:], ts[:, :-1], where=ts[:, :-1] != IGNORED)
        return TokenBatch({"xs": xs, "ts": ts, "restart_id": END}, tokens, True, tokens / mean_tokens)


def by_length(lengths: np.ndarray, copies: int = 1) -> Iterator[np.ndarray]:
    """The indices of `lengths`, in groups of like length that stay small when each is padded to its longest.

    The caller will hold so many `copies` of each row.
    """
    order, stop = np.argsort(lengths, kind="stable"), len(lengths)
    while stop:
        rows = min(max(min(_TOKENS_AT_ONCE // int(lengths[order[stop - 1]]), _ROWS_AT_ONCE) // copies, 1), stop)
        yield order[stop - rows : stop]
        stop -= rows


@dataclass(frozen=True)
class TokenStream:
    """Running text, for truncated backprop through time: each row goes on where it stopped in the batch before."""

    ids: np.ndarray
    window: int

    def __len__(self) -> int:
        return len(self.ids)

    def split(self) -> tuple["TokenStream", "TokenStream"]:
        """Validation takes stretches from all over the text, so that training misses no long part of it."""
        if len(self) < 10:
            raise InputError(f"training needs at least 10 tokens of text, but there are {len(self)}. Add more text.")
        held = min(len(self) // 10, 20_000)
        parts = np.array_split(self.ids, max(held // 500, 1))
        cut = held // len(parts)
        train, valid = [part[:-cut] for part in parts], [part[-cut:] for part in parts]
        return TokenStream(np.concatenate(train), self.window), TokenStream(np.concatenate(valid), self.window)

    def training_batches(self, size: int, seed: int, first_step: int) -> Iterator[TokenBatch]:
        first = np.arange(size)[:, None] * len(self) // size + np.arange(-1, self.window)
        for step in count(first_step):
            ids = self.ids[(first + step * self.window) % len(self)].astype(np.int32)
            resets_state = step % 32 == 0  # sampling starts from a zero state, so training must see some
            yield TokenBatch({"xs": ids[:, :-1], "ts": ids[:, 1:]}, size * self.window, resets_state, continues=True)

    def scoring_batches(self) -> Iterator[TokenBatch]:
        N = min(max(len(self) // 2000, 1), 32)  # each row starts with no context, so rows stay long
        padding = (0, -len(self) % N)
        xs = np.pad(np.insert(self.ids[:-1], 0, END), padding, constant_values=END).reshape(N, -1)
        ts = np.pad(self.ids, padding, constant_values=IGNORED).reshape(N, -1)
        for t in range(0, ts.shape[1], self.window):
            x, target = (ids[:, t : t + self.window].astype(np.int32) for ids in (xs, ts))
            yield TokenBatch(
                {"xs": x, "ts": target}, int(np.sum(target != IGNORED)), resets_state=t == 0, continues=True
            )


Dataset = Items | TokenStream


def dataset(task: str, columns: Columns, vocabulary: Vocabulary) -> Dataset:
    """The ids of `columns`, as `task` learns them."""
    if task in ("text", "words"):
        return TokenStream(ids_of(columns[0], vocabulary), window=64 if task == "text" else 35)
    questions = Lines.of(columns[0], vocabulary) if task == "pairs" else None
    return Items(Lines.of(columns[-1], vocabulary), questions, item_keys(columns[0]))
