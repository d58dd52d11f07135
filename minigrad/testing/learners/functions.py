"""What can be learnt of a learner's functions without running them."""

import ast
import dis
import linecache
from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from minigrad.testing.learners.sandbox import is_theirs


def their_functions(value: Any) -> list[FunctionType]:
    """A learner's function itself, or the methods of their class. For anything else, nothing."""
    members = members_of(value) if isinstance(value, type) else [value]
    plain = [member.__func__ if isinstance(member, staticmethod) else member for member in members]
    return [function for function in plain if isinstance(function, FunctionType) and is_theirs(function.__code__)]


def members_of(owner: type) -> list[Any]:
    """What a class defines or inherits, in the order of their names."""
    members = ChainMap(*(dict(vars(base)) for base in owner.__mro__[:-1]))
    return [members[name] for name in sorted(members)]


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the lambdas and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def names_in(function: FunctionType) -> set[str]:
    """The globals and attributes that a function mentions."""
    return {name for code in with_nested(function.__code__) for name in code.co_names}


def globals_of(function: FunctionType) -> set[str]:
    """The global names that a function reads."""
    instructions = (i for code in with_nested(function.__code__) for i in dis.get_instructions(code))
    return {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}


def has_loop(function: FunctionType) -> bool:
    """Whether a function has a loop or a comprehension."""
    return any("BACKWARD" in i.opname for code in with_nested(function.__code__) for i in dis.get_instructions(code))


def is_stub(function: Any) -> bool:
    """Whether a function is yet to be written: it works nothing out and calls nothing, or only says so."""
    if not isinstance(function, FunctionType):
        return False
    is_working = any(dis.opname[op].startswith(("CALL", "BINARY_OP")) for op in set(function.__code__.co_code[::2]))
    return not is_working or function.__code__.co_names in [("NotImplementedError",), ("print",)]


def attributes_in(node: ast.AST) -> set[str]:
    return {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}


def stores(statement: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target of an assignment with its value. `a, b = 0, 1` has two."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and (value := statement.value):
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                yield from zip(target.elts, value.elts)
            else:
                yield target, value


def attributes_made(function: FunctionType, with_blanks: bool = False) -> set[str]:
    """The attributes that a function gives a value of their own. An update gives none. `None` and `{}` are blanks."""
    tree = definition(function)
    pairs = [pair for node in ast.walk(tree) for pair in stores(node)] if tree else []
    blanks = () if with_blanks else ("None", "{}", "[]")
    filled = [(target, value) for target, value in pairs if ast.unparse(value) not in blanks]
    return {name for target, value in filled for name in attributes_in(target) - attributes_in(value)}


def globals_read(namespace: Mapping[str, Any]) -> set[str]:
    """The global names that a module's own functions and methods read."""
    own = [f for value in list(namespace.values()) for f in their_functions(value) if f.__globals__ is namespace]
    return {name for function in own for name in globals_of(function)}


def reachable(start: FunctionType) -> list[FunctionType]:
    """The function, and those of the learner's that it may call, going by their names."""
    found = [start]
    for function in found:
        names = names_in(function)
        for name, value in list(function.__globals__.items()):
            for other in their_functions(value):
                if other not in found and (other.__name__ if isinstance(value, type) else name) in names:
                    found.append(other)
    return found


def definition(function: FunctionType) -> ast.FunctionDef | None:
    """The function's syntax tree, if its source can be had."""
    code = function.__code__
    return definitions("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno)


@lru_cache(maxsize=32)
def definitions(text: str) -> dict[int, ast.FunctionDef]:
    """Each function in a text, by the line of its `def` and of each decorator."""
    nodes = [node for node in nodes_in(text) if isinstance(node, ast.FunctionDef)]
    return {line: node for node in nodes for line in (node.lineno, *(mark.lineno for mark in node.decorator_list))}


def nodes_in(text: str) -> list[ast.AST]:
    """Every node of a text's syntax tree, or none if it is not Python."""
    try:
        return list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return []


def returned_names(function: FunctionType) -> list[str]:
    """The text of each thing in the function's last `return`."""
    tree = definition(function)
    returns = [node for node in ast.walk(tree) if isinstance(node, ast.Return) and node.value] if tree else []
    if not returns:
        return []
    value = max(returns, key=lambda node: node.lineno).value
    assert tree and value
    if isinstance(value, ast.Name):  # as in `grads = dW, db`, and then `return grads`
        assigned = [n.value for n in tree.body if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == value.id]
        if assigned and isinstance(assigned[-1], ast.Tuple | ast.List) and assigned[-1].elts:
            value = assigned[-1]
    return [ast.unparse(part) for part in (value.elts if isinstance(value, ast.Tuple | ast.List) else [value])]
