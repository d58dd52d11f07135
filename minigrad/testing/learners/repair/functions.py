"""A learner's function as text that can be edited and put to work at once."""

import __future__

import ast
import linecache
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from types import FunctionType
from typing import Any, NamedTuple

from minigrad.testing.learners.functions import attributes_in, definition, reachable, stores, with_nested
from minigrad.testing.learners.report import Change
from minigrad.testing.learners.sandbox import source_name

Span = tuple[int, int, str]  # from this byte to that one, and the new text


class Edit(NamedTuple):
    """Replacements in one function, and what they put right."""

    spans: tuple[Span, ...]
    why: str
    cause: str | None = None


@dataclass(eq=False)
class Editable:
    """One version of a function's text. `install` makes the function itself run it, wherever it is called from."""

    function: FunctionType
    text: bytes
    origins: list[int]  # the line of the file that each line of the text comes from
    whole: bool = True  # or else the function begins with a forward pass, which is left alone
    spared: Set[str] = frozenset()  # a statement that sets one of these attributes is left alone too

    @cached_property
    def tree(self) -> ast.FunctionDef:
        return next(node for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.FunctionDef))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.text.splitlines(keepends=True)))]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The statements of the backward pass, inner ones included, from top to bottom."""
        nodes = [node for node in ast.walk(self.tree) if isinstance(node, ast.stmt) and node is not self.tree]
        loops = [node for node in nodes if isinstance(node, ast.For | ast.While) and not self.whole]
        start = min((loop.lineno for loop in loops if runs_backwards(loop)), default=0)
        start = max((end for loop in loops if (end := loop.end_lineno or 0) < start), default=0)
        nodes = [node for node in nodes if not any(attributes_in(target) & self.spared for target, _ in stores(node))]
        return sorted((node for node in nodes if node.lineno > start), key=lambda node: node.lineno)

    @cached_property
    def unused(self) -> set[str]:
        """The variables that are set and never read, which often point to the slip."""
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        read = [n for n in names if isinstance(n.ctx, ast.Load) or isinstance(self.parents[n], ast.AugAssign)]
        return {node.id for node in names} - {node.id for node in read}

    def span(self, node: Any, new: str = "") -> Span:
        """Where a node stands in the text, with what is to replace it."""
        starts = self.line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset, new

    def source(self, node: ast.AST) -> str:
        """A node as the learner wrote it."""
        start, end, _ = self.span(node)
        return self.text[start:end].decode()

    def edited(self, spans: Sequence[Span]) -> bytes:
        """The text after some replacements."""
        text = self.text
        for start, end, new in sorted(spans, reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text

    def install(self, text: bytes) -> None:
        """Makes the function run `text`. Raises SyntaxError or ValueError if it cannot."""
        old = self.function.__code__
        module = compile(text, old.co_filename, "exec", __future__.annotations.compiler_flag)
        self.function.__code__ = next(code for code in with_nested(module) if code.co_name == old.co_name)

    def apply(self, edit: Edit) -> tuple["Editable", list[Change]]:
        """The version after an edit, and the lines that differ."""
        version, changes = self, list[Change]()
        for span in sorted(map(self.without_needless_brackets, edit.spans), reverse=True):
            version, lines = version.apply_span(span, edit)
            changes = merged(changes, lines)
        return version, changes

    def apply_span(self, span: Span, edit: Edit) -> tuple["Editable", list[Change]]:
        """The same for one of an edit's spans."""
        text = self.edited([span])
        old, new = self.text.decode().split("\n"), text.decode().split("\n")
        origins = self.origins
        if len(old) == len(new):
            parts = [(k, [a], [b]) for k, (a, b) in enumerate(zip(old, new)) if a != b]
        else:
            first, kept = self.text.count(b"\n", 0, span[0]), self.text.count(b"\n", span[1])
            parts = [(first, old[first : len(old) - kept], new[first : len(new) - kept])]
            origins = origins[:first] + [origins[first]] * len(parts[0][2]) + origins[len(old) - kept :]
        file, name = source_name(self.function.__code__), self.function.__name__
        changes = [
            Change(file, self.origins[k], "\n".join(before), "\n".join(after), edit.why, edit.cause, name)
            for k, before, after in parts
        ]
        return replace(self, text=text, origins=origins), changes

    def without_needless_brackets(self, span: Span) -> Span:
        """Edits put brackets around what they write, to be safe. They are shown only where they matter."""
        start, end, new = span
        bare = start, end, new[1:-1]
        try:
            same = ast.dump(ast.parse(self.edited([bare]))) == ast.dump(ast.parse(self.edited([span])))
        except SyntaxError:
            return span
        return bare if same and new.startswith("(") else span


def merged(earlier: list[Change], later: list[Change]) -> list[Change]:
    """The changes from top to bottom, with two edits of one line shown as one."""
    changes = {(change.file, change.line): change for change in earlier}
    for change in later:
        if first := changes.get((change.file, change.line)):
            change = first._replace(
                after=first.after.replace(change.before, change.after),
                why=first.why if change.why in first.why else f"{first.why} {change.why}",
                cause=change.cause if change.cause == first.cause else None,
            )
        changes[change.file, change.line] = change
    return sorted(changes.values(), key=lambda change: change[:2])


def runs_backwards(loop: ast.For | ast.While) -> bool:
    """Whether a loop goes from the last step to the first."""
    if isinstance(loop, ast.While):
        return any(ast.unparse(statement).endswith(" -= 1") for statement in loop.body)
    return bool(re.search(r"reversed\(|::-1\]|, -1\)$|flip", ast.unparse(loop.iter)))


def backward_code(forward: Any, backward: Any) -> list[Editable]:
    """The functions that only the backward pass uses. `backward` is `forward` itself if one function does both."""
    if not isinstance(forward, FunctionType) or not isinstance(backward, FunctionType):
        return []
    shared = [] if forward is backward else reachable(forward)
    own = [
        function
        for function in reachable(backward)
        if function is backward or not (function in shared or re.match(r"(?!.*back).*forward", function.__name__))
    ]
    return [version for function in own if (version := editable(function, whole=function is not forward))]


def editable(function: FunctionType, whole: bool = True, spared: Set[str] = frozenset()) -> Editable | None:
    """The function as it was written, unless its source is not to be had or it reads another function's variables."""
    tree, code = definition(function), function.__code__
    if tree is None or not set(code.co_freevars) <= {"__class__"}:
        return None
    lines = linecache.getlines(code.co_filename)[tree.lineno - 1 : tree.end_lineno]
    # A method is compiled within its class, and every line keeps its number, for messages.
    header = f"class {function.__qualname__.split('.')[0]}:" if tree.col_offset else ""
    text = header + "\n" * (tree.lineno - 1) + "".join(lines)
    return Editable(function, text.encode(), list(range(1, text.count("\n") + 2)), whole, spared)


@contextmanager
def restoring(functions: Sequence[Editable]) -> Iterator[None]:
    """Gives the functions their present code back afterwards."""
    originals = [(version.function, version.function.__code__) for version in functions]
    try:
        yield
    finally:
        for function, code in originals:
            function.__code__ = code
