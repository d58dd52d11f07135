"""Watches a learner's code line by line: how far it gets, and what its variables hold."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, Self

from minigrad.testing.learners.sandbox import TooSlow, is_theirs

Scope = dict[str, Any]


class Watch:
    """A context manager that stops the code after `limit` lines. With `scopes`, it keeps variables line by line."""

    def __init__(self, limit: int = 100_000, scopes: bool = False) -> None:
        self.limit, self.keeps_scopes = limit, scopes
        self.steps = 0
        self.visits: Counter[tuple[CodeType, int]] = Counter()
        self.scopes: dict[tuple[CodeType, int], Scope] = {}  # as each line last found them

    @property
    def functions(self) -> set[str]:
        """The qualified names of those that ran."""
        return {code.co_qualname for code, _ in self.visits}

    def __enter__(self) -> Self:
        self.previous = sys.gettrace()
        sys.settrace(self._enter_frame)
        return self

    def __exit__(self, *error: object) -> None:
        sys.settrace(self.previous)

    def _enter_frame(self, frame: FrameType, event: str, argument: Any) -> Any:
        return self._step if is_theirs(frame.f_code) else None

    def _step(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self.steps += 1
            self.visits[frame.f_code, frame.f_lineno] += 1
            if self.steps > self.limit:
                raise TooSlow
            if self.keeps_scopes:
                self.scopes[frame.f_code, frame.f_lineno] = dict(frame.f_locals)
        return self._step


@contextmanager
def variables_at_return(code: CodeType) -> Iterator[Scope]:
    """A dict that is filled with a function's variables when it returns."""
    variables: Scope = {}

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if event == "return" and frame.f_code is code:
            variables.update(frame.f_locals)

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield variables
    finally:
        sys.setprofile(previous if callable(previous) else None)  # cProfile cannot be set again from Python
