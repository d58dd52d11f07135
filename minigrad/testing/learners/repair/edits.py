"""The small edits that undo people's slips. `tiers`, at the end, puts the plainest first.

A *carry* is a gradient that each step of the backward loop hands to the step before, such as `dh_next`.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise, permutations, product

import numpy as np

from minigrad.testing.learners.repair.functions import Edit, Span
from minigrad.testing.learners.repair.intended import clipped_value, is_clipping_statement
from minigrad.testing.learners.repair.sites import Shape, Site, shape_of

VARIABLES = ast.Name | ast.Attribute | ast.Subscript
LOOPS = ast.For | ast.While
AXIS_LAST = {"sum", "mean", "concatenate", "stack", "split", "expand_dims", "squeeze", "flip"}  # if given by position
REPLACED = "grads-replaced"
CLIPPED = "Return the true gradients, and clip them in the training loop.", "clipped-inside-backward"
SUMMED = "Each example and each step adds its whole share, so a sum belongs here, not a mean.", "mean-for-sum"
HANDED_BACK = "Each step must hand this gradient to the one before."
CARRIED = "The gradient that comes back from the later step must be added to this step's own."


def carry_cause(name: str) -> str:
    """Whether a carried gradient is the cell state's or the hidden state's can be told only from its name."""
    is_cell = re.search(r"(?i)cell|(\b|_)(d|grad)_?(next_?|prev_?)?c(?![a-z])|\bdc(next|prev|t)", name)
    return "cell-carry-dropped" if is_cell else "hidden-carry-dropped"


def assignments(site: Site) -> Iterator[Edit]:
    """`=`, `+=` and `-=` in each other's places, and clipping."""
    statement, target = site.statement, site.target
    if is_clipping_statement(statement):
        yield site.replace(statement, "pass", *CLIPPED)
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return
    first = statement.target if isinstance(statement, ast.AugAssign) else statement.targets[0]
    between = site.function.span(first)[1], site.function.span(statement.value)[0]
    gap = site.function.text[slice(*between)].decode()

    def operator(new: str, why: str, cause: str | None = None) -> Edit:
        return Edit(((*between, re.sub(r"[-+*/]?=", new, gap, count=1)),), why, cause)

    if isinstance(statement, ast.AugAssign):
        why = f"+= writes into {target}, which belongs to the caller or the cache."
        if isinstance(statement.op, ast.Add):
            yield site.replace(statement, f"{target} = {target} + {site.source(statement.value)}", why, "mutates-input")
            yield operator("=", f"{target} must be set afresh, not added to.")
            why = f"{target} must be filled afresh, not added to. With [...] it stays the array that others hold."
            yield Edit((site.function.span(first, f"{target}[...]"), *operator("=", why).spans), why)
            yield operator("-=", "The sign is wrong.")
        else:
            yield operator("+=", "The shares must be added.")
    elif not isinstance(first, ast.Tuple):
        reads = (n for n in ast.walk(site.loop or statement) if isinstance(getattr(n, "ctx", None), ast.Load))
        if any(site.source(node) == target for node in reads):
            yield operator("+=", CARRIED, carry_cause(target))
        else:
            why = f"= keeps one step's share of {target}, and the gradient is the sum over all steps."
            yield operator("+=", why, "overwritten-not-accumulated")
        if isinstance(statement.value, VARIABLES):
            why = "Without a copy, a later line writes into the original."
            yield site.replace(statement.value, f"{site.source(statement.value)}.copy()", why, "mutates-input")


def transposes(site: Site) -> Iterator[Edit]:
    """A `.T` that is one too many, or is missing from a matrix product."""
    for node in site.reads:
        text = site.source(node)
        if isinstance(node, ast.Attribute) and node.attr == "T":
            yield site.replace(node, site.source(node.value), "This matrix must not be transposed.")
        elif may_lack_transpose(site, node) and is_in_product(site, node):
            why = f"Going back through a product with {text} takes its transpose."
            yield site.replace(node, f"{text}.T", why, "missing-transpose")


def other_transposes(site: Site) -> Iterator[Edit]:
    """A `.T` that is missing anywhere else. It can make up for many another slip, so it is tried after those."""
    for node in site.reads:
        if may_lack_transpose(site, node) and not is_in_product(site, node):
            yield site.replace(node, f"{site.source(node)}.T", f"{site.source(node)} must be transposed here.")


