"""Whether ops are being recorded, and who is watching them. Each thread has its own mode."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool = True
    watchers: tuple[Callable[..., Any], ...] = ()  # each is (op, is it being recorded, keep) -> the op, instrumented


MODE = ContextVar("mode", default=Mode())  # noqa: B039 (a tuple is immutable)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    token = MODE.set(MODE.get()._replace(**changes))
    try:
        yield
    finally:
        MODE.reset(token)


def no_grad() -> AbstractContextManager[None]:
    """Stop recording in this thread, as a `with` block or a decorator. Nothing is kept for backward."""
    return using(recording=False)
