"""Many ops recorded as one, with nothing kept of the graph between them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from minigrad.engine.arraylike import Array
from minigrad.engine.backward import Masked
from minigrad.engine.mode import MODE
from minigrad.engine.sums import Sum
from minigrad.engine.tensor import Op, Tensor, node
from minigrad.engine.transforms import Function, record


class Bundle(NamedTuple):
    """The value of a fused op."""

    outputs: Sequence[Array]
    pullback: Callable[[list[Array]], Sequence[Array] | None] | None = None
    held: Sequence[Array] = ()  # what `pullback` keeps alive, for the profiler
    shape: None = None  # tells the backward pass to leave the outputs' gradients apart


_output = Op("output", lambda bundle, i: bundle.outputs[i], [lambda g, out, _, i: Sum(None, (i, g))], kind="output")


def fuse(name: str, run: Callable[..., Bundle], reference: Function, *inputs: Array) -> Sequence[Array]:
    """`reference(*inputs)`, a list of outputs, computed by the faster `run(wanted, *arrays)`.

    `wanted` says which inputs need a gradient. The bundle's pullback takes a gradient or None for each output, and
    gives a new array or None for each input. If there is no pullback, if it gives None, or if the gradient is to be
    differentiated again, `reference` is run through the engine instead.
    """
    unwanted = (False,) * len(inputs)
    if Tensor not in map(type, inputs):
        return run(unwanted, *inputs).outputs
    wanted = tuple([type(x) is Tensor and x.order >= 0 for x in inputs]) if MODE.get().recording else unwanted
    hub = Op(name, partial(run, wanted), (), partial(_joint, reference, wanted)).apply(*inputs)
    bundle = hub._value
    if not hub.op:
        return [*map(node, bundle.outputs)]
    return [node(y, _output, (hub, i), (bundle, i), hub.origin) for i, y in enumerate(bundle.outputs)]


def _joint(reference: Function, wanted: Sequence[bool], pieces: list[tuple[int, Any]], out: Any, *args: Array) -> Any:
    if type(out) is Bundle and out.pullback:
        gs = [None] * len(out.outputs)
        for i, g in pieces:
            gs[i] = g.g if type(g) is Masked else g
        if Tensor not in map(type, gs) and (ds := out.pullback(gs)):
            return [None if d is None else Sum(d.astype(arg.dtype, copy=False)) for d, arg in zip(ds, args)]
    chosen = [arg if want else None for want, arg in zip(wanted, args)]
    xs, ys, _, backward = record(lambda *xs: reference(*[a if x is None else x for x, a in zip(xs, args)]), chosen)
    found = backward([(ys[i], *(g if type(g) is Masked else (g, None))) for i, g in pieces])
    return [Masked(*found[x.order][1:]) if x is not None and x.order in found else None for x in xs]