def may_lack_transpose(site: Site, node: ast.expr) -> bool:
    if not isinstance(node, VARIABLES) or any(
        getattr(n, "attr", "") == "T" for n in (node, site.function.parents[node])
    ):
        return False
    value = site.value(site.source(node))
    return value is None or getattr(value, "ndim", 0) == 2


def is_in_product(site: Site, node: ast.expr) -> bool:
    """Whether the node is one side of a matrix product, in any of its spellings."""
    parent = site.function.parents[node]
    name = called(parent) if isinstance(parent, ast.Call) else getattr(parent, "attr", "")
    return name in ("dot", "matmul") or is_operand(site, node, ast.MatMult)


def called(call: ast.Call) -> str:
    """`sum` for `np.sum(x)`, `x.sum()` and `sum(x)`."""
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


def axes(site: Site) -> Iterator[Edit]:
    """A sum, a stack or the like that goes along the wrong axis, or a sum that names none."""
    for call in (node for node in site.reads if isinstance(node, ast.Call)):
        name = called(call)
        given = [keyword.value for keyword in call.keywords if keyword.arg == "axis"]
        given += call.args[-1:] if name in AXIS_LAST and not given else []
        numbers = [part for axis in given for part in getattr(axis, "elts", [axis])]
        numbers = [part for part in numbers if re.fullmatch(r"-?\d", site.source(part))]
        for number, new in product(numbers, "012"):
            if new != (old := site.source(number)):
                yield site.replace(number, new, f"{name} must go along axis {new} here, not axis {old}.", "wrong-axis")
        if name == "sum" and not numbers:
            opened = site.source(call)[:-1].rstrip(", \n")
            for new in "012":
                text = f"{opened}{', ' * bool(call.args or call.keywords)}axis={new})"
                yield site.replace(call, text, f"sum must go along axis {new} only.", "wrong-axis")


def replaced_grads(site: Site) -> Iterator[Edit]:
    """New arrays are put in a layer's `grads`, where its old ones must be filled."""
    if not isinstance(site.statement, ast.Assign) or site.function.tree.name == "__init__":
        return
    why, first = (
        "A model holds on to the arrays in grads, so they must be filled, not replaced.",
        site.statement.targets[0],
    )
    if site.target == "self.grads":
        value = site.statement.value
        values = site.atom(value) if isinstance(value, ast.Tuple) else site.source(value)
        loop = f"for held, computed in zip(self.grads, {values}):"
        yield site.replace(
            site.statement, f"{loop}\n{site.indent(site.statement)}    held[...] = computed", why, REPLACED
        )
    elif parts := [p for p in getattr(first, "elts", [first]) if re.fullmatch(r"self\.grads\[\w+]", site.source(p))]:
        yield Edit(tuple(site.function.span(part, f"{site.source(part)}[...]") for part in parts), why, REPLACED)


def calls(site: Site) -> Iterator[Edit]:
    """A function that is applied once too often, or is the wrong one."""
    for node in site.reads:
        if not isinstance(node, ast.Call):
            continue
        name, text = site.source(node.func), site.source(node)
        if clipped := clipped_value(node):
            yield site.replace(node, site.source(clipped), *CLIPPED)
        elif name.endswith("mean"):
            yield site.replace(node.func, f"{name[:-4]}sum", *SUMMED)
        elif name.endswith(".pop"):
            for index in (text for text, shape in site.at_hand.items() if shape == "int"):
                why = "pop empties the cache, so a second call fails."
                yield site.replace(node, f"{name[:-4]}[{index}]", why, "mutates-input")
        elif len(node.args) == 1 and re.search(r"(?i)tanh|sig", name):
            value, y = site.source(node.args[0]), site.atom(node.args[0])
            why = f"{value} has been through the activation already, so its slope is worked out from {value} itself."
            slope = f"1 - {y} ** 2" if "tanh" in name.lower() else f"{y} * (1 - {y})"
            for new in (value, slope):
                yield site.replace(node, new, why, "derivative-of-activated")
        elif len(node.args) == 1:
            yield site.replace(node, site.source(node.args[0]), f"{name} does not belong here.")
        for old, new in permutations(("sigmoid", "tanh"), 2):
            if old in name:
                yield site.replace(node, text.replace(old, new, 1), f"The forward pass uses {new} here, not {old}.")


