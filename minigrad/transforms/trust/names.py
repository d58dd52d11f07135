"""The variables and attributes that a piece of code names, read from its instructions."""

import dis
import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise, takewhile
from types import CodeType
from typing import NamedTuple

_BY_NAME = {"getattr", "hasattr", "setattr"}
_ASKING = {*_BY_NAME, "__dict__"}
_STATEMENT_ENDS = ("RAISE", "STORE", "RETURN", "POP", "JUMP")
_TO_TEXT = {"ascii", "format", "format_map", "repr", "str", "__format__", "__repr__", "__str__"}
_TO_MESSAGES = {"critical", "debug", "error", "exception", "info", "print", "warn", "warning"}
_FILLERS = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP"}
_ON_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}


class CodePower(Enum):
    """A way for code to get at something without naming it, or to depend on more than its value."""

    COMPUTES_NAMES = auto()
    ASKS_MODULES = auto()  # it computes names, but only of what is in a module
    LISTS_ATTRIBUTES = auto()
    CALLS_CLASSES = auto()  # as `type(self)(...)` does
    REPLACES_FIELDS = auto()  # which calls a dataclass
    SHOWS_OBJECTS = auto()  # it makes text that is not just for a message, as in `table[str(config)]`
    TESTS_IDENTITY = auto()  # it has an `is` that may be between two arrays
    TRIES_ATTRIBUTES = auto()  # it may go on when one is missing, as after `hasattr` or `except`


class Chain(NamedTuple):
    """An outer variable and the attributes that are written straight after it, as in `np.linalg.norm`."""

    is_global: bool
    variable: str
    attributes: tuple[str, ...]
    is_only_tested: bool  # whether it is the class in a call of `isinstance`, which does not make an object of it
    asked: str  # for `getattr(np, name)`, the global variable that comes first among the arguments


class Names(NamedTuple):
    chains: dict[Chain, int]  # each with the first line that has it
    attributes: set[str]  # those of anything else, such as of an argument
    of_new_object: set[str]  # in a constructor, those of `self` and of `super()`. They are not an older object's.
    imports: dict[str, int]  # with a dot in front for each level of a relative one
    rebinds: bool  # whether it assigns to a global or nonlocal variable
    type_tests: dict[str, int]  # what `type(x)` is compared with, and on which line. "" stands for anything.
    powers: set[CodePower]


