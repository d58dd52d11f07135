"""A statement that may hold a slip, with the values that it had to hand when it last ran."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from minigrad.testing.learners.nests import is_data
from minigrad.testing.learners.repair.functions import Edit, Editable, Span
from minigrad.testing.learners.watching import Scope

ATOMS = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant
HARMLESS = re.compile(
    r"(np|numpy)\.(?!copyto|add\.at|random)[\w.]+|len|range|reversed|int|min|max|sum|list|tuple|zip"
    r"|.*\.(dot|sum|mean|reshape|transpose|copy|ravel|flatten|squeeze|astype)|(?i:.*(sig|tanh|relu|softmax)\w*)"
)
Shape = tuple[Any, ...] | str | None


def shape_of(value: Any) -> Shape:
    """What a replacement must share with a value: an array's shape, a list's shapes, or being a small int."""
    if isinstance(value, np.ndarray):
        return value.shape
    if isinstance(value, list | tuple) and value:
        return ("list", *map(shape_of, value))
    if isinstance(value, dict):
        return ("dict", *map(shape_of, value.values()))
    is_small = isinstance(value, int | np.integer) and abs(int(value)) < 200  # a large one could eat memory
    return "int" if is_small else None


class Site:
    """Without `strict`, shapes are not trusted to rule an edit out, because the code fails on its shapes."""

    def __init__(self, function: Editable, statement: ast.stmt, scope: Scope, strict: bool) -> None:
        self.function, self.statement, self.strict = function, statement, strict
        self.locals, self.scope = scope, function.function.__globals__ | scope
        self.source = function.source

    def value(self, text: str) -> Any:
        """What an expression gives here, or None if it fails or might change something."""
        if "out=" in text or not all(map(HARMLESS.fullmatch, re.findall(r"([\w.]+)\(", text))):
            return None
        try:
            return eval(f"({text})", self.scope)
        except Exception:
            return None

    def shape(self, node: ast.AST) -> Shape:
        return shape_of(self.value(self.source(node)))

    def atom(self, node: ast.AST) -> str:
        """A node's text, in brackets unless it binds tightly."""
        return self.source(node) if isinstance(node, ATOMS) else f"({self.source(node)})"

    def replace(self, node: ast.AST, new: str, why: str, cause: str | None = None) -> Edit:
        return Edit((self.function.span(node, f"({new})" if isinstance(node, ast.expr) else new),), why, cause)

    def indent(self, statement: ast.stmt) -> str:
        line = self.function.text[self.function.line_starts[statement.lineno - 1] :]
        return re.split(rb"\S", line, maxsplit=1)[0].decode()

    def line_after(self, statement: ast.stmt, line: str) -> Span:
        """A new line, indented like the statement."""
        end = self.function.text.index(b"\n", self.function.span(statement)[1])
        return end, end, f"\n{self.indent(statement)}{line}"

    def append(self, line: str, why: str, cause: str | None = None) -> Edit:
        return Edit((self.line_after(self.statement, line),), why, cause)

    def moves_store(self, edit: Edit) -> bool:
        """Whether an edit changes what an assignment stores into, or how, as against the value that it stores."""
        if not isinstance(self.statement, ast.Assign | ast.AugAssign):
            return False
        return min(edit.spans)[0] < self.function.span(self.statement.value)[0]

    @cached_property
    def nodes(self) -> list[ast.expr]:
        """The statement's expressions, without those of the statements within it, and without what is called."""
        parts = [part for part in ast.iter_child_nodes(self.statement) if isinstance(part, ast.expr)]
        nodes = [node for part in parts for node in ast.walk(part) if isinstance(node, ast.expr)]
        return [node for node in nodes if getattr(self.function.parents[node], "func", None) is not node]

    @cached_property
    def reads(self) -> list[ast.expr]:
        """The expressions that give a value, as against those that are assigned to."""
        nodes = [node for node in self.nodes if not isinstance(getattr(node, "ctx", None), ast.Store)]
        return [node for node in nodes if not isinstance(node, ast.Slice | ast.Starred)]

    @cached_property
    def loop(self) -> ast.For | ast.While | None:
        """The outermost loop around the statement."""
        loops = (node for node in self.function.statements if isinstance(node, ast.For | ast.While))
        return next((loop for loop in loops if loop.lineno < self.statement.lineno <= (loop.end_lineno or 0)), None)

    @cached_property
    def idle(self) -> set[str]:
        """The variables that are set before the loop, and that nothing in it mentions or after it sets."""
        if not self.loop:
            return set()
        names = [node for node in ast.walk(self.function.tree) if isinstance(node, ast.Name)]
        stores = [node for node in names if isinstance(node.ctx, ast.Store)]
        busy = [*ast.walk(self.loop), *(node for node in stores if node.lineno > self.loop.lineno)]
        return {node.id for node in stores} - {node.id for node in busy if isinstance(node, ast.Name)}

    @cached_property
    def target(self) -> str:
        """What the statement assigns to, if anything."""
        if isinstance(self.statement, ast.Assign):
            return self.source(self.statement.targets[0])
        return self.source(self.statement.target) if isinstance(self.statement, ast.AugAssign) else ""

    @cached_property
    def at_hand(self) -> dict[str, Shape]:
        """The shape of each thing that the statement could have used, by its text."""
        shapes = {text: shape_of(self.value(text)) for text in self._spellings()}
        return {text: shape for text, shape in shapes.items() if shape is not None}

    @cached_property
    def arrays(self) -> list[str]:
        return [text for text in self.at_hand if isinstance(self.value(text), np.ndarray)]

    def _spellings(self) -> Iterator[str]:
        yield from self.locals
        for node in ast.walk(self.function.tree):
            if isinstance(node, ast.Subscript | ast.Attribute | ast.Name) and "(" not in (text := self.source(node)):
                yield re.sub(r"\.T$", "", text)
        for name, value in self.locals.items():
            if isinstance(value, dict):
                yield from (f'{name}["{key}"]' for key in value if isinstance(key, str))
            elif is_data(value):
                yield from (f"{name}.{attribute}" for attribute in getattr(value, "__dict__", ()))
        if not self.function.whole:  # a script's weights are global
            yield from (name for name in self.function.function.__globals__ if isinstance(self.scope[name], np.ndarray))