def other_slopes(site: Site) -> Iterator[Edit]:
    """The slope of a sigmoid where that of tanh belongs, or the other way round."""
    for node in site.reads:
        match node:
            case ast.BinOp(ast.Constant(1), ast.Sub(), ast.BinOp(output, ast.Pow() | ast.Mult())):
                y = site.atom(output)
                why = f"{y} comes out of a sigmoid, whose slope is {y} * (1 - {y})."
                yield site.replace(node, f"{y} * (1 - {y})", why)
            case ast.BinOp(op=ast.Mult()) if not is_operand(site, node, ast.Mult):
                parts = [site.atom(part) for part in factors(node)]
                for part in factors(node):
                    match part:
                        case ast.BinOp(ast.Constant(1), ast.Sub(), output) if (y := site.atom(output)) in parts:
                            rest = [f"(1 - {y} ** 2)" if text == site.atom(part) else text for text in parts]
                            rest.remove(y)
                            why = f"{y} comes out of tanh, whose slope is 1 - {y} ** 2."
                            yield site.replace(node, " * ".join(rest), why)


def factors(node: ast.expr) -> list[ast.expr]:
    """`a`, `b` and `c` for `a * b * c`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return factors(node.left) + factors(node.right)
    return [node]


def other_ends(site: Site) -> Iterator[Edit]:
    """The wrong part of a stack, such as the input's share of a gradient where the hidden state's belongs."""
    why = "The forward pass stacks this part at the other end."
    for node in site.nodes:
        match node:
            case ast.Slice(ast.UnaryOp(ast.USub(), size), None, None):
                options = [f":{site.source(size)}"]
            case ast.Slice(None, ast.UnaryOp(ast.USub(), size), None):
                options = [f"{site.source(size)}:"]
            case ast.Slice(ast.expr() as size, None, None):
                options = [f":{site.source(size)}", f":-{site.atom(size)}"]
            case ast.Slice(None, ast.expr() as size, None):
                options = [f"{site.source(size)}:", f"-{site.atom(size)}:"]
            case _:
                options = []
        yield from (Edit((site.function.span(node, new),), why) for new in options)


def steps(site: Site) -> Iterator[Edit]:
    """A loop or an index that is out by one."""
    statement = site.statement
    bounds = "The loop must visit every step, from the last one down to the first.", "loop-bounds"
    heading = getattr(statement, "iter", None) or getattr(statement, "test", None)
    for node in site.reads:
        text, parent = site.source(node), site.function.parents[node]
        is_index = getattr(parent, "slice", None) is node or isinstance(parent, ast.Tuple | ast.Slice)
        if (heading or is_index) and site.shape(node) == "int":
            why = bounds if heading else ("This reads the neighbouring step's value.", "state-off-by-one")
            match node:
                case ast.BinOp(left=left, right=ast.Constant(value=1)):
                    options = [site.source(left)]
                case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                    options = [str(site.value(text) + step) for step in (-1, 1)]
                case _:
                    options = [f"{text} - 1", f"{text} + 1"]
            yield from (site.replace(node, new, *why) for new in options)
        elif heading and isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            for new in (site.source(node.value), f"{site.source(node.value)}[::-1]"):
                yield site.replace(node, new, *bounds)
    if isinstance(statement, ast.For):
        yield site.replace(statement.iter, f"reversed({site.source(statement.iter)})", bounds[0])


def indents(site: Site) -> Iterator[Edit]:
    """The last line of a loop that belongs after it, or the other way round."""
    statement, parent = site.statement, site.function.parents[site.statement]

    def beside(other: ast.stmt, why: str) -> Edit:
        start, end, _ = site.function.span(statement)
        start, old, new = start - statement.col_offset, site.indent(statement), site.indent(other)
        text = re.sub(f"(?m)^{old}", new, site.function.text[start:end].decode())
        return Edit(((start, end, text),), why)

    if isinstance(parent, LOOPS) and statement is parent.body[-1]:
        yield beside(parent, "This belongs after the loop, not within it.")
    for earlier, later in pairwise(ast.iter_child_nodes(parent)):
        if later is statement and isinstance(earlier, LOOPS):
            yield beside(earlier.body[-1], "This belongs within the loop, so that it is done at each turn.")


def formulas(site: Site) -> Iterator[Edit]:
    """A term, a sign or a square that is wrong."""
    for node in site.reads:
        text = site.source(node)
        if isinstance(node, ast.BinOp):
            left, right = site.atom(node.left), site.atom(node.right)
            if isinstance(node.op, ast.Div):
                yield site.replace(node, site.source(node.left), *SUMMED)
            for kept, dropped in ((node.left, right), (node.right, left)):
                yield site.replace(node, site.source(kept), f"{dropped} does not belong here.")
            for sign in {ast.Add: "-*", ast.Sub: "+", ast.Mult: "+", ast.Div: "*"}.get(type(node.op), ""):
                yield site.replace(node, f"{left} {sign} {right}", f"The operator must be {sign}.")
            if isinstance(node.op, ast.Sub):
                yield site.replace(node, f"{right} - {left}", "The sign is wrong.")
        elif isinstance(node, ast.UnaryOp):
            yield site.replace(node, site.source(node.operand), "The sign is wrong.")
        elif isinstance(node, VARIABLES) and isinstance(site.value(text), np.ndarray):
            why = f"The output is made from tanh({text}), so the formula needs that, and not {text} itself."
            yield site.replace(node, f"np.tanh({text})", why, "tanh-of-cell")
            yield site.replace(node, f"{text} ** 2", "The slope of tanh is 1 minus the square of its output.")
            yield site.replace(node, f"1 - {text}", f"The factor is 1 - {text}.")


def orders(site: Site) -> Iterator[Edit]:
    """Things that are listed, unpacked or multiplied in the wrong order."""
    for node in site.nodes:
        match node:
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Call(args=parts) if len(parts) > 1:
                count = len(parts)
                if count in (3, 4) and not isinstance(node, ast.Call) and len(set(map(site.shape, parts))) == 1:
                    why = "These must come in the order that the forward pass has them in."
                    is_stack = isinstance(site.function.parents[node], ast.Call)
                    for order in list(permutations(parts))[1:]:
                        spans = (site.function.span(old, site.source(new)) for old, new in zip(parts, order))
                        yield Edit(tuple(spans), why, "gates-permuted" if is_stack else None)
                else:
                    yield from (swapped(site, one, other) for one, other in combinations(parts, 2))
        match node:
            case ast.BinOp(op=ast.MatMult(), left=left, right=right) | ast.Call(args=[left, right]):
                yield swapped(site, left, right)
                bare = [p.value if isinstance(p, ast.Attribute) and p.attr == "T" else p for p in (left, right)]
                yield swapped(site, *bare)


def swapped(site: Site, one: ast.expr, other: ast.expr) -> Edit:
    spans = site.function.span(one, site.atom(other)), site.function.span(other, site.atom(one))
    return Edit(spans, f"{site.source(one)} and {site.source(other)} are in each other's places.")


def stray_globals(site: Site) -> Iterator[Edit]:
    """Globals, left over from a demo, where the weights of those names are at hand. One edit mends them all."""
    at_hand = {re.findall(r"\w+", text)[-1]: text for text in site.arrays if not text.isidentifier()}
    own = {*site.function.function.__code__.co_varnames, *site.function.function.__code__.co_cellvars}
    strays = [n for n in ast.walk(site.function.tree) if isinstance(n, ast.Name) and n.id in at_hand.keys() - own]
    if strays and min(strays, key=site.function.span) in site.nodes:
        why = "A name that the function never sets is a global, and not the weight that the forward pass used."
        yield Edit(tuple(site.function.span(node, at_hand[node.id]) for node in strays), why)


def wrong_reads(site: Site) -> Iterator[Edit]:
    """The wrong variable is read."""
    return other_variables(site, site.reads)


def likely_reads(site: Site) -> Iterator[Edit]:
    """The likeliest of those: the right variable is another step's, or is one that is set and never read."""
    for node in site.reads:
        for edit in other_variables(site, [node]):
            if edit.cause == "state-off-by-one" or edit.spans[0][2] in site.function.unused:
                yield edit


