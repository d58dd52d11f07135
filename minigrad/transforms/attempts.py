"""The ways in which a function can be traced. If one fails, its refusal says which to try next."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.symbols import NeedsNumbers
from minigrad.transforms.signatures import Call
from minigrad.transforms.traces import FunctionTrace
from minigrad.transforms.trust.history import History
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.trust.rule import traced_once
from minigrad.transforms.uncompiled import name_of
from minigrad.tree import Nest

T = TypeVar("T")
Tracing = TypeVar("Tracing", bound=FunctionTrace)
SIGNATURES = 256  # kept for each function


class Way(NamedTuple):
    fixed: frozenset[int] = frozenset()  # the operands that get no symbols, such as numbers that choose the program
    tables: bool = False  # whether traced ids can index the plain arrays that the function names
    is_eager: bool = False  # whether a cell is given its params themselves, so that work on them may be anything


class Slot:
    """What is known of the calls with one signature."""

    def __init__(self) -> None:
        self.way, self.history = Way(), History[Any]()
        self.minds_order = False  # if so, each order of the operands in memory has a slot of its own


def slots(count: int = SIGNATURES) -> Callable[[Hashable], Slot]:
    """The slots of a function's latest signatures."""
    return lru_cache(count)(lambda signature: Slot())


class Spellings(NamedTuple):
    """What messages call each of a call's roots and operands."""

    roots: Sequence[str]
    operands: Sequence[str]


def names_for(f: object, arguments: dict[str, Nest], data: Sequence[Nest] = ()) -> Spellings:
    roots, operands = [name_of(f)], list[str]()
    for name, x in arguments.items():
        call = Call.of(None, [x], {})
        roots += [name] * (len(call.roots) - 1)
        operands += [f"its argument {name}"] * len(call.operands)
    rest = Call(None, ())
    rest.add(data, is_data=True)
    return Spellings([*roots, *["its state"] * (len(rest.roots) - 1)], operands)


class Attempt(NamedTuple, Generic[T]):
    traced: T
    reach: Reach
    change: NotCompilable | None  # if the trace changed the state, it serves only this one call or step


def attempt(
    slot: Slot,
    call: Call,
    names: Spellings,
    new_trace: Callable[[], Tracing],
    run: Callable[[Tracing, Way, Reach], T],
    may_be_eager: bool = False,
) -> Attempt[T]:
    """Trace the function by `run`, under the rule. A refusal is remembered, and raised."""
    way = slot.way
    while True:
        reach, trace = _reach(call, names, way), new_trace()
        way = way._replace(tables=way.tables and not reach.rebinds)
        this_way = way._replace(fixed=way.fixed | {k - len(call.roots) for k in reach.shared})
        try:
            traced, change = traced_once(reach, call.operands, trace, partial(run, trace, this_way, reach))
        except NotCompilable as refusal:
            if reach.opaque or (following := _next_way(way, call, trace, reach, may_be_eager)) is None:
                slot.history.refuse(refusal, reach)
                raise
            way = following
        else:
            slot.way = way
            return Attempt(traced, reach, change)


def _reach(call: Call, names: Spellings, way: Way) -> Reach:
    """The values of fixed numbers and of eager params are state, like those of the function's variables."""
    walked = dict(enumerate(names.roots)) | {len(call.roots) + k: names.operands[k] for k in sorted(way.fixed)}
    arguments = range(len(call.roots), len(call.roots) + len(names.operands))
    return Reach(call.state(), walked | ({-1: "its params"} if way.is_eager else {}), arguments)


def _next_way(way: Way, call: Call, trace: FunctionTrace, reach: Reach, may_be_eager: bool) -> Way | None:
    wants_ids = isinstance(trace.refused, NeedsNumbers) and trace.refused.value.dtype.kind in "iu"
    if wants_ids and not way.tables and not reach.rebinds and reach.arrays:
        return way._replace(tables=True)
    if numbers := {*trace.numbers_needed()} - way.fixed:
        return way._replace(fixed=way.fixed | numbers)
    if may_be_eager and not way.is_eager and (call.arguments or reach.boxes):
        return way._replace(is_eager=True)
    return None
