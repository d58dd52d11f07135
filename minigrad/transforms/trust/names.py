"""The variables and attributes that a piece of code names, read from its instructions."""

import dis
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

_BY_NAME = {"getattr", "hasattr", "setattr"}
_TRACED_CLASSES = {"float", "float32", "float64", "ndarray", "Tensor"}
_FILLERS = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP"}
_ON_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}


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
    type_test: int  # a line like `type(x) is float`, or 0


@lru_cache(4096)
def names_in(code: CodeType, file: str = "") -> Names:
    """The names in this code and in the functions that it defines. `file` only tells equal code apart."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS or step.is_jump_target]
    chains: dict[Chain, int] = {}
    attributes, imports, rebinds, chained = set[str](), dict[str, int](), False, -1
    type_test = 0
    of_new_object, is_constructor = set[str](), code.co_name in ("__init__", "__post_init__") and code.co_argcount > 0
    for k, step in enumerate(steps):
        line = (step.positions and step.positions.lineno) or code.co_firstlineno
        is_global = "GLOBAL" in step.opname or step.opname == "LOAD_NAME"
        if is_global or ("DEREF" in step.opname and step.argval in code.co_freevars):
            rebinds |= not step.opname.startswith("LOAD")
            if is_global and step.argval in _BY_NAME and (name := _constant_name(steps[k + 1 : k + 12])):
                attributes.add(name)
                continue
            if is_global and step.argval == "type" and (use := _use_of_class(steps[k + 1 : k + 32])):
                type_test = line if use in _TRACED_CLASSES else type_test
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
        elif step.opname == "MATCH_CLASS":  # a pattern may name its attributes by position
            attributes.add("__dict__")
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
        type_test = type_test or inner.type_test
        for chain, line in inner.chains.items():
            if chain.is_global or chain.variable in code.co_freevars:
                chains.setdefault(chain, line)
                rebinds |= inner.rebinds
            else:  # one of this code's own variables
                attributes.update(chain.attributes)
    return Names(chains, attributes, of_new_object, imports, rebinds, type_test)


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


def _use_of_class(steps: Sequence[dis.Instruction]) -> str | None:
    """After `type`: "__name__" for `type(x).__name__`, "float" for `type(x) is float`, and None if it may be called."""
    if not steps or not _loads_one_thing(steps[0]):
        return None
    rest = steps[1 + len(_attributes_at(steps, 1)) :]
    if len(rest) < 3 or rest[0].opname != "CALL":
        return None
    if _attributes_at(rest, 1)[:1] in (("__name__",), ("__qualname__",)):
        return "__name__"
    if classes := _listed_after(rest[1:]):
        return next((name for name in classes if name in _TRACED_CLASSES), classes[0])
    other = [rest[1].argval, *_attributes_at(rest, 2)]
    comparisons = [step.opname for step in rest[len(other) + 1 : len(other) + 2]]
    return str(other[-1]) if _loads_one_thing(rest[1]) and comparisons in (["IS_OP"], ["COMPARE_OP"]) else None


def _listed_after(steps: Sequence[dis.Instruction]) -> list[str]:
    """The names, if these instructions are the end of a test such as `... in (int, np.float64)`."""
    loads = [*takewhile(lambda step: step.opname.startswith("LOAD"), steps)]
    ending = [step.opname.partition("_")[0] for step in steps[len(loads) : len(loads) + 2]]
    return [str(step.argval) for step in loads] if ending == ["BUILD", "CONTAINS"] else []


def _is_tested(steps: Sequence[dis.Instruction], k: int, following: Sequence[str]) -> bool:
    """Whether instruction k loads the class in a call such as `isinstance(layer, Dense)`."""
    if k < 2 or steps[k - 2].argval != "isinstance" or not all(map(_loads_one_thing, steps[k - 2 : k])):
        return False
    call = steps[k + 1 + len(following)]
    return call.opname == "CALL" and call.argval == 2


def _loads_one_thing(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD") and step.opname.count("LOAD") == 1 and step.opname not in _ON_ATTRIBUTES