def wrong_targets(site: Site) -> Iterator[Edit]:
    """The wrong variable is assigned to."""
    return other_variables(site, [node for node in site.nodes if node not in site.reads])


def unused_targets(site: Site) -> Iterator[Edit]:
    """A result that is put in a new variable, and belongs in an old one."""
    nodes = [node for node in site.nodes if getattr(node, "id", None) in site.function.unused]
    return (edit for edit in other_variables(site, nodes) if edit.spans[0][2].isidentifier())


def other_variables(site: Site, nodes: Sequence[ast.expr]) -> Iterator[Edit]:
    """The wrong one of two variables with the same shape."""
    for node in nodes:
        old = site.source(node)
        is_zero = old in ("0", "0.0")
        is_index = is_zero and isinstance(site.function.parents[node], ast.Subscript | ast.Slice | ast.keyword)
        if is_index or not (is_zero or isinstance(node, VARIABLES)):
            continue
        shape = site.shape(node)
        is_unknown = is_zero or (site.value(old) is None and (node not in site.reads or not site.strict))
        for new, other in site.at_hand.items():
            is_alike = other == shape or (not site.strict and shape not in ("int", None) and other != "int")
            if new != old and (is_alike or (is_unknown and other != "int")):
                why, cause = f"{new} belongs here, not {old}.", None
                if is_zero or isinstance(getattr(node, "ctx", None), ast.Store):
                    if site.loop and is_set_before(site, new):
                        why, cause = f"{new} carries the gradient from each step to the one before.", carry_cause(new)
                elif is_other_step(old, new):
                    why, cause = f"{old} is another step's value: {new} belongs here.", "state-off-by-one"
                elif np.array_equal(site.value(f"np.tanh({old})"), site.value(new)) and site.value(new) is not None:
                    cause = "tanh-of-cell"
                yield Edit((site.function.span(node, new),), why, cause)


