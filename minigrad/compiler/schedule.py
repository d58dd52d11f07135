"""Step 4: put a pass's work in order, as products and fused loops, and decide which values need a buffer.

Time is cut into chunks of steps, and each chunk has three phases. Products that do not depend on the state are done
BEFORE its steps, and those that the state does not depend on AFTER them, each as one tall product. The rest is DURING.
"""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from minigrad.compiler.lower import INDIRECT, Node
from minigrad.compiler.standins import ancestors

BEFORE, DURING, AFTER = range(3)
PRODUCTS = 1 << 20  # within a stage, they come after every round of loops
SLOW = "exp(", "expm1(", "log(", "log1p(", "sigmoid(", "tanh("  # each is a long chain of instructions


class Level(NamedTuple):
    """When something runs. A stage ends with its products; a round is one set of loops along the row."""

    phase: int
    stage: int = 0
    round: int = 0


@dataclass(eq=False)
class Buffer:
    """Memory that a pass reads or writes.

    sequence  the caller's (N, T, width)       carry  (2, N, width): one step's is read while the next's is written
    rows      the caller's (any, width)        own    the pass's own; a tape, if it must outlive its chunk
    """

    role: str
    width: int
    key: Any = None  # what the caller knows it by
    tape: bool = False
    levels: set[Level] = field(default_factory=set)  # at which it is used

    @property
    def name(self) -> Any:
        return self.key or self

    @property
    def is_far(self) -> bool:
        """Whether each step has rows of its own here, which are unlikely to be in the cache."""
        between_phases = self.role == "own" and len({level.phase for level in self.levels}) > 1
        return self.tape or self.role in ("tape", "sequence") or between_phases


class View(NamedTuple):
    buffer: Buffer
    start: int = 0


class Store(NamedTuple):
    target: View
    value: Node
    how: str = "="  # or +=, sum, max, min, cumsum
    row: Node | None = None  # a load that says which row of the target, if not the sequence's own

    def by_piece(self) -> list["Store"]:
        """The pieces of a join are stored by the loops that compute them."""
        if self.value.kind != "join":
            return [self]
        (buffer, first), pieces = self.target, self.value.args
        starts = accumulate([x.width for x in pieces], initial=first)
        return [self._replace(target=View(buffer, start), value=x) for start, x in zip(starts, pieces)]


@dataclass(eq=False)
class Loop:
    """One run along each row, which computes the nodes in `body` and makes the stores."""

    level: Level
    width: int
    stores: list[Store] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    reads: list[View] = field(default_factory=list)


@dataclass(eq=False)
class Product:
    """target = sources[0] @ weight; or, with no weight, target += sources[0].T @ sources[1]."""

    level: Level
    target: View
    sources: list[View]
    widths: list[int]  # of the target and the sources
    weight: Any = None  # (the matrix Symbol, whether it is transposed)
    only_carried: bool = False  # nothing needs it but the next step


Outer = tuple[Buffer, Node, Node]  # a weight's gradient, and the two factors that it is the sum over all rows of


