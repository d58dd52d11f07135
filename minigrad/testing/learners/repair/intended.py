"""Clipping and truncation that the author plainly meant. They are switched off while the rest is checked."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from minigrad.testing.learners.repair.functions import Edit, Editable
from minigrad.testing.learners.sandbox import source_name

CLIPS = "clips the gradients"
TRUNCATES = "stops going back after some steps"


def switch_off(functions: Sequence[Editable]) -> tuple[list[Editable], list[tuple[Editable, str]]]:
    """Installs each function without them. Gives the new versions, and a note on each place with its function."""
    versions, notes = [], []
    for function in functions:
        edits: list[Edit] = []
        for statement in function.statements:
            for edit in intended(function, statement):
                if not edits or edit.spans[0][0] >= edits[-1].spans[0][1]:  # not within the one before
                    edits.append(edit)
        places = {edit.why: function.origins[function.text.count(b"\n", 0, edit.spans[0][0])] for edit in edits[::-1]}
        if edits:
            spans = [
                (start, end, new + "\n" * (function.text.count(b"\n", start, end) - new.count("\n")))
                for ((start, end, new),) in (edit.spans for edit in edits)
            ]  # each line keeps its number
            function = replace(function, text=function.edited(spans))
            function.install(function.text)
        versions.append(function)
        file = Path(source_name(function.function.__code__)).name
        for what, line in places.items():
            notes.append((function, f"{file}, line {line} {what}. That looks meant, so the check went without it."))
    return versions, notes


def intended(function: Editable, statement: ast.stmt) -> Iterator[Edit]:
    """The edits that switch off what one statement clips or truncates."""
    if is_clipping_statement(statement):
        yield Edit((function.span(statement, "pass"),), CLIPS)
    heading = statement.iter if isinstance(statement, ast.For) else getattr(statement, "test", statement)
    for node in ast.walk(heading) if not isinstance(statement, ast.With | ast.Try | ast.FunctionDef) else ():
        if isinstance(node, ast.Call) and (clipped := clipped_value(node)):
            yield Edit((function.span(node, f"({function.source(clipped)})"),), CLIPS)
        elif limit := truncation_limit(node, in_loop_heading=isinstance(statement, ast.For)):
            yield Edit((function.span(limit, "1000"),), TRUNCATES)


def clipped_value(call: ast.Call) -> ast.expr | None:
    """What a call clips. A lopsided `np.clip` is more likely part of a formula, and does not count."""
    name = ast.unparse(call.func)
    if "clip" not in name.lower():
        return None
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if not name.endswith(".clip") or name.startswith("self.clip"):
        return arguments[0] if arguments else None
    if isinstance(call.func, ast.Attribute) and name not in ("np.clip", "numpy.clip"):
        arguments.insert(0, call.func.value)
    is_symmetric = len(arguments) > 2 and re.search(r"^-|min|low", ast.unparse(arguments[1]))
    return arguments[0] if is_symmetric else None


def is_clipping_statement(statement: ast.stmt) -> bool:
    """`clip_gradients()`, `if norm > limit: ...`, or `g[g > 5] = 5`."""
    match statement:
        case ast.Expr(ast.Call(func=function)):
            return "clip" in ast.unparse(function).lower()
        case ast.If(test=ast.Compare(ops=[ast.Gt() | ast.GtE() | ast.Lt()]) as test, orelse=[]):
            return bool(re.search(r"norm|clip|\.max\(\)|\.min\(\)", ast.unparse(test).lower()))
        case ast.Assign(targets=[ast.Subscript(slice=ast.Compare(comparators=[limit]))], value=value):
            return ast.dump(limit) == ast.dump(value) and ast.unparse(value) not in ("0", "0.0")
    return False


def truncation_limit(node: ast.AST, in_loop_heading: bool) -> ast.expr | None:
    """The `k` of `max(0, t - k)` in a loop's heading, or a setting named for truncation in a bound or comparison."""
    is_bound = isinstance(node, ast.Call) and ast.unparse(node.func) in ("max", "min", "np.maximum", "np.minimum")
    if not is_bound and not isinstance(node, ast.Compare):
        return None
    for part in ast.walk(node):
        if isinstance(part, ast.Name | ast.Attribute) and re.search(r"trunc|bptt", ast.unparse(part).lower()):
            return part
        match part:
            case ast.BinOp(op=ast.Sub(), right=steps) if is_bound and in_loop_heading and ast.unparse(steps) != "1":
                return steps
    return None