def is_set_before(site: Site, name: str) -> bool:
    """Whether a variable is started before the loop, as one that carries a gradient is."""
    assert site.loop
    return name.split("[")[0].encode() in site.function.text[: site.function.span(site.loop)[0]]


def is_other_step(one: str, other: str) -> bool:
    """Whether two names, such as h and h_prev, differ only in the step that they speak of."""
    stems = {re.sub(r"(?i)self\.|prev(ious)?|next|old|new|last|curr?|_t\b|_", "", name) for name in (one, other)}
    return len(stems) == 1 or stems in ({"before", "after"}, {""})


def extensions(site: Site) -> Iterator[tuple[ast.expr, str]]:
    """Each array expression that could lack a term or a factor, with each variable of the same shape."""
    for node in site.reads:
        parent, shape = site.function.parents[node], site.shape(node)
        is_inner = isinstance(parent, ast.Attribute | ast.Subscript) or isinstance(getattr(parent, "op", 0), ast.Pow)
        if not is_inner and isinstance(site.value(site.source(node)), np.ndarray):
            yield from ((node, name) for name in site.arrays if site.at_hand[name] == shape)


def is_operand(site: Site, node: ast.expr, operator: type[ast.operator]) -> bool:
    """Whether the node is a part of a longer sum or product, which is then extended in its place."""
    parent = site.function.parents[node]
    return isinstance(parent, ast.BinOp) and isinstance(parent.op, operator)


def times(site: Site, node: ast.expr, factor: str) -> str:
    return f"{site.source(node) if isinstance(getattr(node, 'op', None), ast.Mult) else site.atom(node)} * {factor}"


def missing_carries(site: Site) -> Iterator[Edit]:
    """The gradient from the later step is not added."""
    for node, name in extensions(site):
        is_carry = is_set_before(site, name) if site.loop else re.search(r"(?i)next|prev", name)
        if is_carry and is_gradient(name) and not is_operand(site, node, ast.Add):
            yield site.replace(node, f"{site.source(node).removesuffix(' + 0')} + {name}", CARRIED, carry_cause(name))


def is_gradient(name: str) -> bool:
    return bool(re.search(r"(?i)(^|[.'\"])d|grad|back|carry|delta", name))


def missing_factors(site: Site) -> Iterator[Edit]:
    """A gate that the gradient has to pass."""
    for node, name in extensions(site):
        if not is_operand(site, node, ast.Mult) and not is_gradient(name):
            yield site.replace(node, times(site, node, name), *through_gate(site.target or site.source(node), name))


def through_gate(gradient: str, gate: str) -> tuple[str, str | None]:
    """Why a gradient is multiplied by a gate, and the cause if that was left out."""
    is_forget = carry_cause(gradient) == "cell-carry-dropped" and re.match(r"(?i)(self\.)?f", gate)
    why = f"The forward pass multiplies by {gate}, so the gradient is multiplied by it too."
    return why, "forget-gate-missing-from-carry" if is_forget else None


def ungated_carries(site: Site) -> Iterator[Edit]:
    """The same where a carry is set, which is common enough to be tried early."""
    is_carry = re.search(r"(?i)next|prev", site.target) or (site.loop and is_set_before(site, site.target))
    if is_carry and is_gradient(site.target) and isinstance(site.statement, ast.Assign):
        yield from missing_factors(site)


