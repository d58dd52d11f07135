"""The lines that a learner can add to say what to call, filled in with their own names."""

from textwrap import indent

from minigrad.testing.learners.own_forward.guesses import Role, role_of
from minigrad.testing.learners.own_forward.objectives import GRADIENT
from minigrad.testing.learners.own_forward.pairs import WRITTEN_FOR_US, Pair

WITHOUT_NAMES = [
    "x = ...  # a small input",
    f"def {WRITTEN_FOR_US}():",
    "    output, cache = my_forward(x)",
    "    loss = (output**2).sum() / 2  # its gradient is output itself",
    "    return loss, my_backward(output, cache)",
]


def instructions(pair: Pair | None) -> str:
    """What to add, or what a function that was added already must do."""
    if pair and pair.is_written_for_us:
        return (
            f"{WRITTEN_FOR_US} must return the loss as one number, and then the gradients. "
            "The weights and inputs must be made outside it, so that the check can move them."
        )
    heading = "To say what to call, add these lines at the end of the file, with small values in the place of each ...:"
    return heading + "\n\n" + indent("\n".join(lines_for(pair) if pair else WITHOUT_NAMES), "    ")


def lines_for(pair: Pair) -> list[str]:
    """Values are made outside the function, so that the check can move them and see what the loss does."""
    init, forward, backward = (
        [p.name for p in pair.parameters[place] if p.default is p.empty] for place in ("init", "forward", "backward")
    )
    model = "model." if pair.owner else ""
    returns = pair.forward_returns or [""]
    results = [
        name if name.isidentifier() and name not in forward else f"output{k or ''}" for k, name in enumerate(returns)
    ]
    for name, position in pair.handed_on.items():
        if position < len(results) and name not in forward and not GRADIENT.match(name):
            results[position] = name
    upstream = next((name for name in backward if GRADIENT.match(name)), None)
    others = [name for name in backward if name not in (*forward, *results, upstream)]
    lines = [f"model = {pair.owner.__name__}({', '.join(f'{name}=...' for name in init)})"] if pair.owner else []
    lines += [f"{name} = ..." for name in [*forward, *others] if role_of(name) is not Role.CACHE]
    lines.append(f"def {WRITTEN_FOR_US}():")
    call = f"{model}{pair.forward.__name__}({', '.join(forward)})"
    if pair.is_joint:
        return [*lines, f"    return {call}  # the loss as one number, then the gradients"]
    lines.append(f"    {', '.join(results)} = {call}")
    if upstream:
        lines.append(f"    {upstream} = np.array({results[0]})  # the gradient of the loss below")
        lines.append(f"    loss = np.sum({upstream} ** 2) / 2")
    else:
        lines.append("    loss = ...  # one number: what backward gives the gradients of")
    arguments = [results[-1] if name in others and role_of(name) is Role.CACHE else name for name in backward]
    return [*lines, f"    return loss, {model}{pair.backward.__name__}({', '.join(arguments)})"]
