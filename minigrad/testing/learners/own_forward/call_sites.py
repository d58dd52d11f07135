"""What the learner's own calls, such as those in a training loop, say about the arguments of a backward pass."""

import ast
import linecache
from types import FunctionType

from minigrad.testing.learners.functions import nodes_in
from minigrad.testing.learners.sandbox import cells_run


def handed_on(forward: FunctionType, backward: FunctionType, parameters: list[str]) -> dict[str, int]:
    """For each of backward's `parameters` that is given a result of forward, the position of that result.

    After `y, tape = forward(x)`, the call `backward(tape, target)` gives result 1 to the first parameter.
    """
    for text in sources_beside(backward):
        nodes = nodes_in(text)
        results: list[str] = []
        for node in nodes:
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=parts)], value=value) if is_call_of(value, forward):
                    results = results or [ast.unparse(part) for part in parts]
        for node in nodes:
            if isinstance(node, ast.Call) and is_call_of(node, backward):
                given = dict(zip(parameters, node.args)) | {k.arg: k.value for k in node.keywords if k.arg}
                texts = {name: ast.unparse(value) for name, value in given.items()}
                if found := {name: results.index(text) for name, text in texts.items() if text in results}:
                    return found
    return {}


def is_call_of(node: ast.AST, function: FunctionType) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == function.__name__


def sources_beside(function: FunctionType) -> list[str]:
    """The text of the function's file, or of each cell of its notebook."""
    if function.__module__ == "__main__" and cells_run():
        return cells_run()[::-1]
    file = function.__globals__.get("__file__")
    cells = [name for name in linecache.cache if name.startswith(f"{file}, cell ")]
    return ["".join(linecache.getlines(name)) for name in cells or [function.__code__.co_filename]]