def missing_slopes(site: Site) -> Iterator[Edit]:
    """An activation that the gradient has to pass."""
    for node, name in extensions(site):
        if not is_operand(site, node, ast.Mult) and not is_gradient(name):
            values = site.value(name)
            is_gate = np.all((values > 0) & (values < 1))
            slopes = [f"{name} * (1 - {name})", f"(1 - {name})"] if is_gate else []
            slopes += [f"(1 - {name} ** 2)"] if np.all(np.abs(values) < 1) else []
            for slope in [*slopes, *[f"(1 - np.tanh({name}) ** 2)"] * (not is_gate)]:
                why = f"The gradient must pass through the activation, whose slope has the factor {slope}."
                yield site.replace(node, times(site, node, slope), why, "gate-derivative-missing")


def unused_terms(site: Site) -> Iterator[Edit]:
    """A share that is worked out and then never added."""
    for node, name in extensions(site):
        if name in site.function.unused and node is getattr(site.statement, "value", None):
            yield site.replace(node, f"{site.source(node)} + {name}", f"{name} is worked out, but never added.")


def missing_terms(site: Site) -> Iterator[Edit]:
    """Any other share that is not added."""
    for node, name in extensions(site):
        if not is_operand(site, node, ast.Add) and not is_operand(site, node, ast.Mult):
            text = f"{site.source(node)} + {name}"
            if name == site.target or re.search(r"(?i)next|prev", name) or (site.loop and is_set_before(site, name)):
                yield site.replace(node, text, CARRIED, carry_cause(name))
            else:
                yield site.replace(node, text, f"The share that comes through {name} is missing.")


def missing_lines(site: Site) -> Iterator[Edit]:
    """A carry that is started before the loop, which reads it but never sets it."""
    if not site.loop or site.statement is not site.loop.body[-1]:
        return
    names = [node for part in site.loop.body for node in ast.walk(part) if isinstance(node, ast.Name)]
    names += [node for node in ast.walk(getattr(site.loop, "target", site.loop)) if isinstance(node, ast.Name)]
    only_read = {node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)}
    for name in sorted(only_read & set(site.arrays)):
        for new in carries(site, site.at_hand[name], name) if is_gradient(name) or not site.value(name).any() else ():
            yield site.append(f"{name} = {new}", HANDED_BACK, carry_cause(name))


def idle_carries(site: Site) -> Iterator[Edit]:
    """A carry that is started at zero, and that the loop neither adds nor sets."""
    for node, name in extensions(site):
        if name in site.idle and not site.value(name).any():
            yield from threaded(site, node, name, carry_cause(name))


def absent_carries(site: Site) -> Iterator[Edit]:
    """A carry that has no variable at all."""
    for node in dict.fromkeys(node for node, _ in extensions(site) if site.loop):
        text = site.target if node is getattr(site.statement, "value", None) else site.source(node)
        cause = carry_cause(text)
        name = "dc_later" if cause == "cell-carry-dropped" else "dh_later"
        if site.loop and is_gradient(text) and name not in site.scope:
            start = site.function.span(site.loop)[0]
            started = start, start, f"{name} = 0\n{site.indent(site.loop)}"
            yield from (edit._replace(spans=(started, *edit.spans)) for edit in threaded(site, node, name, cause))


def threaded(site: Site, node: ast.expr, name: str, cause: str) -> Iterator[Edit]:
    """Adds a carry to the node, and sets it at the end of the loop. It is one edit, since neither half helps alone."""
    assert site.loop
    why = f"{name} is the gradient from the later step. Each step must add it, and set it for the step before."
    added = site.function.span(node, f"({site.source(node)} + {name})")
    for new in carries(site, site.shape(node), name) if not is_operand(site, node, ast.Add) else ():
        yield Edit((added, site.line_after(site.loop.body[-1], f"{name} = {new}")), why, cause)


def missing_gates(site: Site) -> Iterator[Edit]:
    """A carry that goes round the loop without passing its gate: `dc = dc * f` is left out."""
    if not site.loop or site.statement is not site.loop.body[-1]:
        return
    for name, gate in permutations(site.arrays, 2):
        is_carry = name.isidentifier() and is_gradient(name) and is_set_before(site, name)
        if is_carry and not is_gradient(gate) and site.at_hand[name] == site.at_hand[gate]:
            yield site.append(f"{name} = {name} * {gate}", *through_gate(name, gate))