@lru_cache(4096)
def names_in(code: CodeType, file: str = "") -> Names:
    """The names in this code and in the functions that it defines. `file` only tells equal code apart."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS or step.is_jump_target]
    chains: dict[Chain, int] = {}
    attributes, imports, rebinds, chained = set[str](), dict[str, int](), False, -1
    type_tests: dict[str, int] = {}
    powers = _powers_of(code, steps)
    of_new_object, is_constructor = set[str](), code.co_name in ("__init__", "__post_init__") and code.co_argcount > 0
    for k, step in enumerate(steps):
        line = (step.positions and step.positions.lineno) or code.co_firstlineno
        is_global = "GLOBAL" in step.opname or step.opname == "LOAD_NAME"
        if is_global or ("DEREF" in step.opname and step.argval in code.co_freevars):
            rebinds |= not step.opname.startswith("LOAD")
            if is_global and step.argval in _BY_NAME and (name := _constant_name(steps[k + 1 : k + 12])):
                attributes.add(name)
                continue
            if is_global and step.argval == "type" and not _is_tested(steps, k, ()):
                classes = _compared_with(step, steps[k + 1 :])
                type_tests |= dict.fromkeys(classes or (), line)
                if classes is not None and "" not in classes:  # so no object of that class is made
                    continue
            following = _attributes_at(steps, k + 1) if step.opname.startswith("LOAD") else ()
            if step.argval.isidentifier():  # other names are those by which pytest explains a failed assert
                is_asking = step.argval in _BY_NAME and steps[k + 1].opname == "LOAD_GLOBAL"
                asked = steps[k + 1].argval if is_asking and not _attributes_at(steps, k + 2) else ""
                chains.setdefault(
                    Chain(is_global, step.argval, following, _is_tested(steps, k, following), asked), line
                )
            chained = k + len(following)
        elif step.opname == "IMPORT_NAME":
            imports["." * steps[k - 2].argval + step.argval] = line
        elif step.opname == "MATCH_CLASS":
            attributes.update(steps[k - 1].argval)  # the pattern's keywords
        elif step.opcode in dis.hasname and k > chained and "NAME" not in step.opname:
            if step.argval == "__class__" and _attributes_at(steps, k + 1)[:1] == ("__name__",):
                continue
            is_on_local = steps[k - 1].opname.startswith("LOAD_FAST") and not step.is_jump_target
            owner = _last(steps[k - 1].argval) if is_on_local else None
            is_new = is_constructor and (owner == code.co_varnames[0] or step.argval == code.co_name)
            (of_new_object if is_new else attributes).add(step.argval)
    for inner in [names_in(x, file) for x in code.co_consts if isinstance(x, CodeType)]:
        attributes |= inner.attributes
        imports |= inner.imports
        type_tests |= inner.type_tests
        powers |= inner.powers
        for chain, line in inner.chains.items():
            if chain.is_global or chain.variable in code.co_freevars:
                chains.setdefault(chain, line)
                rebinds |= inner.rebinds
            else:  # one of this code's own variables
                attributes.update(chain.attributes)
    return Names(chains, attributes, of_new_object, imports, rebinds, type_tests, powers)


def _powers_of(code: CodeType, steps: Sequence[dis.Instruction]) -> set[CodePower]:
    powers = set()
    if code.co_exceptiontable or not _ASKING.isdisjoint(code.co_names):
        powers.add(CodePower.TRIES_ATTRIBUTES)
    for before, step in pairwise(steps):
        if step.opname == "IS_OP" and (before.opname != "LOAD_CONST" or step.is_jump_target):
            powers.add(CodePower.TESTS_IDENTITY)
        elif step.opname == "MATCH_CLASS":
            powers.add(CodePower.TRIES_ATTRIBUTES)
            if step.arg:  # it asks for so many attributes by their positions
                powers.add(CodePower.COMPUTES_NAMES)
    if any(
        _makes_text(step) and not _is_tested(steps, k, ()) and not _is_told(steps, k) for k, step in enumerate(steps)
    ):
        powers.add(CodePower.SHOWS_OBJECTS)
    return powers


def is_template(x: object) -> bool:
    """Whether `x % y` may show y."""
    return type(x) is str and bool(re.search(r"%(\(\w*\))?[-\d.]*[sra]", x))


def _makes_text(step: dis.Instruction) -> bool:
    if step.opname == "LOAD_CONST":
        return is_template(step.argval)
    return step.opname.startswith("FORMAT") or (step.opcode in dis.hasname and step.argval in _TO_TEXT)


def _is_told(steps: Sequence[dis.Instruction], k: int) -> bool:
    """Whether instruction k is in a statement that raises an error, prints or logs."""
    end = _statement_end(steps[k:])
    called = (step.argval for step in steps[:k] if step.opcode in dis.hasname and _start(step) == _start(end))
    return end.opname.startswith("RAISE") or (end.opname == "POP_TOP" and not _TO_MESSAGES.isdisjoint(called))


def _statement_end(steps: Sequence[dis.Instruction]) -> dis.Instruction:
    """The instruction that ends the statement which these begin in, or else the last of them."""
    return next((step for step in steps if step.opname.startswith(_STATEMENT_ENDS)), steps[-1])


def _last(variables: str | tuple[str, ...]) -> str:
    """Some instructions load two variables."""
    return variables if isinstance(variables, str) else variables[-1]


def _attributes_at(steps: Sequence[dis.Instruction], start: int) -> tuple[str, ...]:
    """The attributes that are looked up, one on another, from this instruction on."""
    found = []
    for step in takewhile(lambda step: step.opname in _ON_ATTRIBUTES and not step.is_jump_target, steps[start:]):
        found.append(step.argval)
        if not step.opname.startswith("LOAD"):
            break
    return tuple(found)


def _constant_name(steps: Sequence[dis.Instruction]) -> str | None:
    """The name, if these instructions are the arguments of a call such as `getattr(self.config, "rate", 0)`."""
    if not steps or not _loads_one_thing(steps[0]):
        return None
    rest = steps[1 + len(_attributes_at(steps, 1)) :]
    if len(rest) < 3 or rest[0].opname != "LOAD_CONST" or not isinstance(rest[0].argval, str):
        return None
    call, count = (rest[2], 3) if _loads_one_thing(rest[1]) else (rest[1], 2)
    is_straight = not any(step.is_jump_target for step in (rest[0], rest[1], call))
    return rest[0].argval if is_straight and call.opname == "CALL" and call.argval == count else None


def _compared_with(load: dis.Instruction, later: Sequence[dis.Instruction]) -> list[str] | None:
    """The classes that may decide something, after this load of `type`: ["float"] for `type(x) is float`.

    It is [] if the class only goes into a message, None if it is `self`'s, is called or is asked for an attribute,
    and [""] for any other use, such as `table[type(x)]`.
    """
    calls = [k for k, step in enumerate(later) if step.opname.startswith("CALL") and _start(step) == _start(load)]
    if not calls:
        return [""] if load.opname.startswith("LOAD") and not _attributes_at(later, 0) else None
    rest = later[calls[0] + 1 :]
    ending = _statement_end(rest).opname
    attributes = _attributes_at(rest, 0)
    is_named = attributes[:1] in (("__name__",), ("__qualname__",))
    is_of_self = calls[0] == 1 and later[0].argval == "self"
    if ending.startswith("RAISE") or (is_named and (is_of_self or "JUMP" not in ending)):
        return []
    if is_of_self or (not is_named and (attributes or len(calls) > 1)):
        return None
    loads = [*takewhile(lambda step: step.opname == "LOAD_GLOBAL", rest)]
    after = [step.opname.partition("_")[0] for step in rest[len(loads) : len(loads) + 2]]
    is_test = after == ["BUILD", "CONTAINS"] or (len(loads) == 1 and after[0] in ("IS", "COMPARE"))
    return [step.argval for step in loads] if loads and is_test else [""]


def _start(step: dis.Instruction) -> object:
    """Where in the source its expression begins. A call begins where its function does."""
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_tested(steps: Sequence[dis.Instruction], k: int, following: Sequence[str]) -> bool:
    """Whether instruction k loads the class in a call such as `isinstance(layer, Dense)`."""
    if k < 2 or steps[k - 2].argval != "isinstance" or not all(map(_loads_one_thing, steps[k - 2 : k])):
        return False
    call = steps[k + 1 + len(following)]
    return call.opname == "CALL" and call.argval == 2


def _loads_one_thing(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD") and step.opname.count("LOAD") == 1 and step.opname not in _ON_ATTRIBUTES