class Schedule:
    """`steps` is a pass's loops and products in order; `view(node)` is where a node that has a buffer lies."""

    def __init__(
        self,
        loads: dict[Node, Buffer],
        outputs: list[Store],
        tapes: list[Node],
        outers: list[Outer],
        defer: bool = True,
    ) -> None:
        self.homes: dict[Node, Buffer] = dict(loads)
        nodes = needed(outputs, tapes, outers)
        carried = {x for x in nodes if x in loads and loads[x].role == "carry"}
        for x in nodes:
            if not carried.isdisjoint(x.args):
                carried.add(x)
        self._early = set(ancestors([x for x in nodes if x.kind == "product" and x not in carried]))
        recurrent = set(ancestors([store.value for store in outputs if store.target.buffer.role == "carry"]))
        self._late = {x for x in carried if defer and x.kind == "product" and x not in recurrent}
        others = [store for store in outputs if store.target.buffer.role != "carry"]
        self._only_carried = recurrent - set(needed(others, tapes, outers))
        self._ready: dict[Node, Level] = {}
        self._slow: dict[Node, Level] = {}  # the level of the last slow function that a node waits for
        self._classes = _width_classes(nodes)
        self._loops: dict[tuple[Level, Node], Loop] = {}
        self._products: list[Product] = []

        for x in nodes:
            self._place(x)
        for x in tapes:
            self._materialise(x)
            self.homes[x].tape = True
        for store in outputs:
            self._add(store, Level(DURING))
        for target, *both in outers:
            level = max(Level(AFTER), *map(self._materialise, both))._replace(round=PRODUCTS)
            widths = [target.width, *[x.width for x in both]]
            self._products.append(Product(level, View(target), [self.view(x) for x in both], widths))
        self.steps: list[Any] = sorted([*self._loops.values(), *self._products], key=lambda step: step.level)
        self._fill_loops()
        for step in self.steps:
            for view in (*reads(step), *writes(step)):
                view.buffer.levels.add(step.level)

    def view(self, x: Node) -> View:
        if x.kind != "slice":
            return View(self.homes[x])
        buffer, start = self.view(x.args[0])
        return View(buffer, start + x.info)

    def _add(self, store: Store, earliest: Level) -> Level:
        """Put a store in the first loop that can make it. Gives the level from which its target can be read."""
        level = max(self._ready[store.value], earliest)
        key = level, self._classes[store.value]
        self._loops.setdefault(key, Loop(level, store.value.width)).stores.append(store)
        return level._replace(round=level.round + 1)

    def _earliest(self, x: Node) -> Level:
        return Level(BEFORE if x in self._early else DURING)

    def _materialise(self, x: Node) -> Level:
        """Make sure that x lies in memory. Gives the level from which it can be read there."""
        if x.kind not in ("map", "constant", *INDIRECT):
            return self._ready[x]
        if x not in self.homes:
            self.homes[x] = Buffer("own", x.width)
            self._add(Store(View(self.homes[x]), x), self._earliest(x))
        level = max(self._ready[x], self._earliest(x))
        return level._replace(round=level.round + 1)

    def _place(self, x: Node) -> None:
        if x.kind in ("load", "constant"):
            ready = Level(DURING if x.kind == "load" and self.homes[x].role == "carry" else BEFORE)
        elif x.kind == "map":
            ready = self._place_map(x)
        elif x.kind in ("slice", *INDIRECT):
            ready = self._materialise(x.args[0])
        elif x.kind == "product":
            level = max(self._materialise(x.args[0]), Level(AFTER) if x in self._late else self._earliest(x))
            self.homes[x] = Buffer("own", x.width)
            views, widths = (self.view(x), [self.view(x.args[0])]), [x.width, x.args[0].width]
            only_carried = level.phase == DURING and x in self._only_carried
            self._products.append(Product(level._replace(round=PRODUCTS), *views, widths, x.info, only_carried))
            ready = Level(level.phase, level.stage + 1)
        else:
            self.homes[x], start, ready = Buffer("own", x.width), 0, Level(BEFORE)
            for arg in x.args:
                store = Store(View(self.homes[x], start), arg, {"reduce": x.info, "cumsum": "cumsum"}.get(x.kind, "="))
                start, ready = start + arg.width, max(ready, self._add(store, self._earliest(x)))
        self._ready[x] = ready

    def _place_map(self, x: Node) -> Level:
        """A slow function of another's result goes in the next round: a processor overlaps short chains better."""
        ready = max(self._ready[arg] for arg in x.args)
        waits = [self._slow[arg] for arg in x.args if arg in self._slow]
        if x.info.startswith(SLOW):
            ready = max(map(self._materialise, x.args)) if ready in waits else ready
            waits = [ready]
        if waits:
            self._slow[x] = max(waits)
        return ready

    def _fill_loops(self) -> None:
        """Compute each elementwise node in the first loop that needs it. Later loops read it from a buffer."""
        owner: dict[Node, Loop] = {}

        def need(x: Node, loop: Loop) -> None:
            if x in loop.body:
                return
            if x.kind == "map" and x in owner:
                if x not in self.homes:
                    self.homes[x] = Buffer("own", x.width)
                    owner[x].stores.append(Store(View(self.homes[x]), x))
                loop.reads.append(self.view(x))
            elif x.kind in ("map", "constant"):
                owner[x] = loop
                for arg in x.args:
                    need(arg, loop)
            else:
                loop.reads += map(self.view, x.args if x.kind in INDIRECT else [x])
            loop.body.append(x)

        for step in self.steps:
            if isinstance(step, Loop):
                for store in step.stores:
                    need(store.value, step)
        self.owner = owner


def schedule(loads: dict[Node, Buffer], outputs: list[Store], tapes: list[Node], outers: list[Outer]) -> Schedule:
    """The schedule that makes `outputs` at each step, keeps `tapes` for every step, and sums `outers`."""
    result = Schedule(loads, outputs, tapes, outers)
    if any(step.level.phase == AFTER and view.buffer.role == "carry" for step in result.steps for view in reads(step)):
        return Schedule(loads, outputs, tapes, outers, defer=False)  # by then the carry of that step is gone
    return result


def reads(step: Loop | Product) -> list[View]:
    return step.reads if isinstance(step, Loop) else step.sources


def writes(step: Loop | Product) -> list[View]:
    return [store.target for store in step.stores] if isinstance(step, Loop) else [step.target]


def needed(outputs: list[Store], tapes: list[Node], outers: list[Outer]) -> list[Node]:
    """Every node that a pass needs, each after its arguments."""
    stored = [x for store in outputs for x in (store.value, store.row) if x]
    return ancestors(stored + tapes + [x for _, *factors in outers for x in factors])


def _width_classes(nodes: list[Node]) -> dict[Node, Node]:
    """For each node, one that stands for all those that elementwise ops force to be equally wide."""
    classes = {x: x for x in nodes}
    for x in nodes:
        if x.kind == "map":
            merged = {classes[arg] for arg in x.args if arg.kind != "constant"}
            classes.update({y: x for y in nodes if classes[y] in merged})
    return classes