def whole_lines(site: Site) -> Iterator[Edit]:
    """A line that is one too many."""
    statement = site.statement
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
        yield site.replace(statement, "pass", "This line does not belong here.")


def zero_carries(site: Site) -> Iterator[Edit]:
    """A carry that is set to zero at each step, which is common enough to be tried early."""
    if isinstance(site.statement, ast.Assign):
        value = site.value(site.source(site.statement.value))
        if isinstance(value, np.ndarray) and not value.any():
            yield from wrong_carries(site)


def wrong_carries(site: Site) -> Iterator[Edit]:
    """A carry that is worked out from the wrong things."""
    statement = site.statement
    if isinstance(statement, ast.Assign) and site.loop and site.target in site.arrays:
        for new in carries(site, site.at_hand[site.target], site.target) if is_set_before(site, site.target) else ():
            yield site.replace(statement.value, new, HANDED_BACK, carry_cause(site.target))


def carries(site: Site, shape: Shape, target: str) -> Iterator[str]:
    """The usual ways to work out a carry of this shape."""
    alike = [name for name in site.arrays if site.at_hand[name] == shape and name != target]
    yield from alike
    yield from (f"{one} * {other}" for one, other in combinations(alike, 2))
    for gradient, weight in product(site.arrays, repeat=2):
        if np.ndim(site.value(weight)) == 2 and gradient.isidentifier():
            options = f"{weight}.T @ {gradient}", f"{gradient} @ {weight}.T"
            yield from (new for new in options if shape_of(site.value(new)) == shape)


def with_repeats(edits: Sequence[tuple[Site, Edit]]) -> Iterator[tuple[Site, Edit]]:
    """The edits, and then each that fits several places made in all of them, within a line or a function."""
    yield from edits
    groups: dict[tuple[object, ...], dict[Span, tuple[Site, Edit]]] = defaultdict(dict)
    for site, edit in edits:
        if len(edit.spans) == 1:
            start, end, new = span = edit.spans[0]
            old = site.function.text[start:end]
            parent = next((site.function.parents[n] for n in site.reads if site.function.span(n, new) == span), None)
            context = site.source(parent) if isinstance(parent, ast.expr) else None
            for within in (site, site.function, (site.function, context)):
                groups[within, old, new][span] = site, edit
    distinct = {tuple(group): next(iter(group.values())) for group in groups.values() if len(group) > 1}
    yield from ((site, edit._replace(spans=spans)) for spans, (site, edit) in distinct.items())


Kind = Callable[[Site], Iterator[Edit]]
PLAINEST: list[Kind] = [
    replaced_grads,
    assignments,
    transposes,
    axes,
    calls,
    other_slopes,
    steps,
    other_ends,
    orders,
    indents,
    stray_globals,
    other_transposes,
]
UNSET: list[Kind] = [unused_targets, missing_lines, zero_carries]  # for a carry that is never handed on
LATER: list[list[Kind]] = [
    [likely_reads],
    [missing_carries, ungated_carries, unused_terms],
    [idle_carries],
    [formulas],
    [missing_slopes],
    [wrong_reads, wrong_targets],
    [missing_factors, missing_gates],
    [missing_terms],
    [whole_lines, wrong_carries],
    [absent_carries],
]


def tiers(sites: Sequence[Site], is_suspect: Callable[[Site], bool]) -> Iterator[Iterator[tuple[Site, Edit]]]:
    """All the edits, in groups of about the same plainness. The many later ones are made only on suspect lines."""
    yield with_repeats([(site, edit) for kind in PLAINEST for site in sites for edit in kind(site)])
    yield with_repeats([(site, edit) for kind in UNSET for site in sites if site.loop for edit in kind(site)])
    suspects = list(filter(is_suspect, sites))
    for kinds in LATER:
        edits = [(site, edit) for kind in kinds for site in suspects for edit in kind(site)]
        if missing_factors in kinds or missing_slopes in kinds:
            # A factor can go anywhere that the gradient passes, and is plainest at the end of the last assignment.
            edits.reverse()
            edits.sort(key=lambda pair: not (pair[0].target and is_whole_value(*pair)))
        yield with_repeats(edits)


def is_whole_value(site: Site, edit: Edit) -> bool:
    return edit.spans[0][:2] == site.function.span(getattr(site.statement, "value", site.statement))[:2]
