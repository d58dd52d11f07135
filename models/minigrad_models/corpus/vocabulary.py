"""Tokens and their ids."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.text import CONTROL

END = 0  # the newline, which ends every name, answer and line, and so also starts the next
UNKNOWN = 1  # any token that is not in the vocabulary. It can be scored, but is never generated.
MAX_TOKENS = 20_000
_RESERVED = "\n", ""
_WORD = re.compile(r"\S+|\n")


@dataclass(frozen=True)
class Vocabulary:
    """`tokens[i]` is the character or word with id i. `left_out` counts the rare words that share UNKNOWN."""

    tokens: tuple[str, ...]
    of_words: bool = False
    left_out: int = 0

    def __post_init__(self) -> None:
        own = self.tokens[len(_RESERVED) :]
        well_formed = self.tokens[: len(_RESERVED)] == _RESERVED and len(set(self.tokens)) == len(self.tokens)
        if not (well_formed and 0 < len(own) <= MAX_TOKENS and self.left_out >= 0) or CONTROL.search("".join(own)):
            raise ValueError("the vocabulary is malformed")
        if not self.of_words and max(map(len, own)) > 1:
            raise ValueError("a vocabulary of characters holds a longer token")

    @classmethod
    def of(cls, parts: Iterable[str], of_words: bool = False) -> "Vocabulary":
        """Every character in the `parts` of a text, or its most frequent words."""
        if of_words:
            counts = Counter(match[0] for part in parts for match in _WORD.finditer(part))
            del counts["\n"]
            kept = [word for word, _ in counts.most_common(MAX_TOKENS)]
            return cls((*_RESERVED, *kept), True, len(counts) - len(kept))
        characters = sorted(set(chain.from_iterable(parts)) - {"\n"})
        if len(characters) > MAX_TOKENS:
            raise InputError(
                f"the file has {len(characters):,} different characters, and the limit on the vocabulary is "
                f"{MAX_TOKENS:,}. Check --encoding, or remove the lines with the rarest ones."
            )
        return cls((*_RESERVED, *characters))

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token."""
        return {token: i for i, token in enumerate(self.tokens)}

    def encode(self, text: str) -> np.ndarray:
        """The ids (T,) of the tokens of `text`, with UNKNOWN for any that is not in the vocabulary."""
        if self.of_words:
            return np.fromiter((self.ids.get(match[0], UNKNOWN) for match in _WORD.finditer(text)), np.int32)
        return self._by_code_point[np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")]

    def encode_known(self, text: str, name: str) -> np.ndarray:
        """`encode`, but a token that is not in the vocabulary is refused. The message calls the text `name`."""
        if problem := self.unknown_in(text):
            raise InputError(f"{name} has {problem}. Leave them out, or train on a file that has them.")
        return self.encode(text)

    def unknown_in(self, text: str) -> str | None:
        """A phrase that lists the tokens of `text` that are not in the vocabulary, or None if there are none."""
        tokens = _WORD.findall(text) if self.of_words else text
        unknown = list(dict.fromkeys(token for token in tokens if token not in self.ids))
        kind = "words" if self.of_words else "characters"
        return f"{kind} that the model does not know: {', '.join(map(repr, unknown[:10]))}" if unknown else None

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`."""
        tokens = [self.tokens[i] for i in ids]
        return re.sub(" ?\n ?", "\n", " ".join(tokens)) if self.of_words else "".join(tokens)

    @cached_property
    def _by_code_point(self) -> np.ndarray:
        table = np.full(0x110000, UNKNOWN, np.int32)
        for token, i in self.ids.items():
            if token:
                table[ord(token)] = i
        return table
