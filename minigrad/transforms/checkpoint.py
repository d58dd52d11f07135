"""Trading time for memory: forget a function's intermediate values, and compute them again in backward.

The function runs as usual, while a watcher logs the ops that it performs. Its results are then given a new history: one
compound op, which replays the log when its gradient is needed. The first graph is then freed. In a function that is
being traced there is a graph already, which `compiler/graphs/recomputing.py` marks to the same effect.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

from minigrad.compiler.graphs.graph import next_birth
from minigrad.compiler.graphs.recomputing import recomputed
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import Example
from minigrad.engine.compound import Compound, Gradients, Linearized
from minigrad.engine.copies import snapshot
from minigrad.engine.derivatives import linearized
from minigrad.engine.levels import Box, clock
from minigrad.engine.memory import ViewOf, current, root_of, view_of
from minigrad.engine.node import Node
from minigrad.engine.tensor import Tensor
from minigrad.tree import leaves, tree_map

P = ParamSpec("P")
Result = TypeVar("Result")


def checkpoint(f: Callable[P, Result]) -> Callable[P, Result]:
    """f, keeping only its inputs, constants and outputs for backward.

    What is run again is the list of ops that f performed, not f itself. So dropout masks and closed-over values are
    the same as in the forward pass. A `scan` over a checkpointed cell keeps only its state at each step.

    >>> block = mg.checkpoint(lambda x: np.sin(np.sin(x)))
    >>> mg.grad(block)(0.0)
    array(1.)
    """

    @wraps(f)
    def forgetful(*args: P.args, **options: P.kwargs) -> Result:
        start, began = next_birth(), next(clock)
        with mode.watched_by(log := _Log()):
            result = f(*args, **options)
            values, views = _new_arrays(leaves(result), began)
        ys = {id(y): y for y in map(_unbatched, values.values())}.values()
        tensors = [y for y in ys if type(y) is Tensor and y.node in log.steps]
        symbols = [y for y in ys if type(y) is Symbol and y.value.birth > start]
        renewed: dict[int, Array] = {}  # by the ids of what they replace
        for level in dict.fromkeys(y.level for y in (*tensors, *symbols)):
            outputs: list[Array] = [y for y in (*tensors, *symbols) if y.level is level]
            again = recomputed(outputs, start) if type(outputs[0]) is Symbol else log.as_one_op(outputs)
            renewed.update(zip(map(id, outputs), again))
        made = {key: _replaced(y, renewed) for key, y in values.items() if id(_unbatched(y)) in renewed}
        made |= {id(y): _taken_again(y, made) for y in views}
        return tree_map(lambda y: made.get(id(y), y), result) if made else result

    return forgetful


def _new_arrays(results: Sequence[object], began: int) -> tuple[dict[int, Array], list[Box]]:
    """The current values of the results that were made since then, by their ids. A view of an argument stays one.

    Results that show one array must go on doing so. That array is listed in their place, and they are given apart.
    """
    boxes = {id(y): y for y in results if isinstance(y, Box) and root_of(y).birth > began}.values()
    counts = Counter(id(root_of(y)) for y in boxes)
    views = [y for y in boxes if counts[id(root_of(y))] > 1]
    arrays = [root_of(y) if counts[id(root_of(y))] > 1 else y for y in boxes]
    return {id(y): current(y) for y in arrays}, views


def _taken_again(y: Box, made: dict[int, Array]) -> Array:
    """The same view, of the array that stands for y's root."""
    if type(y.place) is not ViewOf or id(root_of(y)) not in made:
        return made.get(id(y), y)
    return view_of(_taken_again(y.place.base, made), y.place.take)


def _unbatched(y: Array) -> Array:
    return _unbatched(y.batch) if type(y) is Example else y


def _replaced(y: Array, renewed: dict[int, Array]) -> Array:
    if type(y) is Example:
        return Example(_replaced(y.batch, renewed), y.level)
    return renewed.get(id(y), y)


class _Handle(NamedTuple):
    """Stands for a tensor in the log. It is only a number, so it keeps neither the value nor the graph alive."""

    number: int  # the birth of the tensor's node, or a negative number for a tensor from outside


class _Entry(NamedTuple):
    call: Callable[..., Array]
    operands: list[_Handle | Array]
    results: list[_Handle | None]


class _Log(mode.Watcher):
    keeps_operands = True

    def __init__(self) -> None:
        self.steps: dict[Node | None, _Entry] = {}  # by the nodes that they made, oldest first
        self.sources: dict[_Handle, Tensor] = {}  # the tensors that came from outside
        self._handles: dict[tuple[Node | None, int], _Handle] = {}

    def applied(self, call: Callable[..., Array], operands: Sequence[Array], results: Sequence[Array]) -> None:
        nodes = [y.node if type(y) is Tensor else None for y in results]
        if not any(nodes):
            return
        tape = next(y.level for y, node in zip(results, nodes) if node)
        logged: list[_Handle | Array] = []
        for x in operands:
            if type(x) is Tensor and x.level is tape and x.node is not None:
                logged.append(_Handle(x.node.birth) if x.node in self.steps else self._source(x))
            else:
                logged.append(snapshot(x))
        step = _Entry(call, logged, [_Handle(node.birth) if node else None for node in nodes])
        self.steps.update({node: step for node in nodes if node})

    def _source(self, x: Tensor) -> _Handle:
        """A weight keeps its node when it is assigned, so a tensor from outside is known by its value too."""
        handle = self._handles.setdefault((x.node, id(x.value)), _Handle(-1 - len(self._handles)))
        self.sources[handle] = x.frozen()
        return handle

    def as_one_op(self, outputs: Sequence[Tensor]) -> list[Array]:
        """The same tensors, as the outputs of one `_Replay` of the steps that led to them."""
        results = [_Handle(y.node.birth) for y in outputs if y.node]
        needed, steps = set(results), []
        for step in reversed({id(step): step for step in self.steps.values()}.values()):
            if not needed.isdisjoint(step.results):
                needed.update(x for x in step.operands if type(x) is _Handle)
                steps.append(step)
        sources = {handle: x for handle, x in self.sources.items() if handle in needed}
        return _Replay(steps[::-1], list(sources), results, [y.value for y in outputs])(*sources.values())


class _Replay(Compound):
    name = "checkpoint"

    def __init__(self, steps: list[_Entry], sources: list[_Handle], results: list[_Handle], known: list[Array]) -> None:
        self.steps, self.sources, self.results = steps, sources, results
        self.known = known  # the outputs for the first call, which f has already computed

    def forward(self, *operands: Array) -> list[Array]:
        values: dict[_Handle | None, Array] = dict(zip(self.sources, operands))
        for call, logged, results in self.steps:
            out = call(*[values[x] if type(x) is _Handle else x for x in logged])
            values.update(zip(results, out if isinstance(call, Compound) else [out]))
        return [values[handle] for handle in self.results]

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        outputs, self.known = self.known or self.forward(*values), []
        saved = [*map(keep, range(len(values)))]

        def pull_back(gradients: Gradients) -> Gradients:
            return [*map(snapshot, linearized(self.forward, wanted, saved).pull_back(gradients))]

        constants = [x for step in self.steps for x in step.operands if type(x) is not _Handle]
        return Linearized(outputs, [True] * len(outputs), [*saved, *constants], pull_back)
