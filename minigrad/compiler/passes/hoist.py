"""Taking work out of a scan that its recurrence does not wait for, to do it for many steps at once.

In an RNN, `x @ Wx` needs no state, so it is done before the loop as one tall product. The gradient of `Wh` is a sum of
small products over the steps, which is one deep product after the loop.
"""

from collections.abc import Callable, Sequence

from minigrad.compiler.graphs.graph import Graph, Value, apply_op, dependents, needed_for
from minigrad.compiler.graphs.lines import LINE
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.scans import Parts, Run, Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import vmap


class Hoisting:
    """What can leave a scan. From one that `is_tiny`, costly functions and look-ups leave too, to run on vectors."""

    def __init__(self, scan: Scan, is_tiny: bool) -> None:
        body, self.scan = scan.body, scan
        self.inputs, self.outputs = scan.operands(body.inputs), scan.results(body.outputs)
        self.varying = dependents(body, [*self.inputs.carries, *self.inputs.sequences])
        recurrent, awaited = dependents(body, self.inputs.carries), set(needed_for(self.outputs.carries))

        def gains_as_sum(term: Value) -> bool:
            return self._merges_steps(term) and record_of(term).gains_over_steps(term, is_tiny)

        varying = [value for value in body.values if value in self.varying]
        gaining = [value for value in varying if record_of(value).gains_by_hoisting(value, self.varying, is_tiny)]
        terms = [term for total in self.outputs.others for term in _terms(total) if gains_as_sum(term)]
        self.late_roots = [value for value in (*[v for v in gaining if v in recurrent], *terms) if value not in awaited]
        self.late = dependents(body, self.late_roots)
        self.early = [value for value in gaining if value not in recurrent and value not in self.late]

    def __bool__(self) -> bool:
        return bool(self.early or self.late)

    def apply(self, operands: Sequence[Symbol], run: Run) -> list[Array]:
        """The scan's results, with `run` for what is left of it."""
        scan, inputs, outputs = self.scan, self.inputs, self.outputs
        given = scan.operands(operands)
        stacks = dict(zip(inputs.sequences, given.sequences))

        def at_all_steps(values: list[Value]) -> dict[Value, Array]:
            if not values:
                return {}
            graph, axes = Graph([*stacks, *inputs.others], values), [0] * len(stacks) + [None] * len(inputs.others)
            results = vmap(operands[0].level.inline, [None, *axes])(graph, *stacks.values(), *given.others)
            return dict(zip(values, results))

        stacks |= at_all_steps(self.early)

        terms = [term for total in outputs.others for term in _terms(total, self.late)]
        summed_inside = [term for term in terms if term not in self.late]
        summed_after = [term for term in terms if term in self.late]
        wanted = [x for term in summed_after for x in (term.args if self._merges_steps(term) else [term])]
        wanted += outputs.sequences
        read = {arg for value in needed_for(wanted) if value in self.late for arg in value.args} | set(wanted)
        stacked = [x for x in needed_for(read) if x in read and x not in self.late and x not in stacks]
        stacked = [x for x in stacked if x in self.varying or x in outputs.sequences]

        rest = scan.with_body(inputs._replace(sequences=[*stacks]), Parts(outputs.carries, stacked, summed_inside))
        last, ys, sums = rest.results(run(rest, [*given.carries, *stacks.values(), *given.others]))
        stacks |= dict(zip(stacked, ys))
        stacks |= at_all_steps([value for value in dict.fromkeys(wanted) if value not in stacks])
        totals = dict(zip(summed_inside, sums)) | {
            term: self._over_time(term, stacks.__getitem__) for term in summed_after
        }
        return [*last, *[stacks[y] for y in outputs.sequences], *[_total(y, totals) for y in outputs.others]]

    def _over_time(self, term: Value, stack: Callable[[Value], Array]) -> Array:
        if not self._merges_steps(term):
            return stack(term).sum(0)
        LINE.set(term.line)
        return term.op(*map(stack, term.args), **record_of(term).over_steps(term) or {})

    def _merges_steps(self, term: Value) -> bool:
        """Whether the op can do the sum over the steps itself, given its arguments for all of them."""
        return record_of(term).over_steps(term) is not None and self.varying.issuperset(term.args)


def _terms(total: Value, within: set[Value] | None = None) -> list[Value]:
    """The values that a summed result is the sum of."""
    terms, stack = [], [total]
    while stack:
        value = stack.pop()
        if record_of(value).passes_sums(value) and (within is None or value in within):
            stack += value.args
        else:
            terms.append(value)
    return list(dict.fromkeys(terms))


def _total(result: Value, totals: dict[Value, Array]) -> Array:
    known = dict(totals)
    for value in needed_for([result], totals):
        known[value] = apply_op(value, [known[arg] for arg in value.args])
    return known[result]
