"""Which of the user's lines each value comes from, for warnings and for `profile`."""

from contextvars import ContextVar

from minigrad.engine import mode
from minigrad.engine.node import Node, Shares
from minigrad.engine.sums import Gradient
from minigrad.errors import users_line

Line = tuple[str, int]  # a file of the user's, and a line number
NO_LINE: Line = ("", 0)

# While the compiler runs the ops of a graph, or their rules, no line of the user's is on the stack. This stands in.
LINE: ContextVar[Line | None] = ContextVar("line", default=None)


class BackwardLine(Line):
    """The line of an op, for a value that is part of that op's gradient."""

    __slots__ = ()


def current_line() -> Line:
    return LINE.get() or users_line()


def citing(message: str, line: Line) -> str:
    """The message as a sentence, and then one that points to the line, if that is known."""
    return f"{message}. See {line[0]}, line {line[1]}." if line[0] else f"{message}."


class LineKeeper(mode.Watcher):
    """Gives each value of a backward pass the line of the op that it differentiates."""

    def __init__(self) -> None:
        self.lines: dict[Node, Line] = {}

    def recorded(self, node: Node) -> None:
        self.lines[node] = BackwardLine(current_line())

    def backward(self, pull_back: mode.PullBack, node: Node, gradient: Gradient) -> Shares:
        token = LINE.set(self.lines.get(node, NO_LINE))
        try:
            return pull_back(node, gradient)
        finally:
            LINE.reset(token)
